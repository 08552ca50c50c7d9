"""What a request must pass before its route sees it: the key first, then the limits on its body.

This is a route class and not a dependency, because FastAPI reads a whole body before its dependencies.
"""

import asyncio
import codecs
import hmac
from collections.abc import Callable, Coroutine
from typing import Any

import pydantic_core
from fastapi import APIRouter, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import Message

from plugat.errors import InputError
from plugat_service.api import problems
from plugat_service.config import MB
from plugat_service.errors import (
    ForbiddenError,
    OverloadedError,
    StalledError,
    TooLargeError,
    UnauthorizedError,
)
from plugat_service.service import Service

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_BODIES_IN_MEMORY = 16  # all bodies together may take this many times --max-body-mb
_MAX_FIELDS = 200  # each unknown field would become an error object, which takes time on the event loop
_SMALL_BODY = 64 * 1024  # always let in, so that large bodies cannot shut out ordinary requests


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def is_admin(request: Request) -> bool:
    return _holds(request, service_of(request).admin_key)


def _is_moderator(request: Request) -> bool:
    key = service_of(request).config.moderator_key
    return bool(key and _holds(request, key))


def _holds(request: Request, key: str) -> bool:
    expected = key.strip().encode()  # a secret that was made from a file often ends in a newline
    return hmac.compare_digest(request.state.key, expected)


def limited(request: Request, setting: str, *, on_bytes: Callable[[int], None] | None = None) -> Request:
    """The same request, whose body now fails if it stalls or passes `setting`, a field of Limits."""
    limits = service_of(request).config.limits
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


class _Parsed(Request):
    """A request whose body is read as JSON whatever its Content-Type, since `curl -d` calls it a form."""

    def __init__(self, request: Request, body: bytes) -> None:
        headers = [(name, value) for name, value in request.scope["headers"] if name != b"content-type"]
        scope = {**request.scope, "headers": [*headers, (b"content-type", b"application/json")]}
        super().__init__(scope, request.receive)
        self._raw = body
        try:
            # Unlike the json module, it bounds the depth, and refuses NaN and lone surrogates.
            text = body.removeprefix(codecs.BOM_UTF8)
            self._value = (
                pydantic_core.from_json(text, allow_inf_nan=False, cache_strings=False) if body else None
            )
        except ValueError as error:
            raise InputError(f"The body is not valid JSON in UTF-8: {error}.") from None
        if isinstance(self._value, dict) and len(self._value) > _MAX_FIELDS:
            raise InputError(f"The body has {len(self._value):,} fields. No request has over {_MAX_FIELDS}.")

    async def body(self) -> bytes:
        return self._raw

    async def json(self) -> Any:
        return self._value


class OpenRoute(APIRoute):
    def given_key(self, request: Request) -> bytes:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        return key.encode("latin-1") if scheme.lower() == "bearer" else b""

    def admit(self, request: Request) -> None:
        """Raise UnauthorizedError unless the request has the key that this kind of route needs."""

    def refuse(self, status: int, detail: str) -> Response:
        """An error, in the form that this route's clients expect."""
        return problems.problem(status, detail)

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            state, held = request.app.state, 0

            def hold(size: int) -> None:
                nonlocal held
                state.body_bytes += size - held
                held = size
                most = _BODIES_IN_MEMORY * service_of(request).config.limits.max_body_mb * MB
                if size > _SMALL_BODY and state.body_bytes > most:
                    raise OverloadedError("Too many large requests are in progress. Try again.")

            try:
                request.state.key = self.given_key(request).strip()
                self.admit(request)
                if self.body_field is None:
                    return await handle(request)
                body = await limited(request, "max_body_mb", on_bytes=hold).body()
                return await handle(_Parsed(request, body))
            except Exception as error:
                status, detail = problems.explain(error)
                # An error from a task refers to that task through its traceback. The cycle would keep the
                # body in memory until a full collection, so a flood of refusals would fill the memory.
                error.__traceback__ = None
                return self.refuse(status, detail)
            finally:
                state.body_bytes -= held

        return checked


class PredictRoute(OpenRoute):
    def admit(self, request: Request) -> None:
        key = service_of(request).config.predict_key
        if key and not (_holds(request, key) or is_admin(request)):
            raise UnauthorizedError("This needs the header `Authorization: Bearer` with the predict key.")


class ModeratorRoute(OpenRoute):
    def admit(self, request: Request) -> None:
        if not (_is_moderator(request) or is_admin(request)):
            raise UnauthorizedError(
                "This needs the header `Authorization: Bearer` with the moderator key or the admin key."
            )


class AdminRoute(OpenRoute):
    def admit(self, request: Request) -> None:
        if _is_moderator(request):
            raise ForbiddenError("The moderator key only takes texts to review, and gives verdicts.")
        if not is_admin(request):
            raise UnauthorizedError(
                "This needs the header `Authorization: Bearer` with the admin key: PLUGAT_ADMIN_KEY, "
                "or else the file admin-key in the store."
            )


def admin_router(tag: str) -> APIRouter:
    documented = Security(HTTPBearer(scheme_name="admin key", auto_error=False))  # AdminRoute enforces it
    return APIRouter(
        route_class=AdminRoute, tags=[tag], dependencies=[documented], responses=problems.RESPONSES
    )


def moderator_router(tag: str) -> APIRouter:
    names = ("admin key", "moderator key")  # ModeratorRoute enforces them
    documented = [Security(HTTPBearer(scheme_name=name, auto_error=False)) for name in names]
    return APIRouter(
        route_class=ModeratorRoute, tags=[tag], dependencies=documented, responses=problems.RESPONSES
    )


# For routes that are open unless a predict key is set.
PREDICT_SECURITY: dict[str, Any] = {"security": [{}, {"admin key": []}, {"predict key": []}]}
