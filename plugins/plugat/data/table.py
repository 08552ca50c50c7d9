"""What every format is read into, and the search for a header in those that are grids of cells."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from plugat.data.columns import Columns, plain
from plugat.errors import DataError

HEADER_WITHIN_ROWS = 50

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


def header_rank(cells: Iterable[object], columns: Columns) -> int:
    """How many of the wanted columns a row names; 0 unless the text is one. A title ranks below a header."""
    names = {plain(cell) for cell in cells}
    return len(names & set(map(plain, columns.names))) if plain(columns.text) in names else 0


def holds_data(cells: Sequence[object], header: tuple[str, ...]) -> bool:
    """False for an empty row, and for the header again, as in files that were joined."""
    if not any(str(cell).strip() for cell in cells):
        return False
    if len(cells) == len(header) > 1 and str(cells[-1]) == header[-1]:
        return list(map(plain, cells)) != list(map(plain, header))
    return True
