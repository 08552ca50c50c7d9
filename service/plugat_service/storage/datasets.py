"""Uploaded files: examples, and tables of synonyms."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from plugat.data import Columns, describe
from plugat.data.summary import LabelCheck, preview
from plugat.errors import DataError, InputError
from plugat_service.errors import DamagedError, NotFoundError
from plugat_service.storage.store import ID, Store, in_parallel, new_id, now

if TYPE_CHECKING:
    from plugat.task import Task

DatasetKind = Literal["examples", "synonyms"]
FILE = "upload"  # messages about a file begin with its name
_INFO = "dataset.json"


class DatasetInfo(BaseModel, frozen=True):
    dataset_id: str
    kind: DatasetKind
    filename: str | None = Field(description="The name that the uploader gave. It is used only for display.")
    created_at: datetime
    bytes: int
    rows: int = Field(description="The number of examples, or of words that have synonyms.")
    format: str | None = None
    columns: tuple[str, ...] = ()
    column_roles: Columns = Field(Columns(), description="The columns that hold the texts and the label.")
    label_counts: dict[str, int] = Field(
        {},
        description="Rows for each label, spelled as in the file but for letter case. The most common "
        "label comes first.",
    )
    labels: LabelCheck | None = Field(
        None,
        description="The labels as the model read them at the upload: rows for each of its own, and the rows "
        "whose label is blank or unknown.",
    )
    problem: str | None = Field(None, description="Why a draft cannot be read with these columns.")


def inspect_upload(
    path: Path, kind: DatasetKind, filename: str | None, columns: Columns, task: "Task", draft: bool
) -> DatasetInfo:
    """Read all of a file, and describe it. Raises a PlugatError if it is not of that kind."""
    found = _synonyms(path) if kind == "synonyms" else _examples(path, columns, task, draft)
    given = {"dataset_id": new_id(), "kind": kind, "filename": filename, "created_at": now()}
    return DatasetInfo.model_validate({**given, "bytes": path.stat().st_size, **found})


def inspect_again(path: Path, info: DatasetInfo, columns: Columns, task: "Task", draft: bool) -> DatasetInfo:
    """The same data set, read with other columns."""
    found = inspect_upload(path, info.kind, info.filename, columns, task, draft)
    return found.model_copy(update={"dataset_id": info.dataset_id, "created_at": info.created_at})


def _synonyms(path: Path) -> dict[str, object]:
    from plugat_attacks.edits.synonyms import load_synonyms

    try:
        return {"rows": len(load_synonyms(path).vocabulary())}
    except InputError as error:
        raise InputError(str(error).replace(str(path), "the upload")) from None


def _examples(path: Path, columns: Columns, task: "Task", draft: bool) -> dict[str, object]:
    try:
        return {**vars(describe(path, columns=columns, task=task)), "column_roles": columns}
    except DataError as error:
        if not draft or not (table := preview(path, columns=columns)).columns:
            raise
        found = {"format": table.format, "columns": table.columns, "rows": 0}
        return {**found, "column_roles": columns, "problem": str(error)}


class Datasets:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, file: Path, info: DatasetInfo) -> None:
        self._store.keys.put(_key(info.dataset_id, FILE), file)
        self._store.write(_key(info.dataset_id, _INFO), info)

    def update(self, info: DatasetInfo) -> None:
        self.get(info.dataset_id)  # it may have been deleted while it was read
        self._store.write(_key(info.dataset_id, _INFO), info)

    def all(self) -> list[DatasetInfo]:
        """Newest first. One damaged description does not hide the rest."""
        keys = [_key(name, _INFO) for name in self._store.keys.folders("datasets/") if re.fullmatch(ID, name)]
        found = in_parallel(lambda key: self._store.read_if_sound(key, DatasetInfo), keys)
        return sorted(filter(None, found), key=lambda info: info.created_at, reverse=True)

    def get(self, dataset_id: str) -> DatasetInfo:
        if re.fullmatch(ID, dataset_id) and (info := self._store.read(_key(dataset_id, _INFO), DatasetInfo)):
            return info
        raise NotFoundError(f"There is no data set {dataset_id}.")

    def fetch_to(self, dataset_id: str, kind: DatasetKind, path: Path) -> DatasetInfo:
        """Put the data set's file at a local path."""
        info = self.get(dataset_id)
        if info.kind != kind:
            raise InputError(f"The data set {dataset_id} was uploaded as {info.kind}, not as {kind}.")
        if not self._store.keys.fetch_to(_key(dataset_id, FILE), path):
            raise NotFoundError(f"The file of the data set {dataset_id} is no longer in the store.")
        return info

    def delete(self, dataset_id: str) -> None:
        with suppress(DamagedError):  # a damaged one can be deleted too
            self.get(dataset_id)
        self._store.keys.delete(_key(dataset_id, _INFO))
        self._store.remove(_key(dataset_id, ""))

    def tidy(self) -> None:
        self._store.sweep("datasets/", described_by=_INFO)


def _key(dataset_id: str, name: str) -> str:
    return f"datasets/{dataset_id}/{name}"
