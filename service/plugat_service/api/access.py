"""What a request must pass before its route sees it: the key first, then the limits on its body.

This is a route class and not a dependency, because FastAPI reads a whole body before its dependencies.
"""

import hmac
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from plugat_service.api import problems
from plugat_service.api.bodies import BodyLimits, Parsed, limited
from plugat_service.config import MB
from plugat_service.errors import ForbiddenError, OverloadedError, UnauthorizedError
from plugat_service.jobs.inputs import KEPT_ROLES
from plugat_service.service import KeyName, Service
from plugat_service.storage.store import now

_SMALL_BODY = 64 * 1024  # always let in, so that large bodies cannot shut out ordinary requests
_SENDERS_HEADERS = {
    "X-Caller": "Who wrote the text, for probing and erasing.",
    "X-Routing-Key": "The same key stays on the same side of a canary.",
    "X-Do-Not-Store": "Unless it is `false` or `0`, the text is not kept.",
}


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _service(request: Request) -> Service:
    """FastAPI would call `service_of` itself in a thread."""
    return service_of(request)


ThisService = Annotated[Service, Depends(_service)]


def is_admin(request: Request) -> bool:
    return bool(request.state.key_name == "admin key")


class OpenRoute(APIRoute):
    """A subclass says which keys open its routes, and the form of its errors. /openapi.json follows that."""

    keys: tuple[KeyName, ...] = ()
    where_to_find_key = ""  # the end of a 401's message
    error_model: type[BaseModel] | None = None  # what `refuse` sends, if it is another protocol's body
    body_limits = BodyLimits()

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["responses"] = problems.documented(self.error_model) | (options.get("responses") or {})
        security: list[dict[str, list[str]]] = [{name: []} for name in self.keys]
        if "predict key" in self.keys:
            security.append({})  # no key is needed unless one is set
        if security:
            options["openapi_extra"] = {"security": security, **(options.get("openapi_extra") or {})}
        super().__init__(*arguments, **options)

    def given_key(self, request: Request) -> bytes:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        return key.encode("latin-1") if scheme.lower() == "bearer" else b""

    def refuse(self, status: int, detail: str) -> Response:
        """An error, in the form that this route's clients expect."""
        return problems.problem(status, detail)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            in_memory, held, own = request.app.state.body_bytes, 0, self.body_limits

            def hold(size: int) -> None:
                nonlocal held
                in_memory[own.setting] += size - held
                held = size
                most = own.in_memory * getattr(service_of(request).config.limits, own.setting) * MB
                if size > _SMALL_BODY and in_memory[own.setting] > most:
                    raise OverloadedError("Too many large requests are in progress. Try again.")

            try:
                request.state.began_at, request.state.key_name = now(), self._admit(request)
                if self.body_field is None:
                    return await handle(request)
                body = await limited(request, own.setting, on_bytes=hold).body()
                return await handle(Parsed(request, body, own))
            except Exception as error:
                status, detail = problems.explain(error)
                # An error from a task refers to that task through its traceback. The cycle would keep the
                # body in memory until a full collection, so a flood of refusals would fill the memory.
                error.__traceback__ = None
                return self.refuse(status, detail)
            finally:
                in_memory[own.setting] -= held

        return checked

    def _admit(self, request: Request) -> KeyName | None:
        """Returns the name of the key that the request has, if it has one."""
        known, given = service_of(request).api_keys, self.given_key(request).strip()
        held = next((name for name, key in known.items() if hmac.compare_digest(given, key.encode())), None)
        is_open = not self.keys or ("predict key" in self.keys and "predict key" not in known)
        if is_open or held in self.keys:
            return held
        if held == "moderator key" and self.keys == AdminRoute.keys:
            raise ForbiddenError("The moderator key only takes texts to review, and gives verdicts.")
        wanted = " or the ".join(self.keys)
        raise UnauthorizedError(
            f"This needs the header `Authorization: Bearer` with the {wanted}{self.where_to_find_key}."
        )


class PredictRoute(OpenRoute):
    keys: tuple[KeyName, ...] = ("predict key", "admin key")

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if "POST" in options["methods"]:
            headers = [
                {"name": name, "in": "header", "description": meaning, "schema": {"type": "string"}}
                for name, meaning in _SENDERS_HEADERS.items()
            ]
            options["openapi_extra"] = {"parameters": headers}
        super().__init__(*arguments, **options)


class ModeratorRoute(OpenRoute):
    keys = ("moderator key", "admin key")


class AdminRoute(OpenRoute):
    keys = ("admin key",)
    where_to_find_key = ": PLUGAT_ADMIN_KEY, or else the file admin-key in the store"
    body_limits = BodyLimits(tables=("examples", "synonyms", *KEPT_ROLES))
