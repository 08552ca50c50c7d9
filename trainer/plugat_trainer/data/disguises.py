"""Rows of the data, rewritten in a trick that the guard has learned."""

import dataclasses
from collections.abc import Sequence
from random import Random

from plugat.example import Example
from plugat.guard.tricks.trick import Trick

DISGUISED_SHARE = 0.4  # of the training rows, whatever their label


def wearing(example: Example, trick: Trick, rng: Random) -> Example:
    pair = example.text_pair and trick.wear(example.text_pair, rng)
    return dataclasses.replace(example, text=trick.wear(example.text, rng), text_pair=pair)


def sometimes_wearing(example: Example, tricks: Sequence[Trick], *, row: int, seed: int) -> Example:
    """A row is the same in every epoch, since some methods remember its last perturbation."""
    rng = Random(f"{seed} disguise {row}")
    if not tricks or rng.random() >= DISGUISED_SHARE:
        return example
    # The newest trick gets at least half, since an earlier module has seen the others.
    return wearing(example, rng.choice([tricks[-1], rng.choice(tricks)]), rng)
