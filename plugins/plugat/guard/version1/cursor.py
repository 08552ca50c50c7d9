"""A place among a text's words, from which to look around and to replace them."""

from collections.abc import Iterable, Set

from plugat.guard.tables import Tables
from plugat.guard.version1.spelling import spell
from plugat.guard.version1.tokens import Token

_REACH = 5  # words on either side that can sway a decision
_CONTEXT = 0.7  # the weight of the neighbours' affinity


class Restored(str):
    """A word that was in disguise."""

    repairs: Set[str]


class Cursor:
    """Two stacks, with the current word on top of `ahead`, so that a replacement takes constant time.

    It visits the words at `stops`, and all those around a replacement.
    """

    def __init__(self, tokens: list[Token], stops: Iterable[int], tables: Tables) -> None:
        self.tables = tables
        self.behind: list[Token] = []
        self.ahead = [("", ""), *reversed(tokens)]  # so two tokens with no word lie past the last word
        # Places are heights of `ahead`, which no replacement before them changes.
        self._stops = [2, *sorted(len(self.ahead) - stop for stop in stops)]
        self._unseen = len(self.ahead)
        self._has_replaced = False

    def find_word(self) -> bool:
        """Skip to the next word to visit. False at the end."""
        if len(self.ahead) <= self._unseen:
            while self._stops[-1] > len(self.ahead):
                self._stops.pop()
            self.behind += reversed(self.ahead[self._stops[-1] :])
            del self.ahead[self._stops[-1] :]
        return len(self.ahead) > 2

    def step(self) -> None:
        self.behind.append(self.ahead.pop())

    def text(self) -> str:
        return "".join(map("".join, [*self.behind, *reversed(self.ahead)]))

    def word(self, offset: int) -> str:
        """The word so many places from the current one, or "" past either end."""
        return self._token(offset)[1]

    def gap(self, offset: int) -> str:
        """What comes before that word."""
        return self._token(offset)[0]

    def _token(self, offset: int) -> Token:
        side, index = (self.behind, offset) if offset < 0 else (self.ahead, -1 - offset)
        return side[index] if -index <= len(side) else ("", "")

    def around(self, count: int) -> list[str]:
        """The words within reach of the next `count`."""
        return [word for _, word in self.behind[-_REACH:] + self.ahead[-count - _REACH : -count] if word]

    def replace(self, count: int, words: list[str], repairs: Set[str]) -> None:
        """Replace the next `count` words, then step back over those whose context that has changed."""
        restored = list(map(Restored, words))
        for word in restored:
            word.repairs = repairs
        self._has_replaced = True
        self._unseen = min(self._unseen, len(self.ahead) - count)
        self.ahead[-count:] = reversed([(self.gap(0), restored[0]), *((" ", word) for word in restored[1:])])
        for _ in range(min(_REACH, len(self.behind))):
            self.ahead.append(self.behind.pop())

    def evidence(self, repairs: Set[str], count: int = 1) -> int:
        """How many words within reach have needed one of these repairs, up to two."""
        words = self.around(count) if self._has_replaced else []
        return min(2, sum(isinstance(word, Restored) and bool(word.repairs & repairs) for word in words))

    def is_abroad(self, count: int, *, votes: float = 0.5) -> bool:
        """Whether the words around the next `count` are mostly not English."""
        # One unknown word, which votes -0.5, is not yet another language.
        return sum(spell(word, self.tables).english for word in self.around(count)) < -votes

    def fit(self, words: list[str], count: int, start: int = 0) -> float:
        """How well these words would suit the place of `count` others, on the Zipf scale."""
        return _CONTEXT * sum(self._affinities(words, start, start + count))

    def allows(self, word: str) -> bool:
        """Whether the word could stand here, before another."""
        is_followed = self.gap(1) == " " and self.word(1)
        return bool(is_followed) and min(self._affinities([word], 0, 1)) > -0.5

    def calls_for(self, word: str) -> bool:
        """Whether the word is usual beside its neighbours, and the current one is not."""
        new, old = self._affinities([word], 0, 1), self._affinities([self.word(0)], 0, 1)
        return min(new) > -0.5 and max(new) > 0.2 and max(old) <= 0

    def _affinities(self, words: list[str], start: int, end: int) -> tuple[float, float]:
        affinity = self.tables.affinity
        before = affinity(self.word(start - 1).lower(), words[0].lower()) if self.gap(start) == " " else 0.0
        after = affinity(words[-1].lower(), self.word(end).lower()) if self.gap(end) == " " else 0.0
        return before, after
