"""Receiving a file, as the request's body or as the one file of a form, and reading it."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from anyio import open_file, to_thread
from fastapi import Request
from starlette.datastructures import UploadFile

from plugat.errors import InputError
from plugat_service.api.access import service_of
from plugat_service.api.bodies import limited, until_hang_up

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
    """Stream the upload to `path`. `limit` is a field of Limits. Returns the file's name in a form."""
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


async def read_file(request: Request, function: Callable[..., Result], path: Path, *more: Any) -> Result:
    """Call `function(path, *more)` in another process, which is killed if the client hangs up."""
    return await until_hang_up(request, service_of(request).readers.run_in_subprocess(function, path, *more))
