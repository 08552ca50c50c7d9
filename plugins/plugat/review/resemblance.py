"""The harmful word that a disguised word most resembles, as "f**k", "fukc" and "Fhck" do one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from plugat.guard.tables import LONGEST_WORD, lookup_form
from plugat.guard.words.oddities import SCAFFOLDING
from plugat.guard.words.speller import Speller

REAL_WORD = 2.5  # Zipf. A word this common is more likely meant than disguised.
LETTERS_FOR_A_REAL_WORD = 6  # a shorter real word is one edit from too many others
LETTERS_FOR_AN_EDIT, LETTERS_FOR_TWO_EDITS = 4, 7
# What each kind of disguise costs a reading, in logits. Signs for letters, repeats and masks cost nothing.
REARRANGED, ONE_EDIT, GLUED, TWO_EDITS = 0.25, 0.5, 1.0, 2.0

MASK = "?"
PUNCTUATION = ".,!?;:\"'“”‘’()[]…"
_DRESS = re.compile(r"[-./\\_:=`<>(){}\[\]]+|^[@#]")  # what parts the pieces of code, a link or a tag


class Guess(NamedTuple):
    cost: float
    rank: int  # of the harmful word. The most harmful is 0.
    text: str  # that word, or both words if two were glued together
    replaces_real_word: bool = False


class HarmfulWords:
    """`words` come the most harmful first. Of two that a word resembles equally, the first is taken."""

    def __init__(self, words: Sequence[str], speller: Speller) -> None:
        self.ranks = {word: rank for rank, word in enumerate(words)}
        self._speller = speller
        self._by_key: dict[tuple[str, str], str] = {}
        self._by_initial: dict[str, list[str]] = defaultdict(list)
        for word in words:
            self._by_initial[word[0]].append(word)
            for key in _keys(word):
                self._by_key.setdefault(key, word)
        self.guess = lru_cache(maxsize=32768)(self._guess)

    def _guess(self, written: str) -> Guess | None:
        """None if it resembles no harmful word, or plainly is one."""
        core = written.strip(PUNCTUATION)
        key, tables = lookup_form(core), self._speller.tables
        if len(written) > 4 * LONGEST_WORD or key in self.ranks or not any(map(str.isalpha, core)):
            return None
        if tables.zipf(key) >= REAL_WORD or tables.is_foreign(key):
            return self._real_word(key)
        pieces = [piece for piece in _DRESS.split(core) if piece.lower() not in SCAFFOLDING]
        odd_pieces = (
            piece for piece in pieces if tables.zipf(piece.lower()) < REAL_WORD or piece.lower() in self.ranks
        )
        forms = {letters for form in (written, core, *odd_pieces) for letters in self._letters(form)}
        return min(
            (guess for letters in forms if len(letters) > 2 for guess in self._matches(letters)), default=None
        )

    def _letters(self, written: str) -> set[str]:
        """What a reader sees: each sign as the letter that it looks like, and again as a mask."""
        speller = self._speller
        for drawing in speller.drawing.findall(written):
            if not drawing.isalpha():
                written = written.replace(drawing, speller.disguises[drawing][0])
        readings = [own for char in written if (own := speller.letters(char))]
        as_letters = "".join(own[0].letter or MASK for own in readings)
        as_masks = "".join(own[0].letter if own[-1].letter else MASK for own in readings)
        return {as_letters, as_masks, as_letters.replace(MASK, "")}

    def _matches(self, letters: str) -> Iterator[Guess]:
        def guess(cost: float, word: str) -> Guess:
            return Guess(cost, self.ranks[word], word)

        if MASK in letters:
            if len(letters) - letters.count(MASK) >= 2 or letters[0] != MASK:
                pattern = re.compile(letters.replace(MASK, "."))
                words = self.ranks if letters[0] == MASK else self._by_initial.get(letters[0], ())
                yield from (guess(0.0, word) for word in filter(pattern.fullmatch, words))
            return
        if letters in self.ranks:
            yield guess(-0.01, letters)  # before any word that has the same letters but for repeats
        for kind, key in (*_keys(letters)[:2], ("consonants", letters)):
            if word := self._by_key.get((kind, key)):
                yield guess(0.0 if kind == "repeats" else REARRANGED, word)
        most = 2 if len(letters) >= LETTERS_FOR_TWO_EDITS else 1
        for form in {letters, _without_repeats(letters)}:
            near = process.extract(
                form, self._by_initial.get(form[0], ()), scorer=OSA.distance, score_cutoff=most
            )
            for word, edits, _ in near:
                if len(word) >= LETTERS_FOR_AN_EDIT:
                    yield guess(ONE_EDIT if edits <= 1 else TWO_EDITS, word)
        for cut in range(1, len(letters)):
            first, second = letters[:cut], letters[cut:]
            for word, other in ((first, second), (second, first)):
                if word in self.ranks and (other in self._speller.tables.common or other in self.ranks):
                    yield Guess(GLUED, self.ranks[word], f"{first} {second}")

    def _real_word(self, key: str) -> Guess | None:
        """As "regarded" is written for a slur. Another form of the same word hides nothing."""
        if len(key) < LETTERS_FOR_A_REAL_WORD:
            return None
        near = process.extract(key, self._by_initial.get(key[0], ()), scorer=OSA.distance, score_cutoff=1)
        words = [word for word, _, _ in near if word[-1] == key[-1]]
        return Guess(ONE_EDIT, self.ranks[words[0]], words[0], replaces_real_word=True) if words else None


def _keys(word: str) -> list[tuple[str, str]]:
    """What a word has in common with its stretched, its shuffled and its shortened forms."""
    return [
        ("repeats", _without_repeats(word)),
        ("shuffled", word[0] + "".join(sorted(word[1:]))),
        ("consonants", word[0] + re.sub("[aeiou]", "", word[1:])),
    ]


def _without_repeats(word: str) -> str:
    return re.sub(r"(.)\1+", r"\1", word)
