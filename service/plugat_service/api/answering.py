"""The step from an HTTP request to the predictor, which every protocol's route takes."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Request, Response
from starlette.requests import ClientDisconnect

from plugat_service.api.access import is_admin, service_of
from plugat_service.errors import UnavailableError
from plugat_service.rollout import BASE
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.predictor import Answer, Sender

MAX_CALLER_CHARS = 256


async def answer(
    request: Request,
    inputs: Inputs,
    plugin_id: str | None,
    *,
    caller: str | None,
    routing_key: str | None,
    do_not_store: bool = False,
) -> Answer:
    """Predict, unless the client hangs up first: then the rest of its work is dropped."""
    # Whatever the header holds but a plain no, since keeping a text by mistake is the greater harm.
    do_not_store |= request.headers.get("x-do-not-store", "false").lower() not in ("false", "0")
    sender = Sender(is_admin(request), caller or None, routing_key, do_not_store)
    work = asyncio.create_task(service_of(request).predictor.predict(inputs, plugin_id, sender))
    hang_up = asyncio.ensure_future(request.receive())  # after the body, the only message is a disconnect
    hang_up.add_done_callback(lambda _: work.cancel())
    try:
        answered = await work
    except asyncio.CancelledError:
        if hang_up.done():
            raise ClientDisconnect from None
        # Only the server cancels a request, when --drain-s has run out.
        raise UnavailableError("The service is shutting down. Try again.") from None
    finally:
        hang_up.cancel()
    request.state.logged = {"plugin_id": answered.plugin_id, "texts": len(inputs.texts)}
    return answered


@dataclass(frozen=True)
class Exchange:
    """A request in another server's protocol. Headers carry what that protocol has no field for."""

    request: Request
    response: Response
    caller: str | None
    routing_key: str | None
    do_not_store: bool = False

    async def answer(self, inputs: Inputs, plugin_id: str | None, *, caller: str | None = None) -> Answer:
        answered = await answer(
            self.request,
            inputs,
            plugin_id,
            caller=caller or self.caller,
            routing_key=self.routing_key,
            do_not_store=self.do_not_store,
        )
        reviews = [_boolean(prediction.review) for prediction in answered.predictions]
        self.response.headers["X-Plugin-Id"] = answered.plugin_id or BASE
        self.response.headers["X-Truncated"] = _boolean(any(p.truncated for p in answered.predictions))
        self.response.headers["X-Review"] = ",".join(reviews)
        return answered


async def _exchange(
    request: Request,
    response: Response,
    caller: Annotated[
        str | None,
        Header(alias="X-Caller", max_length=MAX_CALLER_CHARS, description="As `caller` in /predict."),
    ] = None,
    routing_key: Annotated[
        str | None, Header(alias="X-Routing-Key", description="As `routing_key` in /predict.")
    ] = None,
) -> Exchange:
    return Exchange(request, response, caller, routing_key)


WithHeaders = Annotated[Exchange, Depends(_exchange)]


def _boolean(value: bool) -> str:
    return "true" if value else "false"
