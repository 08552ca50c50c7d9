"""The search of one text: its regions, the best reading of each, and the doubts that remain."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from plugat.guard.draft import Doubt, Edit, Span
from plugat.guard.switches import Switches
from plugat.guard.tables import LONGEST_WORD, lookup_form
from plugat.guard.words import weights as trick
from plugat.guard.words.budget import Budget
from plugat.guard.words.grids import borders
from plugat.guard.words.lattice import JOINS, Edge, Lattice
from plugat.guard.words.oddities import doubts_of
from plugat.guard.words.path import best_path, edits_of
from plugat.guard.words.regions import PUNCTUATION, chunked, regions
from plugat.guard.words.speller import Speller
from plugat.guard.words.surroundings import Surroundings

_CHUNK = re.compile(r"\S+")
_USUAL_WORDS = 25  # in a text of this many words, each disguised word counts fully towards trust
_MOST_TRUST = 2.0  # words
_SLIPS = trick.TYPO | trick.DOUBLED | trick.RESPELT | trick.GLUED  # these are weaker evidence than a disguise


class Searched(NamedTuple):
    edits: list[Edit]
    repairs: set[str]
    doubts: list[Doubt]
    unread: list[Span]


@dataclass
class _Region:
    first: int  # chunk
    last: int
    start: int  # character
    lattice: Lattice
    readings: list[Edge]  # those that may replace it, with the cost of its surroundings
    path: list[Edge] = field(default_factory=list)


def search_words(text: str, speller: Speller, switches: Switches, budget: Budget) -> Searched:
    found = Searched([], set(), [], [])
    hidden = chunked(text)
    lines = list(borders(hidden, speller.tables)) if "markup" in switches.repairs else []
    places = _places(hidden, lines) if lines else []
    chunks = [hidden[slice(*place)] for place in places] or hidden.split()
    if not (ranges := list(regions(chunks, speller))):
        return found
    places = places or _places(hidden, [])
    by_span = {(places[first][0], places[last][1]): (first, last, letters) for first, last, letters in ranges}
    # Regions that plainly spell a word go first, so that gibberish beside them cannot use up the budget.
    order = sorted(by_span, key=lambda span: not _spells_a_word(by_span[span][2], speller))
    lattices = budget.lattices(text, order)
    is_cased, searched = not text[:1].islower(), []
    for span, (first, last, letters) in by_span.items():
        if (own := lattices.get(span)) is None or not own.is_complete:
            found.unread.append(span)
        if own is None:
            _repair_hastily(text, span, letters, found, speller, switches)
            continue
        if readings := [e for edges in own.readings.values() for e in edges if _may_use(e, own, switches)]:
            objection = Surroundings.of(chunks, first, last, speller, is_cased=is_cased).objection
            readings = [
                edge._replace(score=edge.score + switches.favour(edge.word) - objection(edge, own, speller))
                for edge in readings
            ]
        searched.append(_Region(first, last, span[0], own, readings))

    # Pictures between words may become spaces, though no word changes.
    _choose_paths(
        [each for each in searched if each.readings or not each.lattice.layout.shape.isascii()],
        chunks,
        speller,
    )
    for region in searched:
        for edge, (start, end, new) in edits_of(region.path, region.lattice, speller, is_cased=is_cased):
            if (repairs := trick.switches_of(edge.tricks)) <= switches.repairs:
                found.edits.append(Edit(region.start + start, region.start + end, new))
                found.repairs.update(repairs)
        for (start, end), surprise, *rest in doubts_of(region.lattice, region.path, speller, switches):
            span = region.start + start, region.start + end
            found.doubts.append(Doubt(span, span, round(surprise, 2), *rest))  # type: ignore[arg-type]
    found.edits.sort()
    return found


def _places(text: str, lines: list[Span]) -> list[Span]:
    """The span of each chunk, with an empty one for each of a table's lines."""
    places, done = [], 0
    for start, end in lines:
        places += [*(chunk.span() for chunk in _CHUNK.finditer(text, done, start)), (start, start)]
        done = end
    return places + [chunk.span() for chunk in _CHUNK.finditer(text, done)]


def _spells_a_word(letters: str, speller: Speller) -> bool:
    """Or starts with one, of four letters or more."""
    common = speller.tables.common
    return letters in common or any(letters[:end] in common for end in range(4, min(len(letters), 12)))


def _repair_hastily(
    text: str, span: Span, letters: str, found: Searched, speller: Speller, switches: Switches
) -> None:
    """With no budget left: each character's likeliest letter, if they make a common word."""
    word = text[slice(*span)].strip(PUNCTUATION)
    if len(word) == len(letters) > 2 and letters in speller.tables.common and not switches.keeps(word):
        tricks = {own[0].tricks for char in word if (own := speller.letters(char))}
        if 0 in tricks and (repairs := trick.switches_of(sum(tricks))) and repairs <= switches.repairs:
            start = text.index(word, span[0])
            found.edits.append(Edit(start, start + len(word), letters))
            found.repairs.update(repairs)


def _may_use(edge: Edge, own: Lattice, switches: Switches) -> bool:
    if not edge.is_allowed or not trick.switches_of(edge.tricks) <= switches.repairs:
        return False
    text, pieces = own.layout.text, own.layout.pieces
    if edge.tricks & JOINS and not switches.protected:
        return True
    touched = [
        text[slice(*piece)]
        for piece in pieces[
            bisect_right(pieces, edge.start, key=itemgetter(1)) : bisect_left(
                pieces, edge.end, key=itemgetter(0)
            )
        ]
    ]
    if edge.tricks & JOINS:
        return switches.protected.isdisjoint(map(lookup_form, [text[edge.start : edge.end], *touched]))
    return not any(map(switches.keeps, touched))


def _choose_paths(searched: list[_Region], chunks: list[str], speller: Speller) -> None:
    """Twice, if a repair is made: each then gives the others a neighbour, and makes its tricks likelier."""
    weights, share = speller.weights, min(1.0, _USUAL_WORDS / len(chunks))
    starts: dict[int, str] = {}  # the first word of each region that has a path, by its first chunk
    ends: dict[int, str] = {}

    def neighbour(at: int, chosen: dict[int, str], side: int) -> str:
        if at in chosen or not 0 <= at < len(chunks):
            return chosen.get(at, "")
        chunk = chunks[at].lower()
        return speller.number_word if chunk.isdigit() else re.split(r"\W", chunk[:LONGEST_WORD])[side]

    def discount(everyone: Counter[int], own: Counter[int], tricks: int) -> float:
        bit = tricks & -tricks
        words = min(_MOST_TRUST, share * (everyone[bit] - own[bit]))
        return words * (weights.typo_trust if bit & _SLIPS else weights.trust)

    everyone = Counter[int]()
    for _ in range(2):
        for region in searched:
            around = neighbour(region.first - 1, ends, -1), neighbour(region.last + 1, starts, 0)
            trust = partial(discount, everyone, _count_tricks(region.path))
            region.path = best_path(
                region.lattice, region.readings, speller, neighbours=around, discount=trust
            )
            starts[region.first], ends[region.last] = region.path[0].word, region.path[-1].word
        everyone = _count_tricks(edge for region in searched for edge in region.path)
        if not everyone or len(searched) == 1:
            break


def _count_tricks(edges: Iterable[Edge]) -> Counter[int]:
    return Counter(bit for edge in edges if edge.tricks for bit in trick.TRICKS if edge.tricks & bit)
