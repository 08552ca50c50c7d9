"""Caught evasions: some are trained on, and the rest show whether that carries over."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from plugat.classifier import Classifier
from plugat.errors import DataError
from plugat.example import Example
from plugat.guard import Guard
from plugat.near_copies import SAME_ORIGIN, Hasher, group_numbers
from plugat_trainer.data.reading import MAX_TOKENS, whole_text
from plugat_trainer.data.split import text_key

MAX_EVASIONS = 20_000
HELD_OUT_SHARE = 0.25


def split_evasions(
    evasions: Iterable[Example], *, default_label: int | None, repair: bool = True
) -> tuple[list[Example], list[Example]]:
    """(trained on, held out), each with a label."""
    examples = list(itertools.islice(evasions, MAX_EVASIONS + 1))
    require_few_evasions(len(examples))
    for number, example in enumerate(examples):
        if example.labels is None:
            label = label_for_unlabelled(default_label, which=f"Evasion in row {example.row or number + 1}")
            examples[number] = dataclasses.replace(example, labels=(label,))
    return hold_out_some(examples, repair=repair)


def hold_out_some(examples: Sequence[Example], *, repair: bool) -> tuple[list[Example], list[Example]]:
    """(trained on, held out). Near-duplicates stay together, or one campaign would be tested on itself."""
    if not examples:
        return [], []
    groups = near_duplicates([whole_text(each) for each in examples], repair=repair)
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
    """A group number for each text. With `repair`, the guard first reads any that are reversed or encoded."""
    guard, hasher = Guard.build() if repair else None, Hasher(b"")
    sketches = [hasher.sketch(guard.repair(text).text if guard else text) for text in texts]
    return np.array(group_numbers(sketches, least=SAME_ORIGIN), dtype=np.int64)
