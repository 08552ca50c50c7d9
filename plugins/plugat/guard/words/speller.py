"""The tables, with what the search derives from them. Guards with the same tables share one speller."""

import re
from dataclasses import fields
from functools import cached_property, lru_cache
from typing import NamedTuple

from plugat.guard.tables import Glyph, Tables
from plugat.guard.words.neighbours import Neighbours
from plugat.guard.words.weights import HOMOGLYPH, LEET, MARKS, MASK, RESPELT, STYLED, Weights

# On the shape of a text. A piece is what an honest reader takes for one word or number.
PIECE = re.compile("[A-Za-z0-9éжאकＡ€´¯@$]+|字+")
RAREST_TARGET = 2.3  # a word outside the dictionary must be this common for a typo to be read as it

_GLYPH_TRICKS = {"styled": STYLED, "homoglyph": HOMOGLYPH, "marks": MARKS, "leetspeak": LEET}
_MASKS = "*#@%&$_?0123456789×•●✱＊"


class Step(NamedTuple):
    """One way to read some characters, such as a little drawing, as a letter."""

    letter: str  # "" for any, or for a gap that is skipped. A stretched letter may be read as two.
    size: int  # in characters
    tricks: int
    cost: float


class Speller:
    def __init__(self, tables: Tables, weights: Weights) -> None:
        self.tables, self.weights = tables, weights
        about = tables.about
        self.capital_nouns: bool = about["capital_nouns"]
        self.clitics, self.code_cues = (frozenset(about[name].split()) for name in ("clitics", "code_cues"))
        self.prefixes, self.suffixes = (tuple(about[name].split()) for name in ("prefixes", "suffixes"))
        self.disguises: dict[str, str] = {}
        for written, _, letters in (entry.rpartition("=") for entry in about["disguises"].split()):
            self.disguises[written] = self.disguises.get(written, "") + letters
        drawings = sorted((written for written in self.disguises if len(written) > 1), key=len, reverse=True)
        self.drawings = "|".join(map(re.escape, drawings)) or "(?!)"  # a pattern for such letters as "|-|"
        self.drawing = re.compile(f"(?=({self.drawings}))")
        self.branches = lru_cache(maxsize=65536)(tables.branches)
        self.letters = lru_cache(maxsize=4096)(self._letters)

    @cached_property
    def targets(self) -> frozenset[str]:
        """The words that a typo may be read as."""
        return frozenset(self.tables.words_from(RAREST_TARGET))

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.targets)

    def with_weights(self, weights: Weights) -> "Speller":
        """For fitting. What does not depend on the weights is shared."""
        other = Speller(self.tables, weights)
        other.branches, other.targets, other.neighbours = self.branches, self.targets, self.neighbours
        return other

    def pieces(self, text: str) -> list[str]:
        return [text[slice(*piece.span())] for piece in PIECE.finditer(self.tables.shape(text))]

    def likeliest_letters(self, text: str) -> str:
        """Each character's likeliest letter. A character that stands for none is left out."""
        return "".join([own[0].letter for own in map(self.letters, text) if own])

    def _letters(self, written: str) -> tuple[Step, ...]:
        """What a character or a drawing can stand for, likeliest first."""
        weights, alphabet, key, size = self.weights, self.tables.alphabet, written.lower(), len(written)
        found = {key: Step(key, size, 0, 0.0)} if len(key) == 1 and key in alphabet else {}
        glyph = self.tables.glyphs.get(written)
        for letters, tricks in self._resemblances(written, glyph):
            for rank, letter in enumerate(letters):
                is_likeliest = rank == 0 or {letter, letters[0]} == {"i", "l"}
                cost = weights.each_disguise + (0 if is_likeliest else weights.second_choice)
                if letter in alphabet:
                    found.setdefault(letter, Step(letter, size, tricks, cost))
                for accented in self._accented.get(letter, "") if tricks != RESPELT else "":
                    found.setdefault(accented, Step(accented, size, tricks, cost + weights.second_choice))
        if written in _MASKS and size == 1:
            found[""] = Step("", size, MASK, weights.each_mask + weights.second_choice * written.isdigit())
        elif is_rare(written) and key not in alphabet and self.tables.shape(written) in "éжאक€":
            found[""] = Step("", size, HOMOGLYPH, weights.each_guess)  # no table of look-alikes is complete
        return tuple(found.values())

    def _resemblances(self, written: str, glyph: Glyph | None) -> list[tuple[str, int]]:
        found = []
        if letters := self.disguises.get(written.lower()):
            is_symbol = not re.fullmatch("[A-Za-zж]+", self.tables.shape(written))
            same = "".join(letter for letter in letters if is_latin(letter) == is_latin(written))
            other = "".join(letter for letter in letters if letter not in same)
            found += [(same, LEET if is_symbol else RESPELT), (other, LEET if is_symbol else HOMOGLYPH)]
        if glyph and not (glyph.repair == "styled" and glyph.sure and len(glyph.letters) > 1):
            latin, tricks = glyph.letters.lower(), _GLYPH_TRICKS[glyph.repair]
            if glyph.sure and set(latin[:2]) != {"i", "l"}:
                latin = latin[0]
            found.append((latin, tricks))
        return found

    def is_twin(self, char: str, letter: str) -> bool:
        """Whether a character can hardly be told from a letter of another script."""
        foreign, latin = (
            (char, letter) if is_latin(letter) else (letter.upper() if char.isupper() else letter, char)
        )
        glyph = self.tables.glyphs.get(foreign)
        return glyph is not None and glyph.sure and latin.lower() in glyph.letters.lower()

    @cached_property
    def _accented(self) -> dict[str, str]:
        """For each plain letter, its forms with accents in the guard's alphabet."""
        accented: dict[str, str] = {}
        for letter in self.tables.alphabet:
            if (glyph := self.tables.glyphs.get(letter)) and glyph.repair == "marks":
                accented[glyph.letters[0]] = accented.get(glyph.letters[0], "") + letter
        return accented


def is_latin(text: str) -> bool:
    """By its first character. Digits and ASCII symbols count as Latin."""
    return text < "\u0250"


def is_rare(char: str) -> bool:
    """False for ASCII and the letters of everyday Latin alphabets, such as "ß" and "ế"."""
    return char >= "\u0180" and not ("\u1e00" <= char <= "\u1eff" or char in "șțȘȚơưƠƯ’")


@lru_cache(maxsize=8)
def speller_of(tables: Tables) -> Speller:
    stored = tables.about["weights"]  # an older guard has some that are no longer used
    return Speller(tables, Weights(**{each.name: float(stored[each.name]) for each in fields(Weights)}))
