"""From a file of any format, or rows in memory, to examples."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from plugat.data.columns import Columns
from plugat.data.formats import open_table
from plugat.data.rows import RowReader, label_columns
from plugat.data.table import Table, object_rows
from plugat.example import Example
from plugat.limits import MAX_TEXT_CHARS

if TYPE_CHECKING:
    from plugat.task import Task

_COLUMNS = Columns()


def read_examples(
    path: str | Path,
    task: Task | None,
    *,
    columns: Columns = _COLUMNS,
    keep: Sequence[str] = (),
    max_text_chars: int = MAX_TEXT_CHARS,
) -> Iterator[Example]:
    """Stream a file's examples, with the columns named in `keep`. With no task, labels are ignored.

    Raises DataError, on reaching the row at fault.
    """
    with open_table(Path(path), columns, (*keep, *label_columns(task)), max_text_chars) as table:
        reader = RowReader(task, columns, keep, max_text_chars, table)
        yield from map(reader.example, table.rows)
        reader.require_text()


def examples_from_rows(
    rows: Iterable[Mapping[str, object]],
    task: Task | None,
    *,
    columns: Columns = _COLUMNS,
    keep: Sequence[str] = (),
    max_text_chars: int = MAX_TEXT_CHARS,
) -> Iterator[Example]:
    """`read_examples` for rows that are already in memory. They are numbered from 1."""

    table = Table("rows", (), object_rows(enumerate(rows, 1)))
    return map(RowReader(task, columns, keep, max_text_chars, table).example, table.rows)
