"""Rows that every version of a plugin must get right."""

import itertools
from collections.abc import Iterable

from plugat.errors import DataError
from plugat.example import Example

MAX_MUST_PASS = 5000


def must_pass_rows(examples: Iterable[Example]) -> list[Example]:
    rows = list(itertools.islice(examples, MAX_MUST_PASS + 1))
    require_few_must_pass(len(rows))
    for number, example in enumerate(rows, 1):
        if example.labels is None:
            raise DataError(f"Must-pass row {example.row or number} has no label. Each needs its right one.")
    return rows


def require_few_must_pass(count: int) -> None:
    if count > MAX_MUST_PASS:
        raise DataError(f"There are over {MAX_MUST_PASS:,} must-pass rows. Keep those that matter most.")
