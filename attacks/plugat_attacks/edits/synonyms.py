"""Sources of synonyms that need no context: WordNet, a table of neighbours, or word vectors."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from plugat.errors import DataError
from plugat_attacks.edits import wordnet
from plugat_attacks.edits.text import match_case

# TextFooler's settings for counter-fitted vectors.
NEIGHBOURS = 50
MIN_COSINE = 0.5


@dataclass(frozen=True)
class Synonyms:
    """Call it with a word to get that word's synonyms, best first and in its letter case."""

    name: str
    digest: str  # of the content, so that a report can tell whether training knew this source
    lookup: Callable[[str], Sequence[str]] = field(repr=False, compare=False)
    vocabulary: Callable[[], Sequence[str]] = field(repr=False, compare=False)

    def __call__(self, word: str) -> list[str]:
        return [match_case(found, word) for found in self.lookup(word.lower())]

    @cached_property
    def table(self) -> Mapping[str, Sequence[str]]:
        """Every lower-case word that the source lists. From vectors, this takes minutes."""
        return {word: found for word in self.vocabulary() if (found := self.lookup(word))}

    @classmethod
    def from_table(cls, table: Mapping[str, Sequence[str]], *, name: str = "table") -> "Synonyms":
        lowered: dict[str, list[str]] = {}
        for word, found in table.items():
            merged = dict.fromkeys([*lowered.get(word.lower(), ()), *found])
            lowered[word.lower()] = [other for other in merged if other and other.lower() != word.lower()]
        digest = _digest(json.dumps(lowered, sort_keys=True).encode())
        return cls(name, digest, lambda word: lowered.get(word, ()), lambda: list(lowered))


def load_synonyms(source: str | Path = "wordnet") -> Synonyms:
    """Read "wordnet", a JSON object of `word: [neighbours]`, or a text file of `word 0.1 -0.2 …` lines."""
    if str(source).lower() == "wordnet":
        return Synonyms("WordNet 3.0", _digest(wordnet.packed()), wordnet.synonyms, wordnet.vocabulary)
    path = Path(source)
    try:
        content = path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise DataError(f"Cannot read the synonyms in {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise DataError(f"The synonyms in {path} are not UTF-8 text.") from error
    return _read_table(content, path) if content.startswith(("{", "[")) else _read_vectors(content, path)


def _read_table(content: str, path: Path) -> Synonyms:
    try:
        table = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DataError(f"The synonyms in {path} are not valid JSON: {error}.") from error
    if not isinstance(table, dict) or not table:
        raise DataError(f'{path} must hold one object, such as {{"good": ["fine", "nice"]}}.')
    for word, found in table.items():
        if not isinstance(found, list) or not all(isinstance(other, str) for other in found):
            raise DataError(f"In {path}, the synonyms of {word[:40]!r} are not a list of words.")
    return Synonyms.from_table(table, name=path.name)


def _read_vectors(content: str, path: Path) -> Synonyms:
    lines = [line for line in content.split("\n") if line.strip()]
    if lines and len(header := lines[0].split()) == 2 and all(map(str.isdigit, header)):
        del lines[0]  # word2vec's count of words and dimensions
    try:
        words, numbers = zip(*(line.split(maxsplit=1) for line in lines), strict=True)
        vectors = np.loadtxt(numbers, dtype=np.float32, ndmin=2)
    except ValueError as error:
        raise DataError(
            f"{path} is neither a JSON object of synonyms nor lines of a word and its vector."
        ) from error
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
    rows = {word.lower(): row for row, word in reversed(list(enumerate(words)))}

    @cache
    def nearest(word: str) -> list[str]:
        if word not in rows:
            return []
        cosines = vectors @ vectors[rows[word]]
        close = np.flatnonzero(cosines >= MIN_COSINE)
        ranked = close[np.argsort(-cosines[close], kind="stable")]
        return [words[row] for row in ranked if words[row].lower() != word][:NEIGHBOURS]

    return Synonyms(f"{path.name} (vectors)", _digest(content.encode()), nearest, lambda: list(rows))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
