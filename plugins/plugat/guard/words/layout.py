"""A region as an honest reader cuts it up: pieces, the gaps between them, and literals such as addresses."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from plugat.guard.draft import Span
from plugat.guard.words.regions import CODE
from plugat.guard.words.speller import PIECE, Speller

# Patterns match on the shape of a region.
_FIXED = re.compile(  # never respelt
    f"{CODE.pattern}"
    r"|</?[a-z][a-z0-9]+/?>|&#?\w{2,24};"  # markup
    r"|(?<!\S)(?:[(\[<\"']?www\.|\S*?(?:://|\w@[\w-]+\.\w"
    r"|\w\.(?:com|org|net|edu|gov|info|biz|io|co|uk|de|ru|py|js|txt|html?|php|exe|pdf|jpg|png)\b))\S*",
    re.ASCII,
)
_CODE_LIKE = re.compile(  # respelt only as a whole, since leetspeak also draws letters with these symbols
    r"(?<!\S)(?:[(\[<\"']?(?:[/~#]\S|\.\.?/|--[a-z]+[-=]|-[A-Za-z]\b)|\S*?(?:\\|::|=|\(\)))\S*", re.ASCII
)
_CLITIC = re.compile(
    r"(?:(?<=\w\w)|(?<![^\s(][\wé]))'([A-Za-z]{1,2})(?![\w'éж])|\bn'(t)\b|\b(?<!')([A-Za-z]+)'(?=\w\w)"
)
LONGEST_GAP = 4  # that can lie inside a word


@dataclass(slots=True)
class Edge:
    """One way to read the characters from `start` to `end`."""

    start: int
    end: int
    word: str  # in lower case; "" for a gap, or for what is not a word
    score: float  # log10 of its chance, before the cost of wearing its tricks at all
    tricks: int = 0  # none: as it was typed
    is_letter: bool = False  # one of a list of lone characters
    is_allowed: bool = True  # else it is only offered as a doubt's reading

    def plus(self, gain: float) -> "Edge":
        return Edge(self.start, self.end, self.word, self.score + gain, self.tricks) if gain else self


@dataclass(slots=True)
class Layout:
    text: str
    shape: str  # with "\0" over what is never respelt
    pieces: list[Span]  # outside what is never respelt
    fixed: list[Span]
    code_like: list[Span]
    usual_gaps: dict[int, str]  # for each gap between lone characters, by its start: the commonest gap nearby


def lay_out(text: str, speller: Speller) -> Layout:
    shape = speller.tables.shape(text).replace("\0", "·")
    if shape.isalnum() and shape.isascii():
        return Layout(text, shape, [(0, len(text))], [], [], {})
    fixed = [match.span() for match in _FIXED.finditer(shape)]
    shape = _FIXED.sub(lambda match: "\0" * len(match[0]), shape) if fixed else shape
    code_like = [match.span() for match in _CODE_LIKE.finditer(shape)]

    def blank_clitic(match: re.Match[str]) -> str:
        return "\0" * len(match[0]) if match[match.lastindex or 0].lower() in speller.clitics else match[0]

    shape = _CLITIC.sub(blank_clitic, shape) if "'" in shape else shape
    pieces = [piece.span() for piece in PIECE.finditer(shape)]
    return Layout(text, shape, pieces, fixed, code_like, _usual_gaps(text, pieces))


def _usual_gaps(text: str, pieces: list[Span]) -> dict[int, str]:
    """In "a s-t-r-o-n-g" the hyphens are inside a word, and the space is not. A tie goes to the narrower."""
    gaps = [
        (end, text[end:start])
        for (first, end), (start, last) in pairwise(pieces)
        if end - first == 1 == last - start and 0 < start - end <= LONGEST_GAP
    ]
    if len(kinds := {gap for _, gap in gaps}) <= 1:
        return dict(gaps)
    usual = {}
    for at, (start, _) in enumerate(gaps):
        nearby = Counter(gap for _, gap in gaps[max(0, at - 5) : at + 6])
        usual[start] = max(
            kinds & nearby.keys(), key=lambda gap: (nearby[gap], " " not in gap, -len(gap), gap)
        )
    return usual
