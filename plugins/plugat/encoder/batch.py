"""How a batch is laid out: its texts end to end, and the indices that attention needs to find them.

The packed rows are each text's tokens followed by its virtual tokens, with no padding. The keys
are looked up in a longer table: the packed rows, then the prefixes of each module in the batch.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from plugat.module import Module

Indices = NDArray[np.int64]

NO_POSITION = -1  # of virtual tokens and prefixes


@dataclass(frozen=True)
class Lookup:
    """Where each text's queries, or keys, are in their table. Texts that attend in one call form a group."""

    rows: Tensor  # [slots]: group after group, text after text
    shapes: list[tuple[int, int]]  # each group's (texts, length)
    real: Tensor | None  # the slots that are not padding; None when all are real

    def __call__(self, table: Tensor) -> list[Tensor]:
        """[rows, ...] → a [texts, length, ...] for each group."""
        groups = table.index_select(0, self.rows).split([texts * length for texts, length in self.shapes])
        return [group.unflatten(0, shape) for group, shape in zip(groups, self.shapes, strict=True)]


class Batch:
    """The layout of texts of the given lengths, each with its own module or none.

    With `pad`, attention is one masked call, which suits a GPU. Without, it is one call for each
    run of equally long texts: no work is wasted, and a text's result cannot depend on its neighbours.
    """

    def __init__(
        self, lengths: Sequence[int], modules: Sequence[Module | None], *, device: torch.device, pad: bool
    ) -> None:
        self.device = device
        distinct = [module for module in dict.fromkeys(modules) if module is not None]
        self.modules = [module.on(device) for module in distinct]
        virtual = _spans(distinct, [len(module.tokens) for module in distinct], start=sum(lengths))
        sizes = [length + len(virtual[module]) for length, module in zip(lengths, modules, strict=True)]
        prefixes = _spans(distinct, [module.prefixes.shape[1] for module in distinct], start=sum(sizes))
        rows = _ranges(sizes)
        keys = [np.concatenate([own, prefixes[module]]) for own, module in zip(rows, modules, strict=True)]

        # Packed row → row of cat(every text's tokens, every module's virtual tokens).
        sources = zip(_ranges(lengths), (virtual[module] for module in modules), strict=True)
        self.sources = self._tensor(np.concatenate([part for pair in sources for part in pair]))
        positions = np.full(sum(sizes) + sum(map(len, prefixes.values())), NO_POSITION)
        for own, length in zip(rows, lengths, strict=True):
            positions[own[:length]] = np.arange(length)
        self.positions = self._tensor(positions)  # of each row of the key table
        self.is_text = self.positions[: sum(sizes)] != NO_POSITION
        self.owners = self._tensor(np.repeat(np.arange(len(sizes)), sizes))  # packed row → its text
        self.lengths = self._tensor(np.array(lengths))

        shapes = zip(sizes, map(len, keys), strict=True)
        groups = [len(rows)] if pad else [len(list(run)) for _, run in itertools.groupby(shapes)]
        self.queries = self._lookup(rows, groups)
        self.first_tokens = self._lookup([own[:1] for own in rows], groups)
        self.keys = self._lookup(keys, groups)
        self.key_mask = None  # [texts, 1, 1, keys], False on padding
        if self.keys.real is not None:
            mask = torch.zeros(len(self.keys.rows), dtype=torch.bool, device=device)
            self.key_mask = mask.index_fill(0, self.keys.real, True).view(len(keys), 1, 1, -1)

    def _lookup(self, rows: list[Indices], groups: list[int]) -> Lookup:
        slots, shapes, texts = [], [], iter(rows)
        for count in groups:
            members = list(itertools.islice(texts, count))
            block = np.full((count, max(map(len, members))), -1)
            for line, own in zip(block, members, strict=True):
                line[: len(own)] = own
            slots.append(block.ravel())
            shapes.append((count, block.shape[1]))
        flat = np.concatenate(slots)
        real = self._tensor(np.flatnonzero(flat >= 0)) if flat.min() < 0 else None
        return Lookup(self._tensor(flat.clip(min=0)), shapes, real)

    def _tensor(self, values: Indices) -> Tensor:
        return torch.from_numpy(values).to(self.device, non_blocking=True)


def _ranges(sizes: Sequence[int], start: int = 0) -> list[Indices]:
    """Consecutive runs of indices, one of each size."""
    return [np.arange(a, b) for a, b in itertools.pairwise(itertools.accumulate(sizes, initial=start))]


def _spans(modules: list[Module], sizes: list[int], *, start: int) -> dict[Module | None, Indices]:
    return {None: np.arange(0), **dict(zip(modules, _ranges(sizes, start), strict=True))}
