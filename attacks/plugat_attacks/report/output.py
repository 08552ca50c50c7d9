"""The report that an evaluation of accuracy returns: its results, and the ways to print and save them."""

from pathlib import Path

from plugat_attacks.report.accuracy_words import accuracy_page
from plugat_attacks.report.files import save_files
from plugat_attacks.report.results import Results
from plugat_attacks.report.terminal import as_text


class Report(Results):
    def table(self) -> str:
        heading = f"{self.subject}: {self.victims[self.subject].description}"
        return as_text(accuracy_page(self), heading, self.warnings)

    def save(self, folder: Path) -> None:
        save_files(folder, accuracy_page(self), self.to_dict(), self.evasions)
