"""From the ways that people write labels to indices into a model's."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from plugat.data.columns import looks_like_name
from plugat.errors import DataError, InputError

if TYPE_CHECKING:
    from plugat.task import Task

_BOOLEANS = {"false": "0", "true": "1"}
_FLAGS = {**_BOOLEANS, "0": "0", "1": "1", "no": "0", "yes": "1", "": "0", "x": "1"}


def cell_text(cell: object) -> str:
    """Any cell as a string; null and NaN are empty."""
    return "" if cell is None or (isinstance(cell, float) and math.isnan(cell)) else str(cell)


def label_text(cell: object) -> str:
    """A label as written, but 1.0 and 1.00e+00 are 1: spreadsheets, pandas and NumPy write them so."""
    return re.sub(r"^(\d+)(?:[.,]0+)?(?:[eE]\+?0+)?$", r"\1", cell_text(cell).strip())


def read_labels(cell: object, task: Task, classes: Sequence[str] = ()) -> tuple[int, ...] | None:
    """The labels in one cell, or None if it is unlabelled. `classes` are the file's names for numbers."""
    if cell is None or (classes and cell == -1):
        return None
    if task.multi_label:
        return _label_set(cell, task, classes)
    if isinstance(cell, list | tuple):
        if len(cell) > 1:
            raise DataError(f"It has {len(cell)} labels, but the model gives one label a text.")
        cell = cell[0] if cell else ""
    return (_index(cell, task, classes),) if label_text(cell) else None


def read_flags(cells: Sequence[object], task: Task) -> tuple[int, ...]:
    """The labels of a row that has one 0/1 cell for each."""
    flags = [_FLAGS.get(label_text(cell).casefold()) for cell in cells]
    if None in flags:
        raise DataError(f"The column {task.labels[flags.index(None)]!r} must hold 0 or 1.")
    return tuple(i for i, flag in enumerate(flags) if flag == "1")


def class_labels(classes: Sequence[str], task: Task) -> Sequence[str]:
    """A file's class numbers as names if the model knows any (`neg` is NEGATIVE), or else as indices."""
    names = []
    for name in classes:
        longer = [label for label in task.labels if label.casefold().startswith(name.casefold())]
        names.append(longer[0] if len(longer) == 1 else name)
    known = {label.casefold() for label in task.labels}
    return names if known & {name.casefold() for name in names} else [str(i) for i in range(len(names))]


def _label_set(cell: object, task: Task, classes: Sequence[str]) -> tuple[int, ...]:
    parts = list(cell) if isinstance(cell, list | tuple) else _split(cell_text(cell), task)
    bits = [_BOOLEANS.get(word := label_text(part).casefold(), word) for part in parts]
    if not classes and len(bits) == len(task.labels) and set(bits) <= {"0", "1"}:
        # A list of indices has no repeats and no 1.0 or true, so only these two lists could be either.
        if sorted(map(cell_text, parts)) in (["0"], ["0", "1"]):
            raise DataError("Its labels could be indices, or a 0 or 1 for each label. Write their names.")
        return read_flags(bits, task)
    return tuple(sorted({_index(part, task, classes) for part in parts}))


def _split(cell: str, task: Task) -> list[object]:
    """`a, b`, `a;b`, `a|b`, `a b`, or a list as Python or NumPy prints it. Names may hold any of those."""
    names = "|".join(re.escape(label) for label in sorted(task.labels, key=len, reverse=True))
    gap = r"\s,;|\[\]'\""
    return [part.removesuffix(".") for part in re.findall(rf"(?i)(?:{names})(?![^{gap}])|[^{gap}]+", cell)]


def _index(cell: object, task: Task, classes: Sequence[str]) -> int:
    if isinstance(cell, int) and 0 <= cell < len(classes):
        cell = classes[cell]
    written = cell_text(cell).strip()
    boolean = _BOOLEANS.get(written.casefold()) if len(task.labels) == 2 else None
    for name in (written, boolean or label_text(written)):
        try:
            return task.index(name)
        except InputError:
            continue
    shown = repr(written) if looks_like_name(written) else f"of {len(written)} characters"
    raise DataError(
        f"Unknown label {shown}. The model's labels are {', '.join(task.labels)} "
        f"(or 0 to {len(task.labels) - 1})."
    )
