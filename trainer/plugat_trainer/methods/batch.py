"""One step's texts, and the few operations that every method is written in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from plugat.classifier import Classifier
from plugat.device import to_device
from plugat.example import Example
from plugat.plugin import Plugin
from plugat.reading.windows import Window
from plugat.task import Floats, Task
from plugat_attacks.search.goal import marks
from plugat_trainer.data.reading import MAX_TOKENS
from plugat_trainer.methods.network import Network

HELD_LOGITS = 5.0  # beyond ± this, a score is under 1% or over 99%, and no threshold can tell that it moved


class Drawn(NamedTuple):
    """A filter's texts for one step, with what is wanted of each in place of a label."""

    examples: list[Example]
    logits: Floats  # [texts, outputs]
    weights: Floats  # [texts], of the cross-entropy
    holds: Floats  # [texts], of the distance between the logits


@dataclass(frozen=True, kw_only=True)
class TrainingBatch:
    """Embeddings and perturbations are [tokens, dim], the texts end to end, so there is no padding."""

    model: Classifier  # reads the texts, as it does when it is served
    plugin: Plugin  # the parts that are not trained: guard and lexicon
    network: Network  # what is trained
    examples: Sequence[Example]  # all labelled
    rows: Sequence[int]  # their places in the training set
    epoch: int
    step: int = 0
    rng: Random
    drawn: Drawn | None = None
    counts: Counter[str] = field(default_factory=Counter)  # of the whole run, for a method's own figures

    @cached_property
    def windows(self) -> list[Window]:
        return self.read(self.examples)

    @cached_property
    def x(self) -> Tensor:
        return self.network.embed(self.windows)

    @cached_property
    def lengths(self) -> list[int]:
        return [len(window) for window in self.windows]

    def read(self, examples: Sequence[Example]) -> list[Window]:
        """Through the guard and the tokenizer, as when served, and cut to one window each."""
        texts, pairs = [e.text for e in examples], [e.text_pair for e in examples]
        plugin = self.plugin
        # A filter also reads each text as it was typed, so its module learns from that. But a text that wears
        # a learned trick needs the guard.
        if self.drawn and not (plugin.guard and plugin.guard.tricks):
            plugin = plugin.without("guard")
        readings = self.model.first_windows(texts, text_pairs=pairs, plugin=plugin, max_tokens=MAX_TOKENS)
        return [reading.windows[0] for reading in readings]

    def losses(self, x: Tensor, *, windows: Sequence[Window] | None = None) -> Tensor:
        """L(x) for each text, [texts]. `windows` are other versions of the same texts."""
        return self.losses_of(self.network.logits(windows or self.windows, x))

    def losses_of(self, logits: Tensor) -> Tensor:
        task = self.model.task
        if self.drawn is not None:
            wanted, weights, holds = (to_device(each, logits.device) for each in self.drawn[1:])
            return _distance(logits, wanted, task, weights, holds)
        given = marks([example.labels or () for example in self.examples], task)
        targets = to_device(given, logits.device).to(logits.dtype)[:, -task.outputs :]
        if task.kind == "single_label":
            return functional.cross_entropy(logits, targets, reduction="none")
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=1)

    def per_token(self, values: Tensor) -> Tensor:
        """One value for each text → [tokens, 1]."""
        owners = np.repeat(np.arange(len(self.lengths)), self.lengths)
        return values[to_device(owners, values.device), None]

    def norms(self, delta: Tensor) -> Tensor:
        """‖δ‖, the Frobenius norm of each text, as [tokens, 1]."""
        # In float64: the gradient of a text that the model is sure of can underflow when squared.
        norms = torch.stack([text.double().norm() for text in delta.split(self.lengths)])
        return self.per_token(norms.to(delta.dtype).clamp_min(torch.finfo(delta.dtype).tiny))

    def project(self, delta: Tensor, epsilon: float) -> Tensor:
        """project_ε(δ) = δ / max(1, ‖δ‖ / ε)"""
        return delta / (self.norms(delta) / epsilon).clamp_min(1)

    def uniform(self, low: float, high: float) -> Tensor:
        """uniform(low, high) / √(tokens · dim)"""
        sizes = to_device(np.array(self.lengths), self.x.device) * self.x.shape[1]
        return torch.empty_like(self.x).uniform_(low, high) / self.per_token(sizes).sqrt()


def _distance(logits: Tensor, wanted: Tensor, task: Task, weights: Tensor, holds: Tensor) -> Tensor:
    """Cross-entropy to the wanted scores. It hardly minds a small drift, so held texts' logits count too."""
    if task.kind == "single_label":
        logits, wanted = (each - each.mean(dim=1, keepdim=True) for each in (logits, wanted))
        losses = functional.cross_entropy(logits, wanted.softmax(dim=1), reduction="none")
    else:
        each_label = functional.binary_cross_entropy_with_logits(logits, wanted.sigmoid(), reduction="none")
        losses = each_label.sum(dim=1)
    now, before = (each.clamp(-HELD_LOGITS, HELD_LOGITS) for each in (logits, wanted))
    drift = functional.smooth_l1_loss(now, before, reduction="none", beta=0.5).sum(dim=1)
    return weights * losses + holds * drift
