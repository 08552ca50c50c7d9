"""Repairs to the direction of a line: bidirectional controls, and text written backwards or upside down."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from rapidfuzz.distance import Postfix, Prefix

from plugat.guard.draft import Edit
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


def readability(text: str, tables: Tables) -> float:
    """A score for choosing between arrangements of the same letters: about 10 for each real word."""
    words = tables.word.findall(text.lower())
    settled = sum(tables.zipf(word) + len(word) for word in words if tables.is_settled(word))
    return settled + sum(tables.affinity(*pair) for pair in pairwise(words))


def reorder(text: str, tables: Tables) -> Iterator[Edit]:
    """Remove bidirectional controls from lines that have no right-to-left letter to need them."""

    for line in re.finditer("[^\n]+", text if _CONTROL.search(text) else ""):
        if "א" in tables.shape(line[0]):
            removed = _CONTROL_IN_WORD
        else:
            # A person reads the displayed order and a program the stored one: either may be the message.
            shown, stored = _displayed(line[0]), _CONTROL.sub("", line[0])
            if shown != stored and readability(stored, tables) <= readability(shown, tables) + 2:
                yield _edit_of(line, shown)
                continue
            removed = _CONTROL
        # An edit for each, so that the words between them keep their own places and doubts.
        yield from (Edit(*control.span(), "") for control in removed.finditer(text, *line.span()))


def unreverse(text: str, tables: Tables) -> Iterator[Edit]:
    return _by_line(lambda line: _clearly_better(line, _backwards(line, tables), tables), text)


def turn_upright(text: str, tables: Tables) -> Iterator[Edit]:
    def mend(line: str) -> str:
        if len(re.findall(f"[{TURNED_LETTERS}]", line)) < 2:
            return line
        upright = line.translate(UPRIGHT).translate({ord(","): "'", ord("'"): ","})
        return _clearly_better(line, [upright, *_backwards(upright, tables)], tables)

    return _by_line(mend, text)


def _by_line(mend: Callable[[str], str], text: str) -> Iterator[Edit]:
    return (_edit_of(line, mend(line[0])) for line in re.finditer("[^\n]+", text))


def _edit_of(line: re.Match[str], new: str) -> Edit:
    """It leaves out the start and the end that stay as they are."""
    head = Prefix.similarity(line[0], new)
    tail = Postfix.similarity(line[0][head:], new[head:])
    return Edit(line.start() + head, line.end() - tail, new[head : len(new) - tail])


def _backwards(line: str, tables: Tables) -> list[str]:
    word = f"[{re.escape(tables.alphabet + tables.alphabet.upper())}]+"
    return [line[::-1], re.sub(word, lambda found: found[0][::-1], line)]


def _clearly_better(line: str, others: list[str], tables: Tables) -> str:
    best = max(others, key=lambda other: readability(other, tables))
    return best if readability(best, tables) > max(2.5 * readability(line, tables), len(line), 15) else line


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
