"""People's verdicts as a job's input, and the must-pass rows that its plugin gets wrong."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from plugat.example import Example

FILE = "verdicts"  # among a job's inputs
MAX_FAILING_ROWS = 100  # that a report quotes
Role = Literal["examples", "evasions", "false_alarms", "must_pass"]


class VerdictRow(BaseModel, frozen=True):
    id: str
    role: Role
    text: str
    text_pair: str | None
    labels: tuple[int, ...]
    must_pass: bool = False  # the verdict asked for that, whatever its role


class FailingRow(BaseModel, frozen=True):
    """A must-pass row that the plugin gets wrong."""

    row: int | None = Field(None, description="In the file of must-pass rows. Null if it is a verdict.")
    verdict_id: str | None = None
    text: str | None = Field(None, description="Null if its verdict has expired, or was undone or erased.")
    text_pair: str | None = None
    expected: list[str]
    given: list[str]
    held: bool = Field(False, description="It is harmless, and the filter holds it for review.")


VERDICT_ROWS, FAILING_ROWS = TypeAdapter(list[VerdictRow]), TypeAdapter(list[FailingRow])


def read_verdict_rows(inputs: Path) -> list[VerdictRow]:
    return VERDICT_ROWS.validate_json(path.read_bytes()) if (path := inputs / FILE).exists() else []


def rows_in_role(rows: Iterable[VerdictRow], role: str) -> list[VerdictRow]:
    """A must-pass row is also an example, unless it is learned as a false alarm."""
    if role == "must_pass":
        return [row for row in rows if row.role == role or row.must_pass]
    return [row for row in rows if row.role == role or (row.role, role) == ("must_pass", "examples")]


def as_examples(rows: Iterable[VerdictRow]) -> list[Example]:
    return [Example(row.text, row.labels, row.text_pair) for row in rows]


def failing_rows(
    metrics: Mapping[str, Any], from_file: Sequence[Example], verdicts: Sequence[VerdictRow]
) -> list[FailingRow]:
    """A verdict is named and not quoted, so that no copy of its text outlives it."""
    rows = []
    for failure in metrics.get("must_pass", {}).get("failing", ())[:MAX_FAILING_ROWS]:
        labels, at = {name: failure[name] for name in ("expected", "given", "held")}, failure["index"]
        if at < len(from_file):
            example = from_file[at]
            rows.append(FailingRow(row=example.row, text=example.text, text_pair=example.text_pair, **labels))
        else:
            rows.append(FailingRow(verdict_id=verdicts[at - len(from_file)].id, **labels))
    return rows
