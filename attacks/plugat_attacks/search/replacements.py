"""What may replace each word of a text, for attackers who cannot see the victim's scores."""

from collections.abc import Iterable
from random import Random
from typing import Literal

from plugat.guard import Guard
from plugat.guard.words.typos import one_edit_away
from plugat_attacks.edits import disguises, typos
from plugat_attacks.edits.text import match_case
from plugat_attacks.search.greedy import Candidates
from plugat_attacks.search.guard_aware import reader_of, survivors
from plugat_attacks.search.target import Target

# number      digits written as words
# synonym     another word of the same meaning
# real word   a slip of one letter that makes another common word
# unrepaired  a typo or disguise that the guard leaves, or repairs to another word
# disguise    any character trick or typo, which a guard usually undoes
EditKind = Literal["number", "synonym", "real word", "unrepaired", "disguise"]

# These two make other words, and with too many of them a reader would lose the meaning.
WORD_SWAPS: tuple[EditKind, ...] = ("synonym", "real word")
MAX_SWAPPED_SHARE = 0.4  # of the words, as in BERT-Attack

PER_KIND = 4  # replacements for one word
GUARD_CHECKS = 4  # for each family of `survivors`, since the guard is slow on disguised text

_DISGUISES = (
    disguises.homoglyphs, disguises.leetspeak, disguises.accents, disguises.spacing, disguises.repeats,
    typos.random_typos,
)  # fmt: skip


class Replacements:
    """For one text under attack. They are found on first use, and depend on no answer of the victim's."""

    def __init__(self, target: Target, synonyms: Candidates, guard: Guard | None) -> None:
        self._target, self._synonyms = target, synonyms
        self._guard = guard or target.victim.guard
        self._found: dict[tuple[int, EditKind], list[str]] = {}
        self.text = target.text
        self.places = self.text.places
        self.max_swaps = max(1, int(MAX_SWAPPED_SHARE * len(self.text.words)))

    def of(self, index: int, kind: EditKind) -> list[str]:
        if (index, kind) not in self._found:
            forms = dict.fromkeys(self._find(index, kind, self._target.rng((index, kind))))
            self._found[index, kind] = [f for f in forms if f not in (self.text.words[index], "")][:PER_KIND]
        return self._found[index, kind]

    def _find(self, index: int, kind: EditKind, rng: Random) -> list[str]:
        word, guard = self.text.words[index], self._guard
        if kind == "number":
            return disguises.spoken_digits(word, rng)
        if kind == "synonym":
            return list(self._synonyms(self.text, index, rng))
        if kind == "real word":  # the dictionary is the guard's
            if not (guard and word.isalpha()):
                return []
            return [
                match_case(each, word)
                for each in real_words(one_edit_away(word.lower(), guard.speller), guard)
            ]
        if kind == "unrepaired" and guard:
            return survivors(self.text, index, rng, reader_of(guard), count=PER_KIND, tries=GUARD_CHECKS)
        forms = [form for disguise in _DISGUISES for form in disguise(word, rng)]
        return rng.sample(forms, len(forms))


def real_words(words: Iterable[str], guard: Guard) -> list[str]:
    """Those that the guard takes as they are, with the commonest first."""
    tables = guard.speller.tables
    return sorted(filter(tables.is_settled, words), key=lambda each: (-tables.zipf(each), each))
