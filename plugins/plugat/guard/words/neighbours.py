"""The words that are one edit from a string, found without trying every letter in every place.

A set of words of one length is held as an integer, with a bit for each word. So `&` intersects thousands of
words at once.
"""

import operator
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import accumulate, repeat


class Neighbours:
    """An edit adds, drops or replaces a letter, or swaps two that are side by side."""

    def __init__(self, words: frozenset[str]) -> None:
        by_length = defaultdict(list)
        for word in words:
            by_length[len(word)].append(word)
        self._words = words
        self._groups = {length: _SameLength(own) for length, own in by_length.items()}

    def of(self, key: str) -> frozenset[str]:
        found: list[str] = []
        for length in (len(key), len(key) + 1):
            if group := self._groups.get(length):
                found += group.with_one_other_letter(key)
        if len(key) - 1 in self._groups:
            found += [key[:at] + key[at + 1 :] for at in range(len(key))]
        if len(key) in self._groups:
            found += [key[: at - 1] + key[at] + key[at - 1] + key[at + 1 :] for at in range(1, len(key))]
        return self._words.intersection(found) - {key}


class _SameLength:
    def __init__(self, words: list[str]) -> None:
        self._words, self._length = words, len(words[0])

    def with_one_other_letter(self, key: str) -> Iterator[str]:
        """The words that are a start of the key, then any letter, then an end of the key."""
        starts = self._matching(self._places[:-1], key)
        ends = self._matching(self._places[:0:-1], key[::-1])
        chosen = reduce(operator.or_, map(operator.and_, starts, reversed(ends)))
        while chosen:
            number = chosen.bit_length() - 1
            yield self._words[number]
            chosen ^= 1 << number

    def _matching(self, places: list[dict[str, int]], letters: str) -> list[int]:
        """Item i is the set of words that have the first i of these letters in these places."""
        each = map(dict.get, places, letters, repeat(0))
        return list(accumulate(each, operator.and_, initial=(1 << len(self._words)) - 1))

    @cached_property
    def _places(self) -> list[dict[str, int]]:
        """For each place in a word: the set of words that have each letter there."""
        joined = "".join(self._words)
        return [_sets_by_letter(joined[at :: self._length]) for at in range(self._length)]


def _sets_by_letter(letters: str) -> dict[str, int]:
    """Bit i of a letter's set says whether it is `letters[i]`."""
    bits = {letter: bytearray(len(letters) // 8 + 1) for letter in set(letters)}
    for number, letter in enumerate(letters):
        bits[letter][number >> 3] |= 1 << (number & 7)
    return {letter: int.from_bytes(own, "little") for letter, own in bits.items()}
