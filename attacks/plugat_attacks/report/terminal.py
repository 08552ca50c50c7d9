"""A report as plain text, for a terminal or a log."""

import textwrap
from collections.abc import Sequence

from plugat_attacks.report.markup import visible
from plugat_attacks.report.page import Page

WIDTH = 110


def as_text(page: Page, warnings: Sequence[str]) -> str:
    blocks = [_wrapped(page.heading), _wrapped(*page.summary, page.advice)]
    for table in page.tables:
        grid = [["", *table.columns, ""], *([row.title, *row.cells, row.caveat] for row in table.rows)]
        blocks.append(f"{_wrapped(table.title)}\n{aligned(grid)}\n{_wrapped(table.note)}")
    blocks.append(_wrapped(*(f"Warning: {warning}" for warning in warnings)))
    return "\n\n".join(block.rstrip() for block in blocks if block)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    cells = [[visible(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in cells
    )


def _wrapped(*lines: str) -> str:
    return "\n".join(textwrap.fill(visible(line), WIDTH, subsequent_indent="  ") for line in lines if line)
