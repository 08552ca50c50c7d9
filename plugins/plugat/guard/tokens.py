"""Cutting a text into words, and keeping code, addresses and the like out of them."""

import re

from plugat.guard.spelling import LONGEST_WORD, spell
from plugat.guard.tables import ZIPF_ONE, Tables

Token = tuple[str, str]  # all that parts a word from the last one, and the word

# Patterns match on `Tables.shape(text)`.
_CODE = re.compile(r"```[^`]+```|`[^`\s](?:[^`\n]*[^`\s])?`")
_LITERAL = re.compile(
    r"'(?i:s|d|m|ll|re|ve)(?![\w'éж])"  # the end of "film's"
    r"|(?<!\S)(?:"
    r"[(\[<\"']?(?:www\.|[/~#&]\S|\.\.?/|--[a-z]+[-=]|-[A-Za-z]\b)"  # paths, hashtags, entities, options
    r"|\S*?(?:://|\\|::|=|\(\)"  # addresses and code
    r"|\w\.(?:com|org|net|edu|gov|info|biz|io|co|uk|de|ru|py|js|txt|html?|php|exe|pdf|jpg|png)\b)"
    r")\S*",
    re.ASCII,
)
_MAY_BE_LITERAL = re.compile(r"['/~#&\\:=(]|\.\w|-(?<!\w-)[A-Za-z-]")
_LETTER = "A-Za-z0-9éжאकＡ€´¯@$\1"
_TOKEN = re.compile(
    rf"((?:[^{_LETTER}!|+]+|(?<=\S)[!|+]|[!|+](?![A-Za-z]))*)"
    rf"((?:[!|+]?[{_LETTER}]+(?:(?:[!|+]{{1,3}}|['*])[{_LETTER}]+)*[|+]{{0,2}})?)"
)

# Leetspeak also draws with punctuation, as in "|-|ate" and "ni(e", so a word may reach from space to space.
_STROKE = re.compile(r"[/\\()\[\]<>{#^&!|+]")
_STROKED = re.compile(r"(?<![^\s\0])[\"'`]?([^\s\0.,;:?\"]+)")
_NOT_DRAWN = re.compile(r"[^A-Za-z|\\]*|\W*[A-Za-z]&[A-Za-z]\W*")  # sums, and "R&D"
_DRAWING_COST = 1.0


def tokens(text: str, tables: Tables) -> list[Token]:
    """The whole text, in order. The last token has no word."""
    shape = tables.shape(text).replace("\1", "\0")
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
    return "\0" * len(match[0])


def _fuse_drawing(match: re.Match[str], text: str, tables: Tables) -> str:
    """Make one word of the match if it reads far better as one than as pieces and punctuation."""
    start, end = match.span(1)
    if not _STROKE.search(match[1]) or end - start > 2 * LONGEST_WORD:
        return match[0]
    pieces = [text[start + m.start(2) : start + m.end()] for m in _TOKEN.finditer(match[1]) if m[2]]
    if _NOT_DRAWN.fullmatch(match[1]):
        return match[0]
    spellings = [spell(piece, tables) for piece in pieces]
    apart = sum(max([s.score, *(r.score for r in s.readings[:1])]) - ZIPF_ONE for s in spellings) + ZIPF_ONE
    # Strokes that could be ordinary punctuation cost nothing where they are; others are evidence.
    apart -= 3.0 * len(re.findall(r"[\\|^]|.[<>\[(].|\(\)", match[1])) + ZIPF_ONE * (not pieces)
    for word in dict.fromkeys((text[start:end], text[start:end].rstrip("!)"))):
        best = (
            next((r for r in spell(word, tables).readings if "leetspeak" in r.repairs), None)
            if word
            else None
        )
        if (
            best
            and len(best.text) > 2
            and "repeats" not in best.repairs
            and best.score - _DRAWING_COST > apart
        ):
            return match[0][: start - match.start()] + "\1" * len(word) + match[1][len(word) :]
    return match[0]
