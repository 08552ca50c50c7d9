"""Receiving a file: as the request's body, or as the one file of a form."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from anyio import BrokenWorkerProcess, open_file, to_process, to_thread
from fastapi import Request
from starlette.datastructures import UploadFile

from plugat.errors import InputError
from plugat_service.api.access import limited
from plugat_service.config import WorkerConfig
from plugat_service.threads import at_priority

Result = TypeVar("Result")

_BYTES = {"type": "string", "format": "binary"}
FILE_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {
            "application/octet-stream": {"schema": _BYTES},
            "multipart/form-data": {
                "schema": {"type": "object", "properties": {"file": _BYTES}, "required": ["file"]}
            },
        },
    }
}


async def receive_file(request: Request, path: Path, *, limit: str) -> str | None:
    """Stream the upload to `path`, within that setting of the limits. Returns a form's name for it."""
    request, name = limited(request, limit), None
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        async with request.form(max_files=1, max_fields=0) as form:
            upload = next(iter(form.values()), None)
            if not isinstance(upload, UploadFile):
                raise InputError("The form has no file.")
            with path.open("wb") as copy:
                await to_thread.run_sync(shutil.copyfileobj, upload.file, copy)
            name = upload.filename
    else:
        async with await open_file(path, "wb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
    if path.stat().st_size == 0:
        raise InputError("The upload is empty. Send the file as the body: curl --data-binary @FILE.")
    return name


async def apart(running: WorkerConfig, function: Callable[..., Result], *arguments: Any) -> Result:
    """Run in another process, at a job's priority: here, a large file would hold up predictions."""
    try:
        return await to_process.run_sync(at_priority, os.nice(0) + running.job_nice, function, *arguments)
    except BrokenWorkerProcess:
        raise InputError(
            "Reading the file ended the process that read it. Memory may have run out."
        ) from None
