"""A learned disguise: a few changes that rewrite a word from left to right."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple

MAX_TRICKS = 8  # in one guard
MAX_CHANGES = 96  # in one trick
MAX_CHANGE_CHARS = 8
SHORT_WORD = 3  # letters. Many tricks spare such words.
SUREST = 0.98  # no change is trusted to apply more often than this
# Where in a word a change is made, from the narrowest. "later" is anywhere but at the start.
PLACES = ("start", "end", "later", "anywhere")


class Change(NamedTuple):
    """With no `plain` it adds letters: a prefix, a suffix, or with "later" a filler between two letters."""

    plain: str
    written: str
    place: str
    rate: float  # how often it is made, where it can be and no earlier change was

    def fits(self, word: str, at: int) -> bool:
        if self.place == "start":
            return at == 0 and word.startswith(self.plain)
        if self.place == "end":
            return word[at:] == self.plain
        return word.startswith(self.plain, at) and (self.place == "anywhere" or 0 < at < len(word))


class Step(NamedTuple):
    """One step in writing a word: a letter or group, or the gap before one."""

    at: int  # in the plain word
    plain: str
    written: str
    change: Change | None  # None if the letter was copied, or the gap left empty


@dataclass(frozen=True)
class Trick:
    changes: tuple[Change, ...] = ()
    short_share: float = 1.0  # of short words are rewritten
    long_share: float = 1.0
    filler_words: tuple[tuple[str, float], ...] = ()  # put between the words, each with its share of them all

    def share(self, word: str) -> float:
        return self.short_share if len(word) <= SHORT_WORD else self.long_share

    def changes_at(self, word: str, at: int, *, in_gap: bool) -> list[Change]:
        """Those that fit a letter, or the gap before it, in the order in which they are tried."""
        return [each for each in self._by_initial.get("" if in_gap else word[at], ()) if each.fits(word, at)]

    def explain(self, word: str, written: str) -> tuple[float, tuple[Step, ...]]:
        """The chance and steps of the likeliest way to turn a word into `written`. 0 if there is none."""
        # For each number of letters used up, and each length of `written` produced: the best way there.
        ways: list[dict[int, tuple[float, tuple[Step, ...]]]] = [{} for _ in range(len(word) + 1)]
        ways[0][0] = 1.0, ()
        best: tuple[float, tuple[Step, ...]] = 0.0, ()
        for at, reached in enumerate(ways):
            if not reached:
                continue
            gaps = list(self._steps(word, at, in_gap=True))
            letters = list(self._steps(word, at, in_gap=False)) if at < len(word) else []
            for done, (so_far, steps) in reached.items():
                for gap, gap_chance in gaps:
                    if not written.startswith(gap.written, done):
                        continue
                    start, chance = done + len(gap.written), so_far * gap_chance
                    if at == len(word) and start == len(written) and chance > best[0]:
                        best = chance, (*steps, gap)
                    for step, own in letters:
                        later, end = ways[at + len(step.plain)], start + len(step.written)
                        if written.startswith(step.written, start) and chance * own > later.get(end, (0,))[0]:
                            later[end] = chance * own, (*steps, gap, step)
        return best

    def wear(self, text: str, rng: Random) -> str:
        """The text in this disguise."""

        def disguised(found: re.Match[str]) -> str:
            word = found[0].lower()
            written = self._write(word, rng) if rng.random() < self.share(word) else word
            written = found[0] if written in (word, "") else in_case_of(found[0], written)
            fillers = (word for word, share in self.filler_words if rng.random() < share / (1 - share))
            return " ".join([*fillers, written])

        return re.sub(r"(?<!\w)[^\W\d_]+(?!\w)", disguised, text)

    def _write(self, word: str, rng: Random) -> str:
        def draw(at: int, *, in_gap: bool) -> tuple[str, str]:
            for change in self.changes_at(word, at, in_gap=in_gap):
                if rng.random() < change.rate:
                    return change.plain, change.written
            return ("", "") if in_gap else (word[at], word[at])

        at, written = 0, draw(0, in_gap=True)[1]
        while at < len(word):
            plain, new = draw(at, in_gap=False)
            at += len(plain)
            written += new + draw(at, in_gap=True)[1]
        return written

    def _steps(self, word: str, at: int, *, in_gap: bool) -> Iterator[tuple[Step, float]]:
        left = 1.0
        for change in self.changes_at(word, at, in_gap=in_gap):
            rate = min(change.rate, SUREST)
            yield Step(at, change.plain, change.written, change), left * rate
            left *= 1 - rate
        same = "" if in_gap else word[at]
        yield Step(at, same, same, None), left

    @cached_property
    def _by_initial(self) -> dict[str, list[Change]]:
        """Longer groups are tried first, then narrower places."""
        found: dict[str, list[Change]] = {}
        for change in sorted(self.changes, key=lambda c: (-len(c.plain), PLACES.index(c.place), c.written)):
            found.setdefault(change.plain[:1], []).append(change)
        return found


def in_case_of(model: str, word: str) -> str:
    """A lower-case word with the capitals of `model`."""
    if model.isupper() and sum(map(str.isalpha, model)) > 1:
        return word.upper()
    return word.capitalize() if model[:1].isupper() else word


def to_json(tricks: Sequence[Trick]) -> str:
    return json.dumps([[t.changes, t.short_share, t.long_share, t.filler_words] for t in tricks])


def from_json(text: str) -> tuple[Trick, ...]:
    """Raises ValueError or TypeError if they are malformed, or past the limits that keep reading quick."""
    try:
        rows = json.loads(text)
    except RecursionError as error:
        raise ValueError("tricks that are nested too deeply") from error
    tricks = tuple(
        Trick(tuple(Change(*each) for each in changes), short, long, tuple((w, s) for w, s in fillers))
        for changes, short, long, fillers in rows
    )
    if len(tricks) > MAX_TRICKS or not all(map(_is_sound, tricks)):
        raise ValueError("tricks that make no sense")
    return tricks


def _is_sound(trick: Trick) -> bool:
    changes, fillers = trick.changes, trick.filler_words
    strings = [text for change in changes for text in change[:2]] + [word for word, _ in fillers]
    return (
        len(changes) + len(fillers) <= MAX_CHANGES
        and all(re.fullmatch(rf"\S{{0,{MAX_CHANGE_CHARS}}}", text) for text in strings)
        and all(c.place in PLACES and c.plain != c.written and 0 < c.rate <= 1 for c in changes)
        and all(word and 0 < share < 1 for word, share in fillers)
        and sum(share for _, share in fillers) < 1
        and all(0 < share <= 1 for share in (trick.short_share, trick.long_share))
    )
