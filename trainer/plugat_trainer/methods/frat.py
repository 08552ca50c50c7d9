"""FRAT, forgetting-restricted adversarial training (Zheng et al., COLING 2022)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from plugat.parts.module import Module
from plugat_trainer.methods.ascent import ascend
from plugat_trainer.methods.batch import TrainingBatch
from plugat_trainer.methods.network import ModuleNetwork
from plugat_trainer.recipe import Recipe


@dataclass(frozen=True)
class Pass:
    """What one forward and backward pass at x + δ gives. The module's gradients are kept for each text."""

    losses: Tensor  # [texts]
    g: Tensor  # ∇_δ L, [tokens, dim]
    tokens: Tensor  # [texts, tokens, dim]
    prefixes: Tensor  # [texts, layers, prefixes, 2, hidden]


def frat(batch: TrainingBatch, *, recipe: Recipe) -> Tensor:
    """
    δ ← uniform(−σ, σ) / √(tokens · dim)
    repeat K times:
        g  = ∇_δ L(x + δ)
        δ' = project_ε(δ + η · g / ‖g‖)
        if ⟨∇_w L(x), ∇_w L(x + δ')⟩ < 0: keep δ and stop    training on δ' would hurt the clean text
        δ = δ'
    step on L(x + δ)

    Each text stops by itself. The pass that tests δ' is reused as the next round's first line.
    """
    network = batch.network
    assert isinstance(network, ModuleNetwork)
    clean = run(batch, network, torch.zeros_like(batch.x))
    delta = batch.uniform(-recipe.noise, recipe.noise)
    passes = [run(batch, network, delta)]
    accepted = [torch.ones_like(clean.losses, dtype=torch.bool)]
    for _ in range(recipe.ascent_steps):
        delta = ascend(batch, delta, passes[-1].g, recipe)
        passes.append(run(batch, network, delta))
        accepted.append(accepted[-1] & (agreement(clean, passes[-1], network.features) >= 0))

    # Each text's gradient comes from the pass at its last accepted δ.
    last = torch.stack(accepted).sum(dim=0) - 1
    weights = functional.one_hot(last, len(passes)).T / len(batch.examples)  # [passes, texts]
    for part in ("tokens", "prefixes"):
        means = (torch.tensordot(w, getattr(each, part), 1) for w, each in zip(weights, passes, strict=True))
        getattr(network.module, part).grad = sum(means)
    batch.counts.update(texts=len(batch.examples), restricted=int((~accepted[-1]).sum()))
    return (weights * torch.stack([each.losses for each in passes])).sum()


def run(batch: TrainingBatch, network: ModuleNetwork, delta: Tensor) -> Pass:
    """Give each text its own view of the module, so that one backward pass yields every text's gradient."""
    delta = delta.detach().requires_grad_()
    tokens, prefixes = (
        part.detach().expand(len(batch.examples), *part.shape).requires_grad_()
        for part in (network.module.tokens, network.module.prefixes)
    )
    modules = [Module(*own, blend=network.module.blend) for own in zip(tokens, prefixes, strict=True)]
    losses = batch.losses_of(network.logits(batch.windows, batch.x + delta, modules))
    return Pass(
        losses.detach(), *torch.autograd.grad(losses.sum(), [delta, tokens, prefixes], materialize_grads=True)
    )


def agreement(a: Pass, b: Pass, features: Tensor) -> Tensor:
    """⟨∇_w L, ∇_w L'⟩ for each text, where w is the MLP's output layer.

    That layer is prefixes = H·Wᵀ + c. With G a text's gradient on the prefixes, ∇_W = GᵀH and ∇_c = Gᵀ1,
    so the product is Σ (H·Hᵀ + 1) ⊙ (G·G'ᵀ), and no gradient of W's size is made. With no prefixes
    there is no MLP, and w is the virtual tokens.
    """
    if len(features) == 0:
        return (a.tokens * b.tokens).sum(dim=(1, 2))
    overlaps = torch.einsum("tlpkh,tlqkh->tpq", a.prefixes, b.prefixes)
    return (overlaps * (features @ features.T + 1)).sum(dim=(1, 2))
