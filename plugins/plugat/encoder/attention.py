"""Attention over a packed batch: the one place where families differ in how they see position.

A scorer's queries and keys are [texts, heads, length, head size]. Under rotary or relative positions,
a pair in which either side is a virtual token or a prefix is scored by content alone.
"""

import functools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from plugat.encoder.layout import NO_POSITION, Layout, Spans
from plugat.encoder.linear import pad_rows

# Scores are made for this many queries at a time, so an 8,192-token window does not take gigabytes.
QUERY_BLOCK = 512
# Where runs have fewer texts than this on average, reshaping them costs more than their shared calls save.
SHORT_RUN = 4
# From this many queries, bfloat16 saves more time than converting to it takes.
BFLOAT16_QUERIES = 80
# It pads them to a multiple of this, since oneDNN compiles and keeps a kernel for each shape.
BFLOAT16_STEP = 16


class Attention(nn.Module):
    """softmax(q·k / √d) · v. With no `scorer`, positions were added to the embeddings."""

    def __init__(self, heads: int, scorer: "Rotary | Disentangled | None" = None) -> None:
        super().__init__()
        self.heads, self.scorer = heads, scorer
        self.may_use_bfloat16 = False  # for long texts on a CPU

    def forward(
        self, q: Tensor, kv: Tensor, prefixes: list[Tensor], layout: Layout, queries: Spans
    ) -> Tensor:
        """q and the result are [queries, hidden], kv [rows, 2 · hidden], a prefix [prefixes, 2, hidden].

        Rows past the last text's are ignored, and are zero in the result.
        """
        height, q, kv = len(q), q[: queries.total], kv[: layout.rows.total]
        if q.is_cpu:  # where torch's attention is no faster in bfloat16, and its backward pass is much slower
            q, kv = q.float(), kv.float()
        q, kv = q.unflatten(1, (self.heads, -1)), kv.unflatten(1, (2, self.heads, -1))
        prefixes = [prefix.to(kv.dtype).unflatten(2, kv.shape[2:]) for prefix in prefixes]
        if layout.attend_at_once:
            return pad_rows(self._at_once(q, kv, prefixes, layout, queries).flatten(1), height)
        is_plain = self.scorer is None and layout.keys.total == layout.rows.total
        if is_plain and len(queries.sizes) < SHORT_RUN * len(layout.runs):
            parts = [self._text_by_text(q, kv, queries, layout.rows)]
        else:
            parts = self._by_runs(q, kv, prefixes, layout, queries)
        return torch.cat([*parts, q.new_zeros(height - len(q), *q.shape[1:])]).flatten(1)

    def _at_once(
        self, q: Tensor, kv: Tensor, prefixes: list[Tensor], layout: Layout, queries: Spans
    ) -> Tensor:
        kv, keys = layout.all_with_prefixes(kv, prefixes), layout.keys
        if self.scorer is None and _suits_flash(q, kv):
            return _flash(q, kv, queries, keys)
        at = (queries.pad(queries.positions), keys.pad(keys.positions)) if self.scorer else None
        padded = self._attend(queries.pad(q), keys.pad(kv), at, keys.mask[:, None, None])
        return queries.unpad(padded)

    def _by_runs(
        self, q: Tensor, kv: Tensor, prefixes: list[Tensor], layout: Layout, queries: Spans
    ) -> list[Tensor]:
        def split(packed: Tensor, spans: Spans) -> list[Tensor]:
            return list(packed.split([sum(spans.sizes[run]) for run in layout.runs]))

        qs, kvs, outputs = split(q, queries), split(kv, layout.rows), []
        at = [split(spans.positions, spans) for spans in (queries, layout.keys)] if self.scorer else None
        for i, run in enumerate(layout.runs):
            shape = (run.stop - run.start, -1)
            own = layout.with_prefixes(kvs[i], prefixes, run).unflatten(0, shape)
            positions = (at[0][i].view(shape), at[1][i].view(shape)) if at else None
            outputs.append(self._attend(qs[i].unflatten(0, shape), own, positions).flatten(0, 1))
        return outputs

    def _attend(
        self, q: Tensor, kv: Tensor, positions: tuple[Tensor, Tensor] | None, mask: Tensor | None = None
    ) -> Tensor:
        """q and the result are [texts, queries, heads, head size], kv [texts, keys, 2, heads, head size]."""
        q, (k, v) = q.transpose(1, 2), kv.permute(2, 0, 3, 1, 4)
        if self.scorer is None:
            return self._dot_product(q, k, v, mask).transpose(1, 2)
        assert positions is not None
        q, k, v, (q_at, k_at) = q.float(), k.float(), v.float(), positions
        blocks = []
        for block, at in zip(q.split(QUERY_BLOCK, dim=2), q_at.split(QUERY_BLOCK, dim=1), strict=True):
            scores = self.scorer(block, k, at, k_at)
            if mask is not None:
                # Not −∞: a padding query may have no key left in its local window, and NaN spreads backwards.
                scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min)
            blocks.append(scores.softmax(dim=-1) @ v)
        return torch.cat(blocks, dim=2).transpose(1, 2)

    def _text_by_text(self, q: Tensor, kv: Tensor, queries: Spans, keys: Spans) -> Tensor:
        """With one operator for each short text. After every operator, a busy server waits for the GIL."""
        q, (k, v) = q.transpose(0, 1)[None], kv.permute(1, 2, 0, 3)[:, None]
        texts = zip(q.split(queries.sizes, 2), k.split(keys.sizes, 2), v.split(keys.sizes, 2), strict=True)
        return torch.cat([self._dot_product(*text) for text in texts], dim=2)[0].transpose(0, 1)

    def _dot_product(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each is [texts, heads, length, head size], and so is the result."""
        is_long = q.shape[2] >= BFLOAT16_QUERIES
        if self.may_use_bfloat16 and is_long and mask is None and not k.requires_grad:
            return torch.stack([_in_bfloat16(*text) for text in zip(q, k, v, strict=True)])
        return functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)


def _in_bfloat16(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """One text's attention, [heads, length, head size], as two of oneDNN's products.

    torch's own operator multiplies with MKL, which on an AMD processor takes over twice as long.
    """
    queries, keys, size = q.shape[1], k.shape[1], q.shape[2]
    # The softmax ignores what all keys share. Without that the scores are smaller, so rounding costs less.
    k = k - k.mean(dim=1, keepdim=True)
    q, k, v = (functional.pad(x.bfloat16(), (0, 0, 0, -x.shape[1] % BFLOAT16_STEP)) for x in (q, k, v))
    mask = functional.pad(q.new_zeros(keys), (0, k.shape[1] - keys), value=-math.inf)
    weights = torch.baddbmm(mask, q, k.mT, alpha=size**-0.5).softmax(dim=-1)
    return (weights @ v)[:, :queries].float()


def _flash(q: Tensor, kv: Tensor, queries: Spans, keys: Spans) -> Tensor:
    """FlashAttention over texts of any lengths, end to end with no padding.

    `torch.nn.attention.varlen` wraps this operator, but only in the newest versions that we support.
    """
    dropout, causal, debug = 0.0, False, False
    longest = max(queries.sizes), max(keys.sizes)
    mixed: Tensor = torch.ops.aten._flash_attention_forward(
        q, kv[:, 0], kv[:, 1], queries.bounds, keys.bounds, *longest, dropout, causal, debug
    )[0]
    return mixed


def _suits_flash(q: Tensor, kv: Tensor) -> bool:
    """Gradients take the padded call, whose backward pass the tests can check without a GPU."""
    half, size = q.dtype in (torch.float16, torch.bfloat16), q.shape[-1]
    return half and not kv.requires_grad and size % 8 == 0 and size <= 256 and _has_flash(q.device)


@functools.cache
def _has_flash(device: torch.device) -> bool:
    built = device.type == "cuda" and torch.backends.cuda.is_flash_attention_available()
    return built and torch.version.hip is None and torch.cuda.get_device_capability(device) >= (8, 0)


class Rotary(nn.Module):
    """ModernBERT's scores: q and k turned by their positions, within `reach` tokens on a local layer."""

    frequencies: Tensor

    def __init__(self, *, head_size: int, theta: float, reach: int | None) -> None:
        super().__init__()
        self.register_buffer("frequencies", 1 / theta ** (torch.arange(0, head_size, 2) / head_size))
        self.reach = reach

    def forward(self, q: Tensor, k: Tensor, q_at: Tensor, k_at: Tensor) -> Tensor:
        distance, have_positions = _distances(q_at, k_at)
        scores = self._turn(q, q_at) @ self._turn(k, k_at).mT
        if self.reach is not None:
            scores = scores.masked_fill(distance.abs() > self.reach, -math.inf)
        return torch.where(have_positions, scores, q @ k.mT) / math.sqrt(q.shape[-1])

    def _turn(self, x: Tensor, at: Tensor) -> Tensor:
        angles = at[:, None, :, None] * self.frequencies
        cos, sin = angles.cos(), angles.sin()
        a, b = x.chunk(2, dim=-1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1)


class Disentangled(nn.Module):
    """DeBERTa's scores (He et al. 2021): (qᵢ·kⱼ + qᵢ·K[δ] + kⱼ·Q[δ]) / √(terms · d), δ = bucket(i − j).

    K and Q are [heads, buckets, head size], and either may be absent. `buckets` is indexed by
    i − j plus half its length.
    """

    buckets: Tensor
    position_keys: Tensor | None
    position_queries: Tensor | None

    def __init__(self, *, buckets: Tensor, keys: Tensor | None, queries: Tensor | None, terms: int) -> None:
        super().__init__()
        self.register_buffer("buckets", buckets)
        self.register_buffer("position_keys", keys)
        self.register_buffer("position_queries", queries)
        self.terms = terms

    def forward(self, q: Tensor, k: Tensor, q_at: Tensor, k_at: Tensor) -> Tensor:
        distance, have_positions = _distances(q_at, k_at)
        scores = q @ k.mT
        delta = self.buckets[distance + len(self.buckets) // 2].expand_as(scores)
        if self.position_keys is not None:
            scores = scores + have_positions * (q @ self.position_keys.mT).gather(-1, delta)
        if self.position_queries is not None:
            scores = scores + have_positions * (self.position_queries @ k.mT).gather(-2, delta)
        return scores / math.sqrt(self.terms * q.shape[-1])


def _distances(q_at: Tensor, k_at: Tensor) -> tuple[Tensor, Tensor]:
    """i − j, and whether both have a position, each [texts, 1, queries, keys]."""
    i, j = q_at[:, None, :, None], k_at[:, None, None, :]
    return i - j, (i != NO_POSITION) & (j != NO_POSITION)
