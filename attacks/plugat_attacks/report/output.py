"""What every report has, and how it is printed and saved."""

import json
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from plugat.files import write_atomically
from plugat_attacks.report import markup
from plugat_attacks.report.page import Page
from plugat_attacks.report.results import Evasion
from plugat_attacks.report.terminal import as_text
from plugat_attacks.settings import Settings

FORMAT_VERSION = 1
_FOR_EACH_TEXT = ("evasions", "false_alarms", "outcomes")  # fields that report.json leaves out


@dataclass(frozen=True, kw_only=True)
class BaseReport(ABC):
    settings: Settings
    subject: str  # the victim that would be deployed, which `passes` judges
    rows: int  # in the data
    unlabelled: int = 0  # texts that took the base model's answer as their label
    warnings: tuple[str, ...]
    evasions: tuple[Evasion, ...]
    data_name: str | None = None  # of the file, if the texts came from one
    plugin_name: str | None = None  # with its version, if it has one

    @abstractmethod
    def page(self) -> Page: ...

    def table(self) -> str:
        return as_text(self.page(), self.warnings)

    def to_dict(self, **more: object) -> dict[str, Any]:
        """Plain JSON values, without the texts. This is report.json."""
        fields = asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if k not in _FOR_EACH_TEXT})
        return dict(json.loads(json.dumps({"format": FORMAT_VERSION, **more, **fields})))

    def save(self, folder: Path) -> None:
        """Write its figures, the attacks that won, and a page that needs no script or network."""
        lines = (
            json.dumps({key: value for key, value in asdict(evasion).items() if value is not None}) + "\n"
            for evasion in self.evasions
            if evasion.attack in self.settings.attacks
        )
        figures = self.to_dict()
        write_atomically(folder / "adversarial.jsonl", "".join(lines).encode())
        write_atomically(
            folder / "report.html", _html(self.page(), figures).encode(errors="backslashreplace")
        )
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
