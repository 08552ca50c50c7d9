"""What every format is read into, and the search for a header in those that are grids of cells."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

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


def header_rank(cells: Iterable[object], columns: Columns) -> int:
    """How much a row looks like the header: how many wanted columns it names, or 0 if not the text's."""
    names = {normal_name(cell) for cell in set(cells)}
    return len(names & set(map(normal_name, columns.names))) if normal_name(columns.text) in names else 0


def spans_the_table(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row could be a header that names no wanted column. A title above one has fewer cells."""
    filled = sum(bool(cell.strip()) for cell in cells)
    widths = [len(row) for row in below if any(row)]
    return filled > 1 and 2 * sum(1 < width <= len(cells) for width in widths) > len(widths)


def holds_data(cells: Sequence[object], header: tuple[str, ...]) -> bool:
    """False for an empty row, and for the header again, as in files that were joined."""
    if not any(str(cell).strip() for cell in cells):
        return False
    if len(cells) == len(header) > 1 and str(cells[-1]) == header[-1]:
        return list(map(normal_name, cells)) != list(map(normal_name, header))
    return True
