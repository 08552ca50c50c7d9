"""The names of a file's columns, and how they are matched to those that a caller asks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from plugat.errors import DataError, InputError


@dataclass(frozen=True)
class Columns:
    """Where a row's parts are. A column that is renamed here must exist; so must the text."""

    text: str = "text"
    label: str = "label"
    text_pair: str = "text_pair"

    def __post_init__(self) -> None:
        if not all(normal_name(name) for name in (self.text, self.label, self.text_pair)):
            raise InputError("A column's name cannot be empty.")
        if normal_name(self.text) == normal_name(self.label):
            raise InputError(f"The texts and the labels cannot both be in the column {self.text!r}.")

    @property
    def label_names(self) -> tuple[str, ...]:
        # A file that follows `transformers` or Argilla is not unlabelled.
        return ("label", "labels", "label.responses") if self.label == "label" else (self.label,)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.text, self.text_pair, *self.label_names)


def normal_name(name: object) -> str:
    """A name without what varies between people: ` Text Pair` is `text_pair`."""
    return re.sub(r"[\s_-]+", "_", str(name).strip("\ufeff").strip()).casefold()


def find_column(name: str, header: Sequence[str]) -> int | None:
    """The position of a column: the one spelled exactly so, or else the one spelled alike."""
    found = [i for i, cell in enumerate(header) if cell == name]
    found = found or [i for i, cell in enumerate(header) if normal_name(cell) == normal_name(name)]
    if len(found) > 1:
        raise DataError(f"{len(found)} columns are named {name!r}. Rename all but one.")
    return found[0] if found else None


def looks_like_name(value: str) -> bool:
    """Whether a cell looks like a name. Anything else may be a user's text, and stays out of messages."""
    return re.fullmatch(r"[\w.:/#+-]{1,30}( [\w.-]{1,15})?", value) is not None


def missing_column(name: str, header: Sequence[str], *, advice: str = "") -> DataError:
    names = [cell.strip() for cell in header if cell.strip()]
    listed = 0 < len(names) <= 40 and all(looks_like_name(n) and not n[0].isdigit() for n in names)
    found = f" (found {', '.join(names)})" if listed else ""
    return DataError(f"There is no column {name!r}{found}. {advice}".strip())


def missing_text(name: str, header: Sequence[str]) -> DataError:
    advice = "Give the texts that heading, or name theirs with --text-column."
    if {"data", "annotations"} <= set(header):
        advice = "It looks like Label Studio's full JSON. Export it as JSON-MIN or CSV."
    if {"fields", "responses"} <= set(header):
        advice = "It looks like Argilla's nested records. Export them with flatten=True."
    return missing_column(name, header, advice=advice)
