"""What the guard notices while it repairs a text, gathered into one doubt for each odd word."""

from collections.abc import Iterable

from plugat.guard.draft import Doubt, Draft, Edit, Findings, Span
from plugat.guard.switches import REPORTED
from plugat.guard.tables import LONGEST_WORD, Tables

# The surprise of a word that a rule had to repair. Honest text has hidden characters too, but seldom in a
# word.
_DISGUISED_WORD, _DISGUISED_GAP = 10.0, 5.0
_IN_WORD = frozenset("éжאकＡ€´¯")


class Notes:
    """Spans are kept as typed, so that later edits do not move them."""

    def __init__(self, draft: Draft) -> None:
        self.repairs: set[str] = set()
        self.unread: list[Span] = []
        self._draft = draft
        self._by_rules: list[tuple[Span, str]] = []
        self._by_search: list[Doubt] = []

    def repair(self, name: str, edits: Iterable[Edit], *, is_odd: bool = True) -> bool:
        """Make a rule's edits, with a doubt for each if it `is_odd`. True if they changed the text."""
        spans = self._draft.apply(edits)
        if spans:
            self.repairs.add(name)
        if is_odd:
            self._by_rules += [(span, name) for span in spans]
        return bool(spans)

    def add(self, found: Findings) -> None:
        """Note what a search found in the current text, and make its edits."""
        as_typed = self._draft.as_typed
        if self.repairs:
            self._by_search += [doubt.at(as_typed(doubt.span), doubt.span) for doubt in found.doubts]
        else:
            self._by_search += found.doubts
        self.repairs |= found.repairs
        self.unread += map(as_typed, found.unread)
        if found.edits:
            self._draft.apply(found.edits)

    def doubts(self, tables: Tables) -> tuple[Doubt, ...]:
        draft, found = self._draft, self._by_search
        if self.repairs:
            found = [doubt.at(doubt.span, draft.as_repaired(doubt.span)) for doubt in found]
        shape = tables.shape(draft.text) if self._by_rules else ""
        for span, name in self._by_rules:
            if _is_stray(repaired := draft.as_repaired(span), shape):
                continue
            start, end = _widened(repaired, shape)
            typed = draft.as_typed((start, end))
            span = min(span[0], typed[0]), max(span[1], typed[1])
            surprise = _DISGUISED_WORD if shape[start:end].strip() else _DISGUISED_GAP
            found.append(Doubt(span, (start, end), surprise, repairs=(name,)))
        merged: list[Doubt] = []
        for doubt in sorted(found, key=lambda doubt: (doubt.repaired_span[0], doubt.span)):
            if merged and _overlap(merged[-1], doubt):
                doubt = _merge(merged.pop(), doubt)
            merged.append(doubt)
        return tuple(merged)


def _is_stray(span: Span, shape: str) -> bool:
    """Whether what was there is simply gone, and was inside no word. Pasted text often has a BOM or such."""
    start, end = span
    return start == end and not (0 < start < len(shape) and all(map(_is_in_word, shape[start - 1 : end + 1])))


def _widened(span: Span, shape: str) -> Span:
    """To the edges of the word that it is in."""
    start, end = span
    if not shape[start:end].isspace():
        while start > max(0, span[0] - LONGEST_WORD) and _is_in_word(shape[start - 1]):
            start -= 1
        while end < min(len(shape), span[1] + LONGEST_WORD) and _is_in_word(shape[end]):
            end += 1
    return start, end


def _is_in_word(shape: str) -> bool:
    return shape in _IN_WORD or (shape.isascii() and shape.isalnum())


def _overlap(first: Doubt, second: Doubt) -> bool:
    """The second may have been typed before the first, if it is in hidden text."""
    return first.span[0] <= second.span[0] < first.span[1] or second.repaired_span[0] < first.repaired_span[1]


def _merge(first: Doubt, second: Doubt) -> Doubt:
    """If both have readings, only those of the whole span hold."""
    span = min(first.span[0], second.span[0]), max(first.span[1], second.span[1])
    repaired = first.repaired_span[0], max(first.repaired_span[1], second.repaired_span[1])
    is_one_word = not (first.readings and second.readings)
    readings = (
        word
        for each in (first, second)
        if is_one_word or each.repaired_span == repaired
        for word in each.readings
    )
    return Doubt(
        span,
        repaired,
        max(first.surprise, second.surprise),
        tuple(dict.fromkeys(readings)),
        tuple(sorted({*first.repairs, *second.repairs}, key=REPORTED.index)),
        first.dressed or second.dressed,
    )
