"""Attention over a packed batch: the one place where families differ in how they see position.

Queries, keys and values are [texts, heads, length, head size]. Under rotary or relative positions,
a pair in which either side is a virtual token or a prefix is scored by content alone.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from plugat.encoder.batch import NO_POSITION, Batch, Lookup

# Scores are made for this many queries at a time, so an 8,192-token window does not take gigabytes.
QUERY_BLOCK = 512


class Attention(nn.Module):
    """softmax(q·k / √d) · v. With no `scorer`, positions were added to the embeddings."""

    def __init__(self, heads: int, scorer: "Rotary | Disentangled | None" = None) -> None:
        super().__init__()
        self.heads, self.scorer = heads, scorer

    def forward(self, qkv: Tensor, prefixes: list[Tensor], batch: Batch, queries: Lookup) -> Tensor:
        """qkv is [rows, 3 · hidden], each prefix [prefixes, 2, hidden]. Returns [queries, hidden]."""
        if qkv.is_cpu:  # where attention's backward pass is many times slower in bfloat16
            qkv = qkv.float()
        qkv = qkv.unflatten(1, (3, -1))
        q, kv = qkv[:, 0], qkv[:, 1:]
        if prefixes:
            kv = torch.cat([kv, *(prefix.to(kv.dtype) for prefix in prefixes)])
        groups = zip(
            queries(q.unflatten(-1, (self.heads, -1))),
            batch.keys(kv.unflatten(-1, (self.heads, -1))),
            queries(batch.positions),
            batch.keys(batch.positions),
            strict=True,
        )
        outputs = []
        for q, kv, q_at, k_at in groups:
            k, v = kv.permute(2, 0, 3, 1, 4)
            heads = self._attend(q.transpose(1, 2), k, v, q_at, k_at, batch.key_mask)
            outputs.append(heads.transpose(1, 2).reshape(-1, qkv.shape[-1]))
        mixed = torch.cat(outputs)
        return mixed if queries.real is None else mixed.index_select(0, queries.real)

    def _attend(
        self, q: Tensor, k: Tensor, v: Tensor, q_at: Tensor, k_at: Tensor, mask: Tensor | None
    ) -> Tensor:
        if self.scorer is None:
            return functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)
        q, k, v = q.float(), k.float(), v.float()
        blocks = []
        for block, at in zip(q.split(QUERY_BLOCK, dim=2), q_at.split(QUERY_BLOCK, dim=1), strict=True):
            scores = self.scorer(block, k, at, k_at)
            if mask is not None:
                # Not −∞: a padding query may have no key left in its local window, and NaN spreads backwards.
                scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min)
            blocks.append(scores.softmax(dim=-1) @ v)
        return torch.cat(blocks, dim=2)


class Rotary(nn.Module):
    """ModernBERT's scores: q and k turned by their positions, within `reach` tokens on a local layer."""

    frequencies: Tensor

    def __init__(self, *, head_size: int, theta: float, reach: int | None) -> None:
        super().__init__()
        self.register_buffer("frequencies", 1 / theta ** (torch.arange(0, head_size, 2) / head_size))
        self.reach = reach

    def forward(self, q: Tensor, k: Tensor, q_at: Tensor, k_at: Tensor) -> Tensor:
        distance, placed = _distances(q_at, k_at)
        scores = self._turn(q, q_at) @ self._turn(k, k_at).mT
        if self.reach is not None:
            scores = scores.masked_fill(distance.abs() > self.reach, -math.inf)
        return torch.where(placed, scores, q @ k.mT) / math.sqrt(q.shape[-1])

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
        distance, placed = _distances(q_at, k_at)
        scores = q @ k.mT
        delta = self.buckets[distance + len(self.buckets) // 2].expand_as(scores)
        if self.position_keys is not None:
            scores = scores + placed * (q @ self.position_keys.mT).gather(-1, delta)
        if self.position_queries is not None:
            scores = scores + placed * (self.position_queries @ k.mT).gather(-2, delta)
        return scores / math.sqrt(self.terms * q.shape[-1])


def _distances(q_at: Tensor, k_at: Tensor) -> tuple[Tensor, Tensor]:
    """i − j, and whether both have a position, each [texts, 1, queries, keys]."""
    i, j = q_at[:, None, :, None], k_at[:, None, None, :]
    return i - j, (i != NO_POSITION) & (j != NO_POSITION)
