"""The best path through a region's lattice (Viterbi's algorithm), and the text that it spells."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter

from plugat.guard.draft import Edit
from plugat.guard.tables import ZIPF_ONE
from plugat.guard.words import weights as trick
from plugat.guard.words.lattice import JOINS, Lattice
from plugat.guard.words.layout import Edge, Layout
from plugat.guard.words.speller import Speller

_BEAM = 3  # paths kept at each place
_BEAM_WIDTH = 5.0  # and how far behind the best they may be
# Once a word wears one of these, the next word wears it at no further cost.
_CARRIED = trick.SPACING | trick.GLUED | trick.LEET


@dataclass(slots=True)
class _Path:
    score: float
    word: str  # the last one, if the next is its neighbour
    tricks: int  # of the last word
    is_letter: bool  # the last piece was one of a list of lone characters
    edge: Edge | None
    previous: "_Path | None"


_score = attrgetter("score")


def best_path(
    lattice: Lattice,
    readings: list[Edge],
    gaps: dict[int, Edge],
    speller: Speller,
    *,
    neighbours: tuple[str, str],
    discounts: Mapping[int, float],
) -> list[Edge]:
    """`readings` compete with the region as typed. `gaps` are by their starts.

    `discounts` lower the cost of wearing some tricks. Of several tricks, that of the lowest bit counts.
    """
    layout, weights, affinity = lattice.layout, speller.weights, speller.tables.affinity
    lone = [edge for edge in lattice.typed if edge.end - edge.start == 1]
    letters = [Edge(edge.start, edge.end, "", edge.score, is_letter=True) for edge in lone]
    starting = defaultdict(list)
    for edge in (*lattice.typed, *(letters if len(letters) > 1 else ()), *readings):
        starting[edge.start].append(edge)

    paths: dict[int, list[_Path]] = defaultdict(list, {0: [_Path(0.0, neighbours[0], 0, False, None, None)]})
    for at in sorted({*starting, *gaps}):
        best = sorted(paths.pop(at, ()), key=_score, reverse=True)[:_BEAM]
        for path in best:
            if path.score <= best[0].score - _BEAM_WIDTH:
                break
            if gap := gaps.get(at):
                parts_words = layout.shape[gap.start : gap.end].strip() and at not in layout.usual_gaps
                word = "" if parts_words else path.word
                score = path.score + gap.score
                paths[gap.end].append(_Path(score, word, path.tricks, path.is_letter, gap, path))
            for edge in starting.get(at, ()):
                score, tricks = path.score + edge.score, edge.tricks
                if tricks:
                    new = tricks & ~(path.tricks & _CARRIED)
                    score -= max(0.0, weights.opening(new) - discounts.get(new & -new, 0.0))
                if edge.is_letter and path.is_letter:
                    score = path.score - weights.next_letter
                elif edge.is_letter:
                    score = min(score, path.score + weights.scrap - ZIPF_ONE)
                if path.word and edge.word:
                    score += weights.context * affinity(path.word, edge.word)
                paths[edge.end].append(_Path(score, edge.word, tricks, edge.is_letter, edge, path))

    def final_score(path: _Path) -> float:
        return path.score + (weights.context * affinity(path.word, neighbours[1]) if path.word else 0.0)

    last: _Path | None = max(paths[len(layout.text)], key=final_score)
    edges = []
    while last and last.edge:
        edges.append(last.edge)
        last = last.previous
    return edges[::-1]


def edits_of(
    path: list[Edge], layout: Layout, speller: Speller, *, is_cased: bool
) -> Iterator[tuple[Edge, Edit]]:
    """Each edge that changes the region, with its edit."""
    for before, edge, after in zip([None, *path], path, [*path[1:], None], strict=False):
        if edge.tricks:
            text = spelling(edge, layout, speller, is_cased=is_cased) if edge.word else " "
            is_glued = edge.tricks & trick.GLUED and before and before.word and edge.word
            yield edge, Edit(edge.start, edge.end, " " * bool(is_glued) + text)
        elif before and after and (before.tricks | after.tricks) & trick.SPACING and not edge.word:
            gap = layout.text[edge.start : edge.end]
            if gap == layout.usual_gaps.get(edge.start) != " " and "\n" not in gap:  # as in "f.r.e.e.c.a.s.h"
                yield replace(edge, tricks=trick.SPACING), Edit(edge.start, edge.end, " ")


def spelling(edge: Edge, layout: Layout, speller: Speller, *, is_cased: bool = True) -> str:
    """The edge's word in the case of its disguise, in which digits and symbols have none."""
    written, word = layout.text[edge.start : edge.end], edge.word
    if written.isascii() and written.islower():
        return word
    if not edge.tricks & ~(JOINS | trick.GLUED):
        kept = "".join(char for char in written if char.lower() in word)
        if kept.lower() == word:
            return kept
    glyphs = speller.tables.glyphs
    forms = [
        glyphs[char].letters[0] if char in glyphs and not (char.isupper() or char.islower()) else char
        for char in written
    ]
    cased = [
        form
        for form, char in zip(forms, written, strict=True)
        if form.lower() != form.upper() and (char.isalpha() or layout.shape[edge.start] == "Ａ")
    ]
    capitals = sum(map(str.isupper, cased))
    is_mostly_capitals = 2 * capitals > len(cased) and cased[-1].isupper() and not edge.tricks & trick.TYPO
    if len(cased) > 1 and (capitals == len(cased) or is_mostly_capitals):
        return word.upper()
    first = forms[-1] if edge.tricks & trick.REVERSED else forms[0]
    is_slip = edge.tricks & trick.TYPO and not is_cased and first.lower() != word[0]
    has_capital = first.isupper() and (written[0].isalpha() or edge.tricks & trick.STYLED)
    return word.capitalize() if has_capital and not is_slip else word
