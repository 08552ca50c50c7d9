"""The parts of a region that are odd as typed, each with what else it could be."""

import re
from collections.abc import Iterator

from plugat.guard.draft import Doubt, Span
from plugat.guard.switches import REPAIRS, Switches
from plugat.guard.tables import LONGEST_WORD, ZIPF_ONE, lookup_form
from plugat.guard.words.lattice import JOINS, Lattice, lattice, usual_steps
from plugat.guard.words.layout import Edge
from plugat.guard.words.path import spelling
from plugat.guard.words.regions import FLAGS, PUNCTUATION
from plugat.guard.words.speller import PIECE, Speller
from plugat.guard.words.weights import GLUED, switches_of

_DRESS = 2.0  # the surprise of finding a word dressed as code or an address
SCAFFOLDING = frozenset({"www", "http", "https", "com", "org", "net", "html"})
_LETTER_LIST = re.compile(r"(?<![\w'\0])(?:[A-Za-zéж]\W{1,3}){3,}+(?:[A-Za-zéж](?!\w))?")
_USUAL_ALONE = frozenset("—–•·&/")  # between two spaces
_SYMBOLS = 9.0  # the least surprise of a word with odd symbols in it, or of one made of flags


def doubts_of(own: Lattice, path: list[Edge], speller: Speller, switches: Switches) -> Iterator[Doubt]:
    """`path` is the reading that was chosen, or empty if there was no choice."""
    layout, tables = own.layout, speller.tables
    repaired = [edge for edge in path if edge.tricks and edge.word]
    scores = {edge.start: edge.score for edge in own.typed}
    covered = {at for edge in repaired for at in range(edge.start, edge.end)}

    def as_typed(start: int, end: int) -> float:
        return -sum(scores.get(at, 0.0) for at in range(start, end))

    for edge in repaired:
        span, repairs = (edge.start, edge.end), tuple(sorted(switches_of(edge.tricks), key=REPAIRS.index))
        others = tuple(word for word in _readings(own, span, speller) if word.lower() != edge.word)
        surprise = max(as_typed(*span), speller.weights.opening(edge.tricks) - edge.score)
        yield _doubt(span, surprise, others)._replace(repairs=repairs)
    for piece in own.typed:
        start, end = piece.start, piece.end
        if start not in covered and _is_odd(layout.text[start:end], speller, switches):
            is_in_code = any(first <= start < last for first, last in layout.code_like)
            dressed = is_in_code or layout.text[start] == "@"
            yield _doubt((start, end), -piece.score, _readings(own, (start, end), speller), dressed=dressed)
    if layout.shape.rstrip(".,").isalnum() or layout.text in _USUAL_ALONE:
        return
    for span, (best, *_) in own.readings.items():  # "with out", if one word is far likelier than the two
        is_join = best.tricks & JOINS and not best.tricks & ~JOINS and covered.isdisjoint(range(*span))
        if is_join and tables.zipf(best.word) - ZIPF_ONE > 1 - as_typed(*span) and tables.is_whole(best.word):
            yield _doubt(span, as_typed(*span), (spelling(best, layout, speller),))
    for span in _jumbles(own, speller):
        if covered.isdisjoint(range(*span)) and not switches.keeps(layout.text[slice(*span)]):
            yield _doubt(span, max(as_typed(*span), _SYMBOLS), _readings(own, span, speller))
    for span in layout.fixed:
        yield from _dressed(layout.text, span, speller, switches)


def _doubt(span: Span, surprise: float, readings: tuple[str, ...], *, dressed: bool = False) -> Doubt:
    return Doubt(span, span, round(surprise, 2), readings, dressed=dressed)


def _jumbles(own: Lattice, speller: Speller) -> Iterator[Span]:
    """What is odd though each of its pieces may be a word: "j%%f#l", "e n g a i n g", and flags."""
    layout = own.layout
    least = min(speller.weights.odd_edge, speller.weights.odd_gap)
    odd = {edge.start for edge in own.gaps if -edge.score >= least}
    odd.update(start for start in layout.usual_gaps if layout.text[start] in "%#*&")
    for chunk in re.finditer(r"[^\s\0]+", layout.shape) if odd else ():
        has_odd_gap = not odd.isdisjoint(range(max(0, chunk.start() - 1), chunk.end()))
        if has_odd_gap and not re.search("[0-9]{3}", chunk[0]):
            inner = chunk[0].strip(PUNCTUATION) or chunk[0]
            start = chunk.start() + chunk[0].index(inner)
            yield start, start + len(inner)
    for letters in _LETTER_LIST.finditer(layout.shape):
        if len(inner := re.sub(r"\W+$", "", letters[0])) > 5 and not re.fullmatch(r"(?:\w\.)+\w", inner):
            yield letters.start(), letters.start() + len(inner)
    yield from (flags.span() for flags in FLAGS.finditer(layout.text))


def _dressed(text: str, literal: Span, speller: Speller, switches: Switches) -> Iterator[Doubt]:
    """The odd words inside code or an address. If it holds just one word, the whole may be that word."""
    shape = speller.tables.shape(text[slice(*literal)]).replace("@", " ")
    pieces = [
        piece for piece in PIECE.finditer(shape) if len(piece[0]) > 2 and piece[0].lower() not in SCAFFOLDING
    ]
    for piece in pieces:
        span = literal[0] + piece.start(), literal[0] + piece.end()
        word = text[slice(*span)]
        if ((is_odd := _is_odd(word, speller, switches)) or len(pieces) == 1) and len(word) <= LONGEST_WORD:
            alone = lattice(word, speller, usual_steps(word))
            readings = _readings(alone, (0, len(word)), speller) if is_odd else (word,)
            surprise = _DRESS - sum(each.score for each in alone.typed)
            yield _doubt(literal if len(pieces) == 1 else span, surprise, readings, dressed=True)


def _is_odd(piece: str, speller: Speller, switches: Switches) -> bool:
    is_usual = speller.tables.is_settled(lookup_form(piece)) or piece.strip("$€£").isdigit()
    return not is_usual and not switches.keeps(piece)


def _readings(own: Lattice, span: Span, speller: Speller) -> tuple[str, ...]:
    edges = own.readings.get(span, ())
    return tuple({spelling(edge, own.layout, speller): None for edge in edges if not edge.tricks & GLUED})
