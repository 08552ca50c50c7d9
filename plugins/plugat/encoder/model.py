"""The forward pass of every family: embeddings, layers, pooling, head."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from plugat.device import to_device
from plugat.encoder.adapters import adapt
from plugat.encoder.attention import Attention
from plugat.encoder.blend import Blend
from plugat.encoder.layout import Layout
from plugat.encoder.linear import Linear, in_blocks, pad_rows
from plugat.encoder.precision import attends_in_bfloat16
from plugat.memory import keep_freed_memory
from plugat.parts.module import Module
from plugat.reading.windows import Window


class _DataclassModule(nn.Module):
    """Lets a dataclass be an `nn.Module`, which must be initialised before it is given children.

    Give a child's default as a factory. A plain default is a class attribute, which would hide the child.
    """

    def __new__(cls, **parts: object) -> "_DataclassModule":
        self = super().__new__(cls)
        nn.Module.__init__(self)
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class Layer(_DataclassModule):
    qkv: Linear  # queries, keys and values in one product; with `first_q`, only keys and values
    first_q: Linear | None = field(default_factory=lambda: None)
    attention: Attention
    attention_output: Linear
    attention_norm: nn.Module
    up: Linear
    activation: nn.Module
    down: Linear
    feed_forward_norm: nn.Module
    norm_first: bool  # normalise each block's input, not its sum with the residual

    def keep_first_tokens_only(self) -> None:
        """Have the layer compute only each text's first token. Of the others it needs keys and values."""
        hidden = self.qkv.weight.shape[1]
        self.first_q = Linear(self.qkv, outputs=slice(hidden))
        self.qkv = Linear(self.qkv, outputs=slice(hidden, None))

    def forward(
        self, x: Tensor, prefixes: list[Tensor], layout: Layout, blend: Blend | None, *, dropout: float
    ) -> Tensor:
        """x is [rows, hidden], in float32 at any precision. So is the result, or it is [texts, hidden]."""
        source = self.attention_norm(x) if self.norm_first else x
        projected, hidden = in_blocks(self.qkv, source), x.shape[1]
        if self.first_q is None:
            queries, (q, kv) = layout.rows, projected.split([hidden, 2 * hidden], dim=1)
        else:
            queries, x = layout.first_tokens, x[layout.first_rows]
            q, kv = in_blocks(self.first_q, source[layout.first_rows]), projected
        attended = self.attention(q, kv, prefixes, layout, queries)
        if blend is not None:
            attended = blend.apply(self.attention, q, kv, attended, first_only=self.first_q is not None)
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

    @property
    def _needs_every_token(self) -> bool:
        """Whether anything reads more of the last layer's output than each text's first token."""
        return self.mean_pooling or (self.convolution is not None and len(self.layers) == 1)

    def place(self, device: torch.device) -> None:
        """Freeze the weights and move them. Until `prepare`, products are plain float32."""
        last: Any = self.layers[-1]
        if not self._needs_every_token and last.first_q is None:
            last.keep_first_tokens_only()
        self.requires_grad_(False).eval().to(device)
        self.attend_at_once = device.type != "cpu"
        if device.type == "cpu":
            keep_freed_memory()

    def prepare(self, precision: str) -> None:
        for module in self.modules():
            if isinstance(module, Linear):
                module.prepare(precision)
            elif isinstance(module, Attention):
                module.may_use_bfloat16 = attends_in_bfloat16(precision, self.words.weight.device)

    def forward(
        self,
        windows: Sequence[Window],
        embeddings: Tensor,
        modules: Sequence[Module | None],
        *,
        dropout: float = 0,
    ) -> Tensor:
        """The windows' word embeddings end to end, [tokens, dim] → their logits, [windows, outputs]."""
        layout = self._layout(windows, modules, embeddings.device)
        x = self._first_input(windows, embeddings, layout, dropout=dropout)
        return self._logits(self._through(range(len(self.layers)), x, layout, dropout), layout)

    def begin(self, windows: Sequence[Window], embeddings: Tensor, *, layers: int) -> list[Tensor]:
        """Each window's states after its first layers: [its tokens and then any virtual ones, hidden]."""
        layout = self._layout(windows, [window.module for window in windows], embeddings.device)
        x = self._through(range(layers), self._first_input(windows, embeddings, layout), layout)
        return list(x.split(layout.rows.sizes))

    def finish(self, windows: Sequence[Window], states: Sequence[Tensor], *, after: int) -> Tensor:
        """The logits of windows that have been through `after` layers, perhaps in different batches."""
        layout = self._layout(windows, [window.module for window in windows], states[0].device)
        x = self._through(range(after, len(self.layers)), torch.cat(list(states)), layout)
        return self._logits(x, layout)

    def _layout(
        self, windows: Sequence[Window], modules: Sequence[Module | None], device: torch.device
    ) -> Layout:
        return Layout(list(map(len, windows)), modules, device=device, attend_at_once=self.attend_at_once)

    def _first_input(
        self, windows: Sequence[Window], x: Tensor, layout: Layout, dropout: float = 0
    ) -> Tensor:
        x = self._add_positions(windows, x)
        if layout.modules:
            x = torch.cat([x, *(module.tokens for module in layout.modules)])[layout.row_sources]
        return functional.dropout(self.before_layers(x), dropout)

    def _through(self, depths: range, first: Tensor, layout: Layout, dropout: float = 0) -> Tensor:
        """The input of the first of these layers, [rows, hidden] → the output of the last."""
        rows, blend = len(first), Blend.of(layout)
        x = pad_rows(first)  # once here, so that no layer has to. Nothing reads the spare rows.
        for depth in depths:
            prefixes = [module.prefixes[depth] for module in layout.modules]
            x = self.layers[depth](adapt(x, layout, depth), prefixes, layout, blend, dropout=dropout)
            if depth == 0 and self.convolution is not None:
                x = pad_rows(self.convolution(first, x[:rows], layout))
        return x[:rows]

    def _logits(self, x: Tensor, layout: Layout) -> Tensor:
        x = self.after_layers(x)
        if self.mean_pooling:
            sums = x.new_zeros(len(layout.lengths), x.shape[1]).index_add(
                0, layout.text_of_row, x * layout.is_text[:, None]
            )
            x = sums / layout.lengths[:, None]
        elif self._needs_every_token:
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
