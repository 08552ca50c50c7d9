"""Taking markup out of a text must not cut a word, or run two words together.

The text may be shown where its markup is not understood. A reader then sees each word as it was typed.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from plugat.guard.draft import Edit, Moved
from plugat.guard.tables import LONGEST_WORD, Tables

_USUAL = 3.5  # on the Zipf scale
_LETTERS = re.compile(f"[A-Za-z]{{0,{LONGEST_WORD}}}")


def with_words_intact(text: str, edits: Iterable[Edit], tables: Tables) -> list[Edit]:
    spared = [_sparing_a_word(text, edit, tables) for edit in edits]
    return [edit for run in _runs(text, spared) for edit in _keeping_words_apart(text, run, tables)]


def _sparing_a_word(text: str, edit: Edit, tables: Tables) -> Edit:
    r"""The last letter of a code may be the first of a word, as in "\reveal" and "ESC[0moron"."""
    start, end, new = edit
    if not text[end - 1].isalpha() or new.isalpha() or text[start - 1 : start].isalpha():
        return edit
    written = _letters_from(text, end - 1)
    word = written.lower()
    if len(word) < 4 or not (written.islower() or written.isupper()):
        return edit
    is_needed = tables.is_offensive(word) or (tables.is_whole(word) and not tables.is_whole(word[1:]))
    return Edit(start, end - 1, new) if is_needed else edit


def _runs(text: str, edits: list[Edit]) -> Iterator[list[Edit]]:
    """Groups of edits with only letters between them."""
    run: list[Edit] = []
    for edit in edits:
        if run and not _LETTERS.fullmatch(text, run[-1].end, edit.start):
            yield run
            run = []
        run.append(edit)
    if run:
        yield run


def _keeping_words_apart(text: str, run: list[Edit], tables: Tables) -> Iterator[Edit]:
    """In "you<b></b>are<b></b>next", the markup stands in for spaces."""
    if any(edit.text.strip() and not isinstance(edit, Moved) for edit in run):
        yield from run
        return
    before = _letters_from(text[max(0, run[0].start - LONGEST_WORD) : run[0].start][::-1], 0)[::-1]
    after = [text[first.end : second.start] for first, second in pairwise(run)]
    after.append(_letters_from(text, run[-1].end))
    are_words = _are_words([piece.lower() for piece in (before, *after) if piece], tables)
    for edit, letters in zip(run, after, strict=True):
        yield edit
        if edit.text and not isinstance(edit, Moved):  # a line break parts them already
            before = ""
        if are_words and before and letters:
            yield Edit(edit.end, edit.end, " ")
        before = letters or before


def _are_words(pieces: list[str], tables: Tables) -> bool:
    """Rather than the pieces of one word."""
    if len(pieces) < 2 or max(map(len, pieces)) < 3 or tables.zipf("".join(pieces)):
        return False
    # The two halves of a name are often rare words by chance.
    return all(map(tables.is_whole, pieces)) and (len(pieces) > 2 or min(map(tables.zipf, pieces)) >= _USUAL)


def _letters_from(text: str, start: int) -> str:
    match = _LETTERS.match(text, start)
    return match[0] if match else ""
