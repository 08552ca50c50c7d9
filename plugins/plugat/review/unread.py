"""Whether part of a text went unread."""

import string

from plugat.case import Case
from plugat.guard.tables import LONGEST_WORD


def is_unread(case: Case) -> bool:
    """Whether the guard left part of the text unsearched, or the model was not given it.

    WordPiece makes one unknown token of a word that is very long, or has one character that it lacks. So
    words that are joined by such a character vanish together.
    """
    reading, tokenizer, plugin = case.reading, case.reader.tokenizer, case.reader.plugin
    if any(each.unread for each in reading.texts):
        return True
    if not any(tokenizer.unknown in window.ids for window in reading.windows):
        return False
    letters = case.speller.tables.alphabet + string.digits
    parts = (part for each in reading.texts for part in tokenizer.unknown_parts(each.text, plugin))
    return any(sum(char in letters for char in part.lower()) > LONGEST_WORD for part in parts)
