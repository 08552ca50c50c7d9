"""POST /predict."""

from dataclasses import replace
from typing import Self

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import to_json

from plugat_service.api.access import PredictRoute
from plugat_service.api.answering import MAX_CALLER_CHARS, predict_for, sender_of
from plugat_service.doubts import Prediction
from plugat_service.serving.inputs import Inputs

router = APIRouter(route_class=PredictRoute, tags=["predict"])

_FIELDS_WITH_HIDDEN_SCORES = ("label", "labels", "windows", "repairs", "truncated", "review")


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
        None,
        min_length=1,
        description="`reviews@3`, `reviews` (by its rollout) or `base`. Absent: the default.",
    )
    routing_key: str | None = Field(
        None, description="Requests with the same key get the same side of a canary. Or `X-Routing-Key`."
    )
    caller: str | None = Field(
        None,
        max_length=MAX_CALLER_CHARS,
        description="Who wrote the texts, such as a user's id. For `--probing`, and for erasing. "
        "On every route that predicts, the header `X-Caller` does the same.",
    )
    do_not_store: bool = Field(
        False,
        description="Keep none of these texts, even with `--capture-days`. On every route that predicts, the "
        "header `X-Do-Not-Store: true` does the same.",
    )
    watch: str | None = Field(
        None, description="One more label that a long text is given if any of its windows has it."
    )
    truncate: bool = Field(False, description="Read only the first window. A filter's plugin reads all.")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.text is None) == (self.texts is None):
            raise ValueError("Give either text or texts")
        if (self.text_pair if self.text is None else self.text_pairs) is not None:
            raise ValueError("text_pair goes with text, and text_pairs with texts")
        if self.texts and self.text_pairs is not None and len(self.text_pairs) != len(self.texts):
            raise ValueError(f"There are {len(self.texts)} texts but {len(self.text_pairs)} text_pairs")
        return self

    def inputs(self) -> Inputs:
        if self.text is None:
            return Inputs(self.texts or [], self.text_pairs, self.watch, self.truncate)
        return Inputs([self.text], [self.text_pair], self.watch, self.truncate)


class PredictResponse(BaseModel):
    plugin_id: str | None = Field(description="The version that answered, or null for the base model.")
    predictions: list[Prediction]


@router.post("/predict", response_model=PredictResponse)
async def predict(body: PredictRequest, request: Request) -> Response:
    """Classify texts, with a plugin or with the base model."""
    sender = sender_of(request, body.caller)
    sender = replace(
        sender,
        routing_key=sender.routing_key if body.routing_key is None else body.routing_key,
        do_not_store=body.do_not_store or sender.do_not_store,
    )
    served = await predict_for(request, body.inputs(), body.plugin_id, sender)
    predictions = [prediction.to_dict() for prediction in served.for_our_clients()]
    if served.scores_hidden:
        predictions = [{name: each[name] for name in _FIELDS_WITH_HIDDEN_SCORES} for each in predictions]
    document = {"plugin_id": served.plugin_id, "predictions": predictions}
    return Response(to_json(document), media_type="application/json")
