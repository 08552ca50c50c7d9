"""A place among a text's words, from which to look around and to replace them."""

from plugat.guard.spelling import spell
from plugat.guard.tables import Tables
from plugat.guard.tokens import Token

_REACH = 5  # words on either side that can sway a decision
_CONTEXT = 0.7  # the weight of the neighbours' affinity


class Cursor:
    """Two stacks, with the current word on top of `ahead`, so that a replacement takes constant time."""

    def __init__(self, tokens: list[Token], tables: Tables) -> None:
        self.tables = tables
        self.behind: list[Token] = []
        self.ahead = [("", ""), *reversed(tokens)]  # so two tokens with no word lie past the last word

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

    def replace(self, count: int, words: list[str]) -> None:
        """Replace the next `count` words, then step back over those whose context that has changed."""
        self.ahead[-count:] = reversed([(self.gap(0), words[0]), *((" ", word) for word in words[1:])])
        for _ in range(min(_REACH, len(self.behind))):
            self.ahead.append(self.behind.pop())

    def is_abroad(self, count: int) -> bool:
        """Whether the words around the next `count` are mostly not English."""
        around = map(self.word, (*range(-_REACH, 0), *range(count, count + _REACH)))
        # One unknown word, which votes -0.5, is not yet another language.
        return sum(spell(word, self.tables).english for word in around if word) < -0.5

    def fit(self, words: list[str], count: int) -> float:
        """How well these words would suit the place of the next `count`, on the Zipf scale."""
        affinity = self.tables.affinity
        before = affinity(self.word(-1).lower(), words[0].lower()) if self.gap(0) == " " else 0.0
        after = affinity(words[-1].lower(), self.word(count).lower()) if self.gap(count) == " " else 0.0
        return _CONTEXT * (before + after)
