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
from plugat.encoder.blend import Blend
from plugat.encoder.device import to_device
from plugat.encoder.layout import Layout
from plugat.encoder.linear import Linear, in_blocks, pad_rows
from plugat.plugin.module import Module
from plugat.reading.windows import Window


class _DataclassModule(nn.Module):
    """Lets a dataclass be an `nn.Module`, which must be initialised before it is given children."""

    def __new__(cls, **parts: object) -> "_DataclassModule":
        self = super().__new__(cls)
        nn.Module.__init__(self)
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class Layer(_DataclassModule):
    q: Linear
    kv: Linear
    attention: Attention
    attention_output: Linear
    attention_norm: nn.Module
    up: Linear
    activation: nn.Module
    down: Linear
    feed_forward_norm: nn.Module
    norm_first: bool  # normalise each block's input, not its sum with the residual

    def forward(
        self,
        x: Tensor,
        prefixes: list[Tensor],
        layout: Layout,
        blend: Blend | None,
        *,
        first_only: bool,
        dropout: float,
    ) -> Tensor:
        """x is [rows, hidden], in float32 at any precision. With `first_only`, returns [texts, hidden]."""
        source = self.attention_norm(x) if self.norm_first else x
        kv = in_blocks(self.kv, source)
        if first_only:
            x, source = x[layout.first_rows], source[layout.first_rows]
        queries = layout.first_tokens if first_only else layout.rows
        q = in_blocks(self.q, source)
        attended = self.attention(q, kv, prefixes, layout, queries)
        if blend is not None:
            attended = blend.apply(self.attention, q, kv, attended, first_only=first_only)
        return in_blocks(partial(self._after_attention, dropout=dropout), x, attended)

    def _after_attention(self, x: Tensor, attended: Tensor, *, dropout: float) -> Tensor:
        x = x + functional.dropout(self.attention_output(attended), dropout)
        if not self.norm_first:
            x = self.attention_norm(x)
        fed = self.down(self.activation(self.up(self.feed_forward_norm(x) if self.norm_first else x)))
        x = x + functional.dropout(fed, dropout)
        return x if self.norm_first else self.feed_forward_norm(x)


@dataclass(eq=False, repr=False, kw_only=True)
class Convolution(_DataclassModule):
    """DeBERTa-v2's convolution over the embeddings, added to the first layer's output."""

    conv: nn.Conv1d
    activation: nn.Module
    norm: nn.Module

    def forward(self, embedded: Tensor, x: Tensor, layout: Layout) -> Tensor:
        # Zero rows between the texts keep the kernel from reading across them.
        gap = self.conv.kernel_size[0] // 2
        slots = torch.arange(len(x), device=x.device) + gap * layout.text_of_row
        is_text = layout.is_text[:, None]
        spaced = x.new_zeros(len(x) + gap * len(layout.lengths), x.shape[1]).index_copy(
            0, slots, embedded * is_text
        )
        mixed: Tensor = self.norm(x + self.activation(self.conv(spaced.T).T[slots]) * is_text)
        return mixed


@dataclass(eq=False, repr=False, kw_only=True)
class Encoder(_DataclassModule):
    # A part's default comes from a factory. A plain one is a class attribute, which would hide the part.
    words: nn.Embedding
    positions: nn.Embedding | None = field(default_factory=lambda: None)
    max_positions: int
    types: nn.Embedding | None = field(default_factory=lambda: None)
    before_layers: nn.Module  # from the summed embeddings to the first layer's input
    layers: nn.ModuleList
    convolution: Convolution | None = field(default_factory=lambda: None)
    after_layers: nn.Module = field(default_factory=nn.Identity)  # from the last layer to what is pooled
    head: nn.Module
    mean_pooling: bool = False  # else the head reads the first token
    pad_position: int | None = None  # RoBERTa counts positions from its padding id, and skips that id

    def place(self, device: torch.device) -> None:
        """Freeze the weights and move them. Until `prepare`, products are plain float32."""
        self.requires_grad_(False).eval().to(device)
        self.attend_at_once = device.type != "cpu"
        # Allocating and freeing this block tunes glibc, which then keeps up to twice as much freed memory.
        # Otherwise it returns each batch's activations to the system, and the next one pays to get them.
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
        layout = Layout(lengths, modules, device=embeddings.device, attend_at_once=self.attend_at_once)
        x, blend = self._add_positions(windows, embeddings), Blend.of(layout)
        if layout.modules:
            x = torch.cat([x, *(module.tokens for module in layout.modules)])[layout.row_sources]
        embedded = functional.dropout(self.before_layers(x), dropout)
        x = pad_rows(embedded)  # once here, so that no layer has to. Nothing reads the spare rows.

        # The head reads one token, so the last layer need not compute the others.
        every_token = self.mean_pooling or (self.convolution is not None and len(self.layers) == 1)
        for depth, layer in enumerate(self.layers):
            prefixes = [module.prefixes[depth] for module in layout.modules]
            first_only = depth == len(self.layers) - 1 and not every_token
            x = layer(
                adapt(x, layout, depth), prefixes, layout, blend, first_only=first_only, dropout=dropout
            )
            if depth == 0 and self.convolution is not None:
                x = pad_rows(self.convolution(embedded, x[: len(embedded)], layout))

        x = self.after_layers(x[: len(embedded)])
        if self.mean_pooling:
            sums = x.new_zeros(len(windows), x.shape[1]).index_add(
                0, layout.text_of_row, x * layout.is_text[:, None]
            )
            x = sums / layout.lengths[:, None]
        elif every_token:
            x = x[layout.first_rows]
        logits: Tensor = self.head(x)
        return logits

    def _add_positions(self, windows: Sequence[Window], x: Tensor) -> Tensor:
        if self.types is not None:
            types = np.concatenate([window.types for window in windows])
            x = x + self.types(to_device(types, x.device))
        if self.positions is not None:
            if (pad := self.pad_position) is None:
                positions = [np.arange(len(window)) for window in windows]
            else:
                positions = [np.where(w.ids == pad, 0, np.cumsum(w.ids != pad)) + pad for w in windows]
            x = x + self.positions(to_device(np.concatenate(positions), x.device))
        return x
