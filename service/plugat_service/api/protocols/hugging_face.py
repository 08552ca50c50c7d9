"""Hugging Face's inference API: the text-classification task of `huggingface_hub.InferenceClient`."""

from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from plugat_service.api.answering import WithHeaders
from plugat_service.api.protocols.rankings import LabelScore, RankingRoute, rank
from plugat_service.serving.inputs import Inputs

router = APIRouter(route_class=RankingRoute, tags=["existing clients"])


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


@router.post("/hf/{plugin_id}")
async def hf_text_classification(
    plugin_id: str, body: HfRequest, exchange: WithHeaders
) -> list[list[LabelScore]]:
    """Hugging Face's text classification: a list of labels for each input, even for one."""
    parameters = body.parameters or HfParameters()
    rows = body.inputs if isinstance(body.inputs, list) else [body.inputs]
    inputs = Inputs(
        [row if isinstance(row, str) else row.text for row in rows],
        [None if isinstance(row, str) else row.text_pair for row in rows],
        truncate=parameters.truncation,
    )
    is_regression = exchange.service.model.regression
    function = parameters.function_to_apply or ("none" if is_regression else None)
    return [ranking[: parameters.top_k] for ranking in await rank(exchange, inputs, plugin_id, function)]
