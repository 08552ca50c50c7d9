"""Parquet files and Excel workbooks."""

import json
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, BinaryIO

from plugat.data.columns import Columns, missing_text, plain
from plugat.data.table import HEADER_WITHIN_ROWS, Row, Table, header_rank, holds_data
from plugat.errors import DataError, PlugatError

# openpyxl streams a sheet's rows, but holds the workbook's strings in memory.
MAX_UNPACKED_WORKBOOK_BYTES = 512 * 2**20


@contextmanager
def _parsing(kind: str, package: str) -> Iterator[None]:
    """Both libraries meet a damaged file with errors of many unrelated types, which may quote its cells."""
    try:
        yield
    except (PlugatError, MemoryError):
        raise
    except ImportError as error:
        raise DataError(f"Reading {kind} needs a package: pip install {package}") from error
    except Exception as error:
        raise DataError(f"It is damaged, or is not {kind} ({type(error).__name__}).") from None


def parquet_table(file: BinaryIO, wanted: Collection[str]) -> Table:
    """Only the `wanted` columns are read."""
    with _parsing("a Parquet file", "pyarrow"):
        from pyarrow.parquet import ParquetFile

        parquet = ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        header = tuple(parquet.schema_arrow.names)
        classes = _class_names((parquet.schema_arrow.metadata or {}).get(b"huggingface", b"{}"))
    names = tuple(name for name in header if plain(name) in map(plain, wanted))

    def rows() -> Iterator[Row]:
        with _parsing("a Parquet file", "pyarrow"):
            batches = parquet.iter_batches(256, columns=list(dict.fromkeys(names)), use_threads=False)
            number = 0
            for batch in batches:
                for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    number += 1
                    if any(cell is not None for cell in cells):
                        yield number, tuple(batch.schema.names), cells

    return Table("parquet", header, rows(), classes)


def _class_names(metadata: bytes) -> dict[str, Sequence[str]]:
    """The `datasets` library stores a ClassLabel, alone or in a list, as numbers, with their names here."""
    classes: dict[str, Sequence[str]] = {}
    for column, feature in json.loads(metadata).get("info", {}).get("features", {}).items():
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            classes[column] = [str(name) for name in feature["names"]]
    return classes


@dataclass(frozen=True)
class _NotText:
    """A cell that does not hold what was typed into it (a date, #NAME?, 007 as a padded 7), or is empty."""

    value: str

    def __str__(self) -> str:
        return self.value


def workbook_table(file: BinaryIO, columns: Columns) -> Table:
    """The one visible sheet that has the text column."""
    with _parsing("an Excel workbook (.xlsx)", "openpyxl"):
        from openpyxl import load_workbook

        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_WORKBOOK_BYTES:
            raise DataError(
                f"It unpacks to over {MAX_UNPACKED_WORKBOOK_BYTES >> 20} MB. Save it as CSV UTF-8."
            )
        # It warns of styles and extensions that it would lose if it saved the workbook.
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = [(s, *_sheet_header(s, columns)) for s in book.worksheets if s.sheet_state == "visible"]
    found = [(sheet, number, header) for sheet, number, header in sheets if header_rank(header, columns)]
    if not found:
        raise missing_text(columns.text, sheets[0][2] if sheets else ())
    if len(found) > 1:
        titles = ", ".join(repr(sheet.title) for sheet, _, _ in found)
        raise DataError(f"The sheets {titles} each have a column {columns.text!r}. Hide all but one.")
    [(sheet, header_row, header)] = found

    def rows() -> Iterator[Row]:
        with _parsing("an Excel workbook (.xlsx)", "openpyxl"):
            grid = sheet.iter_rows(min_row=header_row + 1, max_col=len(header))
            for number, row in enumerate(grid, header_row + 1):
                if holds_data(cells := [_value(cell) for cell in row], header):
                    yield number, header, cells

    return Table("xlsx", header, rows())


def _sheet_header(sheet: Any, columns: Columns) -> tuple[int, tuple[str, ...]]:
    sheet.reset_dimensions()  # some writers declare too few rows, and openpyxl would stop there
    top = [tuple(str(_value(cell)) for cell in row) for row in islice(sheet.iter_rows(), HEADER_WITHIN_ROWS)]
    return max(enumerate(top, 1), key=lambda row: header_rank(row[1], columns), default=(0, ()))


def _value(cell: Any) -> str | _NotText:
    value = cell.value
    if isinstance(value, str) and cell.data_type != "e":
        # XML cannot hold control characters, so Excel writes them as _x000D_, which openpyxl leaves.
        return re.sub(r"_x(00[01][0-9A-F])_", lambda m: chr(int(m[1], 16)), value.replace("_x000D_\n", "\n"))
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and cell.number_format in ("General", "@"):
        return str(value)
    return _NotText("" if value is None else str(value))
