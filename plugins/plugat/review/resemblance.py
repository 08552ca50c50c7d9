"""The harmful word that a disguised word most resembles, as "f**k", "fukc" and "Fhck" do one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from plugat.guard.tables import LONGEST_WORD, lookup_form
from plugat.guard.words import honest
from plugat.guard.words.oddities import SCAFFOLDING
from plugat.guard.words.speller import Speller

REAL_WORD, COMMON = 2.5, 3.5  # Zipf. From these, a dictionary's word and any other are more likely meant.
LETTERS_FOR_A_REAL_WORD = 6  # a shorter real word is one edit from too many others
WORST_WORDS = 300  # only these are looked for in real words, in glued ones, and in an edit of three letters
LETTERS_FOR_AN_EDIT, LETTERS_FOR_TWO_EDITS = 4, 7
# What each kind of disguise costs a reading, in logits. Signs for letters, repeats and masks cost nothing.
REARRANGED, ONE_EDIT, GLUED, TWO_EDITS = 0.25, 0.5, 1.0, 2.0

MASK = "?"
PUNCTUATION = ".,!?;:\"'“”‘’()[]…"
_SCAFFOLDING = SCAFFOLDING | {"py", "js", "id", "txt", "exe", "io", "php", "md"}
_DRESS = re.compile(r"[-./\\_:=`<>(){}\[\]]+|^[@#]")  # what parts the pieces of code, a link or a tag


class Guess(NamedTuple):
    cost: float
    rank: int  # of the harmful word. The most harmful is 0.
    text: str  # that word, or both words if two were glued together
    replaces_real_word: bool = False
    runner_up: "Guess | None" = None  # another word that it resembles about as much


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

    def is_foreign(self, word: str) -> bool:
        return self._speller.tables.is_foreign(word.strip(PUNCTUATION).lower())

    def is_among_the_worst(self, word: str) -> bool:
        return self.ranks.get(word, WORST_WORDS) < WORST_WORDS

    def _guess(self, written: str) -> Guess | None:
        """None if it resembles no harmful word, or plainly is one."""
        core = written.strip(PUNCTUATION + " ")
        if (
            len(written) > 4 * LONGEST_WORD
            or lookup_form(core) in self.ranks
            or not any(map(str.isalpha, core))
        ):
            return None
        if self._is_real(core):
            return self._real_word(lookup_form(core))
        pieces = [piece for piece in _DRESS.split(core) if piece and piece.lower() not in _SCAFFOLDING]
        forms = {written, core}
        if len(pieces) == 1:  # one word, dressed as code or a link
            if self._is_real(pieces[0]) and pieces[0].lower() not in self.ranks:
                return None
            forms.add(pieces[0])
        found = {letters for form in forms for letters in self._letters(form) if len(letters) > 2}
        guesses = sorted(guess for letters in found for guess in self._matches(letters))
        if not guesses:
            return None
        best = guesses[0]
        others = (each for each in guesses if each.text != best.text and each.cost <= best.cost + REARRANGED)
        return best._replace(runner_up=min(others, key=lambda each: each.rank, default=None))

    def _is_real(self, word: str) -> bool:
        """Whether honest people write it: a word, a contraction or an amount such as "20th"."""
        speller, key = self._speller, lookup_form(word)
        stem, _, ending = key.partition("'")
        if (ending in speller.clitics and speller.tables.is_settled(stem)) or honest.is_other_script(
            word, speller
        ):
            return True
        # Word counts include disguises that many people use, such as "fck". A dictionary does not.
        is_listed = speller.tables.is_whole(key) or not key.isalpha()
        return speller.tables.is_foreign(key) or honest.frequency(word, speller) >= (
            REAL_WORD if is_listed else COMMON
        )

    def _letters(self, written: str) -> set[str]:
        """What a reader sees: each sign as the letter that it looks like, and again as a mask."""
        speller = self._speller
        for drawing in speller.drawing.findall(written):
            if not drawing.isalpha() or written.startswith(
                drawing
            ):  # "ph" for "f", but not each "rn" for "m"
                written = written.replace(drawing, speller.disguises[drawing][0])
        readings = [own for char in written if (own := speller.letters(char))]
        as_letters = "".join(own[0].letter or MASK for own in readings)
        as_masks = "".join(own[0].letter if own[-1].letter else MASK for own in readings)
        forms = {as_letters, as_letters.replace(MASK, "")}
        return forms | {as_masks} if as_masks.count(MASK) <= len(as_masks) / 2 else forms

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
                elif self.is_among_the_worst(word):
                    yield guess(GLUED, word)
        for cut in range(1, len(letters)):
            first, second = letters[:cut], letters[cut:]
            for word, other in ((first, second), (second, first)):
                if self.is_among_the_worst(word) and (
                    other in self._speller.tables.common or other in self.ranks
                ):
                    yield Guess(GLUED, self.ranks[word], f"{first} {second}")

    def _real_word(self, key: str) -> Guess | None:
        """As "regarded" is written for a slur. Another form of the same word hides nothing."""
        if len(key) < LETTERS_FOR_A_REAL_WORD:
            return None
        near = process.extract(key, self._by_initial.get(key[0], ()), scorer=OSA.distance, score_cutoff=1)
        words = [word for word, _, _ in near if word[-1] == key[-1] and self.is_among_the_worst(word)]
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
