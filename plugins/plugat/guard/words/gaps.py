"""What the characters between a region's pieces cost, as they were typed."""

import re
from collections.abc import Iterator
from itertools import pairwise

from plugat.guard.words.layout import Edge, Layout
from plugat.guard.words.speller import Speller
from plugat.guard.words.weights import GLUED

_USUAL_INSIDE = re.compile("[-,.;:/&'_–—…!?]+")
_UNUSUAL = re.compile(r"[^\s\0☺\ufe0f\u200d.,'-]")
_BREAK = re.compile(r"[\s\0]")
_OPENERS, _CLOSERS = "\"'([{“‘«„¿¡*_`#", "\"')]}”’».,!?;:…*_%`+"
_PICTURES = re.compile("[☺·\ufe0f\u200d]+")
_MOST_ODD_AT_EDGE = 3  # symbols that are charged for


def gap_edges(layout: Layout, speller: Speller) -> list[Edge]:
    """An edge for each gap."""
    gaps, done, size = [], 0, len(layout.shape)
    for start, end in (*layout.pieces, (size, size)):
        if done < start:
            gaps.append(Edge(done, start, "", -_cost(layout, (done, start), done, start, speller)))
        done = end
    # Several pictures between words, as in "hot🍑singles🍑near", stand for spaces.
    if (
        len(gaps) > 1
        and len(pictures := [gap for gap in gaps if _is_picture(layout, gap.start, gap.end)]) > 1
    ):
        for gap in pictures:
            gap.score, gap.tricks = 0.0, GLUED
    return gaps


def cut_at(stops: set[int], gaps: list[Edge], layout: Layout, speller: Speller) -> Iterator[Edge]:
    """The gaps, cut wherever a reading starts or ends inside one."""
    for gap in gaps:
        if inside := stops.intersection(range(gap.start + 1, gap.end)):
            for part in pairwise([gap.start, *sorted(inside), gap.end]):
                yield Edge(*part, "", -_cost(layout, part, gap.start, gap.end, speller))
        else:
            yield gap


def _is_picture(layout: Layout, start: int, end: int) -> bool:
    is_between_words = start > 1 and end < len(layout.shape) - 1 and start not in layout.usual_gaps
    return bool(
        is_between_words
        and _PICTURES.fullmatch(layout.shape[start:end])
        and not _USUAL_INSIDE.fullmatch(layout.text[start:end])
    )


def _cost(layout: Layout, part: tuple[int, int], start: int, end: int, speller: Speller) -> float:
    """Of a part of the gap from `start` to `end`."""
    weights, size = speller.weights, len(layout.shape)
    if start in layout.usual_gaps:
        return 0.0 if layout.shape[start:end].isspace() else weights.usual_gap
    if start > 0 and end < size and not _BREAK.search(layout.shape, start, end):
        return weights.usual_gap if _USUAL_INSIDE.fullmatch(layout.text[start:end]) else weights.odd_gap
    odd = "".join([layout.text[each.start()] for each in _UNUSUAL.finditer(layout.shape, *part)])
    odd = odd.lstrip(_OPENERS if start == 0 else _CLOSERS).rstrip(_CLOSERS if end == size else _OPENERS)
    return weights.odd_edge * min(len(odd), _MOST_ODD_AT_EDGE)
