"""What Text Embeddings Inference and Hugging Face's API share: ranked labels, and the body of an error."""

from typing import Literal

from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from plugat.pipeline import ranked_scores
from plugat_service.api import problems
from plugat_service.api.access import PredictRoute
from plugat_service.api.answering import Exchange
from plugat_service.serving.inputs import Inputs


class LabelScore(BaseModel):
    score: float
    label: str


class ClientError(BaseModel):
    """TEI's error body. Hugging Face's clients read its `error` too."""

    error: str
    error_type: Literal["Validation", "Overloaded", "Unhealthy", "Backend"]


class RankingRoute(PredictRoute):
    error_model = ClientError

    def refuse(self, status: int, detail: str) -> Response:
        kind = {429: "Overloaded", 503: "Unhealthy"}.get(status, "Validation" if status < 500 else "Backend")
        return JSONResponse({"error": detail, "error_type": kind}, status, problems.HEADERS.get(status))


async def rank(
    exchange: Exchange, inputs: Inputs, plugin_id: str, function: str | None
) -> list[list[LabelScore]]:
    """Each text's labels, the given one first. `function` is as in `plugat.pipeline.ranked_scores`."""
    served = await exchange.predict(inputs, plugin_id)
    function = None if served.scores_hidden else function
    return [
        [LabelScore(**each) for each in ranked_scores(prediction, served.policy.task, function=function)]
        for prediction in served.for_two_answers()
    ]
