"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, BinaryIO

from plugat.data.columns import Columns
from plugat.data.packed import FREE_ROW_BYTES, FREE_UNPACKED_BYTES, Allowance, parsing
from plugat.data.table import HEADER_WITHIN_ROWS, HeaderRank, Row, Table, header_ranks, holds_data
from plugat.errors import DataError

MAX_UNPACKED_BYTES = 512 * 2**20  # openpyxl streams a sheet's rows, but holds the strings in memory
LAST_ROW = 1_048_576  # of a sheet in Excel
CELL_BYTES = 50  # what a cell counts for besides its text, so that empty ones are not free

# An XML tag costs far more time and memory than its few bytes. Real sheets have one or two a byte.
FREE_TAGS, TAGS_PER_BYTE = 200_000, 10

_KIND = "an Excel workbook (.xlsx)"


@dataclass(frozen=True)
class _NotText:
    """A cell that does not hold what was typed into it (a date, #NAME?, 007 as a padded 7), or is empty."""

    value: str

    def __str__(self) -> str:
        return self.value


_EMPTY = _NotText("")
_Cells = list[str | _NotText]


@dataclass(frozen=True)
class _Sheet:
    cells: Any  # openpyxl's worksheet
    header_row: int
    header: tuple[str, ...]
    rank: HeaderRank
    characters: int  # in its first rows


def workbook_table(file: BinaryIO, columns: Columns) -> Table:
    """The one visible sheet that has the text column. If none has, the table that holds the most text."""
    allowance = Allowance(file, FREE_ROW_BYTES)
    with parsing(_KIND):
        visible = [sheet for sheet in _load(file).worksheets if sheet.sheet_state == "visible"]
        sheets = [found for sheet in visible if (found := _find_header(sheet, allowance, columns))]
    if not sheets:
        raise DataError(f"It is empty: no visible sheet has anything in its first {HEADER_WITHIN_ROWS} rows.")
    if len(titles := [repr(sheet.cells.title) for sheet in sheets if sheet.rank.wanted]) > 1:
        raise DataError(
            f"The sheets {', '.join(titles)} each have a column {columns.text!r}. Hide all but one."
        )
    best = max(sheets, key=lambda sheet: (sheet.rank.wanted, sheet.rank.spans_the_table, sheet.characters))

    def rows() -> Iterator[Row]:
        with parsing(_KIND):
            for number, row in _sheet_rows(best.cells, allowance, width=len(best.header)):
                if number > best.header_row and holds_data(row, best.header):
                    yield number, best.header, row

    return Table("xlsx", best.header, rows())


def _load(file: BinaryIO) -> Any:
    from openpyxl.reader.excel import ExcelReader

    archive = _MeteredArchive(file)
    if not any(name.startswith("xl/") for name in archive.namelist()):
        raise DataError(f"It is a zip archive or a document, not {_KIND}. Unpack it, or save it as .xlsx.")
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise DataError(f"It unpacks to over {MAX_UNPACKED_BYTES >> 20} MB. Save it as CSV UTF-8.")
    reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
    reader.archive = archive
    # It warns of styles and extensions that it would lose if it saved the workbook.
    with warnings.catch_warnings(action="ignore"):
        reader.read()
    return reader.wb


class _MeteredArchive(zipfile.ZipFile):
    """Counts the XML that openpyxl reads from it, and stops it before a small file has cost much."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.bytes, self.tags = (
            Allowance(file, FREE_UNPACKED_BYTES),
            Allowance(file, FREE_TAGS, TAGS_PER_BYTE),
        )

    def open(self, *arguments: Any, **options: Any) -> IO[bytes]:
        return io.BufferedReader(_MeteredPart(super().open(*arguments, **options), self))


class _MeteredPart(io.RawIOBase):
    def __init__(self, part: IO[bytes], archive: _MeteredArchive) -> None:
        self._part, self._archive, self._tail = part, archive, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._part.read(len(buffer))
        self._archive.bytes.spend(len(data))
        self._archive.tags.spend(data.count(b"<"))
        # Entities would expand after we have counted. Without its zero bytes, UTF-16 reads as ASCII.
        recent = self._tail + data.replace(b"\0", b"")
        if b"<!ENTITY" in recent:
            raise DataError("Its XML defines entities, which no spreadsheet program writes.")
        self._tail, buffer[: len(data)] = recent[-8:], data
        return len(data)


def _sheet_rows(
    sheet: Any, allowance: Allowance, *, width: int | None = None, last_row: int | None = None
) -> Iterator[tuple[int, _Cells]]:
    """The rows that have cells, with their numbers. Each is cut or filled to `width`, if that is given."""
    sheet.reset_dimensions()  # some writers declare too few rows, and openpyxl would stop there
    for number, row in enumerate(islice(sheet.iter_rows(), last_row), 1):
        if number > LAST_ROW:
            raise DataError(f"It has a cell below row {LAST_ROW:,}, the last that Excel allows.")
        if row:
            characters = sum(len(cell.value) for cell in row[:width] if isinstance(cell.value, str))
            allowance.spend(characters + CELL_BYTES * max(len(row), width or 0))
            cells = [_value(cell) for cell in row[:width]]
            yield number, cells + [_EMPTY] * ((width or 0) - len(cells))


def _find_header(sheet: Any, allowance: Allowance, columns: Columns) -> _Sheet | None:
    rows = _sheet_rows(sheet, allowance, last_row=HEADER_WITHIN_ROWS)
    top = {number: tuple(map(str, row)) for number, row in rows}
    if not (ranks := header_ranks(top, columns)):
        return None
    best = max(ranks, key=ranks.__getitem__)
    return _Sheet(sheet, best, top[best], ranks[best], sum(len("".join(row)) for row in top.values()))


def _value(cell: Any) -> str | _NotText:
    value = cell.value
    if value is None:
        return _EMPTY
    if isinstance(value, str) and cell.data_type != "e":
        # XML cannot hold control characters, so Excel writes them as _x000D_, which openpyxl leaves.
        return re.sub(r"_x(00[01][0-9A-F])_", lambda m: chr(int(m[1], 16)), value.replace("_x000D_\n", "\n"))
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and cell.number_format in ("General", "@"):
        return str(value)
    return _NotText(str(value))
