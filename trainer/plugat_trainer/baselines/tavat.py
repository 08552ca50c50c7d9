"""TAVAT, token-aware virtual adversarial training (Li and Qiu 2021)."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from plugat_trainer.methods.ascent import ascend
from plugat_trainer.methods.batch import TrainingBatch
from plugat_trainer.recipe import Recipe


class TokenPerturbations(nn.Module):
    """V, the last perturbation of each vocabulary entry. It starts as uniform(−σ, σ) / √dim."""

    rows: Tensor

    def __init__(self, entries: int, dim: int, *, noise: float) -> None:
        super().__init__()
        self.register_buffer("rows", torch.empty(entries, dim).uniform_(-noise, noise) / math.sqrt(dim))


def tavat(batch: TrainingBatch, *, recipe: Recipe, table: TokenPerturbations) -> Tensor:
    """
    δ ← uniform(−σ, σ) / √(tokens · dim);  τᵢ ← V[token i]
    repeat K times:
        g  = ∇_x L(x + δ + τ)                               keep the weights' gradient from this pass
        nᵢ = ‖τᵢ‖ / max_j ‖τⱼ‖                              within each text
        τ  ← project_ε(nᵢ · (τᵢ + η · gᵢ / ‖gᵢ‖))
        δ  ← project_ε(δ + η · g / ‖g‖)
    V[token i] ← τᵢ                                         the mean, if the batch has it more than once
    step on the mean of the K gradients kept
    """
    ids = torch.from_numpy(np.concatenate([window.ids for window in batch.windows])).to(batch.x.device)
    delta, tau, shares = batch.uniform(-recipe.noise, recipe.noise), table.rows[ids], []
    for _ in range(recipe.ascent_steps):
        delta.requires_grad_()
        shares.append(batch.losses(batch.x + delta + tau).mean() / recipe.ascent_steps)
        shares[-1].backward()
        g = delta.grad
        assert g is not None

        sizes = tau.norm(dim=1).clamp_min(1e-12)  # with σ = 0, every n is 1
        n = sizes[:, None] / batch.per_token(torch.stack([own.max() for own in sizes.split(batch.lengths)]))
        directions = functional.normalize(g / batch.norms(g), dim=1)
        tau = batch.project(n * (tau + recipe.ascent_rate * directions), recipe.epsilon)
        delta = ascend(batch, delta, g, recipe)

    entries, which, counts = ids.unique(return_inverse=True, return_counts=True)
    table.rows[entries] = tau.new_zeros(len(entries), tau.shape[1]).index_add(0, which, tau) / counts[:, None]
    return torch.stack(shares).sum()
