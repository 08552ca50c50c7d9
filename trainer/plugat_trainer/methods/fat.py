"""FAT, fast adversarial training (Yang, Liu and He 2024)."""

import torch
from torch import Tensor

from plugat_trainer.methods.batch import TrainingBatch
from plugat_trainer.methods.history import PerturbationHistory
from plugat_trainer.recipe import Recipe


def fat(batch: TrainingBatch, *, recipe: Recipe, history: PerturbationHistory | None) -> Tensor:
    """
    first visit:  δ⁰ = uniform(−ε₀, ε₀) / √(tokens · dim)
    later:        δ⁰ = uniform(0, ε₀) ⊙ sign(this text's last δ) / √(tokens · dim)
    δ = δ⁰ + ε · g / ‖g‖,  g = ∇_δ L(x + δ⁰)                 no projection
    step on L(x + δ)

    FAT-I makes a new δ only every I-th epoch, and reuses the last in between. Without a history,
    every visit is a first.
    """
    last = [history.recall(row, before_epoch=batch.epoch) if history else None for row in batch.rows]
    known = [delta for delta in last if delta is not None]
    if batch.epoch % recipe.interval and len(known) == len(last):
        delta = torch.cat(known).to(batch.x.device)
    else:
        start = batch.uniform(-recipe.noise, recipe.noise)
        for own, earlier in zip(start.split(batch.lengths), last, strict=True):
            if earlier is not None:
                own.copysign_(earlier.to(own.device))
        start.requires_grad_()
        [g] = torch.autograd.grad(batch.losses(batch.x + start).sum(), start)
        delta = start.detach() + recipe.epsilon * g / batch.norms(g)
        if history is not None:
            history.record(batch.rows, delta.cpu().split(batch.lengths), epoch=batch.epoch)

    loss = batch.losses(batch.x + delta).mean()
    loss.backward()
    return loss
