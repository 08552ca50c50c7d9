"""Finding the near-copies of a text, whatever disguise they wear.

A text is cut into pieces of five letters, and near-copies share most of their pieces. A sketch (MinHash)
estimates that share from 32 bytes. Stores keep sketches, so the way in which one is made must not change.
"""

import hashlib
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

Pieces = NDArray[np.uint32]
Sketch = bytes

# Levels of `likeness`.
NEAR_COPY = 18 / 32  # surely one message, so a verdict on one text can cover the other
SAME_ORIGIN = 11 / 32  # too alike to count as two messages, in a test set or for privacy

HASH_BYTES = 8
SKETCH_BYTES = 32
_ORDERS = np.random.RandomState(0).randint(2**31, size=(SKETCH_BYTES, 1)).astype(np.uint32) * 2 + 1
_BAND_BYTES = 2
_COMPARED_IN_A_BAND = 4
_PIECE_CHARS = 5
_MIX_SHIFT, _HALF = np.uint64(29), np.uint64(32)  # in bits
_MAX_GROWTH = 3  # Unicode's decomposition makes Korean three times as long, and a few signs 18 times
_LEETSPEAK = str.maketrans("013457$@l", "oieastsai")  # "1" can be i or l, so those two become one letter
_NOT_LETTERS = re.compile(r"[\W_]+")


class Hasher:
    """Without the key, nobody can test a guess at a text against its hashes, or predict which collide."""

    def __init__(self, key: bytes) -> None:
        key = hashlib.blake2b(key).digest()
        self._keyed = hashlib.blake2b(key=key, digest_size=HASH_BYTES)
        numbers = np.frombuffer(hashlib.blake2b(b"pieces", key=key).digest(), dtype="<u8")
        odd = numbers | np.uint64(1)
        self._weights, self._mixers = odd[:_PIECE_CHARS], list(odd[_PIECE_CHARS:][:2])
        self._lookalikes = _lookalikes()

    def whole(self, *parts: str) -> int:
        """A 64-bit hash of the parts together."""
        return int.from_bytes(self._digest("".join([f"{len(part)}:{part}" for part in parts])))

    def lines(self, lines: list[str]) -> bytes:
        """Each line's hash, end to end."""
        return b"".join(map(self._digest, lines))

    def pieces(self, text: str, *, salt: int) -> Pieces:
        """The distinct hashes of every 5 neighbouring letters, sorted, so that their order is lost."""
        letters = _code_points(self._fold(text))
        hashes = np.sort(self._hash_pieces(letters[_starts_run(letters)], salt))
        return hashes[_starts_run(hashes)]

    def pieces_in_order(self, words: list[str], *, salt: int) -> tuple[Pieces, NDArray[np.intp]]:
        """The same hashes as they come, and for each, the index of the word that its middle letter is in."""
        folded = [self._fold(word) for word in words]
        letters = _code_points("".join(folded))
        kept = _starts_run(letters)
        hashes = self._hash_pieces(letters[kept], salt)
        word_of_letter = np.repeat(np.arange(len(words)), [len(word) for word in folded])[kept]
        return hashes, word_of_letter[_PIECE_CHARS // 2 :][: len(hashes)]

    def sketch(self, text: str) -> Sketch:
        """In each of several orders, one byte of the piece that comes first."""
        if not len(pieces := self.pieces(text, salt=0)):  # under five letters, only equal texts are alike
            return self._digest(self._fold(text) or text) * (SKETCH_BYTES // HASH_BYTES)
        return bytes(pieces[(_ORDERS * pieces).argmin(axis=1)].astype(np.uint8))

    def _fold(self, text: str) -> str:
        """The text without what disguises vary: case, accents, look-alikes, spaces and signs."""
        if not text.isascii():
            longest = _MAX_GROWTH * len(text)
            text = unicodedata.normalize("NFKD", text)[:longest].translate(self._lookalikes)
        return _NOT_LETTERS.sub("", text.lower().translate(_LEETSPEAK))

    def _hash_pieces(self, letters: Pieces, salt: int) -> Pieces:
        if len(letters) < _PIECE_CHARS:
            return np.empty(0, dtype=np.uint32)
        hashes = np.convolve(letters, self._weights, mode="valid") + np.uint64(salt)
        for mixer in self._mixers:
            hashes = (hashes ^ (hashes >> _MIX_SHIFT)) * mixer
        top: Pieces = (hashes >> _HALF).astype(np.uint32)
        return top

    def _digest(self, text: str) -> bytes:
        digest = self._keyed.copy()
        digest.update(text.encode(errors="replace"))
        return digest.digest()


def likeness(first: Sketch, second: Sketch) -> float:
    """An estimate of the share of two texts' pieces that both have (their Jaccard index)."""
    differences = int.from_bytes(first) ^ int.from_bytes(second)
    return differences.to_bytes(SKETCH_BYTES).count(0) / SKETCH_BYTES


def likenesses(sketch: Sketch, others: bytes) -> NDArray[np.float64]:
    """The likeness to each of many sketches, which are joined end to end."""
    rows = np.frombuffer(others, np.uint8).reshape(-1, SKETCH_BYTES)
    shares: NDArray[np.float64] = (rows == np.frombuffer(sketch, np.uint8)).mean(axis=1)
    return shares


def group_numbers(sketches: Sequence[Sketch], *, least: float) -> list[int]:
    """A group number for each sketch. Two that have the `least` likeness join their groups.

    A sketch is compared only with the last few that share a band of its bytes, so time is linear.
    """
    buckets: dict[tuple[int, bytes], list[int]] = defaultdict(list)
    later = list(range(len(sketches)))  # for each row, a later one of its group, or itself if it is the last

    def last_of_group(row: int) -> int:
        while later[row] != row:
            later[row] = later[later[row]]
            row = later[row]
        return row

    for row, sketch in enumerate(sketches):
        own = [buckets[at, sketch[at : at + _BAND_BYTES]] for at in range(SKETCH_BYTES - _BAND_BYTES + 1)]
        for other in {other for bucket in own for other in bucket[-_COMPARED_IN_A_BAND:]}:
            if likeness(sketch, sketches[other]) >= least:
                later[last_of_group(other)] = row
        for bucket in own:
            bucket.append(row)
    return [last_of_group(row) for row in range(len(sketches))]


def _code_points(text: str) -> Pieces:
    return np.frombuffer(text.encode("utf-32-le"), dtype="<u4")


def _starts_run(values: Pieces) -> NDArray[np.bool_]:
    """False where a value repeats the one before it, as in "freeee"."""
    is_new = np.ones(len(values), dtype=bool)
    is_new[1:] = values[1:] != values[:-1]
    return is_new


@cache
def _lookalikes() -> dict[int, str]:
    """From Unicode's confusables (UTS #39): each character that looks like one ASCII letter or digit."""
    listed = json.loads((files("confusable_homoglyphs") / "confusables.json").read_bytes())
    return {
        ord(char): twin["c"]
        for char, twins in listed.items()
        for twin in twins
        if len(char) == 1 and not char.isascii() and re.fullmatch("[A-Za-z0-9]", twin["c"])
    }
