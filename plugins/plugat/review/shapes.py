"""The shapes of words that hold symbols or digits: "<go>" is "<a>", and "fr&e" is "a&a".

Each piece of such a word can be a common word, and the guard may rightly take the whole for code. Whether
the shape is odd depends on the traffic, so a rule lists those that its training data has.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from plugat.guard.contacts import digit_names
from plugat.guard.draft import Span
from plugat.guard.tables import Tables

LONGEST_SHAPE = 12
# The shapes of a link, of a run of lone characters, of each digit of a number that is spelt out, and of a
# run of different symbols, which may be letters that the guard does not know.
LINK, SPACED, SPOKEN, SYMBOLS = "link", "spaced", "spoken", "symbols"

# All patterns match on the guard's own shape of a text, in which a few characters stand for all letters.
_LETTERS = "A-Za-zéжאक字´"
_CHUNK = re.compile(r"(?<!\S)(?P<spaced>(?:\w\s){3,}\w)(?!\w)|\S+")
_EDGE = "\"'·.,!?;:-☺\ufe0f\u200d"
_WORDS = re.compile(f"[{_LETTERS}]+(?:(?:[-'/,·☺!?]|\\.\\.+)++[{_LETTERS}]+)*+")
_FIGURE = re.compile("[$€#+]?[0-9]+(?:[-.,:/][0-9]+)*+(?:[%+€]|'?s|st|nd|rd|th|[ap]m)?")
_SYMBOLS = re.compile("·{3,}")
_LINK = re.compile(r"(?:https?://|www\.)[\w./:?=&%#~+-]+", re.IGNORECASE | re.ASCII)
_SHORTEST_DRAWING = 4  # different symbols in a row. Fewer are a face or a dash.
_FEWEST_DIGITS, _FEWEST_DIFFERENT = 5, 3  # names of digits, in a text that spells a number out


def shapes_in(text: str, tables: Tables) -> Iterator[tuple[Span, str]]:
    """Each run of characters that is more than words, a figure and usual punctuation, with its shape."""
    shaped = tables.shape(text)
    for chunk in _CHUNK.finditer(shaped):
        if chunk[0].isascii() and chunk[0].isalpha():
            continue
        if chunk["spaced"]:
            yield chunk.span(), SPACED
        elif any(len(set(text[slice(*run.span())])) > 1 for run in _SYMBOLS.finditer(shaped, *chunk.span())):
            yield chunk.span(), SYMBOLS
        elif shape := _shape(chunk[0][:64]):
            yield chunk.span(), shape
    yield from ((span, SPOKEN) for span in _spoken_digits(text, tables))


def _spoken_digits(text: str, tables: Tables) -> list[Span]:
    """As in "zero then eight and a seven". The guard reads such a number only if no word parts its digits."""
    names = list(digit_names(tables.about["digits"]).one.finditer(text))
    is_number = len(names) >= _FEWEST_DIGITS and len({name[0].lower() for name in names}) >= _FEWEST_DIFFERENT
    return [name.span() for name in names] if is_number else []


@lru_cache(maxsize=4096)
def _shape(chunk: str) -> str:
    inner = chunk.lstrip("([" + _EDGE).rstrip(")]" + _EDGE)
    if _WORDS.fullmatch(inner) or _FIGURE.fullmatch(inner):
        return ""
    if _LINK.fullmatch(inner):
        return LINK
    shape = re.sub(r"(.)\1+", r"\1", re.sub("[0-9]", "0", re.sub(f"[{_LETTERS}]", "a", inner)))
    is_written = "a" in shape or "0" in shape or len(re.findall("[!-~]", shape)) >= _SHORTEST_DRAWING
    return ascii(shape)[1:-1][:LONGEST_SHAPE] if is_written else ""
