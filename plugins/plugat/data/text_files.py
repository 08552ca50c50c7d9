"""CSV, TSV and JSON Lines."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

from plugat.data.columns import Columns, normal_name
from plugat.data.table import (
    HEADER_WITHIN_ROWS,
    Row,
    RowError,
    Table,
    header_rank,
    holds_data,
    spans_the_table,
)
from plugat.errors import DataError

NOT_UTF8 = "It is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8', or as an .xlsx workbook)."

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
        raise DataError("It is one JSON array. Save it as JSON Lines: one object on each line.")
    lines = _Lines(file, max_row_chars)
    if re.match(r"(?:(?:#|//|```).*\n\s*)*\{", start):  # after a comment too, so that its row is named
        return Table("jsonl", (), _json_rows(lines))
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


def _json_rows(lines: _Lines) -> Iterator[Row]:
    # Numbers stay as they were typed, so that a text of 1.50 is not read as 1.5.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
    for number, line in enumerate(lines.read(), 1):
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        try:
            row = decoder.decode(line)
        except json.JSONDecodeError as error:
            cause = f"It is not valid JSON ({error.msg}: column {error.colno})."
            raise RowError(number, f"{cause} JSON Lines has one whole object on each line.") from None
        except RecursionError:
            raise RowError(number, "Its JSON is nested too deeply.") from None
        if not isinstance(row, dict):
            raise RowError(number, 'It is not a JSON object such as {"text": "…"}.')
        yield number, tuple(row), list(row.values())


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
        rows = list(map(next, readers))
        for number, (line, names) in enumerate(zip(top, rows, strict=True), 1):
            header = _Header(
                number, tuple(names), separator, line.count(separator + " ") >= len(names) - 1 > 0
            )
            rank = header_rank(names, columns)
            ranks[header] = (rank, not rank and spans_the_table(names, rows[number:]), -number, len(names))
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
