"""Reading a request's body, within limits that keep one request from holding up the others."""

import asyncio
import codecs
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

import pydantic_core
from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import Message

from plugat.errors import InputError, PlugatError
from plugat_service.config import MB, Limits
from plugat_service.errors import StalledError, TooLargeError, UnavailableError

Result = TypeVar("Result")

_MAX_FIELDS = 200  # each unknown field would become an error object
_VALUES_OF_A_TEXT = 4  # that a request may have, for each of --max-texts


@dataclass(frozen=True)
class BodyLimits:
    """For one kind of route. Each value in a body is validated on the event loop, so they are counted."""

    setting: str = "max_body_mb"  # the field of Limits that bounds its size
    in_memory: int = 16  # all such bodies together may take this many times that size
    values: int = 10_000  # in all its lists and objects, beside those of its texts
    too_many: type[PlugatError] = TooLargeError
    # Fields that are not counted. Their validation must stop at the first fault.
    tables: tuple[str, ...] = ()


def limited(request: Request, setting: str, *, on_bytes: Callable[[int], None] | None = None) -> Request:
    """The same request, whose body now fails if it stalls or passes `setting`, a field of Limits."""
    limits: Limits = request.app.state.service.config.limits
    megabytes, received = getattr(limits, setting), 0

    def check(size: int) -> None:
        if size > megabytes * MB:
            flag = "--" + setting.replace("_", "-")
            raise TooLargeError(f"The body is larger than the limit of {megabytes} MB ({flag}).")

    async def receive() -> Message:
        nonlocal received
        try:
            async with asyncio.timeout(limits.stall_s):
                message = await request.receive()
        except TimeoutError:
            raise StalledError(f"The body stopped for over {limits.stall_s:g} seconds (--stall-s).") from None
        received += len(message.get("body", b""))
        check(received)
        if on_bytes:
            on_bytes(received)
        return message

    check(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


async def until_hang_up(request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """Await the work, and cancel it if the client hangs up. The request's body must have been received."""
    task = asyncio.create_task(work)
    hang_up = asyncio.ensure_future(request.receive())  # after the body, the only message is a disconnect
    hang_up.add_done_callback(lambda _: task.cancel())
    try:
        return await task
    except asyncio.CancelledError:
        if hang_up.done():
            raise ClientDisconnect from None
        # Only the server cancels a request, when --drain-s has run out.
        raise UnavailableError("The service is shutting down. Try again.") from None
    finally:
        hang_up.cancel()


class Parsed(Request):
    """A request whose body is read as JSON whatever its Content-Type, since `curl -d` calls it a form."""

    def __init__(self, request: Request, body: bytes, own: BodyLimits) -> None:
        headers = [(name, value) for name, value in request.scope["headers"] if name != b"content-type"]
        scope = {**request.scope, "headers": [*headers, (b"content-type", b"application/json")]}
        super().__init__(scope, request.receive)
        self._raw = body
        self._value = _parse(body, own, request.app.state.service.config.limits) if body else None

    async def body(self) -> bytes:
        return self._raw

    async def json(self) -> Any:
        return self._value


def _parse(body: bytes, own: BodyLimits, limits: Limits) -> Any:
    # Each value takes memory to parse. Only strings, such as pictures, may make a body larger than usual.
    usual_bytes = limits.max_body_mb * MB
    if len(body) > usual_bytes and sum(map(body.count, b",[{")) > usual_bytes // 2:
        raise TooLargeError(f"Only pictures and files may take a body past {limits.max_body_mb} MB.")
    try:
        # Unlike the json module, it bounds the depth, and refuses NaN and lone surrogates.
        text = body.removeprefix(codecs.BOM_UTF8)
        document = pydantic_core.from_json(text, allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise InputError(f"The body is not valid JSON in UTF-8: {error}.") from None
    if isinstance(document, dict):
        if len(document) > _MAX_FIELDS:
            raise InputError(f"The body has {len(document):,} fields. No request has over {_MAX_FIELDS}.")
        counted = [value for name, value in document.items() if name not in own.tables]
        if _has_more_values(counted, most := own.values + _VALUES_OF_A_TEXT * limits.max_texts):
            raise own.too_many(
                f"The body's lists and objects hold over {most:,} values. "
                f"A request may have {limits.max_texts:,} texts (--max-texts)."
            )
    return document


def _has_more_values(values: list[Any], most: int) -> bool:
    """At any depth. It stops as soon as it knows."""
    unseen, count = list(values), 0
    while unseen:
        if isinstance(value := unseen.pop(), (list, dict)):
            if (count := count + len(value)) > most:
                return True
            unseen += value.values() if isinstance(value, dict) else value
    return False
