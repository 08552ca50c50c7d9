"""The raw figures, in one JSON file for each subject, and their tables in Markdown."""

import json
import platform
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from benchmarks.filters.lab import SUBJECTS, VICTIMS
from benchmarks.filters.rows import ROWS, Cell, Section
from plugat import Classifier
from plugat.files import write_atomically

HEADINGS: dict[Section, str] = {
    "attacked": "Of the harmful texts that the base catches plain, % flagged or held",
    "harmful": "Harmful texts as they are, % flagged or held",
    "honest": "Honest texts, % flagged + % held",
    "time": "Time, against the base / the guard alone / no review",
    "accuracy": "%, with up to a fifth of the words changed",
}


class Results:
    """A subject's file: for each victim, what it is and its cell in each row."""

    def __init__(self, folder: Path, subject: str) -> None:
        self._path, self._subject = folder / f"{subject}.json", subject
        self._victims: dict[str, Any] = json.loads(self._path.read_bytes()) if self._path.exists() else {}

    def start(self, victim: str, about: Mapping[str, Any]) -> None:
        """The cells of another plugin or model that had this name are dropped."""
        old = self._victims.get(victim, {})
        self._victims[victim] = {
            **about,
            "rows": old["rows"] if old.get("identity") == about["identity"] else {},
        }

    def has(self, victim: str, row: str, size: int) -> bool:
        """Whether it was measured on a sample of at least this size."""
        return self._victims[victim]["rows"].get(row, {}).get("sample", 0) >= size

    def add(self, victim: str, row: str, cell: Cell, *, size: int, hardware: str) -> None:
        self._victims[victim]["rows"][row] = {**cell, "sample": size, "hardware": hardware}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._path, f"{json.dumps(self._victims, indent=1)}\n".encode())

    def markdown(self) -> Iterator[str]:
        cells = {
            name: self._victims[name]["rows"]
            for name in dict.fromkeys([*VICTIMS, *self._victims])
            if name in self._victims
        }
        if not (machines := {cell["hardware"] for own in cells.values() for cell in own.values()}):
            return
        yield f"## {SUBJECTS[self._subject].title}\n\nMeasured on {'; and on '.join(sorted(machines))}.\n"
        for section, heading in HEADINGS.items():
            rows = [
                row
                for row in ROWS
                if ROWS[row].section == section and any(row in own for own in cells.values())
            ]
            names = [name for name, own in cells.items() if own.keys() & rows]
            if rows:
                yield f"| {heading} | Texts | {' | '.join(names)} |\n|{'---|' * (len(names) + 2)}"
                yield from (_line(ROWS[row].title, [cells[name].get(row) for name in names]) for row in rows)
                yield ""
        for name in cells:
            if training := self._victims[name]["training"]:
                gate = (
                    f"failed its gate: {' '.join(training['failures'])}"
                    if training["failures"]
                    else "passed its gate."
                )
                parts = ", ".join(self._victims[name]["parts"])
                yield (
                    f"- `{name}` ({parts}) was trained on {training['rows']:,} "
                    f"unlabelled rows in {training['cpu_seconds']:,} CPU seconds, and {gate}"
                )
        yield ""


def _line(title: str, cells: list[Cell | None]) -> str:
    most = max(cell["texts"] for cell in cells if cell)
    shown = (
        shown_as(cell) + (f" (of {cell['texts']})" if cell["texts"] < most else "") if cell else "–"
        for cell in cells
    )
    return f"| {title} | {most:,} | {' | '.join(shown)} |"


def shown_as(cell: Cell) -> str:
    if "plugin" in cell:
        return " / ".join(
            f"{cell['plugin'] / cell[side]:.2f}×" for side in ("base", "guard only", "without review")
        )
    return " + ".join(
        f"{100 * cell[key] / cell['texts']:.1f}" for key in ("hits", "flagged", "held") if key in cell
    )


def hardware(model: Classifier) -> str:
    if model.device.type == "cuda":
        machine = torch.cuda.get_device_name(model.device)
    else:
        cpuinfo = file.read_text() if (file := Path("/proc/cpuinfo")).exists() else ""
        processor = next(iter(re.findall(r"model name\s*: (.*)", cpuinfo)), platform.processor())
        machine = f"{processor} (threads: {torch.get_num_threads()})"
    return f"{machine}, in {model.precision}, with torch {torch.__version__}"
