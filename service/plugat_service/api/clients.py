"""Two other servers' protocols, so that their clients change only their base URL.

Text Embeddings Inference's is in its router/src/http/types.rs. Hugging Face's is the text-classification
task of `huggingface_hub.InferenceClient`.
"""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from plugat.errors import InputError
from plugat.pipeline import ranked_scores
from plugat_service.api import problems
from plugat_service.api.access import PREDICT_SECURITY, PredictRoute, service_of
from plugat_service.api.predict import answer, hides_scores
from plugat_service.rollout import BASE
from plugat_service.serving.batcher import Query

RoutingKey = Annotated[str | None, Header(alias="X-Routing-Key", description="As `routing_key` in /predict.")]
OneOrPair = Annotated[list[str], Field(min_length=1, max_length=2)]


class Scored(BaseModel):
    score: float
    label: str


class ClientError(BaseModel):
    """TEI's error body. Hugging Face's clients read its `error` too."""

    error: str
    error_type: Literal["Validation", "Overloaded", "Unhealthy", "Backend"]


class _ClientRoute(PredictRoute):
    def refuse(self, status: int, detail: str) -> Response:
        kind = {429: "Overloaded", 503: "Unhealthy"}.get(status, "Validation" if status < 500 else "Backend")
        return JSONResponse({"error": detail, "error_type": kind}, status, problems.HEADERS.get(status))


router = APIRouter(
    route_class=_ClientRoute,
    tags=["existing clients"],
    responses={
        codes: {"model": ClientError, "content": response["content"], "description": response["description"]}
        for codes, response in problems.RESPONSES.items()
    },
)


class TeiRequest(BaseModel, strict=True):
    inputs: str | OneOrPair | Annotated[list[OneOrPair], Field(min_length=1, fail_fast=True)] = Field(
        description='`"a"` is a text, `["a", "b"]` is one pair, and `[["a"], ["b"]]` is a batch.'
    )
    truncate: bool | None = None
    truncation_direction: Literal["Right", "right", "Left", "left"] = "Right"
    raw_scores: bool = False


@router.post("/tei/{plugin_id}/predict", openapi_extra=PREDICT_SECURITY)
async def tei_predict(
    plugin_id: str, body: TeiRequest, request: Request, response: Response, routing_key: RoutingKey = None
) -> list[Scored] | list[list[Scored]]:
    """Text Embeddings Inference's /predict."""
    if body.truncate and body.truncation_direction.lower() == "left":
        raise InputError(
            "Truncating from the left is not offered. Leave truncate out, and all of a text is read."
        )
    inputs: Any = [body.inputs] if isinstance(body.inputs, str) else body.inputs
    batch = isinstance(inputs[0], list)
    rows = inputs if batch else [inputs]
    query = Query(
        [row[0] for row in rows], [row[1] if row[1:] else None for row in rows], truncate=bool(body.truncate)
    )
    rankings = await _rank(
        request, response, plugin_id, query, routing_key, "none" if body.raw_scores else None
    )
    return rankings if batch else rankings[0]


@router.get("/tei/{plugin_id}/health", response_class=Response, openapi_extra=PREDICT_SECURITY)
async def tei_health(plugin_id: str, request: Request) -> None:
    """200 if the id can be served."""
    await service_of(request).predictor.prepare(plugin_id)


class HfPair(BaseModel, strict=True):
    text: str
    text_pair: str | None = None


class HfParameters(BaseModel, strict=True):
    top_k: int | None = Field(default=None, ge=1)
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None
    truncation: bool = False


class HfRequest(BaseModel, strict=True):
    inputs: str | HfPair | Annotated[list[str | HfPair], Field(min_length=1, fail_fast=True)]
    parameters: HfParameters | None = None


@router.post("/hf/{plugin_id}", openapi_extra=PREDICT_SECURITY)
async def hf_text_classification(
    plugin_id: str, body: HfRequest, request: Request, response: Response, routing_key: RoutingKey = None
) -> list[list[Scored]]:
    """Hugging Face's text classification: a list of labels for each input, even for one."""
    parameters = body.parameters or HfParameters()
    inputs = body.inputs if isinstance(body.inputs, list) else [body.inputs]
    query = Query(
        [each if isinstance(each, str) else each.text for each in inputs],
        [None if isinstance(each, str) else each.text_pair for each in inputs],
        truncate=parameters.truncation,
    )
    function = parameters.function_to_apply or ("none" if service_of(request).model.regression else None)
    rankings = await _rank(request, response, plugin_id, query, routing_key, function)
    return [ranking[: parameters.top_k] for ranking in rankings]


async def _rank(
    request: Request,
    response: Response,
    plugin_id: str,
    query: Query,
    routing_key: str | None,
    function: str | None,
) -> list[list[Scored]]:
    answered = await answer(request, plugin_id, query, routing_key=routing_key)
    # These protocols have no field for either.
    response.headers["X-Plugin-Id"] = answered.plugin_id or BASE
    response.headers["X-Truncated"] = str(any(p.truncated for p in answered.predictions)).lower()
    task = service_of(request).model.task_for(answered.plugin)
    if hides_scores(request):
        # In the head's order, since even the order of the labels not given tells an attacker something.
        given = [
            [Scored(label=label, score=label in p.labels) for label in task.labels[-task.outputs :]]
            for p in answered.predictions
        ]
        return [sorted(row, key=lambda scored: -scored.score) for row in given]
    return [
        [Scored(**each) for each in ranked_scores(p, task, function=function)] for p in answered.predictions
    ]
