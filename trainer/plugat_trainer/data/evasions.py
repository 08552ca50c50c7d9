"""Caught evasions: some are trained on, and the rest show whether that carries over."""

import dataclasses
import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from plugat.classifier import Classifier
from plugat.errors import DataError
from plugat.example import Example
from plugat.guard import Guard
from plugat_trainer.data.reading import MAX_TOKENS
from plugat_trainer.data.split import NOT_IN_WORDS, text_key

MAX_EVASIONS = 20_000
HELD_OUT_SHARE = 0.25
SHINGLE_CHARS = 4
HASHES = 128
BAND = 3  # hashes. Over 99% of the pairs that are just alike enough share a band.
COMPARED_IN_A_BAND = 4
MIN_OVERLAP = 0.5  # Jaccard's, of two texts' shingles


def split_evasions(
    evasions: Iterable[Example], *, default_label: int | None, repair: bool = True
) -> tuple[list[Example], list[Example]]:
    """(trained on, held out). Near-duplicates stay together, or one campaign would be tested on itself."""
    examples = list(itertools.islice(evasions, MAX_EVASIONS + 1))
    require_few_evasions(len(examples))
    if not examples:
        return [], []
    for number, example in enumerate(examples):
        if example.labels is None:
            label = label_for_unlabelled(default_label, which=f"Evasion in row {example.row or number + 1}")
            examples[number] = dataclasses.replace(example, labels=(label,))
    groups = near_duplicates([f"{e.text} {e.text_pair or ''}" for e in examples], repair=repair)
    # By content and not by a seed, so that a file that has grown holds out what it held out before.
    keys = {group: text_key(example) for example, group in zip(examples[::-1], groups[::-1], strict=True)}
    names = sorted(keys, key=keys.__getitem__)  # each group goes by its first text
    held = np.isin(groups, names[: max(round(HELD_OUT_SHARE * len(names)), len(names) > 1)])
    return list(itertools.compress(examples, ~held)), list(itertools.compress(examples, held))


def require_few_evasions(count: int) -> None:
    if count > MAX_EVASIONS:
        raise DataError(f"There are over {MAX_EVASIONS:,} evasions. Put the older ones in the training data.")


def label_for_unlabelled(watched: int | None, *, which: str) -> int:
    """`which` names the evasion in the error."""
    if watched is None:
        raise DataError(
            f"{which} has no label, and the model's own answer is the wrong one. "
            "Add a label column, or name their true label as the one to watch."
        )
    return watched


def within_one_window(model: Classifier, examples: Sequence[Example]) -> list[Example]:
    """Training reads one window. That of a padded evasion would teach that harmless prose is an evasion."""
    readings = (
        model.first_windows([e.text], text_pairs=[e.text_pair], max_tokens=MAX_TOKENS) for e in examples
    )
    return [example for example, [reading] in zip(examples, readings, strict=True) if not reading.truncated]


def near_duplicates(texts: Sequence[str], *, repair: bool = True) -> NDArray[np.int64]:
    """A group number for each text, by MinHash of its letters. With `repair`, disguises come off first.

    A text is compared only with the last few that share a band of its signature, so time is linear.
    """
    guard, rng = Guard.build() if repair else None, np.random.default_rng(0)
    a, b = rng.integers(2**64, size=(2, HASHES, 1), dtype=np.uint64)
    signatures = np.empty((len(texts), HASHES), dtype=np.uint16)
    buckets: dict[tuple[int, bytes], list[int]] = defaultdict(list)
    later = list(range(len(texts)))  # for each text, a later one of its group, or itself if it is the last

    def last_of_group(row: int) -> int:
        while later[row] != row:
            later[row] = later[later[row]]
            row = later[row]
        return row

    for row, text in enumerate(texts):
        plain = (guard.repair(text).text if guard else text).casefold()
        letters = re.sub(r"[\d_]", "", NOT_IN_WORDS.sub("", plain)) or text
        shingles = {letters[i : i + SHINGLE_CHARS] for i in range(max(len(letters) - SHINGLE_CHARS, 0) + 1)}
        hashes = np.array(
            [zlib.crc32(shingle.encode(errors="replace")) for shingle in shingles], dtype=np.uint64
        )
        signatures[row] = (a * hashes + b).min(axis=1) >> np.uint64(32)
        starts = range(0, HASHES - BAND + 1, BAND)
        own = [buckets[start, signatures[row, start : start + BAND].tobytes()] for start in starts]
        others = list({other for bucket in own for other in bucket[-COMPARED_IN_A_BAND:]})
        alike = (signatures[others] == signatures[row]).sum(axis=1) >= MIN_OVERLAP * HASHES
        for other in itertools.compress(others, alike):
            later[last_of_group(other)] = row
        for bucket in own:
            bucket.append(row)
    return np.array([last_of_group(row) for row in range(len(texts))], dtype=np.int64)
