"""What the words around a region say of it."""

import re
from dataclasses import dataclass
from functools import lru_cache

from plugat.guard.tables import LONGEST_WORD, ZIPF_ONE, lookup_form
from plugat.guard.words import honest
from plugat.guard.words import weights as trick
from plugat.guard.words.lattice import JOINS, RESPELLINGS, Lattice
from plugat.guard.words.layout import Edge
from plugat.guard.words.speller import Speller
from plugat.guard.words.typos import one_edit_away

_REACH = 5  # chunks on either side that can sway a decision
_SHORTHAND = frozenset({"u", "ur", "r", "n", "da", "wat", "pls", "plz"})
_IN_NUMBER = re.compile(r"[0-9][.,:/-]$|^[.,:/-][0-9]|^%")
_SIGN = re.compile("[=<>+×\u2200-\u22ff]")


@dataclass(slots=True)
class Surroundings:
    before: list[str]  # chunks, nearest last
    after: list[str]
    is_cased: bool  # the writer uses capitals, so they tell names apart
    is_abroad: bool  # most words around are of another language

    @classmethod
    def of(
        cls, chunks: list[str], first: int, last: int, speller: Speller, *, is_cased: bool
    ) -> "Surroundings":
        before, after = chunks[max(0, first - _REACH) : first], chunks[last + 1 : last + 1 + _REACH]
        votes = sum(_vote(chunk, speller) for chunk in before + after if len(chunk) <= LONGEST_WORD)
        # One unknown word, which votes −0.5, is not yet another language.
        return cls(before, after, is_cased, votes < -0.5)

    def objection(self, edge: Edge, lattice: Lattice, speller: Speller) -> float:
        """What a reading costs because the surroundings give another reason for the spelling."""
        weights, layout, tricks = speller.weights, lattice.layout, edge.tricks
        written, shape = layout.text[edge.start : edge.end], layout.shape[edge.start : edge.end]
        previous = self.before[-1] if self.before else ""
        left = f"{previous} {layout.text[max(0, edge.start - 12) : edge.start]}"
        right = layout.text[edge.end : edge.end + 3]
        cost = 0.0
        # No language mixes scripts in a word, or sets a long word's letters apart.
        is_mixed = "ж" in shape and re.search("[A-Za-z]", shape)
        if self.is_abroad and not is_mixed and not (tricks == trick.SPACING and len(edge.word) > 3):
            cost += weights.abroad / (2 if tricks & (JOINS | trick.LEET) else 1)
        if (
            tricks & trick.STYLED and "字" in layout.shape and shape != "字" * len(shape)
        ):  # full-width letters are at home in CJK
            cost += ZIPF_ONE
        if len(written) == 1 and not written.isascii():  # a variable, or the marker of a list
            neighbours = [*self.before[-3:], *self.after[:3], layout.text.replace(written, "", 1)]
            is_notation = _SIGN.search("".join(neighbours)) or "Ａ" in speller.tables.shape(
                "".join(neighbours)
            )
            cost += weights.in_code * bool(
                is_notation or "Α" <= written <= "ω" or "".join(self.after[:1]).istitle()
            )
        if tricks & trick.STRETCHED and len(edge.word) == 1 and (right[:1].strip() or not self.after):
            cost += ZIPF_ONE  # "aaaa!" is a cry, since no word follows that it could be the article of
        if tricks & (trick.LEET | trick.MASK) and not tricks & JOINS:
            is_in_number = _IN_NUMBER.search(left[-2:]) or _IN_NUMBER.search(right[:2])
            cost += weights.in_measure * bool(is_in_number and re.search("[0-9]", written))
            cues = {lookup_form(chunk).strip(".:#") for chunk in self.before[-2:]}
            cost += weights.after_code_cue * (written.isupper() and not cues.isdisjoint(speller.code_cues))
        if (
            tricks & JOINS
            and not tricks & trick.SPACING
            and not _SHORTHAND.isdisjoint(written.lower().split())
        ):
            cost += weights.in_texting
        if not tricks & ~(RESPELLINGS | trick.MARKS | trick.GLUED | trick.STRETCHED):
            cost += self._objection_to_respelling(edge, written, left, right, speller)
        return cost

    def _objection_to_respelling(
        self, edge: Edge, written: str, left: str, right: str, speller: Speller
    ) -> float:
        weights = speller.weights
        if left.endswith(("_", "(", "[", "<")) or right.startswith(("_", "(", "…")):  # code, or cut short
            return weights.in_code
        if left[-1].isalpha():  # a later part of a glued word: the first has paid
            return 0.0
        if written.isupper() and len(written) > 1:  # an acronym, unless the writer is shouting
            return weights.in_first_word if len(written) > 5 or left.isupper() else weights.in_acronym
        if not written[0].isupper():
            is_texting = not _SHORTHAND.isdisjoint(map(str.lower, self.before + self.after))
            return weights.in_texting * (is_texting and not edge.tricks & trick.STRETCHED)
        if not self.is_cased:  # the capital is itself the slip
            return 0.0
        if speller.capital_nouns:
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
