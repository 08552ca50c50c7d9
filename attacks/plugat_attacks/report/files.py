"""A report's files: its figures, the texts that got through, and a page that needs no script or network."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from plugat.files import write_atomically
from plugat_attacks.report import markup
from plugat_attacks.report.page import Page
from plugat_attacks.report.results import Evasion


def save_files(folder: Path, page: Page, figures: dict[str, Any], evasions: Iterable[Evasion]) -> None:
    lines = (
        json.dumps({key: value for key, value in asdict(evasion).items() if value is not None}) + "\n"
        for evasion in evasions
    )
    write_atomically(folder / "adversarial.jsonl", "".join(lines).encode())
    write_atomically(folder / "report.html", _html(page, figures).encode(errors="backslashreplace"))
    write_atomically(folder / "report.json", json.dumps(figures, indent=1, allow_nan=False).encode())


def _html(page: Page, figures: dict[str, Any]) -> str:
    import jinja2  # only a saved report needs it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("plugat_attacks.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "visible": markup.visible,
        "spelled_out": markup.spelled_out,
        "differences": markup.differences,
    }
    return environment.get_template("page.html").render(figures, page=page, today=datetime.now(UTC).date())
