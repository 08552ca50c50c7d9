"""From a file of any format, or rows in memory, to examples."""

from __future__ import annotations

import functools
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from plugat.data.columns import Columns, find_column, missing_column, missing_text
from plugat.data.labels import cell_text, class_labels, label_text, read_flags, read_labels
from plugat.data.parquet import parquet_table
from plugat.data.table import Row, RowError, Table
from plugat.data.text_files import NOT_UTF8, text_table
from plugat.data.workbook import workbook_table
from plugat.errors import DataError
from plugat.example import Example
from plugat.limits import MAX_TEXT_CHARS

if TYPE_CHECKING:
    from plugat.task import Task

_COLUMNS = Columns()
_MAX_SUMMARY_NAMES = 1000
_USE_A_TABLE = "Use a CSV, TSV, JSON Lines, Parquet or Excel file."
_TABLES_WITH_ZERO_BYTES = rb"PAR1|PK\x03\x04|\xff\xfe|\0\0\xfe\xff"  # Parquet, a workbook, text in UTF-32
# What to say of a file that is not a table, by a pattern for its first bytes.
_OTHER_FORMATS = {
    rb"\x1f\x8b": "It is compressed with gzip. Unpack it first.",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "It is compressed. Unpack it first.",
    rb"\xd0\xcf\x11\xe0": "It is an .xls workbook, or has a password. Save it as .xlsx, with none.",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP": f"It is a picture. {_USE_A_TABLE}",
    rb"%PDF-": f"It is a PDF document. {_USE_A_TABLE}",
    rb"(?!%b).*\0\0" % _TABLES_WITH_ZERO_BYTES: f"It is not text. {_USE_A_TABLE}",
}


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
    others = (*keep, *(task.labels if task and task.multi_label else ()))
    with _open(Path(path), columns, others, max_text_chars) as table:
        reader = _RowReader(task, columns, keep, max_text_chars, table)
        yield from map(reader.example, table.rows)


def examples_from_rows(
    rows: Iterable[Mapping[str, object]],
    task: Task | None,
    *,
    columns: Columns = _COLUMNS,
    keep: Sequence[str] = (),
    max_text_chars: int = MAX_TEXT_CHARS,
) -> Iterator[Example]:
    """`read_examples` for rows that are already in memory. They are numbered from 1."""

    def numbered() -> Iterator[Row]:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, Mapping):
                raise RowError(number, 'It is not an object such as {"text": "…"}.')
            yield number, tuple(map(str, row)), list(row.values())

    table = Table("rows", (), numbered())
    return map(_RowReader(task, columns, keep, max_text_chars, table).example, table.rows)


@dataclass(frozen=True)
class Summary:
    format: str  # csv, tsv, jsonl, parquet or xlsx
    columns: tuple[str, ...]
    rows: int
    label_counts: dict[str, int]  # as the file spells them, commonest first


def describe(
    path: str | Path, *, columns: Columns = _COLUMNS, max_text_chars: int = MAX_TEXT_CHARS
) -> Summary:
    """Read a whole file with no model, making every check but that of its labels."""
    counts: Counter[str] = Counter()
    rows = 0
    with _open(Path(path), columns, (), max_text_chars) as table:
        reader = _RowReader(None, columns, (), max_text_chars, table)
        names = dict.fromkeys(table.header)
        for row in table.rows:
            reader.example(row)
            rows += 1
            if len(names) < _MAX_SUMMARY_NAMES:
                names.update(dict.fromkeys(row[1]))
            for label in reader.written_labels(row):
                # A column of ids or texts, named by mistake, must not fill the memory.
                counts[label if label in counts or len(counts) < _MAX_SUMMARY_NAMES else "(other)"] += 1
    return Summary(
        table.format,
        tuple(_encodable(n.strip()) for n in names if n.strip()),
        rows,
        dict(counts.most_common()),
    )


@contextmanager
def _open(path: Path, columns: Columns, others: Sequence[str], max_text_chars: int) -> Iterator[Table]:
    """Tell the format from the content, and put the file's name in front of every error."""
    try:
        with path.open("rb") as file:
            if not file.seekable():
                raise DataError("It is a pipe. Save its content as a file first.")
            start = file.read(32)
            file.seek(0)
            for pattern, cause in _OTHER_FORMATS.items():
                if re.match(pattern, start, re.DOTALL):
                    raise DataError(cause)
            if start.startswith(b"PAR1"):
                table = parquet_table(file, (*columns.names, *others))
            elif start.startswith(b"PK\x03\x04"):
                table = workbook_table(file, columns)
            else:
                # Room for two texts in JSON's longest escapes, 12 characters each, and for other columns.
                limit = 32 * max(max_text_chars, MAX_TEXT_CHARS)
                table = text_table(io.TextIOWrapper(file, "utf-8-sig"), columns, max_row_chars=limit)
            yield Table(table.format, table.header, _at_least_one(table.rows), table.classes)
    except UnicodeDecodeError:
        raise DataError(f"{path.name}: {NOT_UTF8}") from None
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    except DataError as error:
        raise DataError(f"{path.name}{',' if isinstance(error, RowError) else ':'} {error}") from None


def _encodable(name: str) -> str:
    """JSON can hold a lone surrogate, which no answer or terminal can."""
    return name.encode(errors="replace").decode()


def _at_least_one(rows: Iterator[Row]) -> Iterator[Row]:
    if (first := next(rows, None)) is None:
        raise DataError("It has no rows below its header.")
    yield first
    yield from rows


@dataclass(frozen=True)
class _Positions:
    """The position of each wanted column under one header."""

    text: int
    text_pair: int | None
    label: int | None
    classes: Sequence[str]
    flags: Sequence[int]  # in place of `label`: a 0/1 column for each of a multi-label model's labels
    keep: Mapping[str, int | None]


class _RowReader:
    def __init__(
        self, task: Task | None, columns: Columns, keep: Sequence[str], max_text_chars: int, table: Table
    ) -> None:
        self._task, self._columns, self._keep, self._table = task, columns, keep, table
        self._max_text_chars = max_text_chars
        self._positions = functools.lru_cache(64)(self._find_positions)
        # JSON objects may leave out what they have no value for, so there the first row stands for a header.
        self._checked = False
        if table.header:
            self._check(table.header)

    def example(self, row: Row) -> Example:
        number, header, cells = row
        try:
            if not self._checked:
                self._check(header)
            at = self._positions(header)
            paired = at.text_pair is not None and cell_text(cells[at.text_pair])
            return Example(
                text=self._text(cells[at.text], self._columns.text),
                labels=self._labels(cells, at),
                text_pair=self._text(cells[at.text_pair or 0], self._columns.text_pair) if paired else None,
                row=number,
                columns={k: "" if i is None else cell_text(cells[i]).strip() for k, i in at.keep.items()},
            )
        except DataError as error:
            raise RowError(number, error) from None

    def written_labels(self, row: Row) -> list[str]:
        _, header, cells = row
        at = self._positions(header)
        cell = None if at.label is None else cells[at.label]
        names = dict(enumerate(at.classes))
        parts = cell if isinstance(cell, list) else [cell]
        written = [names.get(p, "") if names and isinstance(p, int) else label_text(p) for p in parts]
        return [_encodable(label[:80]) for label in written if label]

    def _check(self, header: tuple[str, ...]) -> None:
        self._positions(header)
        renamed = [name for name in self._columns.names[1:] if name not in _COLUMNS.names]
        for name in (*renamed, *self._keep):
            if find_column(name, header) is None:
                raise missing_column(name, header)
        self._checked = True

    def _find_positions(self, header: tuple[str, ...]) -> _Positions:
        task, columns = self._task, self._columns
        if (text := find_column(columns.text, header)) is None:
            raise missing_text(columns.text, header)
        pair = find_column(columns.text_pair, header)
        label = next(
            (i for name in columns.label_names if (i := find_column(name, header)) is not None), None
        )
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
            classes=class_labels(classes, task) if task else classes,
            flags=list(flags.values()),
            keep={name: find_column(name, header) for name in self._keep},
        )

    def _labels(self, cells: Sequence[object], at: _Positions) -> tuple[int, ...] | None:
        if self._task and at.flags:
            return read_flags([cells[i] for i in at.flags], self._task)
        if self._task and at.label is not None:
            return read_labels(cells[at.label], self._task, at.classes)
        return None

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
