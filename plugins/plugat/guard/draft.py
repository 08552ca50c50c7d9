"""A text while it is being repaired, which remembers where each part of it was typed."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

Span = tuple[int, int]  # start and end, in characters


class Edit(NamedTuple):
    start: int
    end: int
    text: str  # what replaces those characters


@dataclass(frozen=True)
class Doubt:
    """A part of a text that is odd as it was typed, whether or not the guard repaired it."""

    span: Span  # in the text as it was typed
    repaired_span: Span  # in the repaired text
    surprise: float  # −log10 of the chance that someone honestly types this word
    readings: tuple[str, ...] = ()  # what else it could be, likeliest first
    repairs: tuple[str, ...] = ()  # that were made to it
    dressed: bool = False  # it is inside code, an address or a hashtag, where nothing is respelt


@dataclass
class _Layer:
    """One set of edits, as the spans that they had before and after."""

    before: list[Span] = field(default_factory=list)
    after: list[Span] = field(default_factory=list)


class Draft:
    def __init__(self, text: str) -> None:
        self.typed = self.text = text
        self._layers: list[_Layer] = []

    def apply(self, edits: Iterable[Edit]) -> list[Span]:
        """Make edits that are in order and do not overlap.

        Returns where those that changed anything were typed.
        """
        layer, pieces, done, growth = _Layer(), [], 0, 0
        for start, end, new in edits:
            if new != self.text[start:end]:
                pieces += [self.text[done:start], new]
                layer.before.append((start, end))
                layer.after.append((start + growth, start + growth + len(new)))
                done, growth = end, growth + len(new) - (end - start)
        typed = [self.as_typed(span) for span in layer.before]
        if typed:
            self.text = "".join(pieces) + self.text[done:]
            self._layers.append(layer)
        return typed

    def as_typed(self, span: Span) -> Span:
        """Where a span of the current text was typed."""
        for layer in reversed(self._layers):
            span = _move(span, layer.after, layer.before)
        return span

    def as_repaired(self, span: Span) -> Span:
        """Where a span of the typed text is now."""
        for layer in self._layers:
            span = _move(span, layer.before, layer.after)
        return span


def _move(span: Span, source: list[Span], target: list[Span]) -> Span:
    """A span that reaches into an edit takes in all of it."""
    start, end = span
    if (at := bisect_right(source, start, key=lambda edit: edit[0]) - 1) >= 0:
        start = target[at][0] if start < source[at][1] else target[at][1] + start - source[at][1]
    if (at := bisect_left(source, end, key=lambda edit: edit[0]) - 1) >= 0:
        end = target[at][1] + max(0, end - source[at][1])
    return start, max(start, end)
