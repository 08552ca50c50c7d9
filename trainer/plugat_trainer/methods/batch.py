"""One step's texts, and the few operations that every method is written in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random

import torch
from torch import Tensor
from torch.nn import functional

from plugat.classifier import Classifier
from plugat.example import Example
from plugat.plugin.file import Plugin
from plugat.plugin.module import Module
from plugat.reading.windows import Window
from plugat_attacks.search.goal import marks
from plugat_trainer.baselines.weights import Weights

# A backward pass keeps each text's attention scores, which at ModernBERT's 8,192 tokens take gigabytes.
MAX_TOKENS = 512


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Embeddings and perturbations are [tokens, dim], the texts end to end, so there is no padding."""

    model: Classifier
    plugin: Plugin  # the parts that are not trained: guard and lexicon
    # A method accumulates its gradient on the module, whose tensors are leaves, or else on `weights`.
    module: Module = field(default_factory=lambda: Module(torch.empty(0), torch.empty(0)))
    features: Tensor = field(
        default_factory=lambda: torch.empty(0)
    )  # the MLP's last input, [prefixes, width]
    weights: Weights | None = None
    examples: Sequence[Example]  # all labelled
    rows: Sequence[int]  # their places in the training set
    epoch: int
    step: int = 0
    dropout: float
    rng: Random

    @cached_property
    def windows(self) -> list[Window]:
        return self.read(self.examples)

    @cached_property
    def x(self) -> Tensor:
        if self.weights is None:
            return self.model.embed(self.windows)
        return self.weights.embed(self.windows).detach().requires_grad_()  # the loop passes its gradient on

    @property
    def trained(self) -> list[Tensor]:
        if self.weights is None:
            return self.module.tensors
        return list(self.weights.parameters())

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
        windows = windows or self.windows
        if self.weights is not None:
            return self.losses_of(self.weights(windows, x).logits)
        modules = modules or [self.module] * len(self.examples)
        return self.losses_of(self.model.forward(windows, x, modules=modules, dropout=self.dropout))

    def losses_of(self, logits: Tensor) -> Tensor:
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

    def project(self, delta: Tensor, epsilon: float) -> Tensor:
        """project_ε(δ) = δ / max(1, ‖δ‖ / ε)"""
        return delta / (self.norms(delta) / epsilon).clamp_min(1)

    def uniform(self, low: float, high: float) -> Tensor:
        """uniform(low, high) / √(tokens · dim)"""
        sizes = torch.tensor(self.lengths, device=self.x.device) * self.x.shape[1]
        return torch.empty_like(self.x).uniform_(low, high) / self.per_token(sizes).sqrt()
