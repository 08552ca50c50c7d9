"""Plain training, and two ways to train on a perturbation found by several steps of ascent."""

from collections.abc import Callable

import torch
from torch import Tensor

from plugat_trainer.methods.batch import TrainingBatch
from plugat_trainer.recipe import Recipe


def plain(batch: TrainingBatch) -> Tensor:
    """step on L(x)"""
    loss = batch.losses(batch.x).mean()
    loss.backward()
    return loss


def pgd(batch: TrainingBatch, *, recipe: Recipe) -> Tensor:
    """PGD (Madry et al. 2018).

    δ ← uniform(−σ, σ) / √(tokens · dim)
    repeat K times:
        δ ← project_ε(δ + η · g / ‖g‖),  g = ∇_δ L(x + δ)
    step on L(x + δ)
    """
    loss = batch.losses(batch.x + climb(batch, recipe)).mean()
    loss.backward()
    return loss


def freelb(
    batch: TrainingBatch, *, recipe: Recipe, losses: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    """FreeLB (Zhu et al. 2020). `losses` stands in for L.

    δ ← uniform(−σ, σ) / √(tokens · dim)
    repeat K times:
        δ ← project_ε(δ + η · g / ‖g‖),  g = ∇_δ L(x + δ)    keep the weights' gradient from this pass
    step on the mean of the K gradients kept
    """
    delta, shares = batch.uniform(-recipe.noise, recipe.noise), []
    for _ in range(recipe.ascent_steps):
        delta.requires_grad_()
        shares.append((losses or batch.losses)(batch.x + delta).mean() / recipe.ascent_steps)
        shares[-1].backward()
        assert delta.grad is not None
        delta = ascend(batch, delta, delta.grad, recipe)
    return torch.stack(shares).sum()


def climb(batch: TrainingBatch, recipe: Recipe) -> Tensor:
    """δ after K steps of ascent from a random start. It leaves no gradient behind."""
    delta = batch.uniform(-recipe.noise, recipe.noise)
    for _ in range(recipe.ascent_steps):
        delta.requires_grad_()
        [g] = torch.autograd.grad(batch.losses(batch.x + delta).sum(), delta)
        delta = ascend(batch, delta, g, recipe)
    return delta


def ascend(batch: TrainingBatch, delta: Tensor, g: Tensor, recipe: Recipe) -> Tensor:
    """project_ε(δ + η · g / ‖g‖)"""
    return batch.project(delta.detach() + recipe.ascent_rate * g / batch.norms(g), recipe.epsilon)
