"""Flooding-X (Liu et al. 2022): no perturbation, but a floor under the loss once overfitting begins."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from plugat_trainer.data.split import class_of
from plugat_trainer.methods.batch import TrainingBatch

# The paper judges once an epoch, which a short run on a large file would never finish.
PROBE_EVERY_STEPS, JUDGE_EVERY_STEPS = 10, 50


class Flood(nn.Module):
    """b, which is 0 until it is found, and the sums since the last judgement."""

    level: Tensor
    accordance: Tensor
    loss: Tensor

    def __init__(self, level: float | None) -> None:
        super().__init__()
        for name, value in (("level", level or 0.0), ("accordance", 0.0), ("loss", 0.0)):
            self.register_buffer(name, torch.tensor(float(value)))


def flooding_x(batch: TrainingBatch, *, flood: Flood) -> Tensor:
    """
    accordance = mean over classes i ≠ j of cos(∇L(texts of class i), ∇L(texts of class j))
    b = the mean loss of the first stretch of steps whose mean accordance is positive
    step on |L(x) − b| + b
    """
    losses = batch.losses(batch.x)
    batch.counts.update(steps=1, flooded=int(flood.level > 0))
    searching = not flood.level
    if searching and batch.step % PROBE_EVERY_STEPS == 0:
        flood.accordance += accordance(batch, losses)
    loss = (losses.mean() - flood.level).abs() + flood.level
    loss.backward()

    if searching:
        flood.loss += loss.detach()
        if (batch.step + 1) % JUDGE_EVERY_STEPS == 0:
            if flood.accordance > 0:
                flood.level += flood.loss / JUDGE_EVERY_STEPS
            flood.accordance.zero_()
            flood.loss.zero_()
    return loss


def accordance(batch: TrainingBatch, losses: Tensor) -> float:
    """For k unit vectors, Σ over i ≠ j of ⟨uᵢ, uⱼ⟩ = ‖Σ u‖² − Σ ‖u‖², so only their sum is kept."""
    classes = torch.tensor([class_of(example) for example in batch.examples], device=losses.device)
    if (k := len(names := classes.unique())) < 2:
        return 0.0
    total, squares = losses.new_zeros(()), losses.new_zeros(())
    for name in names:
        own = losses[classes == name].sum()
        parts = torch.autograd.grad(own, batch.network.trained, retain_graph=True, allow_unused=True)
        unit = functional.normalize(torch.cat([part.flatten() for part in parts if part is not None]), dim=0)
        total, squares = total + unit, squares + unit.square().sum()
    return float(total.square().sum() - squares) / (k * (k - 1))
