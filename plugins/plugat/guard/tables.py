"""What the guard knows about words and characters, and the bytes that a plugin keeps it in."""

import hashlib
import re
import struct
import threading
import unicodedata
import weakref
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence, Set
from itertools import accumulate, compress, pairwise, product
from typing import NamedTuple

# Frequencies are on the Zipf scale: log10 of uses in a billion words. So ZIPF_ONE is certainty.
ZIPF_ONE = 9.0
LONGEST_WORD = 28
ALPHABET = "`abcdefghijklmnopqrstuvwxyz"  # "`" stands for the edge of a word

_SETTLED, _FOREIGN = 1, 2
_MAX_BYTES = 16 * 2**20
_GLYPH = re.compile("(?m)^([^\0-\x7f]) (styled|homoglyph|marks|leetspeak) ([01]) ([!-~]{1,2})$")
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


def unpack(blob: bytes, count: int) -> list[bytes]:
    """Undo `pack`. Raises ValueError, struct.error or zlib.error if it is damaged or too large."""
    stream = zlib.decompressobj()
    data = stream.decompress(blob, _MAX_BYTES)
    ends = list(accumulate(struct.unpack_from(f"<{count}I", data), initial=4 * count))
    if not stream.eof or stream.unused_data or ends[-1] != len(data):
        raise ValueError("sections of the wrong size")
    return [data[start:end] for start, end in pairwise(ends)]


def encode(
    *,
    credit: str,
    zipfs: Mapping[str, float],  # of every word seen in English
    settled: Set[str],  # those that are never respelt
    foreign: Set[str],  # words far more common in another language
    pairs: Mapping[tuple[str, str], float],  # Zipf frequency of two settled words in a row
    trigrams: Sequence[float],  # -log10 P(letter | the two before), in ALPHABET's order
    shapes: str,  # of each character from U+0080 on
    glyphs: Mapping[str, Glyph],
) -> bytes:
    """The blob that `Tables` reads."""
    index = {word: i for i, word in enumerate(sorted(zipfs.keys() | foreign))}
    keys = {index[a] * len(index) + index[b]: zipf for (a, b), zipf in pairs.items()}
    steps = [after - before for before, after in pairwise([0, *sorted(keys)])]
    lines = (f"{char} {g.repair} {g.sure:d} {g.letters}" for char, g in sorted(glyphs.items()))
    return pack(
        [
            credit.encode(),
            "\n".join(index).encode(),
            bytes(round(10 * zipfs.get(word, 0)) for word in index),
            bytes(_SETTLED * (word in settled) + _FOREIGN * (word in foreign) for word in index),
            struct.pack(f"<{len(steps)}I", *steps),
            bytes(round(10 * keys[key]) for key in sorted(keys)),
            bytes(round(10 * cost) for cost in trigrams),
            shapes.encode(),
            "\n".join(lines).encode(),
        ]
    )


class Tables:
    """Read-only, and shared by all guards that were stored with the same bytes."""

    def __init__(self, blob: bytes) -> None:
        _, words, zipfs, statuses, steps, pair_zipfs, trigrams, shapes, glyphs = unpack(blob, 9)
        self.blob = blob
        # First, since making thousands of tuples sets the collector walking every large list that exists.
        rows = _GLYPH.findall(glyphs.decode())
        self.glyphs = {char: Glyph(repair, sure == "1", letters) for char, repair, sure, letters in rows}
        self._words = words.decode().split("\n")  # sorted
        self._zipfs, self._statuses, self._pair_zipfs, self._trigrams = zipfs, statuses, pair_zipfs, trigrams
        self._pairs = array("q", accumulate(struct.unpack(f"<{len(pair_zipfs)}I", steps)))
        self._shapes = _ASCII + shapes.decode()
        if not len(self._words) == len(zipfs) == len(statuses) or len(trigrams) != len(ALPHABET) ** 3:
            raise ValueError("tables that do not fit together")
        self._rarest_pair = min(pair_zipfs) / 10
        # Only settled words are hashed: hashing the rest too would double the time to load.
        is_settled = statuses.translate(bytes(status & _SETTLED for status in range(256)))
        places = list(compress(range(len(zipfs)), is_settled))
        self.settled = dict(zip(map(self._words.__getitem__, places), places, strict=True))
        # Most strings of one or two letters are common enough to be settled, but few are whole words.
        rare_pairs = (a + b for a, b in product(ALPHABET, repeat=2) if self.zipf(a + b) <= 5.5)
        self.whole = set(self.settled)
        self.whole.difference_update(rare_pairs, set(ALPHABET) - {"a", "i"})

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
        """How common a lower-case word is in English; 0 if it was never seen."""
        index = self._find(word)
        return 0.0 if index is None else self._zipfs[index] / 10

    def is_foreign(self, word: str) -> bool:
        index = self._find(word)
        return index is not None and bool(self._statuses[index] & _FOREIGN)

    def starts_word(self, prefix: str) -> bool:
        index = bisect_left(self._words, prefix)
        return index < len(self._words) and self._words[index].startswith(prefix)

    def next_letters(self, prefix: str) -> str:
        """Each character that follows the prefix in some word."""
        letters, words = "", self._words
        at = bisect_right(words, prefix)
        while at < len(words) and words[at].startswith(prefix) and len(words[at]) > len(prefix):
            letters += words[at][len(prefix)]
            at = bisect_right(words, prefix + letters[-1] + "\U0010ffff", at + 1)
        return letters

    def affinity(self, first: str, second: str) -> float:
        """log10 of how much likelier than by chance it is that one word follows the other."""
        a, b = self.settled.get(first), self.settled.get(second)
        if a is None or b is None:
            return 0.0
        chance = (self._zipfs[a] + self._zipfs[b]) / 10 - ZIPF_ONE
        key = a * len(self._words) + b
        at = bisect_left(self._pairs, key)
        if at < len(self._pairs) and self._pairs[at] == key:
            return max(-1.0, min(2.0, self._pair_zipfs[at] / 10 - chance))
        return max(-1.0, min(0.0, self._rarest_pair - 0.5 - chance))

    def surprise(self, word: str) -> float:
        """-log10 of the chance that a new word is spelt like this one, of lower-case ASCII letters."""
        total, state, size = 0, 0, len(ALPHABET)
        for char in word + "`":
            state = state % size**2 * size + max(0, ALPHABET.find(char))
            total += self._trigrams[state]
        return total / 10

    def _find(self, word: str) -> int | None:
        index = self.settled.get(word) or bisect_left(self._words, word)
        return index if index < len(self._words) and self._words[index] == word else None


_loaded: weakref.WeakValueDictionary[bytes, Tables] = weakref.WeakValueDictionary()
_loading = threading.Lock()


def shared_tables(blob: bytes) -> Tables:
    digest = hashlib.sha256(blob).digest()
    with _loading:
        tables = _loaded[digest] = _loaded.get(digest) or Tables(blob)
    return tables
