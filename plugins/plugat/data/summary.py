"""What a file holds, for a person who is about to use it: its first rows, and its labels."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from plugat.data.columns import Columns
from plugat.data.formats import open_table
from plugat.data.labels import UnknownLabelError, cell_text
from plugat.data.rows import RowReader, label_columns
from plugat.data.table import PREVIEW_COLUMNS, Row
from plugat.errors import DataError
from plugat.limits import MAX_TEXT_CHARS

if TYPE_CHECKING:
    from plugat.task import Task

# A column of ids or texts, named as the labels by mistake, must not fill the memory.
MAX_NAMES = 1000
MAX_UNKNOWN_LABELS = 20
OTHER = "(other)"  # stands for all the labels past those limits

LISTED_ROWS = 10
PREVIEW_ROWS = 5
SHOWN_CHARS = 80  # of a label or a cell

_COLUMNS = Columns()


@dataclass
class Rows:
    """How many rows have something in common, and the numbers of the first few."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, number: int) -> None:
        self.count += 1
        if len(self.first) < LISTED_ROWS:
            self.first.append(number)


@dataclass(frozen=True)
class LabelCheck:
    """A file's labels as a model reads them."""

    known: dict[str, int]  # rows for each of the model's labels
    blank: Rows = field(default_factory=Rows)
    unknown: dict[str, Rows] = field(default_factory=dict)  # by the label, or else by what is wrong


@dataclass(frozen=True)
class Summary:
    format: str  # csv, tsv, jsonl, json, fasttext, parquet or xlsx
    columns: tuple[str, ...]
    rows: int
    label_counts: dict[str, int]  # commonest first. `ham` and `HAM` count as whichever comes first.
    labels: LabelCheck | None = None


@dataclass(frozen=True)
class Preview:
    format: str
    columns: tuple[str, ...]
    rows: dict[int, list[str]]  # by their numbers: the start of each cell, for the first columns


def describe(
    path: str | Path,
    *,
    columns: Columns = _COLUMNS,
    max_text_chars: int = MAX_TEXT_CHARS,
    task: Task | None = None,
) -> Summary:
    """Read a whole file, and make every check but that of its labels.

    With a task, `labels` says which rows have a label that the model lacks, or have none.
    """
    written, unknown, rows = _Spellings(MAX_NAMES), _Spellings(MAX_UNKNOWN_LABELS), 0
    counts: Counter[str] = Counter()
    check = LabelCheck(dict.fromkeys(task.labels, 0)) if task else None
    with open_table(Path(path), columns, label_columns(task), max_text_chars) as table:
        reader = RowReader(None, columns, (), max_text_chars, table)
        # Without the header, a fault in the columns of labels is met at each row, and is noted there.
        labeller = RowReader(task, columns, (), max_text_chars, replace(table, header=()))
        names = dict.fromkeys(table.header)
        for row in table.rows:
            reader.example(row)
            rows += 1
            if len(names) < MAX_NAMES:
                names.update(dict.fromkeys(row[1]))
            labels = reader.written_labels(row)
            for label in labels:
                counts[written.name(label)] += 1
            if not (task and check):
                continue
            try:
                indices = labeller.labels(row)
            except DataError as error:
                cause = (
                    unknown.name(", ".join(labels)) if isinstance(error, UnknownLabelError) else str(error)
                )
                check.unknown.setdefault(cause, Rows()).add(row[0])
                continue
            if indices is None:
                check.blank.add(row[0])
            for index in indices or ():
                check.known[task.labels[index]] += 1
        reader.require_text()
    headings = tuple(_encodable(name.strip()) for name in names if name.strip())
    return Summary(table.format, headings, rows, dict(counts.most_common()), check)


def preview(path: str | Path, *, columns: Columns = _COLUMNS) -> Preview:
    """A file's headings and first rows, even if it lacks `columns`. They only help to find its header."""
    rows: list[Row] = []
    with open_table(Path(path), columns, None, MAX_TEXT_CHARS) as table, suppress(DataError):
        for row in islice(table.rows, PREVIEW_ROWS):  # as far as they can be read
            rows.append(row)
    names = dict.fromkeys([*table.header, *(name for _, header, _ in rows for name in header)])
    headings = [name for name in names if name.strip()][:MAX_NAMES]
    by_name = {number: dict(zip(header, cells, strict=False)) for number, header, cells in rows}
    return Preview(
        table.format,
        tuple(_encodable(name.strip()) for name in headings),
        {
            number: [_shortened(cell_text(cells.get(name))) for name in headings[:PREVIEW_COLUMNS]]
            for number, cells in by_name.items()
        },
    )


class _Spellings:
    """Gives labels that differ only in letter case one name, and at most `limit` names in all."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._names: dict[str, str] = {}

    def name(self, label: str) -> str:
        key = label[:SHOWN_CHARS].casefold()
        if key not in self._names and len(self._names) < self._limit:
            self._names[key] = _shortened(label)
        return self._names.get(key, OTHER)


def _shortened(text: str) -> str:
    return _encodable(text if len(text) <= SHOWN_CHARS else f"{text[: SHOWN_CHARS - 1]}…")


def _encodable(text: str) -> str:
    """JSON can hold a lone surrogate, which no answer or terminal can."""
    return text.encode(errors="replace").decode()
