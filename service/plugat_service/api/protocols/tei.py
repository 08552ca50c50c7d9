"""Text Embeddings Inference (TEI), as it serves a classifier. See router/src/http/ in its source."""

from importlib.metadata import version
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from plugat.errors import InputError
from plugat_service.api.access import ThisService
from plugat_service.api.answering import WithHeaders
from plugat_service.api.protocols.rankings import LabelScore, RankingRoute, rank
from plugat_service.serving.inputs import Inputs

router = APIRouter(route_class=RankingRoute, tags=["existing clients"])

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


class TeiInfo(BaseModel, protected_namespaces=()):
    model_id: str
    model_sha: str = Field(description="plugat's fingerprint of the model.")
    model_dtype: str
    model_type: dict[Literal["classifier"], TeiLabels]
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


@router.post("/tei/{plugin_id}/predict")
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


@router.get("/tei/{plugin_id}/health", response_class=Response)
async def tei_health(plugin_id: str, service: ThisService) -> None:
    """200 if the id can be served."""
    service.scheduler.check_device()
    await service.router.prepare(plugin_id)


@router.get("/tei/{plugin_id}/info")
async def tei_info(plugin_id: str, service: ThisService) -> TeiInfo:
    """Text Embeddings Inference's /info."""
    await tei_health(plugin_id, service)
    model, lanes = service.model, service.scheduler.lanes
    label2id = {label: index for index, label in enumerate(model.labels[-model.task.outputs :])}
    id2label = {str(index): label for label, index in label2id.items()}
    return TeiInfo(
        model_id=model.name,
        model_sha=model.fingerprint,
        model_dtype=model.precision,
        model_type={"classifier": TeiLabels(id2label=id2label, label2id=label2id)},
        max_concurrent_requests=lanes.by_size[0].limit // max(int(lanes.by_size[0].max_size), 1),
        max_input_length=model.max_tokens,
        max_batch_tokens=service.max_batch_tokens,
        max_client_batch_size=service.config.limits.max_texts,
        tokenization_workers=len(lanes.by_size),
        version=version("plugat"),
    )


# TEI serves these under several paths, and OpenAPI lists only the main one. SageMaker uses the first of each.
for _path in ("/invocations", "/", ""):
    router.post(f"/tei/{{plugin_id}}{_path}", include_in_schema=False)(tei_predict)
for _path in ("/ping", "/", ""):
    router.get(f"/tei/{{plugin_id}}{_path}", include_in_schema=False, response_class=Response)(tei_health)
