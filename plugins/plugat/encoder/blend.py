"""Attention for texts whose module's virtual tokens and prefixes count only in part. See `Module.blend`."""

import numpy as np
from torch import Tensor

from plugat.device import to_device
from plugat.encoder.attention import Attention
from plugat.encoder.layout import Layout


class Blend:
    """Mixes attention over all keys with attention over the text's own tokens, which is the base model's.

    Attention is the only way from a virtual token or a prefix to the text, so a blend of 0 hides both.
    """

    def __init__(self, layout: Layout) -> None:
        lengths, device = list(layout.rows.text_tokens), layout.device
        self._texts_alone = Layout(
            lengths, [None] * len(lengths), device=device, attend_at_once=layout.attend_at_once
        )
        starts = np.cumsum([0, *layout.rows.sizes[:-1]])
        rows = [start + np.arange(length) for start, length in zip(starts, lengths, strict=True)]
        self._text_rows = to_device(np.concatenate(rows), device)
        self._first_rows = to_device(np.arange(len(lengths)), device)
        blends = np.array([*(module.blend for module in layout.modules), 1], np.float32)[
            layout.module_of_text
        ]
        self._by_text = to_device(blends[:, None], device)

    @classmethod
    def of(cls, layout: Layout) -> "Blend | None":
        return cls(layout) if any(module.blend != 1 for module in layout.modules) else None

    def apply(
        self, attention: Attention, q: Tensor, kv: Tensor, whole: Tensor, *, first_only: bool
    ) -> Tensor:
        """`whole` is the result over all keys. With `first_only`, it and q have one row for each text."""
        alone = self._texts_alone
        if first_only:
            rows, queries, blends = self._first_rows, alone.first_tokens, self._by_text
        else:
            rows, queries, blends = self._text_rows, alone.rows, self._by_text[alone.text_of_row]
        own = attention(q[rows], kv[self._text_rows], [], alone, queries)
        return whole.index_copy(0, rows, own.lerp(whole[rows], blends.to(own.dtype)))
