"""What the words around a region say of it."""

import re
from functools import lru_cache

from plugat.guard.tables import LONGEST_WORD, ZIPF_ONE, lookup_form
from plugat.guard.words import honest
from plugat.guard.words import weights as trick
from plugat.guard.words.lattice import JOINS, RESPELLINGS
from plugat.guard.words.layout import Edge, Layout
from plugat.guard.words.speller import Speller
from plugat.guard.words.typos import one_edit_away

_REACH = 5  # chunks on either side that can sway a decision
_SHORTHAND = frozenset({"u", "ur", "r", "n", "da", "wat", "pls", "plz"})
_IN_NUMBER = re.compile(r"[0-9][.,:/-]$|^[.,:/-][0-9]|^%")
_SIGN = re.compile("[=<>+×\u2200-\u22ff]")


class Surroundings:
    """Of the region that runs from chunk `first` to chunk `last`."""

    def __init__(self, chunks: list[str], first: int, last: int, speller: Speller, *, is_cased: bool) -> None:
        self._speller = speller
        self._before = before = chunks[max(0, first - _REACH) : first]
        self._after = after = chunks[last + 1 : last + 1 + _REACH]
        self._is_cased = is_cased  # the writer uses capitals, so they tell names apart
        votes = sum(_vote(chunk, speller) for chunk in before + after if len(chunk) <= LONGEST_WORD)
        # Most words around are of another language. One unknown word, which votes −0.5, is too little.
        self._is_abroad = votes < -0.5

    def objection(self, edge: Edge, layout: Layout) -> float:
        """What a reading costs because the surroundings give another reason for the spelling."""
        weights, tricks = self._speller.weights, edge.tricks
        written, shape = layout.text[edge.start : edge.end], layout.shape[edge.start : edge.end]
        previous = self._before[-1] if self._before else ""
        left = f"{previous} {layout.text[max(0, edge.start - 12) : edge.start]}"
        right = layout.text[edge.end : edge.end + 3]
        cost = 0.0
        # No language mixes scripts in a word, or sets a long word's letters apart.
        is_mixed = "ж" in shape and re.search("[A-Za-z]", shape)
        if self._is_abroad and not is_mixed and not (tricks == trick.SPACING and len(edge.word) > 3):
            cost += weights.abroad / (2 if tricks & (JOINS | trick.LEET) else 1)
        if tricks & trick.STYLED and "字" in layout.shape and shape != "字" * len(shape):
            cost += ZIPF_ONE  # full-width letters are at home in CJK
        if len(written) == 1 and not written.isascii() and self._is_notation(written, layout):
            cost += weights.in_code
        if tricks & trick.STRETCHED and len(edge.word) == 1 and (right[:1].strip() or not self._after):
            cost += ZIPF_ONE  # "aaaa!" is a cry, since no word follows that it could be the article of
        if tricks & (trick.LEET | trick.MASK) and not tricks & JOINS:
            is_in_number = _IN_NUMBER.search(left[-2:]) or _IN_NUMBER.search(right[:2])
            cost += weights.in_measure * bool(is_in_number and re.search("[0-9]", written))
            cues = (lookup_form(chunk).strip(".:#") for chunk in self._before[-2:])
            if written.isupper() and not self._speller.code_cues.isdisjoint(cues):
                cost += weights.after_code_cue
        if tricks & JOINS == trick.SPLIT and not _SHORTHAND.isdisjoint(written.lower().split()):
            cost += weights.in_texting
        if not tricks & ~(RESPELLINGS | trick.MARKS | trick.GLUED | trick.STRETCHED):
            cost += self._objection_to_respelling(edge, written, left, right)
        return cost

    def _is_notation(self, char: str, layout: Layout) -> bool:
        """Whether a lone character is a variable, or the marker of a list."""
        around = "".join([*self._before[-3:], *self._after[:3], layout.text.replace(char, "", 1)])
        is_in_formula = _SIGN.search(around) or "Ａ" in self._speller.tables.shape(around)
        return bool(is_in_formula) or "Α" <= char <= "ω" or "".join(self._after[:1]).istitle()

    def _objection_to_respelling(self, edge: Edge, written: str, left: str, right: str) -> float:
        weights = self._speller.weights
        if left.endswith(("_", "(", "[", "<")) or right.startswith(("_", "(", "…")):  # code, or cut short
            return weights.in_code
        if left[-1].isalpha():  # a later part of a glued word: the first has paid
            return 0.0
        if written.isupper() and len(written) > 1:  # an acronym, unless the writer is shouting
            return weights.in_first_word if len(written) > 5 or left.isupper() else weights.in_acronym
        if not written[0].isupper():
            is_texting = not _SHORTHAND.isdisjoint(map(str.lower, self._before + self._after))
            return weights.in_texting * (is_texting and not edge.tricks & trick.STRETCHED)
        if not self._is_cased:  # the capital is itself the slip
            return 0.0
        if self._speller.capital_nouns:
            return weights.in_noun
        opens_sentence = not left.strip() or re.search('[.!?:"] ?$', left)
        return weights.in_first_word if opens_sentence else weights.in_name


@lru_cache(maxsize=16384)
def _vote(chunk: str, speller: Speller) -> float:
    """Positive for a word of the guard's languages, and negative for one of another."""
    tables = speller.tables
    if len(pieces := speller.pieces(chunk)) != 1 or (len(pieces[0]) == 1 and pieces[0].isascii()):
        return 0.0
    key = lookup_form(word := pieces[0])
    if tables.is_foreign(key):
        return -1.6 if len(key) > 2 else -1.1
    if tables.is_settled(key):
        return 1.0 if len(key) > 2 else 0.5
    if honest.is_other_script(word, speller):
        return -1.0
    if not re.fullmatch("[a-zé´]+", tables.shape(word)):  # names and codes belong to no language
        return 0.0
    is_near = speller.likeliest_letters(key) in tables.common or (
        not tables.zipf(key) and len(key) > 4 and one_edit_away(key, speller)
    )
    return 0.5 if is_near else -0.5
