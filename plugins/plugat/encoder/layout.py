"""How a batch is laid out: its texts end to end, and the indices that attention needs to find them.

The packed rows are each text's tokens followed by its virtual tokens, with no padding. A text's keys
are its rows followed by its module's prefixes. Every index is worked out on the host from the lengths
alone, so nothing waits for a GPU. Most are made only if they are asked for.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from plugat.device import to_device
from plugat.parts.module import Module

Indices = NDArray[np.int64]

NO_POSITION = -1  # of virtual tokens and prefixes


@dataclass(frozen=True)
class Spans:
    """The texts' queries, or their keys: `sizes[i]` of them for text i, end to end."""

    sizes: list[int]
    text_tokens: Sequence[int]  # how many are the text's own tokens, which come first and have a position
    device: torch.device

    @cached_property
    def total(self) -> int:
        return sum(self.sizes)

    @cached_property
    def bounds(self) -> Tensor:
        """[texts + 1]: where each text starts, and the last one ends."""
        return to_device(np.cumsum([0, *self.sizes], dtype=np.int32), self.device)

    @cached_property
    def positions(self) -> Tensor:
        within = _ranges([0] * len(self.sizes), self.sizes)
        return to_device(
            np.where(within < np.repeat(self.text_tokens, self.sizes), within, NO_POSITION), self.device
        )

    @cached_property
    def mask(self) -> Tensor:
        """[texts, longest], False on padding."""
        return to_device(self._real, self.device)

    def pad(self, packed: Tensor) -> Tensor:
        """[rows, ...] → [texts, longest, ...]. Padding repeats a real row."""
        return packed[self._slots]

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._real_slots)

    @cached_property
    def _real(self) -> NDArray[np.bool_]:
        return np.arange(max(self.sizes)) < np.array(self.sizes)[:, None]

    @cached_property
    def _slots(self) -> Tensor:
        return to_device(self._real.cumsum().reshape(self._real.shape) - 1, self.device)

    @cached_property
    def _real_slots(self) -> Tensor:
        return to_device(np.flatnonzero(self._real), self.device)


class Layout:
    """The layout of texts of the given lengths, each with its own module or none.

    With `attend_at_once`, all texts attend in one call, which suits a GPU. Otherwise there is a call for each
    run, which is a group of neighbours of equal length. That needs no padding and no mask, so a text's result
    cannot depend on the others.
    """

    def __init__(
        self,
        lengths: list[int],
        modules: Sequence[Module | None],
        *,
        device: torch.device,
        attend_at_once: bool,
    ) -> None:
        self.device, self.attend_at_once, self._lengths = device, attend_at_once, lengths
        distinct = [module for module in dict.fromkeys(modules) if module is not None]
        self.modules = [module.on(device) for module in distinct]
        numbers = {module: number for number, module in enumerate([*distinct, None])}
        self.module_of_text = np.array([numbers[module] for module in modules])  # one past the last: none
        self._virtual = [*(len(module.tokens) for module in distinct), 0]
        self._prefixes = [*(module.prefixes.shape[1] for module in distinct), 0]

        sizes = [length + self._virtual[i] for length, i in zip(lengths, self.module_of_text, strict=True)]
        keys = [size + self._prefixes[i] for size, i in zip(sizes, self.module_of_text, strict=True)]
        self.rows, self.keys = Spans(sizes, lengths, device), Spans(keys, lengths, device)
        self.first_tokens = Spans([1] * len(sizes), [1] * len(sizes), device)
        starts = itertools.accumulate(
            (len(list(run)) for _, run in itertools.groupby(zip(sizes, keys, strict=True))), initial=0
        )
        self.runs = [slice(*run) for run in itertools.pairwise(starts)]  # of texts

    @cached_property
    def row_sources(self) -> Tensor:
        """Packed row → row of cat(every text's tokens, every module's virtual tokens)."""
        return self._interleave(self._lengths, self._virtual)

    @cached_property
    def first_rows(self) -> Tensor:
        return to_device(_starts(self.rows.sizes), self.device)

    @cached_property
    def is_text(self) -> Tensor:
        return self.rows.positions != NO_POSITION

    @cached_property
    def text_of_row(self) -> Tensor:
        """Packed row → its text."""
        return to_device(np.repeat(np.arange(len(self._lengths)), self.rows.sizes), self.device)

    @cached_property
    def lengths(self) -> Tensor:
        return to_device(np.array(self._lengths), self.device)

    def with_prefixes(self, kv: Tensor, prefixes: list[Tensor], run: slice) -> Tensor:
        """The keys and values of a run of texts, from those of its rows and one tensor for each module."""
        if self.keys.sizes[run.start] == self.rows.sizes[run.start]:
            return kv
        texts = zip(kv.split(self.rows.sizes[run]), self.module_of_text[run], strict=True)
        return torch.cat([part for own, module in texts for part in (own, prefixes[module])])

    def all_with_prefixes(self, kv: Tensor, prefixes: list[Tensor]) -> Tensor:
        """The same for the whole batch, in two operators however many texts it has."""
        return torch.cat([kv, *prefixes]).index_select(0, self._key_sources) if prefixes else kv

    @cached_property
    def _key_sources(self) -> Tensor:
        return self._interleave(self.rows.sizes, self._prefixes)

    def _interleave(self, own: list[int], shared: list[int]) -> Tensor:
        """Indices into cat(each text's own rows, each module's): a text's own, its module's, and so on."""
        starts = [_starts(own), sum(own) + _starts(shared)[self.module_of_text]]
        sizes = [own, np.array(shared)[self.module_of_text]]
        return to_device(_ranges(np.ravel(starts, order="F"), np.ravel(sizes, order="F")), self.device)


def _starts(sizes: Sequence[int] | Indices) -> Indices:
    return np.cumsum([0, *sizes])[:-1]


def _ranges(starts: Sequence[int] | Indices, sizes: Sequence[int] | Indices) -> Indices:
    """range(start, start + size) for each pair, end to end."""
    indices: Indices = np.arange(np.sum(sizes)) + np.repeat(starts - _starts(sizes), sizes)
    return indices
