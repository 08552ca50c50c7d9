"""Attention for texts whose module's virtual tokens and prefixes count only in part. See `Module.blend`."""

import numpy as np
from torch import Tensor

from plugat.encoder.attention import Attention
from plugat.encoder.batch import Batch, upload


class Blend:
    """Mixes attention over all keys with attention over the text's own tokens, which is the base model's.

    Attention is the only way from a virtual token or a prefix to the text, so a blend of 0 hides both.
    """

    def __init__(self, batch: Batch) -> None:
        lengths, device = list(batch.rows.placed), batch.device
        self._texts_alone = Batch(lengths, [None] * len(lengths), device=device, together=batch.together)
        starts = np.cumsum([0, *batch.rows.sizes[:-1]])
        rows = [start + np.arange(length) for start, length in zip(starts, lengths, strict=True)]
        self._text_rows = upload(np.concatenate(rows), device)
        self._first_rows = upload(np.arange(len(lengths)), device)
        blends = np.array([*(module.blend for module in batch.modules), 1], np.float32)[batch.module_of]
        self._by_text = upload(blends[:, None], device)

    @classmethod
    def of(cls, batch: Batch) -> "Blend | None":
        return cls(batch) if any(module.blend != 1 for module in batch.modules) else None

    def apply(
        self, attention: Attention, q: Tensor, kv: Tensor, whole: Tensor, *, first_only: bool
    ) -> Tensor:
        """`whole` is the result over all keys. With `first_only`, it and q have one row for each text."""
        alone = self._texts_alone
        if first_only:
            rows, queries, blends = self._first_rows, alone.first_tokens, self._by_text
        else:
            rows, queries, blends = self._text_rows, alone.rows, self._by_text[alone.owners]
        own = attention(q[rows], kv[self._text_rows], [], alone, queries)
        return whole.index_copy(0, rows, own.lerp(whole[rows], blends.to(own.dtype)))
