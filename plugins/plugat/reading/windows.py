"""A window is as much of a text as the model reads at once. Longer texts are cut into several."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plugat.task import Floats

if TYPE_CHECKING:
    from plugat.parts.module import Module
    from plugat.plugin import Plugin


@dataclass(frozen=True, eq=False)
class Window:
    """Token ids, special ones included. Id `vocabulary size + i` is word i of the plugin's lexicon."""

    ids: NDArray[np.int64]
    types: NDArray[np.int64]
    plugin: "Plugin | None" = None
    # For each text of the input: the number of the first of its tokens that is here, and where those lie.
    parts: tuple[tuple[int, slice], ...] = ((0, slice(0, 0)),)
    may_stop: bool = False  # at its plugin's early exit

    @property
    def module(self) -> "Module | None":
        return self.plugin.module if self.plugin else None

    @property
    def last(self) -> slice:
        """Where its only or second text lies."""
        return self.parts[-1][1]

    @property
    def key(self) -> bytes:
        """Under one plugin, windows with the same key get the same scores."""
        return self.ids.tobytes() + self.types.tobytes() + b"?" * self.may_stop

    def __len__(self) -> int:
        return len(self.ids)


class Scored(NamedTuple):
    """What the model makes of a window."""

    logits: Floats  # [outputs]
    stopped: bool = False  # at its plugin's early exit, whose logits it was given


def cover(first: int, second: int, *, room: int) -> list[tuple[slice, slice]]:
    """Cut a pair of these lengths into windows of `room` tokens that leave none unread.

    A single text is a pair whose second has no tokens. When both are long they advance together,
    since reading every part of one with every part of the other would take quadratic time.
    """
    sizes = share(first, second, room=room)
    count = max(_count(first, sizes[0]), _count(second, sizes[1]))

    def part(length: int, size: int, number: int) -> slice:
        # Evenly spread, so that the last window is as full as the first.
        start = (length - size) * number // max(count - 1, 1)
        return slice(start, start + size)

    return [(part(first, sizes[0], number), part(second, sizes[1], number)) for number in range(count)]


def share(first: int, second: int, *, room: int) -> tuple[int, int]:
    """How many tokens of each text fit one window. The longer gives way, as in `transformers`."""
    shorter = min(first, second, room // 2)
    longer = min(max(first, second), room - shorter)
    return (longer, shorter) if first > second else (shorter, longer)


def _count(length: int, size: int) -> int:
    """Neighbouring windows overlap by at least a quarter, so any shorter phrase is whole in one of them."""
    return 1 if length <= size else 1 + math.ceil((length - size) / (size - size // 4))
