"""What the guard knows about words and characters, and the bytes that a plugin keeps it in."""

import functools
import hashlib
import json
import re
import struct
import threading
import unicodedata
import weakref
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import accumulate, chain, compress, count, pairwise
from typing import Any, NamedTuple

# Frequencies are on the Zipf scale: log10 of uses in a billion words. So ZIPF_ONE is certainty.
ZIPF_ONE = 9.0
FUNCTION_WORD = 6.0  # about the hundred commonest
LONGEST_WORD = 28
EDGE = "`"  # of a word, in the table of letter trigrams

SETTLED, FOREIGN, WHOLE, COMMON, OFFENSIVE = 1, 2, 4, 8, 16  # the bits of a word's status
_COMMON_ZIPF = 3.0
_LONGEST_KEY = 2 * LONGEST_WORD  # which bounds the cache of searches in bytes
_UNLISTED = -1  # the place of a word that is not in the list
_PAGE = 256  # words
_LAST = "\U0010ffff"
_MAX_BYTES = 48 * 2**20
_GLYPH = re.compile("(?m)^([^\0-\x7f]) (styled|homoglyph|marks|leetspeak) ([01]) ([!-~]{1,4})$")
_ASCII = "".join(map(chr, range(128)))


class Glyph(NamedTuple):
    """What a character can stand for."""

    repair: str
    sure: bool  # it can hardly be told from its letter, so it is evidence with no dictionary
    letters: str  # alternatives, likeliest first; a sure styled glyph spells them all, as "ﬁ" does


def lookup_form(word: str) -> str:
    """A word as the lists hold it. Normalising can take quadratic time, and no listed word is long."""
    if word.isascii() or len(word) > 2 * LONGEST_WORD:
        return word.lower()
    return unicodedata.normalize("NFC", word.lower()).replace("’", "'")


def pack(sections: Sequence[bytes]) -> bytes:
    return zlib.compress(struct.pack(f"<{len(sections)}I", *map(len, sections)) + b"".join(sections))


def unpack(blob: bytes, sections: int, *, max_bytes: int = _MAX_BYTES) -> list[bytes]:
    """Undo `pack`. Raises ValueError, struct.error or zlib.error if it is damaged or too large."""
    stream = zlib.decompressobj()
    data = stream.decompress(blob, max_bytes)
    ends = list(accumulate(struct.unpack_from(f"<{sections}I", data), initial=4 * sections))
    if not stream.eof or stream.unused_data or ends[-1] != len(data):
        raise ValueError("sections of the wrong size")
    return [data[start:end] for start, end in pairwise(ends)]


def encode(
    *,
    credit: str,
    zipfs: Mapping[str, float],  # of every word seen in the guard's languages
    settled: Set[str],  # those that are never respelt
    whole: Set[str],  # settled words that are unlikely to be a piece or a disguise of another
    foreign: Set[str],  # words far more common in another language
    offensive: Set[str],
    pairs: Mapping[tuple[str, str], float],  # Zipf frequency of two settled words in a row
    trigrams: Sequence[float],  # -log10 P(letter | the two before), in the order of EDGE + about["alphabet"]
    shapes: str,  # of each character from U+0080 on
    glyphs: Mapping[str, Glyph],
    about: Mapping[str, Any],  # the language pack and the weights of the search
) -> bytes:
    """The blob that `Tables` reads."""
    words = sorted(zipfs.keys() | foreign)
    index = {word: i for i, word in enumerate(words)}
    common = {word for word in whole if zipfs[word] >= _COMMON_ZIPF}
    statuses = bytearray(len(words))
    flags = {SETTLED: settled, FOREIGN: foreign, WHOLE: whole, COMMON: common, OFFENSIVE: offensive}
    for flag, members in flags.items():
        for word in members:
            statuses[index[word]] |= flag
    keys = {index[a] * len(index) + index[b]: zipf for (a, b), zipf in pairs.items()}
    steps = [after - before for before, after in pairwise([0, *sorted(keys)])]
    lines = (f"{char} {g.repair} {g.sure:d} {g.letters}" for char, g in sorted(glyphs.items()))
    return pack(
        [
            credit.encode(),
            "\n".join(" ".join(words[at : at + _PAGE]) for at in range(0, len(words), _PAGE)).encode(),
            bytes(round(10 * zipfs.get(word, 0)) for word in index),
            bytes(statuses),
            struct.pack(f"<{len(steps)}Q", *steps),
            bytes(round(10 * keys[key]) for key in sorted(keys)),
            bytes(round(10 * cost) for cost in trigrams),
            shapes.encode(),
            "\n".join(lines).encode(),
            json.dumps(about, sort_keys=True).encode(),
        ]
    )


class Tables:
    """Read-only, and shared by all guards that were stored with the same bytes."""

    def __init__(self, blob: bytes) -> None:
        _, words, zipfs, statuses, steps, pair_zipfs, trigrams, shapes, glyphs, about = unpack(blob, 10)
        self.blob = blob
        self.about: dict[str, Any] = json.loads(about)
        self.alphabet: str = self.about["alphabet"]
        self.word = re.compile(f"[{re.escape(self.alphabet)}]{{2,}}")  # finds words in lower-case text
        self._letter_numbers = {letter: number for number, letter in enumerate(EDGE + self.alphabet)}
        rows = _GLYPH.findall(glyphs.decode())
        self.glyphs = {char: Glyph(repair, sure == "1", letters) for char, repair, sure, letters in rows}
        self._zipfs, self._statuses = zipfs + b"\0", statuses + b"\0"  # the last is for unlisted words
        self._pair_zipfs, self._trigrams = pair_zipfs, trigrams
        self._pairs = array("q", accumulate(struct.unpack(f"<{len(pair_zipfs)}Q", steps)))
        self._shapes = _ASCII + shapes.decode()
        if len(zipfs) != len(statuses) or len(trigrams) != len(self._letter_numbers) ** 3:
            raise ValueError("tables that do not fit together")
        self._rarest_pair = min(set(pair_zipfs), default=255) / 10

        # A page at a time, since one long call would hold up other threads.
        self._words = tuple(chain.from_iterable(page.decode().split(" ") for page in words.split(b"\n")))
        if len(self._words) != len(zipfs):
            raise ValueError("words that do not fit the tables")
        is_common = statuses.translate(bytes(status & COMMON for status in range(256)))
        # Whole words, and their places. Hashing the rarer words too would double the memory.
        self.common = {self._words[at]: at for at in compress(count(), is_common)}
        self.commonest = functools.lru_cache(maxsize=65536)(self._commonest)
        self._find = functools.lru_cache(maxsize=32768)(self._search)

    def shape(self, text: str) -> str:
        """The text with each character replaced by a stand-in for its class, for patterns to match on.

        Unlike `\\w` or `\\p{L}`, these classes do not change with the version of Python or a library.

            é  Latin letter       ж  letter of another script with case     א  right-to-left letter
            字 CJK letter         क  any other letter, mark or digit         ☺  emoji
            Ａ styled character   €  symbol that resembles a letter         ·  any other symbol
            ´  combining accent   ¯  combining decoration                   ¤  invisible

        Spaces become " " and apostrophes "'". ASCII, selectors, tags and bidirectional controls stay.
        """
        return text if text.isascii() else text.translate(self._shapes)

    def zipf(self, word: str) -> float:
        """How common a lower-case word is; 0 if it was never seen."""
        return self._zipfs[self._find(word[:_LONGEST_KEY])] / 10

    def is_settled(self, word: str) -> bool:
        return self._statuses[self._find(word[:_LONGEST_KEY])] & SETTLED > 0

    def is_whole(self, word: str) -> bool:
        return word in self.common or self._statuses[self._find(word[:_LONGEST_KEY])] & WHOLE > 0

    def is_foreign(self, word: str) -> bool:
        return self._statuses[self._find(word[:_LONGEST_KEY])] & FOREIGN > 0

    def is_offensive(self, word: str) -> bool:
        return self._statuses[self._find(word[:_LONGEST_KEY])] & OFFENSIVE > 0

    def branches(self, prefix: str) -> dict[str, float]:
        """Each character that follows the prefix in some word, with the frequency of the commonest such word.

        If the prefix is itself a word, "" has its frequency.
        """
        words, place = self._words, slice(len(prefix), len(prefix) + 1)
        start = bisect_left(words, prefix + "\0")
        stop = bisect_left(words, prefix + _LAST, start)
        found = {"": zipf} if (zipf := self.zipf(prefix)) else {}
        while start < stop:
            letter = words[start][place]
            end = bisect_left(words, prefix + letter + _LAST, start + 1, stop)
            found[letter], start = max(self._zipfs[start:end]) / 10, end
        return found

    def _commonest(self, prefix: str) -> float:
        """The frequency of the commonest word that starts with the prefix. 0 if there is none."""
        # Both searches start from the whole list, so the second finds its words in the processor's cache.
        start, stop = bisect_left(self._words, prefix), bisect_left(self._words, prefix + _LAST)
        return max(self._zipfs[start:stop]) / 10 if start < stop else 0.0

    def words_from(self, zipf: float) -> Iterator[str]:
        """The settled words, and all others that are at least this common."""
        least = round(10 * zipf)
        rows = zip(self._words, self._zipfs, self._statuses, strict=False)
        return (word for word, own, status in rows if own >= least or status & SETTLED)

    def affinity(self, first: str, second: str) -> float:
        """log10 of how much likelier than by chance it is that one word follows the other."""
        a, b = self._find(first[:_LONGEST_KEY]), self._find(second[:_LONGEST_KEY])
        if _UNLISTED in (a, b):
            return 0.0
        chance = (self._zipfs[a] + self._zipfs[b]) / 10 - ZIPF_ONE
        key = a * len(self._words) + b
        at = bisect_left(self._pairs, key)
        if at < len(self._pairs) and self._pairs[at] == key:
            return max(-1.0, min(2.0, self._pair_zipfs[at] / 10 - chance))
        return max(-1.0, min(0.0, self._rarest_pair - 0.5 - chance))

    def surprise(self, word: str, *, start: int = 0) -> float:
        """-log10 of the chance that a new word is spelt like this lower-case one, from `start` on."""
        total, state, numbers = 0, 0, self._letter_numbers
        size, pairs = len(numbers), len(numbers) ** 2
        for char in word[max(0, start - 2) : start]:
            state = state * size + numbers.get(char, 0)
        for char in word[start:] + EDGE:
            state = state % pairs * size + numbers.get(char, 0)
            total += self._trigrams[state]
        return total / 10

    def _search(self, word: str) -> int:
        """The word's place in the list."""
        at = self.common.get(word) or bisect_left(self._words, word)
        return at if at < len(self._words) and self._words[at] == word else _UNLISTED


_loaded: weakref.WeakValueDictionary[bytes, Tables] = weakref.WeakValueDictionary()
_loading = threading.Lock()


def shared_tables(blob: bytes) -> Tables:
    digest = hashlib.sha256(blob).digest()
    with _loading:
        tables = _loaded[digest] = _loaded.get(digest) or Tables(blob)
    return tables
