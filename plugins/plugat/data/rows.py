"""From a row of cells to an example."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from plugat.data.columns import Columns, find_column, missing_column, missing_text
from plugat.data.exports import PRODIGY_ANSWER, PRODIGY_CHOICES, row_annotations
from plugat.data.labels import cell_text, class_labels, label_text, read_flags, read_labels
from plugat.data.table import Row, RowError, Table
from plugat.errors import DataError
from plugat.example import Example

if TYPE_CHECKING:
    from plugat.task import Task


def label_columns(task: Task | None) -> Sequence[str]:
    """A file for a multi-label model may have a column for each label."""
    return task.labels if task and task.multi_label else ()


@dataclass(frozen=True)
class _Positions:
    """The position of each wanted column under one header."""

    text: int
    text_pair: int | None
    label: int | None
    answer: int | None  # Prodigy's
    statuses: int | None  # Argilla's
    classes: Sequence[str]
    flags: Sequence[int]  # in place of `label`: a 0/1 column for each of a multi-label model's labels
    keep: Mapping[str, int | None]


class RowReader:
    """Reads the rows of one table. With no task, labels are ignored."""

    def __init__(
        self, task: Task | None, columns: Columns, keep: Sequence[str], max_text_chars: int, table: Table
    ) -> None:
        self._task, self._columns, self._keep, self._table = task, columns, keep, table
        self._max_text_chars = max_text_chars
        self._positions = functools.lru_cache(64)(self._find_positions)
        # JSON objects may leave out what they have no value for, so there the first row stands for a header.
        self._checked = False
        self._saw_text = False
        if table.header:
            self._check(table.header)

    def example(self, row: Row) -> Example:
        number, header, cells = row
        try:
            if not self._checked:
                self._check(header)
            at = self._positions(header)
            paired = at.text_pair is not None and cell_text(cells[at.text_pair])
            self._saw_text = self._saw_text or bool(paired or cell_text(cells[at.text]).strip())
            return Example(
                text=self._text(cells[at.text], self._columns.text),
                labels=self.labels(row),
                text_pair=self._text(cells[at.text_pair or 0], self._columns.text_pair) if paired else None,
                row=number,
                columns={k: "" if i is None else cell_text(cells[i]).strip() for k, i in at.keep.items()},
            )
        except DataError as error:
            raise RowError(number, error) from None

    def require_text(self) -> None:
        """Call this after the last row."""
        if not self._saw_text:
            raise DataError(f"Every text in its column {self._columns.text!r} is empty.")

    def labels(self, row: Row) -> tuple[int, ...] | None:
        _, header, cells = row
        at = self._positions(header)
        if self._task is None:
            return None
        if at.flags:
            return read_flags([cells[i] for i in at.flags], self._task)
        return read_labels(self._annotations(row), self._task, at.classes)

    def written_labels(self, row: Row) -> list[str]:
        """A row's labels as the file spells them, each once."""
        names = dict(enumerate(self._positions(row[1]).classes))
        parts = [p for cell in self._annotations(row) for p in (cell if isinstance(cell, list) else [cell])]
        written = [names.get(p, "") if names and isinstance(p, int) else label_text(p) for p in parts]
        return [label for label in dict.fromkeys(written) if label]

    def _annotations(self, row: Row) -> Sequence[object]:
        _, header, cells = row
        at = self._positions(header)
        if at.label is None:
            return []
        answer, statuses = (None if i is None else cells[i] for i in (at.answer, at.statuses))
        return row_annotations(header[at.label], cells[at.label], answer=answer, statuses=statuses)

    def _check(self, header: tuple[str, ...]) -> None:
        self._positions(header)
        renamed = [name for name in self._columns.names[1:] if name not in Columns().names]
        for name in (*renamed, *self._keep):
            if find_column(name, header) is None:
                raise missing_column(name, header)
        self._checked = True

    def _find_positions(self, header: tuple[str, ...]) -> _Positions:
        task, columns = self._task, self._columns
        if (text := find_column(columns.text, header)) is None:
            raise missing_text(columns.text, header)
        pair = find_column(columns.text_pair, header)
        answer = find_column(PRODIGY_ANSWER, header)
        names = columns.label_names
        if answer is not None and columns.label == Columns.label:
            names = (PRODIGY_CHOICES, *names)
        label = next((i for name in names if (i := find_column(name, header)) is not None), None)
        classes = () if label is None else self._table.classes.get(header[label], ())
        flags: dict[str, int] = {}
        if task and task.multi_label and label is None:
            flags = {name: i for name in task.labels if (i := find_column(name, header)) not in (None, text)}
            if flags and (absent := [name for name in task.labels if name not in flags]):
                raise DataError(f"Some of the model's labels have a column, but not {', '.join(absent)}.")
        return _Positions(
            text=text,
            text_pair=None if pair == text else pair,
            label=label,
            answer=None if answer in (text, pair, label) else answer,
            statuses=None if label is None else find_column(f"{header[label]}.status", header),
            classes=class_labels(classes, task) if task else classes,
            flags=list(flags.values()),
            keep={name: find_column(name, header) for name in self._keep},
        )

    def _text(self, cell: object, column: str) -> str:
        if not cell_text(cell) and cell != "":
            raise DataError(f"Its {column!r} is empty.")
        if isinstance(cell, bool) or not isinstance(cell, str | int | float):
            raise DataError(f"Its {column!r} is not stored as text. In a spreadsheet, format it as Text.")
        text = str(cell)
        if len(text) > self._max_text_chars:
            raise DataError(
                f"Its {column!r} has {len(text):,} characters; the limit is {self._max_text_chars:,}."
            )
        try:
            text.encode()
        except UnicodeEncodeError:
            raise DataError(f"Its {column!r} holds half of a character (a lone surrogate escape).") from None
        return text
