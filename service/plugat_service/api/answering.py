"""The step from an HTTP request to the predictor, which every protocol's route takes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request, Response

from plugat.errors import InputError
from plugat_service.api.access import is_admin, service_of
from plugat_service.api.bodies import until_hang_up
from plugat_service.rollout import BASE
from plugat_service.service import Service
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.predictor import Sender, Served

MAX_CALLER_CHARS = 256


def sender_of(request: Request, caller: str | None = None) -> Sender:
    """What the key and the headers say. Headers carry what a protocol has no field for.

    `caller` is from the body, if that has such a field.
    """
    in_header = _header(request, "x-caller") or None
    if len(in_header or "") > MAX_CALLER_CHARS:
        raise InputError(f"X-Caller has over {MAX_CALLER_CHARS} characters.")
    if caller and in_header not in (None, caller):  # or erasing one of them would find nothing
        raise InputError("caller and X-Caller differ. Send one of them.")
    return Sender(
        at=request.state.began_at,
        is_admin=is_admin(request),
        caller=caller or in_header,
        routing_key=_header(request, "x-routing-key"),
        # Whatever the header holds but a plain no, since keeping a text by mistake is the greater harm.
        do_not_store=request.headers.get("x-do-not-store", "false").lower() not in ("false", "0"),
    )


def _header(request: Request, name: str) -> str | None:
    """curl and Go send a header in UTF-8. Browsers and Python send Latin-1, which is how it was read."""
    if value := request.headers.get(name):
        with suppress(UnicodeDecodeError):
            return value.encode("latin-1").decode()
    return value


async def predict_for(request: Request, inputs: Inputs, plugin_id: str | None, sender: Sender) -> Served:
    """Predict, unless the client hangs up first: then the rest of its work is dropped."""
    served = await until_hang_up(request, service_of(request).predictor.predict(inputs, plugin_id, sender))
    request.state.logged = {"plugin_id": served.plugin_id, "texts": len(inputs.texts)}
    return served


@dataclass(frozen=True)
class Exchange:
    """A request in another server's protocol, whose response carries plugat's own fields as headers."""

    service: Service
    request: Request
    response: Response
    sender: Sender

    async def predict(self, inputs: Inputs, plugin_id: str | None) -> Served:
        served = await predict_for(self.request, inputs, plugin_id, self.sender)
        self.response.headers["X-Plugin-Id"] = served.plugin_id or BASE
        self.response.headers["X-Truncated"] = str(any(p.truncated for p in served.predictions)).lower()
        self.show_reviews(each.review for each in served.predictions)
        return served

    def show_reviews(self, are_held: Iterable[bool]) -> None:
        self.response.headers["X-Review"] = ",".join(str(is_held).lower() for is_held in are_held)


async def _exchange(request: Request, response: Response) -> Exchange:
    return Exchange(service_of(request), request, response, sender_of(request))


WithHeaders = Annotated[Exchange, Depends(_exchange)]
