"""What the characters between a region's pieces cost, as they were typed."""

import re
from collections.abc import Iterator
from itertools import pairwise

from plugat.guard.words.lattice import Edge
from plugat.guard.words.layout import Layout
from plugat.guard.words.speller import Speller
from plugat.guard.words.weights import GLUED

_USUAL_INSIDE = re.compile("[-,.;:/&'_–—…!?]+")
_USUAL_ANYWHERE = re.compile(r"[\s\0☺\ufe0f\u200d.,'-]")
_OPENERS, _CLOSERS = "\"'([{“‘«„¿¡*_`#", "\"')]}”’».,!?;:…*_%`+"
_PICTURES = re.compile("[☺·\ufe0f\u200d]+")
_MOST_ODD_AT_EDGE = 3  # symbols that are charged for


def gap_edges(layout: Layout, stops: list[int], speller: Speller) -> Iterator[Edge]:
    """An edge for each gap. A gap is cut at each of `stops`, since a reading may start or end inside it."""
    ends = [0, *(at for span in layout.pieces for at in span), len(layout.shape)]
    gaps = [(start, end) for start, end in zip(ends[::2], ends[1::2], strict=True) if start < end]
    # Several pictures between words, as in "hot🍑singles🍑near", stand for spaces.
    pictures = {gap for gap in gaps if _is_picture(layout, *gap)}
    cuts = iter(stops)
    cut = next(cuts, None)
    for start, end in gaps:
        places = [start]
        while cut is not None and cut < end:
            places += [cut] * (cut > start)
            cut = next(cuts, None)
        if len(pictures) > 1 and (start, end) in pictures and len(places) == 1:
            yield Edge(start, end, "", 0.0, GLUED)
        else:
            for first, last in pairwise([*places, end]):
                yield Edge(first, last, "", -_cost(layout, (first, last), start, end, speller))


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
    if start > 0 and end < size and not re.search(r"[\s\0]", layout.shape[start:end]):
        return weights.usual_gap if _USUAL_INSIDE.fullmatch(layout.text[start:end]) else weights.odd_gap
    odd = "".join(layout.text[at] for at in range(*part) if not _USUAL_ANYWHERE.match(layout.shape[at]))
    odd = odd.lstrip(_OPENERS if start == 0 else _CLOSERS).rstrip(_CLOSERS if end == size else _OPENERS)
    return weights.odd_edge * min(len(odd), _MOST_ODD_AT_EDGE)
