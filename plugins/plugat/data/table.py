"""What every format is read into, and the search for a header in those that are grids of cells."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from plugat.data.columns import Columns, normal_name
from plugat.errors import DataError

HEADER_WITHIN_ROWS = 50
PREVIEW_COLUMNS = 24

# A row's number as its owner would count it, its header, and its cells. Only in JSON do headers vary.
Row = tuple[int, tuple[str, ...], Sequence[object]]


@dataclass(frozen=True)
class Table:
    format: str
    header: tuple[str, ...]
    rows: Iterator[Row]
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # column → names of its numbers


class RowError(DataError):
    """A fault in one row. Whoever knows the file's name puts it in front."""

    def __init__(self, row: int, cause: object, line: int | None = None) -> None:
        super().__init__(f"row {row}{f' (line {line})' if line not in (None, row) else ''}: {cause}")


def object_rows(objects: Iterable[tuple[int, object]]) -> Iterator[Row]:
    """Rows from numbered JSON objects or dicts."""
    for number, row in objects:
        if not isinstance(row, Mapping):
            raise RowError(number, 'It is not a JSON object such as {"text": "…"}.')
        yield number, tuple(map(str, row)), list(row.values())


class HeaderRank(NamedTuple):
    """How much a row looks like the header. An earlier field outweighs all the later ones."""

    wanted: int  # how many wanted columns it names, or 0 if not the text's. Then the other fields decide.
    spans_the_table: bool = False  # a title has fewer cells than the rows below it
    only_words: bool = False  # unlike "Generated, 2 May"
    touches_the_table: bool = False  # no empty row follows it


def header_ranks(rows: Mapping[int, Sequence[str]], columns: Columns) -> dict[int, HeaderRank]:
    """The rank of each row that is not empty, by the rows' numbers."""
    wanted = set(map(normal_name, columns.names))
    filled = {number: [i for i, cell in enumerate(cells) if cell.strip()] for number, cells in rows.items()}
    last_filled = {number: positions[-1] for number, positions in filled.items() if positions}
    ranks = {}
    for number, last in last_filled.items():
        names = set(map(normal_name, set(rows[number])))
        if normal_name(columns.text) in names:
            ranks[number] = HeaderRank(len(names & wanted))
            continue
        fits = [len(rows[n]) > 1 and end <= last for n, end in last_filled.items() if n > number]
        ranks[number] = HeaderRank(
            wanted=0,
            spans_the_table=len(filled[number]) > 1 and 2 * sum(fits) > len(fits),
            only_words=not any(re.search(r"^\d|\d{4}", name) for name in names),
            touches_the_table=number + 1 in last_filled,
        )
    return ranks


def holds_data(cells: Sequence[object], header: tuple[str, ...]) -> bool:
    """False for an empty row, and for the header again, as in files that were joined."""
    if not any(str(cell).strip() for cell in cells):
        return False
    if len(cells) == len(header) > 1 and str(cells[-1]) == header[-1]:
        return list(map(normal_name, cells)) != list(map(normal_name, header))
    return True
