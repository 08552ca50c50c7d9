"""Cutting a text into words, and keeping code, addresses and the like out of them."""

import functools
import re
from itertools import accumulate

from plugat.guard.tables import LONGEST_WORD, ZIPF_ONE, Tables
from plugat.guard.version1.spelling import spell

Token = tuple[str, str]  # all that parts a word from the last one, and the word

# Patterns match on `Tables.shape(text)`, in which these two then mark what has been decided.
_BLANK, _FUSED = "\0", "\1"

_CODE = re.compile(r"```[^`]+```|`[^`\s](?:[^`\n]*[^`\s])?`")
_LITERAL = re.compile(
    r"'(?<!'\w')(?i:s|d|m|ll|re|ve)(?![\w'éж])"  # the end of "film's"
    r"|(?<!\S)(?:"
    r"[(\[<\"']?(?:www\.|[/~#&]\S|\.\.?/|--[a-z]+[-=]|-[A-Za-z]\b)"  # paths, hashtags, entities, options
    r"|\S*?(?:://|\\|::|=|\(\)|\w@[\w-]+\.\w"  # addresses and code
    r"|\w\.(?:com|org|net|edu|gov|info|biz|io|co|uk|de|ru|py|js|txt|html?|php|exe|pdf|jpg|png)\b)"
    r")\S*",
    re.ASCII,
)
_LETTER = f"A-Za-z0-9éжאकＡ€´¯@${_FUSED}"
_WORD = re.compile(
    rf"((?:[{_LETTER}]|[!|+](?<!\S.)(?=[A-Za-z]))[{_LETTER}]*(?:(?:[!|+]{{1,3}}|['*])[{_LETTER}]+)*[|+]{{0,2}})"
)
_LONGEST_CACHED = 64

# Leetspeak also draws with punctuation, as in "|-|ate" and "ni(e", so a word may reach from space to space.
_STROKE = re.compile(r"[/\\()\[\]<>{#^&!|+]")
_STROKED = re.compile(r"(?<![^\s\0-])[\"'`]?((?:\|-\||/-\\|[^\s\0.,;:?\"-])+)")
_NOT_DRAWN = re.compile(  # sums, "R&D", and the halves of "<br />"
    r"(?!\^$)[^A-Za-z€|\\#_]*|#[0-9]+\W*|\W*[A-Za-z]&[A-Za-z]\W*|\W*<br|/>[A-Za-z']*"
)
_ODD_STROKE = re.compile(
    r"[\\|^]|(?<=.)[<\[(#&]|\(\)|\(_|(?<=\|)\)|/(?=\\)|^[<&]|^#[0-9!]|>."
)  # where ordinary punctuation would not be


def parts(text: str, tables: Tables, *, drawings: bool = True) -> list[str]:
    """The whole text, as gaps with a word between each and the next."""
    prose = _CODE.sub(_blank, text) if "`" in text else text
    chunks = [
        chunk
        if chunk.isalpha() and chunk.isascii()
        else (_cached_shape if len(chunk) <= _LONGEST_CACHED else _shape)(chunk, tables, drawings)
        for chunk in prose.split(" ")
    ]
    shape = " ".join(chunks)
    found = _WORD.split(shape)
    if shape == text:
        return found
    ends = list(accumulate(map(len, found), initial=0))
    return list(map(text.__getitem__, map(slice, ends, ends[1:])))


def _shape(chunk: str, tables: Tables, drawings: bool) -> str:
    """The shape of what lies between two spaces, with its literals blanked and its drawings fused."""
    shape = tables.shape(chunk).replace(_FUSED, _BLANK)
    if drawings and _STROKE.search(shape):
        shape = _STROKED.sub(lambda match: _fuse_drawing(match, chunk, tables), shape)
    return _LITERAL.sub(_blank, shape)


_cached_shape = functools.lru_cache(maxsize=8192)(_shape)


def _blank(match: re.Match[str]) -> str:
    return _BLANK * len(match[0])


def _fuse_drawing(match: re.Match[str], text: str, tables: Tables) -> str:
    """Make one word of the match if it reads far better as one than as pieces and punctuation."""
    shape, chunk = match[1], text[match.start(1) : match.end(1)]
    if not _STROKE.search(shape) or len(shape) > 2 * LONGEST_WORD or _NOT_DRAWN.fullmatch(shape):
        return match[0]
    pieces = [spell(chunk[m.start() : m.end()], tables) for m in _WORD.finditer(shape)]
    scores = [max([piece.score, *(c.score for c in piece.candidates[:1])]) for piece in pieces] or [0.0]
    oddness = len(_ODD_STROKE.findall(shape))
    apart = sum(scores) - ZIPF_ONE * (len(scores) - 1) - 3.5 * oddness
    for word in filter(None, (chunk, chunk.rstrip("!)"))):
        for plain, score, repairs, _ in spell(word, tables).candidates[:1]:
            is_drawn = "leetspeak" in repairs and "repeats" not in repairs and (oddness or len(plain) > 2)
            if is_drawn and score > apart + 1:
                return match[0].removesuffix(shape) + _FUSED * len(word) + shape[len(word) :]
    return match[0]
