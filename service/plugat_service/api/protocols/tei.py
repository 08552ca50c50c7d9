"""Text Embeddings Inference (TEI), as it serves a classifier. See router/src/http/ in its source."""

from importlib.metadata import version
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import BaseModel, Field

from plugat.errors import InputError
from plugat_service.api.access import PREDICT_SECURITY, service_of
from plugat_service.api.answering import WithHeaders
from plugat_service.api.protocols.rankings import LabelScore, rank, ranking_router
from plugat_service.serving.inputs import Inputs

router = ranking_router()

OneOrPair = Annotated[list[str], Field(min_length=1, max_length=2)]


class TeiRequest(BaseModel, strict=True):
    inputs: str | OneOrPair | Annotated[list[OneOrPair], Field(min_length=1, fail_fast=True)] = Field(
        description='`"a"` is a text, `["a", "b"]` is one pair, and `[["a"], ["b"]]` is a batch.'
    )
    truncate: bool | None = Field(None, description="Read only the start. A filter's plugin reads all.")
    truncation_direction: Literal["Right", "right", "Left", "left"] = "Right"
    raw_scores: bool = False


class TeiLabels(BaseModel):
    id2label: dict[str, str]
    label2id: dict[str, int]


class TeiModelType(BaseModel):
    classifier: TeiLabels


class TeiInfo(BaseModel, protected_namespaces=()):
    model_id: str
    model_sha: str = Field(description="plugat's fingerprint of the model.")
    model_dtype: str
    model_type: TeiModelType
    max_concurrent_requests: int = Field(description="The limit is on tokens. This is for short requests.")
    max_input_length: int = Field(description="Tokens in one window. A longer text is read in several.")
    max_batch_tokens: int
    max_batch_requests: None = None
    max_client_batch_size: int
    auto_truncate: Literal[False] = False
    tokenization_workers: int
    version: str = Field(description="plugat's.")
    sha: None = None
    docker_label: None = None


async def tei_predict(
    plugin_id: str, body: TeiRequest, exchange: WithHeaders
) -> list[LabelScore] | list[list[LabelScore]]:
    """Text Embeddings Inference's /predict."""
    if body.truncate and body.truncation_direction.lower() == "left":
        raise InputError(
            "Truncating from the left is not offered. Leave truncate out, and all of a text is read."
        )
    given: Any = [body.inputs] if isinstance(body.inputs, str) else body.inputs
    is_batch = isinstance(given[0], list)
    rows = given if is_batch else [given]
    inputs = Inputs(
        [row[0] for row in rows], [row[1] if row[1:] else None for row in rows], truncate=bool(body.truncate)
    )
    rankings = await rank(exchange, inputs, plugin_id, "none" if body.raw_scores else None)
    return rankings if is_batch else rankings[0]


async def tei_health(plugin_id: str, request: Request) -> None:
    """200 if the id can be served."""
    service_of(request).scheduler.check_device()
    await service_of(request).router.prepare(plugin_id)


@router.get("/tei/{plugin_id}/info", openapi_extra=PREDICT_SECURITY)
async def tei_info(plugin_id: str, request: Request) -> TeiInfo:
    """Text Embeddings Inference's /info."""
    await tei_health(plugin_id, request)
    service = service_of(request)
    model, lanes = service.model, service.scheduler.lanes
    labels = list(enumerate(model.labels[-model.task.outputs :]))
    return TeiInfo(
        model_id=model.name,
        model_sha=model.fingerprint,
        model_dtype=model.precision,
        model_type=TeiModelType(
            classifier=TeiLabels(
                id2label={str(index): label for index, label in labels},
                label2id={label: index for index, label in labels},
            )
        ),
        max_concurrent_requests=lanes.by_size[0].limit // max(int(lanes.by_size[0].max_size), 1),
        max_input_length=model.max_tokens,
        max_batch_tokens=service.max_batch_tokens,
        max_client_batch_size=service.config.limits.max_texts,
        tokenization_workers=len(lanes.by_size),
        version=version("plugat"),
    )


def _add(method: str, endpoint: Any, main: str, *others: str, **options: Any) -> None:
    """TEI serves each of these under several paths. OpenAPI lists only the main one."""
    for path in (main, *others):
        router.add_api_route(
            f"/tei/{{plugin_id}}{path}",
            endpoint,
            methods=[method],
            include_in_schema=path == main,
            openapi_extra=PREDICT_SECURITY,
            **options,
        )


# /invocations and /ping are the names that SageMaker uses.
_add("POST", tei_predict, "/predict", "/invocations", "/", "")
_add("GET", tei_health, "/health", "/ping", "/", "", response_class=Response)
