"""What a request must pass before its route sees it: the key first, then the limits on its body.

This is a route class and not a dependency, because FastAPI reads a whole body before its dependencies.
"""

import hmac
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from plugat_service.api import problems
from plugat_service.api.bodies import BodyLimits, Parsed, limited
from plugat_service.config import MB
from plugat_service.errors import ForbiddenError, OverloadedError, UnauthorizedError
from plugat_service.jobs.inputs import KEPT_ROLES
from plugat_service.service import Service

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_SMALL_BODY = 64 * 1024  # always let in, so that large bodies cannot shut out ordinary requests


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def is_admin(request: Request) -> bool:
    return _holds(request, service_of(request).admin_key)


def is_moderator(request: Request) -> bool:
    key = service_of(request).config.moderator_key
    return bool(key and _holds(request, key))


def _holds(request: Request, key: str) -> bool:
    expected = key.strip().encode()  # a secret that was made from a file often ends in a newline
    return hmac.compare_digest(request.state.key, expected)


class OpenRoute(APIRoute):
    body_limits = BodyLimits()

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
            in_memory, held, own = request.app.state.body_bytes, 0, self.body_limits

            def hold(size: int) -> None:
                nonlocal held
                in_memory[own.setting] += size - held
                held = size
                most = own.in_memory * getattr(service_of(request).config.limits, own.setting) * MB
                if size > _SMALL_BODY and in_memory[own.setting] > most:
                    raise OverloadedError("Too many large requests are in progress. Try again.")

            try:
                request.state.key = self.given_key(request).strip()
                self.admit(request)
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


class PredictRoute(OpenRoute):
    def admit(self, request: Request) -> None:
        key = service_of(request).config.predict_key
        if key and not (_holds(request, key) or is_admin(request)):
            raise UnauthorizedError("This needs the header `Authorization: Bearer` with the predict key.")


def require_moderator(request: Request) -> None:
    if not (is_moderator(request) or is_admin(request)):
        raise UnauthorizedError(
            "This needs the header `Authorization: Bearer` with the moderator key or the admin key."
        )


class ModeratorRoute(OpenRoute):
    def admit(self, request: Request) -> None:
        require_moderator(request)


class AdminRoute(OpenRoute):
    body_limits = BodyLimits(tables=("examples", "synonyms", *KEPT_ROLES))

    def admit(self, request: Request) -> None:
        if is_moderator(request):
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
