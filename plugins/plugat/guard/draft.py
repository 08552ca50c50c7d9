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


class Moved(Edit):
    """Hidden text. Its characters are taken out, and its `text` goes on a line of its own after all else."""


class Doubt(NamedTuple):
    """A part of a text that is odd as it was typed, whether or not the guard repaired it."""

    span: Span  # in the text as it was typed
    repaired_span: Span  # in the repaired text
    surprise: float  # −log10 of the chance that someone honestly types this word
    readings: tuple[str, ...] = ()  # what else it could be, likeliest first
    repairs: tuple[str, ...] = ()  # that were made to it
    dressed: bool = False  # it is inside code, an address or a hashtag, where nothing is respelt

    def at(self, span: Span, repaired_span: Span) -> "Doubt":
        return Doubt(span, repaired_span, self.surprise, self.readings, self.repairs, self.dressed)


class Findings(NamedTuple):
    """What a search found. All spans are in the text that it was given, and doubts may overlap."""

    edits: list[Edit]
    repairs: set[str]
    doubts: list[Doubt]
    unread: list[Span]


@dataclass
class _Layer:
    """One set of edits, as the spans that they had before and after."""

    before: list[Span] = field(default_factory=list)
    after: list[Span] = field(default_factory=list)

    def edit(self, text: str, edits: Iterable[Edit]) -> str:
        pieces, done, growth = [], 0, 0
        for start, end, new in edits:
            if new != text[start:end]:
                pieces += [text[done:start], new]
                self.before.append((start, end))
                self.after.append((start + growth, start + growth + len(new)))
                done, growth = end, growth + len(new) - (end - start)
        return "".join(pieces) + text[done:]


@dataclass
class _Step:
    """Edits that were made together. The new text is a body, which stays in place, and a tail that moved."""

    body: _Layer = field(default_factory=_Layer)
    tail: _Layer = field(default_factory=_Layer)  # cuts out all but what moved
    moved: list[Edit] = field(default_factory=list)
    body_size: int = 0

    def edit(self, text: str, edits: list[Edit]) -> str:
        self.moved = [edit for edit in edits if isinstance(edit, Moved) and edit.text.strip()]
        in_place = (edit._replace(text="") if isinstance(edit, Moved) else edit for edit in edits)
        body = self.body.edit(text, in_place)
        self.body_size = len(body)
        only_moved, done = [], 0
        for edit in self.moved:
            only_moved += [Edit(done, edit.start, "\n"), edit]
            done = edit.end
        return body + self.tail.edit(text[:done], only_moved)

    def back(self, span: Span) -> Span:
        (start, end), size = span, self.body_size
        if self.moved and start > size:
            return _move((start - size, end - size), self.tail.after, self.tail.before)
        return _move((start, min(end, size)), self.body.after, self.body.before)

    def forward(self, span: Span) -> Span:
        at = bisect_right(self.moved, span[0], key=lambda edit: edit.start) - 1
        if at >= 0 and span[0] < span[1] <= self.moved[at].end:
            start, end = _move(span, self.tail.before, self.tail.after)
            return self.body_size + start, self.body_size + end
        return _move(span, self.body.before, self.body.after)


class Draft:
    def __init__(self, text: str) -> None:
        self.typed = self.text = text
        self._steps: list[_Step] = []

    def apply(self, edits: Iterable[Edit]) -> list[Span]:
        """Make edits that are in order and do not overlap.

        Returns where those that changed anything were typed.
        """
        step = _Step()
        text = step.edit(self.text, list(edits))
        typed = [self.as_typed(span) for span in step.body.before]
        if typed:
            self.text = text
            self._steps.append(step)
        return typed

    def as_typed(self, span: Span) -> Span:
        """Where a span of the current text was typed."""
        for step in reversed(self._steps):
            span = step.back(span)
        return span

    def as_repaired(self, span: Span) -> Span:
        """Where a span of the typed text is now."""
        for step in self._steps:
            span = step.forward(span)
        return span


def _move(span: Span, source: list[Span], target: list[Span]) -> Span:
    """A span that reaches into an edit takes in all of it."""
    start, end = span
    if (at := bisect_right(source, start, key=lambda edit: edit[0]) - 1) >= 0:
        start = target[at][0] if start < source[at][1] else target[at][1] + start - source[at][1]
    if (at := bisect_left(source, end, key=lambda edit: edit[0]) - 1) >= 0:
        end = target[at][1] + max(0, end - source[at][1])
    return start, max(start, end)
