"""Labelling tools whose exports need more than the label's own cell to be read rightly."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from plugat.data.columns import Columns, normal_name

# Prodigy says in `answer` whether the annotator agreed with the row. Chosen options are in `accept`.
PRODIGY_ANSWER, PRODIGY_CHOICES = "answer", "accept"
_NOT_SUBMITTED = ("draft", "discarded", "pending")  # among Argilla's statuses


@dataclass(frozen=True)
class YesOrNo:
    """An annotator's answer to "Does this label apply?"."""

    label: object
    yes: bool

    def __str__(self) -> str:
        return str(self.label) if self.yes else f"not {self.label}"


def export_columns(columns: Columns) -> list[str]:
    return [PRODIGY_ANSWER, PRODIGY_CHOICES, *(f"{name}.status" for name in columns.label_names)]


def row_annotations(heading: str, cell: object, *, answer: object, statuses: object) -> Sequence[object]:
    """What each annotator said of a row, from its label's cell. An ordinary file has one annotator."""
    cell = _unpacked(cell)
    answer = str(answer).strip().casefold()
    if answer in ("accept", "reject") and isinstance(cell, str | int) and cell != "":
        return [YesOrNo(cell, yes=answer == "accept")]
    if answer in ("reject", "ignore"):
        return []
    # Argilla lists every annotator's response, drafts and discarded ones included.
    if heading.casefold().endswith(".responses") and isinstance(cell, list):
        if not isinstance(statuses := _unpacked(statuses), list):
            return cell
        responses = zip(cell, statuses, strict=False)
        return [each for each, status in responses if normal_name(status) not in _NOT_SUBMITTED]
    return [cell]


def _unpacked(cell: object) -> object:
    """A cell's list, even if it is written out as text, or is inside Label Studio's {"choices": […]}."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell.replace("'", '"'), parse_int=str, parse_float=str)
    return cell.get("choices", cell) if isinstance(cell, dict) else cell
