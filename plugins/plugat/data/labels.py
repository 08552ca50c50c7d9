"""From the ways that people write labels to indices into a model's."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from plugat.data.columns import looks_like_name
from plugat.data.exports import YesOrNo
from plugat.errors import DataError, InputError

if TYPE_CHECKING:
    from plugat.task import Task

_BOOLEANS = {"false": "0", "true": "1"}
_FLAGS = {**_BOOLEANS, "0": "0", "1": "1", "no": "0", "yes": "1", "": "0", "x": "1"}
_FRACTION = re.compile(r"0?[.,]\d+|\d(\.\d+)?e-\d+")


class UnknownLabelError(DataError):
    """A cell names a label that the model lacks."""


def cell_text(cell: object) -> str:
    """Any cell as a string; null and NaN are empty."""
    return "" if cell is None or (isinstance(cell, float) and math.isnan(cell)) else str(cell)


def label_text(cell: object) -> str:
    """A label as written, but 1.0 and 1.00e+00 are 1: spreadsheets, pandas and NumPy write them so."""
    return re.sub(r"^(-?\d+)(?:[.,]0+)?(?:[eE]\+?0+)?$", r"\1", cell_text(cell).strip())


def read_labels(annotations: Sequence[object], task: Task, classes: Sequence[str]) -> tuple[int, ...] | None:
    """The labels that a row's annotators gave, or None. `classes` are the file's names for numbers."""
    given = {_labels(cell, task, classes) for cell in annotations} - {None}
    if len(given) > 1:
        raise DataError("Its annotators in Argilla disagree. Keep one response, or leave the row out.")
    return given.pop() if given else None


def read_flags(cells: Sequence[object], task: Task) -> tuple[int, ...] | None:
    """The labels of a row that has one 0/1 cell for each.

    In Jigsaw's files a fraction is the share of raters who gave the label, which counts from 0.5 up.
    A row that nobody rated has -1 throughout, or null.
    """
    words = [label_text(cell).casefold() for cell in cells]
    if set(words) == {"-1"} or all(cell is None for cell in cells):
        return None
    found = []
    for index, word in enumerate(words):
        flag = _FLAGS.get(word)
        if flag is None and not _FRACTION.fullmatch(word):
            raise DataError(f"The column {task.labels[index]!r} must hold a number from 0 to 1.")
        if float(flag or word.replace(",", ".")) >= 0.5:
            found.append(index)
    return tuple(found)


def class_labels(classes: Sequence[str], task: Task) -> Sequence[str]:
    """A file's class numbers as names if the model knows any (`neg` is NEGATIVE), or else as indices."""
    names = []
    for name in classes:
        longer = [label for label in task.labels if label.casefold().startswith(name.casefold())]
        names.append(longer[0] if len(longer) == 1 else name)
    known = {label.casefold() for label in task.labels}
    return names if known & {name.casefold() for name in names} else [str(i) for i in range(len(names))]


def _labels(cell: object, task: Task, classes: Sequence[str]) -> tuple[int, ...] | None:
    if cell is None or (classes and cell == -1):
        return None
    if isinstance(cell, YesOrNo):
        return _yes_or_no(_index(cell.label, task, classes), cell.yes, task)
    if task.multi_label:
        return _label_set(cell, task, classes)
    parts = cell if isinstance(cell, list | tuple) else [cell]
    indices = {_index(part, task, classes) for part in parts if label_text(part)}
    if len(indices) > 1:
        raise DataError(f"It has {len(indices)} labels, but the model gives one label a text.")
    return tuple(indices) or None


def _yes_or_no(index: int, yes: bool, task: Task) -> tuple[int, ...]:
    if task.multi_label and len(task.labels) == 1:
        return (index,) if yes else ()
    if not task.multi_label and (yes or len(task.labels) == 2):
        return (index if yes else 1 - index,)
    raise DataError(
        "Its 'answer' is Prodigy's yes or no to one label, which leaves the model's other labels open. "
        "Give each text one row with its right labels, and remove 'answer'."
    )


def _label_set(cell: object, task: Task, classes: Sequence[str]) -> tuple[int, ...] | None:
    parts = list(cell) if isinstance(cell, list | tuple) else _split(cell_text(cell), task)
    bits = [_BOOLEANS.get(word := label_text(part).casefold(), word) for part in parts]
    if not classes and len(bits) == len(task.labels) and set(bits) <= {"0", "1"}:
        # A list of indices has no repeats and no 1.0 or true, so only these two lists could be either.
        if sorted(map(cell_text, parts)) in (["0"], ["0", "1"]):
            raise DataError("Its labels could be indices, or a 0 or 1 for each label. Write their names.")
        return read_flags(bits, task)
    return tuple(sorted({_index(part, task, classes) for part in parts}))


def _split(cell: str, task: Task) -> list[object]:
    """`a, b`, `a;b`, `a|b`, `a#b`, `a b`, or a list as NumPy prints it. Names may hold any of those."""
    names = "|".join(re.escape(label) for label in sorted(task.labels, key=len, reverse=True))
    gap = r"\s,;|#\[\]'\""
    return [part.removesuffix(".") for part in re.findall(rf"(?i)(?:{names})(?![^{gap}])|[^{gap}]+", cell)]


def _index(cell: object, task: Task, classes: Sequence[str]) -> int:
    if isinstance(cell, int) and 0 <= cell < len(classes):
        cell = classes[cell]
    written = unicodedata.normalize("NFC", cell_text(cell).strip())  # macOS may store é as e and an accent
    boolean = _BOOLEANS.get(written.casefold()) if len(task.labels) == 2 else None
    for name in (cell_text(cell), written, boolean or label_text(written)):
        try:
            return task.index(name)
        except InputError:
            continue
    shown = repr(written) if looks_like_name(written) else f"of {len(written)} characters"
    advice = ""
    if isinstance(cell, dict | list):
        advice = " The cell holds nested JSON. Write the label's name alone."
    elif _FRACTION.fullmatch(written) or label_text(written) == "-1":
        advice = " In a file like Jigsaw's, write 1 for 0.5 or more, 0 for less, and nothing for -1."
    raise UnknownLabelError(
        f"Unknown label {shown}. The model's labels are {', '.join(task.labels)} "
        f"(or 0 to {len(task.labels) - 1}).{advice}"
    )
