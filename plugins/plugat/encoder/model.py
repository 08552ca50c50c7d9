"""The forward pass of every family: embeddings, layers, pooling, head."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from plugat.encoder.adapters import adapt
from plugat.encoder.attention import Attention
from plugat.encoder.batch import Batch, upload
from plugat.encoder.blend import Blend
from plugat.encoder.linear import Linear, filled, in_blocks
from plugat.plugin.module import Module
from plugat.reading.windows import Window


class _Parts(nn.Module):
    """Lets a dataclass be an `nn.Module`, which must be initialised before it is given children."""

    def __new__(cls, **parts: object) -> "_Parts":
        self = super().__new__(cls)
        nn.Module.__init__(self)
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class Layer(_Parts):
    q: Linear
    kv: Linear
    attention: Attention
    merge: Linear
    attention_norm: nn.Module
    up: Linear
    activation: nn.Module
    down: Linear
    feed_norm: nn.Module
    norm_first: bool  # normalise each block's input, not its sum with the residual

    def forward(
        self,
        x: Tensor,
        prefixes: list[Tensor],
        batch: Batch,
        blend: Blend | None,
        *,
        first_only: bool,
        dropout: float,
    ) -> Tensor:
        """x is [rows, hidden], in float32 at any precision. With `first_only`, returns [texts, hidden]."""
        source = self.attention_norm(x) if self.norm_first else x
        kv = in_blocks(self.kv, source)
        if first_only:
            x, source = x[batch.first_rows], source[batch.first_rows]
        queries = batch.first_tokens if first_only else batch.rows
        q = in_blocks(self.q, source)
        attended = self.attention(q, kv, prefixes, batch, queries)
        if blend is not None:
            attended = blend.apply(self.attention, q, kv, attended, first_only=first_only)
        return in_blocks(partial(self._after_attention, dropout=dropout), x, attended)

    def _after_attention(self, x: Tensor, attended: Tensor, *, dropout: float) -> Tensor:
        x = x + functional.dropout(self.merge(attended), dropout)
        if not self.norm_first:
            x = self.attention_norm(x)
        fed = self.down(self.activation(self.up(self.feed_norm(x) if self.norm_first else x)))
        x = x + functional.dropout(fed, dropout)
        return x if self.norm_first else self.feed_norm(x)


@dataclass(eq=False, repr=False, kw_only=True)
class Convolution(_Parts):
    """DeBERTa-v2's convolution over the embeddings, added to the first layer's output."""

    conv: nn.Conv1d
    activation: nn.Module
    norm: nn.Module

    def forward(self, embedded: Tensor, x: Tensor, batch: Batch) -> Tensor:
        # Zero rows between the texts keep the kernel from reading across them.
        gap = self.conv.kernel_size[0] // 2
        slots = torch.arange(len(x), device=x.device) + gap * batch.owners
        is_text = batch.is_text[:, None]
        spaced = x.new_zeros(len(x) + gap * len(batch.lengths), x.shape[1]).index_copy(
            0, slots, embedded * is_text
        )
        mixed: Tensor = self.norm(x + self.activation(self.conv(spaced.T).T[slots]) * is_text)
        return mixed


@dataclass(eq=False, repr=False, kw_only=True)
class Encoder(_Parts):
    # A part's default comes from a factory. A plain one is a class attribute, which would hide the part.
    words: nn.Embedding
    positions: nn.Embedding | None = field(default_factory=lambda: None)
    max_positions: int
    types: nn.Embedding | None = field(default_factory=lambda: None)
    entry: nn.Module  # from the summed embeddings to the first layer's input
    layers: nn.ModuleList
    convolution: Convolution | None = field(default_factory=lambda: None)
    exit: nn.Module = field(default_factory=nn.Identity)  # from the last layer's output to what is pooled
    head: nn.Module
    mean_pooling: bool = False  # else the head reads the first token
    pad_position: int | None = None  # RoBERTa counts positions from its padding id, and skips that id

    def place(self, device: torch.device) -> None:
        """Freeze the weights and move them. Until `prepare`, products are plain float32."""
        self.requires_grad_(False).eval().to(device)
        self.together = device.type != "cpu"
        # glibc keeps up to twice the largest block that it has had back, if that was under 32 MiB. Without
        # this one, it hands a batch's activations to the kernel, and the next batch faults them in again.
        torch.empty(31 * 2**20, dtype=torch.uint8)

    def prepare(self, precision: str) -> None:
        for module in self.modules():
            if isinstance(module, Linear):
                module.prepare(precision)

    def forward(
        self,
        windows: Sequence[Window],
        embeddings: Tensor,
        modules: Sequence[Module | None],
        *,
        dropout: float = 0,
    ) -> Tensor:
        """The windows' word embeddings end to end, [tokens, dim] → their logits, [windows, outputs]."""
        lengths = [len(window) for window in windows]
        batch = Batch(lengths, modules, device=embeddings.device, together=self.together)
        x, blend = self._add_positions(windows, embeddings), Blend.of(batch)
        if batch.modules:
            x = torch.cat([x, *(module.tokens for module in batch.modules)])[batch.sources]
        embedded = functional.dropout(self.entry(x), dropout)
        x = filled(embedded)  # once, so that no layer has to. Nothing reads the spare rows.

        # The head reads one token, so the last layer need not compute the others.
        every_token = self.mean_pooling or (self.convolution is not None and len(self.layers) == 1)
        for depth, layer in enumerate(self.layers):
            prefixes = [module.prefixes[depth] for module in batch.modules]
            first_only = depth == len(self.layers) - 1 and not every_token
            x = layer(adapt(x, batch, depth), prefixes, batch, blend, first_only=first_only, dropout=dropout)
            if depth == 0 and self.convolution is not None:
                x = filled(self.convolution(embedded, x[: len(embedded)], batch))

        x = self.exit(x[: len(embedded)])
        if self.mean_pooling:
            sums = x.new_zeros(len(windows), x.shape[1]).index_add(
                0, batch.owners, x * batch.is_text[:, None]
            )
            x = sums / batch.lengths[:, None]
        elif every_token:
            x = x[batch.first_rows]
        logits: Tensor = self.head(x)
        return logits

    def _add_positions(self, windows: Sequence[Window], x: Tensor) -> Tensor:
        if self.types is not None:
            types = np.concatenate([window.types for window in windows])
            x = x + self.types(upload(types, x.device))
        if self.positions is not None:
            if (pad := self.pad_position) is None:
                positions = [np.arange(len(window)) for window in windows]
            else:
                positions = [np.where(w.ids == pad, 0, np.cumsum(w.ids != pad)) + pad for w in windows]
            x = x + self.positions(upload(np.concatenate(positions), x.device))
        return x
