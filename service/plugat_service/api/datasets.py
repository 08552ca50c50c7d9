"""/datasets."""

from typing import Annotated

from anyio import to_thread
from fastapi import Query, Request
from pydantic import BaseModel

from plugat.data import Columns
from plugat_service.api.access import admin_router, service_of
from plugat_service.api.uploads import FILE_BODY, read_file, receive_file
from plugat_service.storage.datasets import FILE, DatasetInfo, DatasetKind, inspect_upload

router = admin_router("datasets")

MAX_FILENAME = 255
Column = Annotated[str, Query(max_length=200)]


class DatasetList(BaseModel):
    datasets: list[DatasetInfo]


@router.post("/datasets", status_code=201, openapi_extra=FILE_BODY)
async def upload_dataset(
    request: Request,
    kind: DatasetKind = "examples",
    filename: Annotated[str, Query(max_length=MAX_FILENAME, description="A name to show in lists.")] = "",
    text_column: Column = Columns.text,
    label_column: Column = Columns.label,
    text_pair_column: Column = Columns.text_pair,
) -> DatasetInfo:
    """Upload examples (CSV, TSV, JSON Lines, Parquet or Excel), or synonyms. The content tells the format."""
    service = service_of(request)
    columns = Columns(text_column, label_column, text_pair_column)
    with service.store.scratch() as folder:
        in_form = await receive_file(request, folder / FILE, limit="max_dataset_mb")
        shown = (filename or in_form or "")[:MAX_FILENAME] or None
        dataset = await read_file(request, inspect_upload, folder / FILE, kind, shown, columns)
        await to_thread.run_sync(service.datasets.add, folder / FILE, dataset)
    return dataset


@router.get("/datasets")
def list_datasets(request: Request) -> DatasetList:
    """Newest first."""
    return DatasetList(datasets=service_of(request).datasets.all())


@router.get("/datasets/{dataset_id}")
def get_dataset(dataset_id: str, request: Request) -> DatasetInfo:
    return service_of(request).datasets.get(dataset_id)


@router.delete("/datasets/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, request: Request) -> None:
    """A job that was already given the file keeps it until it ends."""
    service_of(request).datasets.delete(dataset_id)
