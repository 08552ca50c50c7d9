"""All that one guard can say of a region without its text. Traffic repeats its regions, so this is cached."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from operator import attrgetter, itemgetter

from plugat.guard.draft import Doubt
from plugat.guard.switches import Switches
from plugat.guard.tables import lookup_form
from plugat.guard.words.gaps import cut_at
from plugat.guard.words.lattice import JOINS, MOST_FROM_CONTEXT, lattice
from plugat.guard.words.layout import Edge, Layout
from plugat.guard.words.oddities import doubts_of
from plugat.guard.words.speller import Speller
from plugat.guard.words.weights import switches_of


class Survey:
    def __init__(self, region: str, speller: Speller, switches: Switches, allowance: int) -> None:
        self._speller, self._switches = speller, switches
        self.lattice = own = lattice(region, speller, allowance)
        # Those that may replace what was typed.
        self.readings = [
            edge.plus(switches.favours.get(edge.word, 0.0))
            for edges in own.readings.values()
            for edge in _usable(edges, own.layout, switches)
        ]
        stops = {at for edge in self.readings for at in (edge.start, edge.end)}
        self.gaps = {gap.start: gap for gap in cut_at(stops, own.gaps, own.layout, speller)}
        self._to_beat = self._scores_to_beat() if self.readings else []
        self._has_pictures = any(gap.tricks for gap in self.gaps.values())  # that stand for spaces
        self.is_contested = self.is_contested_by(self.readings)

    def is_contested_by(self, readings: list[Edge]) -> bool:
        """Whether one of its readings, with these scores, could win if the neighbours favoured it."""
        pairs = zip(readings, self._to_beat, strict=True)
        return self._has_pictures or any(edge.score > least for edge, least in pairs)

    @cached_property
    def doubts_as_typed(self) -> list[Doubt]:
        return list(doubts_of(self.lattice, [], self._speller, self._switches))

    def _scores_to_beat(self) -> list[float]:
        """For each reading, the score below which its neighbours cannot make it beat what was typed."""
        typed = sorted([*self.lattice.typed, *self.gaps.values()], key=attrgetter("start"))
        starts, totals = [edge.start for edge in typed], [0.0, *accumulate(edge.score for edge in typed)]
        scores = []
        for edge in self.readings:
            replaced = totals[bisect_left(starts, edge.end)] - totals[bisect_left(starts, edge.start)]
            scores.append(replaced + self._speller.weights.opening(edge.tricks) - MOST_FROM_CONTEXT)
        return scores


def _usable(edges: list[Edge], layout: Layout, switches: Switches) -> Iterator[Edge]:
    """Of the readings of one span."""
    text, pieces, start, end = layout.text, layout.pieces, edges[0].start, edges[0].end
    first, last = bisect_right(pieces, start, key=itemgetter(1)), bisect_left(pieces, end, key=itemgetter(0))
    touched = [text[slice(*piece)] for piece in pieces[first:last]]
    may_join = switches.protected.isdisjoint(map(lookup_form, [text[start:end], *touched]))
    may_respell = not any(map(switches.keeps, touched))
    for edge in edges:
        is_free = may_join if edge.tricks & JOINS else may_respell
        if is_free and edge.is_allowed and switches_of(edge.tricks) <= switches.repairs:
            yield edge
