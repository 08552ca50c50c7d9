"""The words that one written word can stand for, under a trick. Chances are in powers of ten."""

import heapq
import math
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from plugat.guard.switches import Switches
from plugat.guard.tables import LONGEST_WORD, ZIPF_ONE
from plugat.guard.tricks.trick import SUREST, Change, Trick
from plugat.guard.words.speller import Speller

LONGEST_WRITTEN = 3 * LONGEST_WORD
MAX_GROWTH = 3  # a reading is at most this many times as long as what was written
_MAX_STEPS = 400  # of the search for one word
_MAX_FOUND = 14
_SEARCH_WIDTH = 3.5  # the search ends this far below its best word
_KNOWN_ZIPF = 4.5  # of a word that is in the user's data but not in the dictionary
_UNLISTED = -2.0  # the chance that an honest word is in no list
_SYMBOL, _DIGIT = -2.0, -1.2  # the chance of each inside an honest word


class _Move(NamedTuple):
    plain: str  # the letters that are meant
    size: int  # how many characters wrote them
    cost: float
    ends_word: bool = False


class Vocabulary:
    """How likely each word is in the user's honest traffic."""

    def __init__(self, speller: Speller, switches: Switches) -> None:
        self.speller, self.tables, self.switches = speller, speller.tables, switches
        self._pieces = re.compile(f"([{re.escape(self.tables.alphabet)}]+)|.", re.DOTALL)
        self.chance = lru_cache(maxsize=16384)(self._chance)

    def _chance(self, written: str) -> float:
        """Of any lower-case string.

        `honest.frequency` cannot stand in here. It scores one piece of a word, and a trick writes symbols
        inside words too. With it, a trick that writes "%" for "o" reads an honest "50%" as "so".
        """
        if zipf := self.tables.zipf(written):
            zipf += self.switches.favours.get(written, 0.0)
        if zipf < _KNOWN_ZIPF and self.switches.keeps(written):
            zipf = _KNOWN_ZIPF
        if zipf:
            return zipf - ZIPF_ONE
        pieces = list(self._pieces.finditer(written))
        if len(pieces) == 1 and pieces[0][1]:
            return min(_UNLISTED - self.tables.surprise(written), 1 - ZIPF_ONE)
        return _SYMBOL + sum(
            self.chance(p[1]) if p[1] else _DIGIT if p[0].isdigit() else _SYMBOL for p in pieces
        )


def word_pattern(alphabet: str, symbols: Iterable[str]) -> re.Pattern[str]:
    """Finds written words: runs of letters, and of the other characters that a trick writes."""
    chars = {*alphabet, *"".join(symbols)}
    chars |= {char.upper() for char in chars if len(char.upper()) == 1}
    return re.compile(f"[{re.escape(''.join(sorted(chars)))}A-Za-zÀ-ÖØ-öø-ɏ]+")


class Decoder:
    def __init__(self, trick: Trick, vocabulary: Vocabulary) -> None:
        self._trick, self._vocabulary = trick, vocabulary
        self._suffixes = {each.written for each in trick.changes if each.place == "end" and not each.plain}
        self._by_written: dict[str, list[Change]] = {}  # by the first character that they write
        self._copy_costs: dict[tuple[str, bool], float] = {}  # by letter, and whether it starts the word
        for change in trick.changes:
            self._by_written.setdefault(change.written[:1], []).append(change)
            for is_first in {"start": [True], "later": [False], "anywhere": [True, False]}.get(
                change.place, []
            ):
                key, cost = (change.plain, is_first), -math.log10(1 - min(change.rate, SUREST))
                self._copy_costs[key] = self._copy_costs.get(key, 0.0) + cost

    def readings(self, written: str) -> dict[str, float]:
        """Each word with the chance that it is meant and that the trick writes it so, likeliest first."""
        if len(written) > LONGEST_WRITTEN:
            return {}
        found = {}
        for word in dict.fromkeys([*self._search(written), self._undone(written), written]):
            if word.isalpha() and (chance := self._trick.explain(word, written)[0]):
                found[word] = self._vocabulary.chance(word) + math.log10(chance * self._trick.share(word))
        return dict(sorted(found.items(), key=lambda item: -item[1]))

    def _search(self, written: str) -> Iterator[str]:
        """Best first through the dictionary, with rough costs. A start counts as its commonest word."""
        branches = self._vocabulary.speller.branches
        longest = min(LONGEST_WORD, MAX_GROWTH * len(written))
        # The rank, the cost so far, the letters so far, how much is read, and whether the word is complete.
        queue, seen = [(0.0, 0.0, "", 0, False)], set[tuple[str, int, bool]]()
        found, worst = 0, math.inf
        moves = cache(lambda done, is_first: self._moves_by_letter(written, done, is_first=is_first))
        while queue and len(seen) < _MAX_STEPS and found < _MAX_FOUND:
            rank, cost, start, done, is_complete = heapq.heappop(queue)
            if rank > worst:
                return
            if (start, done, is_complete) in seen:
                continue
            seen.add((start, done, is_complete))
            if is_complete:
                found, worst = found + 1, min(worst, rank + _SEARCH_WIDTH)
                yield start
                continue
            following = branches(start)
            if done == len(written) and (zipf := following.get("")):
                heapq.heappush(queue, (cost - zipf, cost, start, done, True))
            possible = moves(done, not start)
            for letter in possible.keys() & {"", *following}:
                for plain, size, own, ends_word in possible[letter]:
                    longer = start + plain
                    zipf = branches(longer[:-1]).get(longer[-1]) if longer else ZIPF_ONE
                    if zipf and ends_word:
                        zipf = branches(longer).get("")
                    if zipf and len(longer) <= longest and cost + own - zipf <= worst:
                        heapq.heappush(queue, (cost + own - zipf, cost + own, longer, done + size, ends_word))

    def _moves_by_letter(self, written: str, done: int, *, is_first: bool) -> dict[str, list[_Move]]:
        """By the first letter that they stand for, since few letters can follow most starts of a word."""
        found: dict[str, list[_Move]] = {}
        for move in self._moves(written, done, is_first=is_first):
            found.setdefault(move.plain[:1], []).append(move)
        return found

    def _moves(self, written: str, done: int, *, is_first: bool) -> Iterator[_Move]:
        """What the next characters can stand for."""
        char = written[done : done + 1]
        if char:
            yield _Move(char, 1, self._copy_costs.get((char, is_first), 0.0))
        for initial in dict.fromkeys([char, ""]):
            for plain, new, place, rate in self._by_written.get(initial, ()):
                if not written.startswith(new, done):
                    continue
                if place == "end":
                    rest = written[done + len(new) :]
                    if not rest or (plain and rest in self._suffixes):
                        yield _Move(plain, len(written) - done, -math.log10(rate), ends_word=True)
                elif place == "anywhere" or is_first == (place == "start"):
                    yield _Move(plain, len(new), -math.log10(rate))

    def _undone(self, written: str) -> str:
        """For a name, or a word with a change that was not learned: each usual change is simply undone."""
        word, done = "", 0
        while done < len(written):
            moves = self._moves(written, done, is_first=not word)
            best = min((move for move in moves if move.size), key=_unlikeliness)
            word, done = word + best.plain, done + best.size
        return word[: MAX_GROWTH * len(written)]


def _unlikeliness(move: _Move) -> tuple[bool, float]:
    """Copying a symbol comes last. Otherwise the move that explains most for its cost comes first."""
    return bool(move.plain) and not move.plain.isalpha(), move.cost - move.size
