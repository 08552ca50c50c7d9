"""POST /predict."""

import asyncio
from typing import Self

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from plugat.errors import InputError
from plugat_service.api import problems
from plugat_service.api.access import PREDICT_SECURITY, PredictRoute, is_admin, service_of
from plugat_service.serving.batcher import Query
from plugat_service.serving.predictor import Answer

router = APIRouter(route_class=PredictRoute, tags=["predict"], responses=problems.RESPONSES)

_SCORES = ("score", "scores", "logits")


class PredictRequest(BaseModel):
    """Give `text` or `texts`."""

    # A misspelt plugin_id must not fall back to the base model, so unknown fields are refused.
    model_config = ConfigDict(
        strict=True, extra="forbid", json_schema_extra={"examples": [{"text": "a gre4t film"}]}
    )

    text: str | None = None
    texts: list[str] | None = Field(None, min_length=1, fail_fast=True)
    text_pair: str | None = None
    text_pairs: list[str | None] | None = Field(None, fail_fast=True, description="One for each of `texts`.")
    plugin_id: str | None = Field(
        None, min_length=1, description="`reviews@3`, `reviews` (by its rollout) or `base`."
    )
    routing_key: str | None = Field(None, description="Such as a user's id. It keeps its side of a canary.")
    watch: str | None = Field(
        None, description="In a long text, the window that scores this label highest decides."
    )
    truncate: bool = Field(False, description="Read only the first window.")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.text is None) == (self.texts is None):
            raise ValueError("Give either text or texts")
        if (self.text_pair if self.text is None else self.text_pairs) is not None:
            raise ValueError("text_pair goes with text, and text_pairs with texts")
        if self.texts and self.text_pairs is not None and len(self.text_pairs) != len(self.texts):
            raise ValueError(f"There are {len(self.texts)} texts but {len(self.text_pairs)} text_pairs")
        return self

    def query(self) -> Query:
        if self.text is None:
            return Query(self.texts or [], self.text_pairs, self.watch, self.truncate)
        return Query([self.text], [self.text_pair], self.watch, self.truncate)


class Prediction(BaseModel):
    """With `--hide-scores`, only the admin key gets `score`, `scores` and `logits`."""

    label: str
    score: float | None = None
    scores: dict[str, float] | None = Field(None, description="After the plugin's temperature.")
    logits: list[float] | None = None
    labels: list[str] = Field(description="Every label given: any number for a multi-label model, else one.")
    windows: int
    repairs: list[str] = Field(description="The kinds that the guard made.")
    truncated: bool = Field(description="Some of the text went unread, as the request asked.")


class PredictResponse(BaseModel):
    plugin_id: str | None = Field(description="The version that answered, or null for the base model.")
    predictions: list[Prediction]


@router.post("/predict", response_model=PredictResponse, openapi_extra=PREDICT_SECURITY)
async def predict(body: PredictRequest, request: Request) -> Response:
    """Classify texts, with a plugin or with the base model."""
    answered = await answer(request, body.plugin_id, body.query(), routing_key=body.routing_key)
    hidden = _SCORES if hides_scores(request) else ()
    predictions = [
        {name: value for name, value in prediction.to_dict().items() if name not in hidden}
        for prediction in answered.predictions
    ]
    document = {"plugin_id": answered.plugin_id, "predictions": predictions}
    return Response(to_json(document, inf_nan_mode="null"), media_type="application/json")


def with_shortcut(app: FastAPI) -> ASGIApp:
    """The app, with POST /predict taken straight to its gate.

    FastAPI's middleware, routing and dependencies cost as much as all the rest of that request's time on
    the event loop, and the model's threads need the same cores.
    """
    [route] = router.routes
    assert isinstance(route, PredictRoute)
    handle = route.guard(_validate_and_predict)

    async def shortcut(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST" or scope["path"] != route.path:
            return await app(scope, receive, send)
        scope.update(app=app, route=route)
        response = await handle(Request(scope, receive))
        return await response(scope, receive, send)

    return shortcut


async def _validate_and_predict(request: Request) -> Response:
    if not isinstance(fields := await request.json(), dict):
        raise InputError('The body must be a JSON object, such as {"text": "a film"}.')
    try:
        body = PredictRequest.model_validate(fields)
    except ValidationError as error:
        faults = [fault | {"loc": ("body", *fault["loc"])} for fault in error.errors(include_url=False)]
        raise RequestValidationError(faults) from None
    return await predict(body, request)


def hides_scores(request: Request) -> bool:
    return service_of(request).config.hide_scores and not is_admin(request)


async def answer(request: Request, plugin_id: str | None, query: Query, *, routing_key: str | None) -> Answer:
    """Predict, unless the client hangs up first: then the rest of its work is dropped."""
    work = asyncio.create_task(
        service_of(request).predictor.predict(plugin_id, query, routing_key=routing_key)
    )
    hang_up = asyncio.ensure_future(request.receive())  # after the body, the only message is a disconnect
    hang_up.add_done_callback(lambda _: work.cancel())
    try:
        answered = await work
    except asyncio.CancelledError:
        if hang_up.done():
            raise ClientDisconnect from None
        raise
    finally:
        hang_up.cancel()
    request.state.logged = {"plugin_id": answered.plugin_id, "texts": len(query.texts)}
    return answered
