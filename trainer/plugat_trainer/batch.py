"""One step's texts, and the few operations that every method is written in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

import torch
from torch import Tensor
from torch.nn import functional

from plugat.classifier import Classifier
from plugat.example import Example
from plugat.module import Module
from plugat.plugin import Plugin
from plugat.window import Window
from plugat_attacks.goal import marks

# A backward pass keeps each text's attention scores, which at ModernBERT's 8,192 tokens take gigabytes.
MAX_TOKENS = 512


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Embeddings and perturbations are [tokens, dim], the texts end to end, so there is no padding."""

    model: Classifier
    plugin: Plugin  # the parts that are not trained: guard and lexicon
    module: Module  # leaves, on which a method accumulates its gradient
    features: Tensor  # the input of the MLP's output layer, [prefixes, width]
    examples: Sequence[Example]  # all labelled
    rows: Sequence[int]  # their places in the training set
    epoch: int
    dropout: float
    rng: Random

    @cached_property
    def windows(self) -> list[Window]:
        return self.read(self.examples)

    @cached_property
    def x(self) -> Tensor:
        return self.model.embed(self.windows)

    @cached_property
    def lengths(self) -> list[int]:
        return [len(window) for window in self.windows]

    def read(self, examples: Sequence[Example]) -> list[Window]:
        """Through the served path, cut to one window each."""
        texts, pairs = [e.text for e in examples], [e.text_pair for e in examples]
        readings = self.model.read(
            texts, text_pairs=pairs, plugin=self.plugin, truncate=True, max_tokens=MAX_TOKENS
        )
        return [reading.windows[0] for reading in readings]

    def losses(
        self, x: Tensor, *, windows: Sequence[Window] | None = None, modules: Sequence[Module] | None = None
    ) -> Tensor:
        """L(x) for each text, [texts]. `windows` are other versions of the same texts."""
        modules = modules or [self.module] * len(self.examples)
        logits = self.model.forward(windows or self.windows, x, modules=modules, dropout=self.dropout)
        task = self.model.task
        given = marks([example.labels or () for example in self.examples], task)
        targets = torch.tensor(given, dtype=logits.dtype, device=logits.device)[:, -task.outputs :]
        if task.kind == "single_label":
            return functional.cross_entropy(logits, targets, reduction="none")
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=1)

    def per_token(self, values: Tensor) -> Tensor:
        """One value for each text → [tokens, 1]."""
        return values.repeat_interleave(torch.tensor(self.lengths, device=values.device))[:, None]

    def norms(self, delta: Tensor) -> Tensor:
        """‖δ‖, the Frobenius norm of each text, as [tokens, 1]."""
        # In float64: the gradient of a text that the model is sure of can underflow when squared.
        norms = torch.stack([text.double().norm() for text in delta.split(self.lengths)])
        return self.per_token(norms.to(delta.dtype).clamp_min(torch.finfo(delta.dtype).tiny))

    def uniform(self, low: float, high: float) -> Tensor:
        """uniform(low, high) / √(tokens · dim)"""
        sizes = torch.tensor(self.lengths, device=self.x.device) * self.x.shape[1]
        return torch.empty_like(self.x).uniform_(low, high) / self.per_token(sizes).sqrt()
