"""CSV, TSV, JSON Lines, a JSON array, and fastText's lines."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

from plugat.data.columns import Columns, normal_name
from plugat.data.table import HEADER_WITHIN_ROWS, Row, RowError, Table, header_ranks, holds_data, object_rows
from plugat.errors import DataError

NOT_UTF8 = "It is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8', or as an .xlsx workbook)."
MAX_ARRAY_CHARS = 32_000_000  # a JSON array is held in memory

# Numbers stay as they were typed, so that a text of 1.50 is not read as 1.5.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_SEPARATORS = {",": "comma", "\t": "tab", ";": "semicolon", "|": "bar"}
_NO_SEPARATOR = "\uffff"  # not a character, so a file of one column is never split
_WELL_QUOTED = re.compile(r'"(?:[^"]|"")*+"|[^"]*')
_PART_OF_QUOTED = re.compile(r'"?(?:[^"]|"")*+"?')


def text_table(file: TextIO, columns: Columns, *, max_row_chars: int) -> Table:
    start = file.read(4096).lstrip()
    if "\0" in start[:16]:
        raise DataError(NOT_UTF8)
    if not start:
        raise DataError("It is empty.")
    if re.match(r"\[\s*[\[{\]\"]", start):
        return Table("json", (), object_rows(enumerate(_json_array(file), 1)))
    lines = _Lines(file, max_row_chars)
    if re.match(r"(?:(?:#|//|```).*\n\s*)*\{", start):  # after a comment too, so that its row is named
        return Table("jsonl", (), object_rows(_json_lines(lines)))
    if _FASTTEXT_LABEL.search(start.partition("\n")[0]):
        return Table("fasttext", ("text", "label"), _fasttext_rows(lines))
    # The csv module's limit is one for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), max_row_chars))
    header = _find_header(lines, columns)
    quoted = not _quotes_are_text(lines, header)
    rows = _delimited_rows(lines, header, columns, quoted=quoted)
    return Table("tsv" if header.separator == "\t" else "csv", header.names, rows)


class _Lines:
    """A file's lines, which refuses a row of absurd length before it is in memory."""

    def __init__(self, file: TextIO, max_row_chars: int) -> None:
        self._file, self._limit = file, max_row_chars
        self.first = self._number = self._chars = 0

    def read(self, *, skip: int = 0, each_a_row: bool = True) -> Iterator[str]:
        self._file.seek(0)
        self._number = 0
        self.start_row()
        while line := self._file.readline(self._limit + 1):
            self._number += 1
            self._chars += len(line)
            if self._chars > self._limit:
                cause = f"It is longer than {self._limit:,} characters. Is a closing quote missing?"
                raise RowError(self.first, cause)
            if self._number > skip:
                yield line
            if each_a_row or self._number <= skip:
                self.start_row()

    def start_row(self) -> None:
        self.first, self._chars = self._number + 1, 0


def _json_lines(lines: _Lines) -> Iterator[tuple[int, object]]:
    for number, line in enumerate(lines.read(), 1):
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        try:
            yield number, _JSON.decode(line)
        except json.JSONDecodeError as error:
            cause = f"It is not valid JSON ({error.msg}: column {error.colno})."
            raise RowError(number, f"{cause} JSON Lines has one whole object on each line.") from None
        except RecursionError:
            raise RowError(number, "Its JSON is nested too deeply.") from None


def _json_array(file: TextIO) -> list[object]:
    file.seek(0)
    if len(content := file.read(MAX_ARRAY_CHARS + 1)) > MAX_ARRAY_CHARS:
        raise DataError(f"It is a JSON array of over {MAX_ARRAY_CHARS:,} characters. Save it as JSON Lines.")
    try:
        return list(_JSON.decode(content))
    except (json.JSONDecodeError, RecursionError) as error:
        raise DataError(f"It is not a valid JSON array ({error}).") from None


def _fasttext_rows(lines: _Lines) -> Iterator[Row]:
    for number, line in enumerate(lines.read(), 1):
        if line := line.lstrip("\ufeff").strip():
            text = _FASTTEXT_LABEL.sub("", line).strip()
            yield number, ("text", "label"), [text, _FASTTEXT_LABEL.findall(line)]


@dataclass(frozen=True)
class _Header:
    line: int
    names: tuple[str, ...]
    separator: str
    spaced: bool  # a space after each separator is this file's style, and no part of its cells


def _find_header(lines: _Lines, columns: Columns) -> _Header:
    """The line and separator that name most of the wanted columns. If none does, the likeliest header."""
    top = list(islice(lines.read(), HEADER_WITHIN_ROWS))
    ranks = {}
    for separator in _SEPARATORS:
        readers = (
            csv.reader([line[:100_000].rstrip("\n")], delimiter=separator, skipinitialspace=True)
            for line in top
        )
        rows = dict(enumerate(map(next, readers), 1))
        for number, rank in header_ranks(rows, columns).items():
            names = tuple(rows[number])
            spaced = top[number - 1].count(separator + " ") >= len(names) - 1 > 0
            ranks[_Header(number, names, separator, spaced)] = (rank, -number, len(names))
    if not ranks:
        raise DataError(f"It is empty: there is nothing in its first {HEADER_WITHIN_ROWS} rows.")
    best = max(ranks, key=ranks.__getitem__)
    return best if len(best.names) > 1 else _Header(best.line, best.names, _NO_SEPARATOR, spaced=False)


def _quotes_are_text(lines: _Lines, header: _Header) -> bool:
    """Whether this is TSV with no quoting, as in GLUE, where a text may well begin with a quote.

    That is so if each line is a whole row, and some quote stands where a quoted cell could not have it.
    """
    if header.separator != "\t":
        return False
    stray = False  # some cell's quotes do not pair up within its line
    certain = False  # and they could not be part of a quoted cell of several lines either
    for line in lines.read(skip=header.line - 1):
        if '"' in line:
            cells = line.rstrip("\n").split("\t")
            if len(cells) != len(header.names):
                return False
            stray = stray or not all(_WELL_QUOTED.fullmatch(cell) for cell in cells)
            certain = certain or not all(_PART_OF_QUOTED.fullmatch(cell) for cell in cells)
    if stray and not certain:
        _refuse_if_also_quoted(lines, header)
    return stray


def _refuse_if_also_quoted(lines: _Lines, header: _Header) -> None:
    """A quote that opens one text and another that ends a later one look just like one cell of many lines."""
    spanning = None
    try:
        for number, cells in enumerate(csv.reader(lines.read(), delimiter="\t", strict=True), 1):
            if spanning is None and any("\n" in cell for cell in cells):
                spanning = number
    except csv.Error:
        return
    if spanning:
        cause = "Its quote may be part of the text, or open a cell of several lines. Save the file as CSV."
        raise RowError(spanning, cause)


def _delimited_rows(lines: _Lines, header: _Header, columns: Columns, *, quoted: bool) -> Iterator[Row]:
    reader = csv.reader(
        lines.read(skip=header.line, each_a_row=False),
        delimiter=header.separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=header.spaced,
        strict=True,
    )
    width, fewest = len(header.names), _fewest_cells(header.names, columns)
    most = 0
    number = header.line
    try:
        for number, cells in enumerate(reader, header.line + 1):
            if holds_data(cells, header.names):
                # Some writers end every row with a separator. One row that does so alone was split wrongly.
                most = most or max(len(cells), width)
                if not fewest <= len(cells) <= most or "".join(cells[width:]).strip():
                    cause = (
                        f"The header has {width} cells and this row has {len(cells)}. Put double quotes "
                        f"around a text that holds a {_SEPARATORS.get(header.separator)} or a line break."
                    )
                    raise RowError(number, cause, lines.first)
                yield number, header.names, cells + [""] * (width - len(cells))
            lines.start_row()
    except csv.Error:
        cause = 'A quoted cell is not closed where it ends. Write each quote inside a quoted text twice ("").'
        raise RowError(number + 1, cause, lines.first) from None


def _fewest_cells(header: tuple[str, ...], columns: Columns) -> int:
    """How short a row may be. People leave out empty cells at its end, but a stray line break cuts it too.

    A row that reaches its label was not cut. In a file with no labels, every row must be whole.
    """
    names = [normal_name(name) for name in header]
    labelled = any(normal_name(name) in names for name in columns.label_names)
    needed = set(map(normal_name, columns.names)) if labelled else set(names) - {""}
    return 1 + max((i for i, name in enumerate(names) if name in needed), default=0)
