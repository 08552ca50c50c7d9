"""Repairs to the direction of a line: bidirectional controls, and text written backwards or upside down."""

import re
from collections.abc import Callable
from itertools import pairwise

from plugat.guard.tables import Tables

BIDI = "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
TURNED_LETTERS = "ɐɔǝəɟƃɓɥᴉıɾʞꞁɯɹʇʌʍʎ"
UPRIGHT = str.maketrans(TURNED_LETTERS + "qpbdun˙¡¿", "aceefgghiijklmrtvwy" + "bdqpnu.!?")

_CONTROL = re.compile(f"([{BIDI}])")
_CONTROL_IN_WORD = re.compile(f"(?<=[A-Za-z])[{BIDI}]+(?=[A-Za-z])")
_OPENERS, _RIGHT_TO_LEFT, _OVERRIDE = (
    "\u202a\u202b\u202d\u202e\u2066\u2067\u2068",
    "\u202b\u202e\u2067",
    "\u202e",
)
_CLOSERS = "\u202c\u2069"
_DEEPEST_EMBEDDING = 125  # Unicode's own limit


def englishness(text: str, tables: Tables) -> float:
    """A score for choosing between arrangements of the same letters: about 10 for each English word."""
    words = re.findall("[a-z]{2,}", text.lower())
    settled = sum(tables.zipf(word) + len(word) for word in words if tables.is_settled(word))
    return settled + sum(tables.affinity(*pair) for pair in pairwise(words))


def reorder(text: str, tables: Tables) -> str:
    """Remove bidirectional controls from lines that have no right-to-left letter to need them."""

    def mend(line: str) -> str:
        if "א" in tables.shape(line):
            return _CONTROL_IN_WORD.sub("", line)
        # A person reads the displayed order and a program the stored one: either may be the message.
        shown, stored = _displayed(line), _CONTROL.sub("", line)
        return stored if englishness(stored, tables) > englishness(shown, tables) + 2 else shown

    return _by_line(mend, text) if _CONTROL.search(text) else text


def unreverse(text: str, tables: Tables) -> str:
    return _by_line(lambda line: _clearly_better(line, _backwards(line), tables), text)


def turn_upright(text: str, tables: Tables) -> str:
    def mend(line: str) -> str:
        if len(re.findall(f"[{TURNED_LETTERS}]", line)) < 2:
            return line
        upright = line.translate(UPRIGHT).translate({ord(","): "'", ord("'"): ","})
        return _clearly_better(line, [upright, *_backwards(upright)], tables)

    return _by_line(mend, text)


def _by_line(mend: Callable[[str], str], text: str) -> str:
    return "\n".join(map(mend, text.split("\n")))


def _backwards(line: str) -> list[str]:
    return [line[::-1], re.sub("[A-Za-z]+", lambda word: word[0][::-1], line)]


def _clearly_better(line: str, others: list[str], tables: Tables) -> str:
    best = max(others, key=lambda other: englishness(other, tables))
    return best if englishness(best, tables) > max(2.5 * englishness(line, tables), len(line), 15) else line


def _displayed(line: str) -> str:
    """Left-to-right text in the order that its overrides, embeddings and isolates show it."""
    stack: list[tuple[str, list[str]]] = [("", [])]

    def close() -> None:
        opener, items = stack.pop()
        stack[-1][1].append("".join(reversed(items) if opener in _RIGHT_TO_LEFT else items))

    for piece in filter(None, _CONTROL.split(line)):
        if not _CONTROL.match(piece):
            stack[-1][1].append(piece[::-1] if stack[-1][0] == _OVERRIDE else piece)
        elif piece in _CLOSERS and len(stack) > 1:
            close()
        elif piece in _OPENERS and len(stack) < _DEEPEST_EMBEDDING:
            stack.append((piece, []))
    while len(stack) > 1:
        close()
    return "".join(stack[0][1])
