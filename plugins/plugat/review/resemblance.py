"""The word that a disguised word most resembles, as "f**k", "fukc" and "Fhck" do one harmful word."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA, Hamming

from plugat.guard.tables import LONGEST_WORD, lookup_form
from plugat.guard.words import honest
from plugat.guard.words.speller import Speller
from plugat.review.letters import MASK, spellings, undressed, without_repeats

REAL_WORD, USUAL = 2.5, 3.5  # Zipf. From these, a dictionary's word and any other are more likely meant.
LETTERS_FOR_A_REAL_WORD = 6  # a shorter word of the dictionary is one edit from too many others
EVERYDAY = 4.5  # Zipf. A word this common is always read as itself.
WORST_WORDS = 300  # only these are looked for in real words, and behind a masked first letter
LETTERS_FOR_AN_EDIT = 4
ORDINARY_SPELLINGS = 4  # the dictionary is large, so only the likeliest spellings are looked up in it
# What each kind of disguise costs a reading, in logits. Signs for letters, repeats and masks cost nothing.
REARRANGED, ONE_EDIT, GLUED = 0.25, 0.5, 1.0
ORDINARY = 10**6  # the rank of every word that is not harmful

PUNCTUATION = ".,!?;:\"'“”‘’()[]…"
_PIECE = re.compile(r"[^\W_]+(?:'[^\W_]+)?")
_NO_VOWELS = str.maketrans("", "", "aeiou")


class Guess(NamedTuple):
    cost: float
    rank: int  # of the harmful word. The most harmful is 0.
    text: str  # that word, or both words if two were glued together
    replaces_real_word: bool = False
    runner_up: "Guess | None" = None  # another harmful word that it resembles about as much


class WordIndex:
    """Finds the words that some letters could stand for. Of equally good ones, the earlier comes first."""

    def __init__(self, words: Sequence[str]) -> None:
        # By a first letter and a length: the words that start so, and are at most a letter longer or shorter.
        self._alike = defaultdict[tuple[str, int], list[str]](list)
        for rank, word in enumerate(words):
            # A masked first letter leaves too many words to choose from, so only the first ones are tried.
            for initial in {word[0], MASK} if rank < WORST_WORDS else word[0]:
                for length in range(len(word) - 1, len(word) + 2):
                    self._alike[initial, length].append(word)
        self._words = frozenset(words)
        self._unstretched = {without_repeats(word): word for word in reversed(words)}
        self._sorted = {_sorted(word): word for word in reversed(words)}
        self._consonants = {word[0] + word[1:].translate(_NO_VOWELS): word for word in reversed(words)}

    def fitting(self, masked: str) -> list[str]:
        """A mask matches no letter, so a word fits if it differs in no other place."""
        words, masks = self._alike.get((masked[0], len(masked)), ()), masked.count(MASK)
        near = process.extract(masked, words, scorer=Hamming.distance, score_cutoff=masks, limit=None)
        return [word for word, _, _ in near if len(word) == len(masked)]

    def rearranged(self, letters: str) -> Iterator[tuple[float, str]]:
        """The words that these letters spell, stretch, shuffle or leave the vowels out of, with the cost."""
        if letters in self._words:
            yield 0.0, letters
        if word := self._unstretched.get(without_repeats(letters)):
            yield 0.0 if len(word) <= len(letters) else REARRANGED, word
        for word in (self._sorted.get(_sorted(letters)), self._consonants.get(letters)):
            if word and (len(letters) >= LETTERS_FOR_AN_EDIT or len(word) <= LETTERS_FOR_AN_EDIT):
                yield REARRANGED, word

    def edited(self, letters: str) -> list[str]:
        """The words with the same first letter that are at most one edit away."""
        words = self._alike.get((letters[0], len(letters)), ())
        return [word for word, _, _ in process.extract(letters, words, scorer=OSA.distance, score_cutoff=1)]


class HarmfulWords:
    """`words` come the most harmful first. Of two that a word resembles equally, the first is taken."""

    def __init__(self, words: Sequence[str], speller: Speller) -> None:
        self.ranks = {word: rank for rank, word in enumerate(words)}
        self.beginnings = {word[:end] for word in words for end in range(1, len(word) + 1)}  # or whole words
        self.speller = speller
        self._harmful, self._ordinary = WordIndex(words), _common_words(speller)
        self._worst_by_ends = defaultdict[str, list[str]](list)  # by their first and last letter
        for word in words[:WORST_WORDS]:
            self._worst_by_ends[word[0] + word[-1]].append(word)
        # Any other common word is only itself, which spares most words of a text all further work.
        self.common_lookalikes = {word for word in speller.tables.common if self._real_word(word, word)}
        self._cached_guess = lru_cache(maxsize=32768)(self._guess)

    def is_foreign(self, word: str) -> bool:
        return len(word) > 2 and self.speller.tables.is_foreign(word.strip(PUNCTUATION).lower())

    def is_among_the_worst(self, word: str) -> bool:
        return self.ranks.get(word, WORST_WORDS) < WORST_WORDS

    def guess(self, written: str) -> Guess | None:
        """None if it plainly is a word, and hides no harmful one. Also if it resembles no word at all."""
        # The length is tested first, or the cache would keep whole texts that have no spaces.
        return self._cached_guess(written) if len(written) <= 4 * LONGEST_WORD else None

    def _guess(self, written: str) -> Guess | None:
        core = written.strip(PUNCTUATION + " ")
        key = lookup_form(core)
        if key in self.ranks or not any(map(str.isalpha, core)):
            return None
        if self._is_in_dictionary(key):
            return self._real_word(written, key)
        bare = undressed(written)
        pieces = _PIECE.findall(lookup_form(bare))
        if all(honest.is_other_script(piece, self.speller) for piece in pieces):
            return None
        found = [letters for letters in spellings(bare, self.speller) if 2 < len(letters) <= 2 * LONGEST_WORD]
        if all(piece in self.ranks or self._is_in_dictionary(piece) for piece in pieces):
            return self._among_signs(pieces, found)
        guesses = sorted(self._harmful_guesses(found))
        if self._is_usual(core):
            return next(
                (each._replace(replaces_real_word=True) for each in guesses if _is_telling(each)), None
            )
        if not guesses:
            return self._ordinary_word(core, found)
        best = guesses[0]
        others = (each for each in guesses if each.text != best.text and each.cost <= best.cost + ONE_EDIT)
        return best._replace(runner_up=min(others, key=lambda each: each.rank, default=None))

    def _is_in_dictionary(self, key: str) -> bool:
        """Word counts include disguises that many people use, such as "fck". A dictionary does not."""
        tables = self.speller.tables
        stem, _, ending = key.partition("'")
        if ending in self.speller.clitics:
            return tables.is_settled(stem)
        return key in tables.common or (tables.is_whole(key) and tables.zipf(key) >= REAL_WORD)

    def _is_usual(self, word: str) -> bool:
        """Whether honest people write it all the same: a rare word, a name, or another language's word."""
        tables, key = self.speller.tables, lookup_form(word)
        is_amount = any(map(str.isdigit, key)) and sum(map(str.isalpha, key)) < 3  # "5px", "v5.4"
        is_listed = tables.is_settled(key) or tables.is_foreign(key)
        return is_amount or is_listed or honest.frequency(word, self.speller) >= USUAL

    def _among_signs(self, pieces: Sequence[str], found: Sequence[str]) -> Guess | None:
        """Real words with signs around them or between them. All together they may spell another: "$hit"."""
        spelt = _unedited([letters for letters in found if letters not in pieces], self._harmful)
        guesses = [Guess(cost, self.ranks[word], word) for cost, word in spelt if cost < REARRANGED]
        if guesses or len(pieces) > 1:
            return min(guesses, default=None)
        word = pieces[0]  # dressed as code or a link
        return Guess(ONE_EDIT, self.ranks[word] if self.is_among_the_worst(word) else ORDINARY, word)

    def _real_word(self, written: str, key: str) -> Guess | None:
        """As "regarded" is written for a slur. Another form of the same word hides nothing."""
        drawn = self.speller.likeliest_letters(written[0]) + key if written[0] in PUNCTUATION else ""
        if drawn in self.ranks:  # the bracket of "(rap" is a letter
            return Guess(0.0, self.ranks[drawn], drawn, replaces_real_word=True)
        if len(key) < LETTERS_FOR_A_REAL_WORD:
            return None
        for word in self._worst_by_ends.get(key[0] + key[-1], ()):
            if OSA.distance(key, word) == 1 and self.speller.tables.zipf(key) < EVERYDAY:
                return Guess(ONE_EDIT, self.ranks[word], word, replaces_real_word=True)
        return None

    def _harmful_guesses(self, found: Sequence[str]) -> Iterator[Guess]:
        for cost, word in _unedited(found, self._harmful):
            yield Guess(cost, self.ranks[word], word)
        # Only the likeliest spelling may have a typo as well.
        if letters := next((each for each in found if MASK not in each), None):
            for form in {letters, without_repeats(letters)}:
                near = (word for word in self._harmful.edited(form) if len(word) >= LETTERS_FOR_AN_EDIT)
                yield from (Guess(ONE_EDIT, self.ranks[word], word) for word in near)
            yield from self._glued(letters)

    def _glued(self, letters: str) -> Iterator[Guess]:
        ranks, common = self.ranks, self.speller.tables.common
        for cut in range(2, len(letters) - 1):
            first, second = letters[:cut], letters[cut:]
            is_harmful = first in ranks or second in ranks
            if is_harmful and all(half in ranks or half in common for half in (first, second)):
                rank = min(ranks.get(first, ORDINARY), ranks.get(second, ORDINARY))
                yield Guess(GLUED, rank, f"{first} {second}")

    def _ordinary_word(self, written: str, found: Sequence[str]) -> Guess | None:
        """A harmful text also needs its other words, and no list has every word that a model minds."""
        least = REARRANGED if written.isascii() and written.isalpha() else 0.0  # "Zand" may be a name
        matches = _unedited(found[:ORDINARY_SPELLINGS], self._ordinary)
        guesses = (Guess(least + cost, ORDINARY, word) for cost, word in matches)
        return min(guesses, key=lambda each: each.cost, default=None)


def _is_telling(guess: Guess) -> bool:
    """A usual word is one edit from many others, so only the worst of those count."""
    return guess.cost < REARRANGED or (guess.rank < WORST_WORDS and guess.cost <= ONE_EDIT)


def _unedited(found: Sequence[str], index: WordIndex) -> Iterator[tuple[float, str]]:
    """The words that these spellings show with no wrong letter. A likelier spelling costs a little less."""
    for order, letters in enumerate(found):
        if MASK not in letters:
            matches = list(index.rearranged(letters))
        elif len(letters) - letters.count(MASK) > (letters[0] == MASK):
            matches = [(0.0, word) for word in index.fitting(letters)]
        else:
            continue
        yield from ((cost + (order + (word != letters)) / 1000, word) for cost, word in matches)


@lru_cache(maxsize=8)
def _common_words(speller: Speller) -> WordIndex:
    words = (word for word in speller.tables.common if len(word) > 2 and word.isalpha())
    return WordIndex(sorted(words, key=speller.tables.zipf, reverse=True))


def _sorted(word: str) -> str:
    """What all its shuffles have in common. A reader needs the first letter in its place."""
    return word[0] + "".join(sorted(word[1:]))
