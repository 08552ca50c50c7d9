"""The ASGI application: its routes, and the id, log line and timing that every request gets."""

import asyncio
import re
import secrets
import time
from collections import Counter
from importlib.metadata import version
from typing import get_args

from fastapi import FastAPI, Request, Response
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plugat_service.api import analysis, console, datasets, jobs, plugins, predict, probes, problems, reviews
from plugat_service.api.protocols import hugging_face, litellm, openai, perspective, tei
from plugat_service.api.protocols.chats import JudgedMessages
from plugat_service.logs import log, request_id
from plugat_service.metrics import Metrics
from plugat_service.service import KeyName, Service

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_POLLED = ("/health", "/ready", "/metrics")


def create_app(service: Service) -> ASGIApp:
    app = FastAPI(
        title="plugat",
        version=version("plugat"),
        description="A frozen text classifier, served with plugins that harden it.",
        docs_url=None,  # both pages would load their scripts from another host
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.body_bytes = service, Counter[str]()
    app.state.analysis_turn = asyncio.Lock()
    app.state.judged_messages = JudgedMessages()
    protocols = (tei, hugging_face, openai, litellm, perspective)
    for module in (predict, *protocols, analysis, plugins, datasets, jobs, reviews, probes, console):
        app.include_router(module.router)
    for router in (reviews.admin, perspective.feedback, probes.keyed):
        app.include_router(router)

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        response = problems.problem(error.status_code, f"{error.detail}. /openapi.json lists the routes.")
        response.headers.update(error.headers or {})
        return response

    bearer = {"type": "http", "scheme": "bearer"}
    app.openapi()["components"]["securitySchemes"] = dict.fromkeys(get_args(KeyName), bearer)
    return _Observed(app, service.metrics)


class _Observed:
    """Gives each request an id, a log line and a timing."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), problems.CLIENT_GONE
        given = Headers(scope=scope).get("x-request-id", "")
        identity = given if re.fullmatch(r"[A-Za-z0-9._-]{8,64}", given) else secrets.token_hex(8)
        request_id.set(identity)
        state = scope.setdefault("state", {})

        async def tag(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                ours = [(b"x-request-id", identity.encode()), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message.get("headers", ()), *ours]
            await send(message)

        try:
            await self.app(scope, receive, tag)
        finally:
            seconds = time.perf_counter() - started
            # The route's pattern, never the path: that is the caller's text, and has no bound as a label.
            route = getattr(scope.get("route"), "path", "other")
            method = scope["method"] if scope["method"] in _METHODS else "other"
            self._metrics.request_seconds.labels(method, route, status).observe(seconds)
            if status != 200 or route not in _POLLED:
                ms = round(1000 * seconds, 1)
                log("request", method=method, route=route, status=status, ms=ms, **state.get("logged", {}))
