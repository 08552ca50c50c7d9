"""A report in words, tables and charts. Both kinds of report make one, for the terminal and for HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from plugat_attacks.report.filter_figures import FalseAlarm
from plugat_attacks.report.results import Evasion


@dataclass(frozen=True)
class Row:
    title: str
    cells: tuple[str, ...]
    about: str = ""
    caveat: str = ""  # to be shown wherever the figures are


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    note: str = ""


@dataclass(frozen=True)
class Point:
    """Its position runs from 0 to 1, left to right and bottom to top."""

    x: float
    y: float
    note: str | None = None  # a point with a note is drawn as a dot, and shows the note under the pointer
    is_large: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    lines: Mapping[str, Sequence[Point]]  # by victim
    ticks: Mapping[str, float]  # each label of the horizontal axis, and its position
    x_title: str
    y_title: str


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str  # in HTML
    heading: str  # in the terminal
    advice: str = ""
    summary: Sequence[str]
    tables: Sequence[Table]
    # The rest is only in HTML.
    charts: Sequence[Chart] = ()
    more_tables: Sequence[Table] = ()
    passed: Mapping[str, Sequence[Evasion]]  # by their heading
    stopped: Mapping[str, Sequence[FalseAlarm]] = field(default_factory=dict)
    examples_shown: int  # under each heading
