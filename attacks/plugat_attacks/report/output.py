"""The report that an evaluation returns: its results, and the ways to print and save them."""

import json
from dataclasses import asdict
from pathlib import Path

from plugat.files import write_atomically
from plugat_attacks.report.results import Results
from plugat_attacks.report.terminal import render_table


class Report(Results):
    def table(self) -> str:
        return render_table(self)

    def save(self, folder: Path) -> None:
        from plugat_attacks.report.html import render_page  # only a saved report needs jinja2

        lines = (
            json.dumps({key: value for key, value in asdict(evasion).items() if value is not None}) + "\n"
            for evasion in self.evasions
        )
        write_atomically(folder / "adversarial.jsonl", "".join(lines).encode())
        write_atomically(folder / "report.html", render_page(self).encode(errors="backslashreplace"))
        write_atomically(
            folder / "report.json", json.dumps(self.to_dict(), indent=1, allow_nan=False).encode()
        )
