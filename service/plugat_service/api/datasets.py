"""/datasets."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from plugat.data import Columns
from plugat.data.summary import Preview, preview
from plugat_service.api.access import AdminRoute, ThisService
from plugat_service.api.bodies import limited
from plugat_service.api.uploads import FILE_BODY, read_file, receive_file
from plugat_service.storage.datasets import FILE, DatasetInfo, DatasetKind, inspect_again, inspect_upload

router = APIRouter(route_class=AdminRoute, tags=["datasets"])

MAX_FILENAME = 255
MAX_COLUMN = 200
Column = Annotated[str, Query(max_length=MAX_COLUMN)]
NewColumn = Annotated[str | None, Field(min_length=1, max_length=MAX_COLUMN)]
DRAFT = (
    "Keep a table that cannot be read with these columns, so that others can be chosen. `problem` says why."
)


class ColumnChange(BaseModel, strict=True, extra="forbid"):
    """A column that is left out stays as it is."""

    text_column: NewColumn = None
    label_column: NewColumn = None
    text_pair_column: NewColumn = None
    draft: bool = Field(False, description=DRAFT)


class DatasetList(BaseModel):
    datasets: list[DatasetInfo]


@router.post("/datasets", status_code=201, openapi_extra=FILE_BODY)
async def upload_dataset(
    request: Request,
    service: ThisService,
    kind: DatasetKind = "examples",
    filename: Annotated[str, Query(max_length=MAX_FILENAME, description="A name to show in lists.")] = "",
    text_column: Column = Columns.text,
    label_column: Column = Columns.label,
    text_pair_column: Column = Columns.text_pair,
    draft: Annotated[bool, Query(description=DRAFT)] = False,
) -> DatasetInfo:
    """Upload examples (CSV, TSV, JSON Lines, Parquet or Excel), or synonyms. The content tells the format."""
    columns = Columns(text_column, label_column, text_pair_column)
    with service.store.scratch() as folder:
        in_form = await receive_file(request, folder / FILE, limit="max_dataset_mb")
        shown = (filename or in_form or "")[:MAX_FILENAME] or None
        task = service.model.task
        dataset = await read_file(request, inspect_upload, folder / FILE, kind, shown, columns, task, draft)
        await to_thread.run_sync(service.datasets.add, folder / FILE, dataset)
    return dataset


@router.get("/datasets")
def list_datasets(service: ThisService) -> DatasetList:
    """Newest first."""
    return DatasetList(datasets=service.datasets.all())


@router.get("/datasets/{dataset_id}")
def get_dataset(dataset_id: str, service: ThisService) -> DatasetInfo:
    return service.datasets.get(dataset_id)


@router.get("/datasets/{dataset_id}/preview")
async def preview_dataset(dataset_id: str, request: Request, service: ThisService) -> Preview:
    """The headings of a file of examples, and the start of each cell in its first rows."""
    await limited(request, "max_body_mb").body()  # `read_file` takes whatever comes next for a hang-up
    with service.store.scratch() as folder:
        info = await to_thread.run_sync(service.datasets.fetch_to, dataset_id, "examples", folder / FILE)
        return await read_file(request, partial(preview, columns=info.column_roles), folder / FILE)


@router.patch("/datasets/{dataset_id}")
async def change_columns(
    dataset_id: str, body: ColumnChange, request: Request, service: ThisService
) -> DatasetInfo:
    """Read a file of examples again, with other columns. Jobs that were already submitted do not change."""
    with service.store.scratch() as folder:
        info = await to_thread.run_sync(service.datasets.fetch_to, dataset_id, "examples", folder / FILE)
        changes = {role: name for role in vars(Columns()) if (name := getattr(body, f"{role}_column"))}
        columns, task = replace(info.column_roles, **changes), service.model.task
        info = await read_file(request, inspect_again, folder / FILE, info, columns, task, body.draft)
    await to_thread.run_sync(service.datasets.update, info)
    return info


@router.delete("/datasets/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, service: ThisService) -> None:
    """A job that was already given the file keeps it until it ends."""
    service.datasets.delete(dataset_id)
