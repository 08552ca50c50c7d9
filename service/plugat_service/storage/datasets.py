"""Uploaded files: examples, and tables of synonyms."""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from plugat.data import Columns, describe, read_examples
from plugat.errors import InputError
from plugat_service.errors import NotFoundError, UnavailableError
from plugat_service.storage.store import ID, Store, new_id, now

if TYPE_CHECKING:
    from plugat.task import Task

Kind = Literal["examples", "synonyms"]
LabelCounts = Counter[tuple[int, ...] | None]  # rows by their labels; None for those with no label
FILE = "upload"  # messages about a file begin with its name


class Dataset(BaseModel, frozen=True):
    dataset_id: str
    kind: Kind
    filename: str | None = Field(description="As the uploader gave it. It is only ever shown.")
    created_at: datetime
    bytes: int
    rows: int = Field(description="Examples, or words that have synonyms.")
    format: str | None = None
    columns: tuple[str, ...] = ()
    column_roles: Columns = Field(Columns(), description="Where jobs look for each part of an example.")
    label_counts: dict[str, int] = Field({}, description="As the file spells them, commonest first.")


def inspect_upload(path: Path, kind: Kind, filename: str | None, columns: Columns) -> Dataset:
    """Read all of a file, and describe it. Raises a PlugatError if it is not of that kind."""
    found: dict[str, object]
    if kind == "synonyms":
        from plugat_attacks.edits.synonyms import load_synonyms

        try:
            found = {"rows": len(load_synonyms(path).vocabulary())}
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the upload")) from None
    else:
        found = {**vars(describe(path, columns=columns)), "column_roles": columns}
    given = {"dataset_id": new_id(), "kind": kind, "filename": filename, "created_at": now()}
    return Dataset.model_validate({**given, "bytes": path.stat().st_size, **found})


def check_examples(path: Path, task: "Task", columns: Columns, keep: tuple[str, ...]) -> LabelCounts:
    """Raise the error that a job would meet in this file."""
    return Counter(example.labels for example in read_examples(path, task, columns=columns, keep=keep))


class Datasets:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, draft: Path, dataset: Dataset) -> None:
        """`draft` is a scratch folder that holds the file."""
        (draft / "dataset.json").write_text(dataset.model_dump_json(), encoding="utf-8")
        self._store.claim_folder(draft, self._store.datasets / dataset.dataset_id)

    def all(self) -> list[Dataset]:
        """Newest first."""
        found = []
        for folder in self._store.datasets.iterdir():
            with suppress(UnavailableError):  # one damaged description must not hide the rest
                found.append(self._find(folder.name))
        return sorted(filter(None, found), key=lambda dataset: dataset.created_at, reverse=True)

    def get(self, dataset_id: str) -> Dataset:
        if (dataset := self._find(dataset_id)) is None:
            raise NotFoundError(f"There is no data set {dataset_id}.")
        return dataset

    def lend(self, dataset_id: str, kind: Kind, to: Path) -> Dataset:
        """Give a job its own link to the file, so that deleting the data set cannot harm the job."""
        dataset = self.get(dataset_id)
        if dataset.kind != kind:
            raise InputError(f"The data set {dataset_id} was uploaded as {dataset.kind}, not as {kind}.")
        try:
            to.hardlink_to(self._store.datasets / dataset_id / FILE)
        except FileNotFoundError:
            raise NotFoundError(f"The data set {dataset_id} was deleted.") from None
        return dataset

    def delete(self, dataset_id: str) -> None:
        with suppress(UnavailableError):  # a damaged one can be deleted too
            self.get(dataset_id)
        self._store.remove_folder(self._store.datasets / dataset_id)

    def _find(self, dataset_id: str) -> Dataset | None:
        if not re.fullmatch(ID, dataset_id):
            return None
        return self._store.read(self._store.datasets / dataset_id / "dataset.json", Dataset)
