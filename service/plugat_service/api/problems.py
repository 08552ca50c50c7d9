"""Every error as an RFC 9457 problem document."""

import logging
from functools import cache
from http import HTTPStatus
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from plugat.errors import IncompatiblePluginError, ModelError, PlugatError
from plugat_service.errors import DISK_FULL, ServiceError, is_disk_full
from plugat_service.logs import log, request_id

MEDIA_TYPE = "application/problem+json"
CLIENT_GONE = 499  # nginx's code. Only the log and the metrics ever see it.
# Google's Python client fails to parse a challenge that has no realm.
HEADERS = {401: {"WWW-Authenticate": 'Bearer realm="plugat"'}, 429: {"Retry-After": "1"}}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="One line that names the cause.")
    request_id: str | None = Field(description="As in the log, and in the X-Request-ID header.")


@cache
def documented(model: type[BaseModel] | None) -> dict[int | str, dict[str, Any]]:
    """A route's error responses, for OpenAPI. `model` is another protocol's error body."""
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    more = {"model": model} if model else {}
    return {
        "4XX": {"description": "The request was refused.", "content": content, **more},
        "5XX": {"description": "The service or its store failed.", "content": content, **more},
    }


def explain(error: Exception) -> tuple[int, str]:
    """An error's status, and what the caller is told."""
    if is_disk_full(error):
        log("the store's disk is full", level=logging.ERROR)
        return 507, DISK_FULL
    match error:
        case ServiceError():
            return error.status, str(error)
        case IncompatiblePluginError():
            return 409, str(error)
        case ModelError():  # such as logits that are not finite
            log("the model failed", level=logging.ERROR, error=error)
            return 500, str(error)
        case PlugatError():
            return 422, str(error)
        case RequestValidationError():
            return 422, _invalid(error)
        case HTTPException():
            return error.status_code, error.detail
        case ClientDisconnect():
            return CLIENT_GONE, "The client hung up."
    log("request failed", level=logging.ERROR, error=error)
    if isinstance(error, OSError):
        return 503, f"The store cannot be used: {error.strerror}."
    return 500, "This is a fault in plugat. The log has its traceback, under this request's id."


def problem(status: int, detail: str) -> Response:
    title = "Client Closed Request" if status == CLIENT_GONE else HTTPStatus(status).phrase
    document = Problem(title=title, status=status, detail=detail, request_id=request_id.get())
    return Response(document.model_dump_json(), status, HEADERS.get(status), MEDIA_TYPE)


def _invalid(error: RequestValidationError) -> str:
    """FastAPI's own answer would send each rejected value back, however large."""
    faults = []
    for fault in error.errors()[:3]:
        if fault["loc"] == ("body",) and fault["type"] in ("missing", "model_attributes_type"):
            return "The body must be a JSON object."
        # Where a field can have several types, pydantic adds the type to its path.
        path = [str(part)[:40] for part in fault["loc"][1:] if "[" not in str(part) and part != "str"]
        place = ".".join(path)
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        faults.append(f"{place}: {message}." if place else f"{message}.")
    return " ".join(dict.fromkeys(faults))
