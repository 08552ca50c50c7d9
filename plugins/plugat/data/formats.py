"""Telling a file's format from its content, and opening it as a table."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from plugat.data.columns import Columns
from plugat.data.exports import export_columns
from plugat.data.parquet import parquet_table
from plugat.data.table import Row, RowError, Table
from plugat.data.text_files import NOT_UTF8, text_table
from plugat.data.workbook import workbook_table
from plugat.errors import DataError
from plugat.limits import MAX_TEXT_CHARS

_USE_A_TABLE = "Use a CSV, TSV, JSON Lines, Parquet or Excel file."
_SAVE_AS_PARQUET = 'Save one split as Parquet: datasets.load_from_disk(FOLDER).to_parquet("data.parquet").'
SAVED_DATASET = f"It is a folder that Hugging Face `datasets` saved. {_SAVE_AS_PARQUET}"
_TABLES_WITH_ZERO_BYTES = rb"PAR1|PK\x03\x04|\xff\xfe|\0\0\xfe\xff"  # Parquet, a workbook, text in UTF-32
# What to say of a file that is not a table, by a pattern for its first bytes.
_OTHER_FORMATS = {
    rb"\x1f\x8b": "It is compressed with gzip. Unpack it first.",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "It is compressed. Unpack it first.",
    rb"\xd0\xcf\x11\xe0": "It is an .xls workbook, or has a password. Save it as .xlsx, with none.",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP": f"It is a picture. {_USE_A_TABLE}",
    rb"\xff{4}|ARROW1": f"It is an Arrow file, such as Hugging Face saves in a folder. {_SAVE_AS_PARQUET}",
    rb"%PDF-": f"It is a PDF document. {_USE_A_TABLE}",
    rb"(?!%b).*\0\0" % _TABLES_WITH_ZERO_BYTES: f"It is not text. {_USE_A_TABLE}",
}


@contextmanager
def open_table(
    path: Path, columns: Columns, others: Collection[str] | None, max_text_chars: int
) -> Iterator[Table]:
    """`others` are the columns that are needed besides `columns`, or None for all.

    Every error inside the block gets the file's name in front.
    """
    try:
        if path.is_dir():
            raise DataError(SAVED_DATASET if is_saved_dataset(path) else f"It is a folder. {_USE_A_TABLE}")
        with path.open("rb") as file:
            if not file.seekable():
                raise DataError("It is a pipe. Save its content as a file first.")
            start = file.read(32)
            file.seek(0)
            for pattern, cause in _OTHER_FORMATS.items():
                if re.match(pattern, start, re.DOTALL):
                    raise DataError(cause)
            if start.startswith(b"PAR1"):
                wanted = None if others is None else (*columns.names, *export_columns(columns), *others)
                table = parquet_table(file, wanted)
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


def is_saved_dataset(path: Path) -> bool:
    return any((path / name).exists() for name in ("state.json", "dataset_dict.json"))


def _at_least_one(rows: Iterator[Row]) -> Iterator[Row]:
    if (first := next(rows, None)) is None:
        raise DataError("It has no rows below its header.")
    yield first
    yield from rows
