"""The report that an evaluation returns: its results, and the ways to print and save them."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from plugat.files import write_atomically
from plugat_attacks.report.results import Evasion, Results
from plugat_attacks.report.terminal import render_table


class Report(Results):
    def table(self) -> str:
        return render_table(self)

    def save(self, folder: Path) -> None:
        from plugat_attacks.report.html import render_page  # only a saved report needs jinja2

        save_files(folder, self.evasions, render_page(self), self.to_dict())


def save_files(folder: Path, evasions: Iterable[Evasion], page: str, figures: dict[str, Any]) -> None:
    lines = (
        json.dumps({key: value for key, value in asdict(evasion).items() if value is not None}) + "\n"
        for evasion in evasions
    )
    write_atomically(folder / "adversarial.jsonl", "".join(lines).encode())
    write_atomically(folder / "report.html", page.encode(errors="backslashreplace"))
    write_atomically(folder / "report.json", json.dumps(figures, indent=1, allow_nan=False).encode())
