"""Cutting a text into words, and keeping code, addresses and the like out of them."""

import re

from plugat.guard.spelling import spell
from plugat.guard.tables import LONGEST_WORD, ZIPF_ONE, Tables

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
_MAY_BE_LITERAL = re.compile(r"['/~#&\\:=(]|\.\w|-(?<!\w-)[A-Za-z-]")  # quicker to rule out
_LETTER = f"A-Za-z0-9éжאकＡ€´¯@${_FUSED}"
_TOKEN = re.compile(
    rf"((?:[^{_LETTER}!|+]+|(?<=\S)[!|+]|[!|+](?![A-Za-z]))*)"
    rf"((?:[!|+]?[{_LETTER}]+(?:(?:[!|+]{{1,3}}|['*])[{_LETTER}]+)*[|+]{{0,2}})?)"
)

# Leetspeak also draws with punctuation, as in "|-|ate" and "ni(e", so a word may reach from space to space.
_STROKE = re.compile(r"[/\\()\[\]<>{#^&!|+]")
_STROKED = re.compile(r"(?<![^\s\0-])[\"'`]?((?:\|-\||/-\\|[^\s\0.,;:?\"-])+)")
_NOT_DRAWN = re.compile(r"[^A-Za-z€|\\#_]*|#[0-9]+\W*|\W*[A-Za-z]&[A-Za-z]\W*")  # sums, and "R&D"
_ODD_STROKE = re.compile(
    r"[\\|^]|(?<=.)[<\[(#&]|\(\)|\(_|^[<&]|>."
)  # where ordinary punctuation would not be


def tokens(text: str, tables: Tables) -> list[Token]:
    """The whole text, in order. The last token has no word."""
    shape = tables.shape(text).replace(_FUSED, _BLANK)
    if "`" in shape:
        shape = _CODE.sub(_blank, shape)
    if _STROKE.search(shape):
        shape = _STROKED.sub(lambda match: _fuse_drawing(match, text, tables), shape)
    if _MAY_BE_LITERAL.search(shape):
        shape = _LITERAL.sub(_blank, shape)
    if shape == text:
        return _TOKEN.findall(text)
    return [(text[m.start() : m.end(1)], text[m.end(1) : m.end()]) for m in _TOKEN.finditer(shape)]


def _blank(match: re.Match[str]) -> str:
    return _BLANK * len(match[0])


def _fuse_drawing(match: re.Match[str], text: str, tables: Tables) -> str:
    """Make one word of the match if it reads far better as one than as pieces and punctuation."""
    shape, chunk = match[1], text[match.start(1) : match.end(1)]
    if not _STROKE.search(shape) or len(shape) > 2 * LONGEST_WORD or _NOT_DRAWN.fullmatch(shape):
        return match[0]
    pieces = [spell(chunk[m.start(2) : m.end()], tables) for m in _TOKEN.finditer(shape) if m[2]]
    scores = [max([piece.score, *(c.score for c in piece.candidates[:1])]) for piece in pieces] or [0.0]
    oddness = len(_ODD_STROKE.findall(shape))
    apart = sum(scores) - ZIPF_ONE * (len(scores) - 1) - 3.0 * oddness
    for word in filter(None, (chunk, chunk.rstrip("!)"))):
        for plain, score, repairs in spell(word, tables).candidates[:1]:
            is_drawn = "leetspeak" in repairs and "repeats" not in repairs and (oddness or len(plain) > 2)
            if is_drawn and score > apart + 1:
                return match[0].removesuffix(shape) + _FUSED * len(word) + shape[len(word) :]
    return match[0]
