"""The search of one text: its regions, the best reading of each, and the doubts that remain."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from plugat.guard.draft import Edit, Findings, Span
from plugat.guard.switches import Switches
from plugat.guard.tables import LONGEST_WORD
from plugat.guard.words import weights as trick
from plugat.guard.words.budget import Budget
from plugat.guard.words.grids import borders
from plugat.guard.words.layout import Edge
from plugat.guard.words.oddities import doubts_of
from plugat.guard.words.path import best_path, edits_of
from plugat.guard.words.regions import PUNCTUATION, chunked, regions
from plugat.guard.words.speller import Speller
from plugat.guard.words.surroundings import Surroundings
from plugat.guard.words.survey import Survey

_CHUNK = re.compile(r"\S+")
_USUAL_WORDS = 25  # in a text of this many words, each disguised word counts fully towards trust
_MOST_TRUST = 2.0  # words
_SLIPS = trick.TYPO | trick.DOUBLED | trick.RESPELT | trick.GLUED  # these are weaker evidence than a disguise


@dataclass
class _Region:
    first: int  # chunk
    last: int
    start: int  # character
    survey: Survey
    readings: list[Edge] | None = None  # the survey's, with the cost of the region's surroundings
    path: list[Edge] = field(default_factory=list)


def search_words(text: str, budget: Budget) -> Findings:
    speller, switches = budget.speller, budget.switches
    found = Findings([], set(), [], [])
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
    surveys, searched = budget.surveys(text, order), []
    for span, (first, last, letters) in by_span.items():
        if (own := surveys.get(span)) is None or not own.lattice.is_complete:
            found.unread.append(span)
        if own is None:
            _repair_hastily(text, span, letters, found, speller, switches)
        else:
            searched.append(_Region(first, last, span[0], own))

    is_cased = not text[:1].islower()
    if any(region.survey.is_contested for region in searched):
        _choose_paths(searched, chunks, speller, is_cased=is_cased)
    for region in searched:
        lattice, start = region.survey.lattice, region.start
        if any(edge.tricks for edge in region.path):
            for edge, edit in edits_of(region.path, lattice.layout, speller, is_cased=is_cased):
                if (repairs := trick.switches_of(edge.tricks)) <= switches.repairs:
                    found.edits.append(Edit(start + edit.start, start + edit.end, edit.text))
                    found.repairs.update(repairs)
            doubts = list(doubts_of(lattice, region.path, speller, switches))
        else:
            doubts = region.survey.doubts_as_typed
        for doubt in doubts:
            span = start + doubt.span[0], start + doubt.span[1]
            found.doubts.append(doubt.at(span, span))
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
    text: str, span: Span, letters: str, found: Findings, speller: Speller, switches: Switches
) -> None:
    """With no budget left: each character's likeliest letter, if they make a common word."""
    word = text[slice(*span)].strip(PUNCTUATION)
    if len(word) == len(letters) > 2 and letters in speller.tables.common and not switches.keeps(word):
        tricks = {own[0].tricks for char in word if (own := speller.letters(char))}
        if 0 in tricks and (repairs := trick.switches_of(sum(tricks))) and repairs <= switches.repairs:
            start = text.index(word, span[0])
            found.edits.append(Edit(start, start + len(word), letters))
            found.repairs.update(repairs)


def _choose_paths(searched: list[_Region], chunks: list[str], speller: Speller, *, is_cased: bool) -> None:
    """Twice, if a repair is made: each then gives the others a neighbour, and makes its tricks likelier."""
    weights, share = speller.weights, min(1.0, _USUAL_WORDS / len(chunks))
    starts: dict[int, str] = {}  # the first word of each region that has a path, by its first chunk
    ends: dict[int, str] = {}

    def neighbour(at: int, chosen: dict[int, str], side: int) -> str:
        if at in chosen or not 0 <= at < len(chunks):
            return chosen.get(at, "")
        return re.split(r"\W", chunks[at][:LONGEST_WORD].lower())[side]

    def discounts(everyone: Counter[int], region: _Region) -> dict[int, float]:
        others = everyone - _count_tricks(region.path)
        return {
            bit: min(_MOST_TRUST, share * words) * (weights.typo_trust if bit & _SLIPS else weights.trust)
            for bit, words in others.items()
        }

    def readings(region: _Region) -> list[Edge]:
        if region.readings is None:
            context = Surroundings(chunks, region.first, region.last, speller, is_cased=is_cased)
            layout, own = region.survey.lattice.layout, region.survey.readings
            region.readings = [edge.plus(-context.objection(edge, layout)) for edge in own]
        return region.readings

    def choose(region: _Region, trust: dict[int, float]) -> None:
        lattice, gaps = region.survey.lattice, region.survey.gaps
        around = neighbour(region.first - 1, ends, -1), neighbour(region.last + 1, starts, 0)
        region.path = best_path(lattice, readings(region), gaps, speller, neighbours=around, discounts=trust)
        starts[region.first], ends[region.last] = region.path[0].word, region.path[-1].word

    for region in searched:
        if region.survey.is_contested and region.survey.is_contested_by(readings(region)):
            choose(region, {})
    if len(searched) > 1 and (everyone := _count_tricks(edge for each in searched for edge in each.path)):
        for region in searched:
            if region.survey.readings:
                choose(region, discounts(everyone, region))


def _count_tricks(edges: Iterable[Edge]) -> Counter[int]:
    return Counter(bit for edge in edges if edge.tricks for bit in trick.TRICKS if edge.tricks & bit)
