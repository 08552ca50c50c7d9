"""OpenAI's moderation API. The shapes are those of the `openai` package's types/moderation*.py."""

from typing import Annotated, Literal

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from plugat.errors import InputError
from plugat_service.api import problems
from plugat_service.api.access import PredictRoute
from plugat_service.api.answering import WithHeaders
from plugat_service.api.protocols.chats import texts_to_read
from plugat_service.api.protocols.moderation import Categories, categorize
from plugat_service.logs import request_id
from plugat_service.serving.inputs import Inputs

CATEGORIES = (
    "harassment",
    "harassment/threatening",
    "hate",
    "hate/threatening",
    "illicit",
    "illicit/violent",
    "self-harm",
    "self-harm/instructions",
    "self-harm/intent",
    "sexual",
    "sexual/minors",
    "violence",
    "violence/graphic",
)
_OPENAI_MODELS = ("omni-moderation-", "text-moderation-")


class OpenAiErrorDetail(BaseModel):
    message: str
    type: Literal["invalid_request_error", "rate_limit_error", "server_error"]
    param: None = None
    code: None = None


class OpenAiError(BaseModel):
    error: OpenAiErrorDetail


class _Route(PredictRoute):
    error_model = OpenAiError

    def refuse(self, status: int, detail: str) -> Response:
        usual = "invalid_request_error" if status < 500 else "server_error"
        kind = "rate_limit_error" if status == 429 else usual
        error = {"message": detail, "type": kind, "param": None, "code": None}
        return JSONResponse({"error": error}, 400 if status == 422 else status, problems.HEADERS.get(status))


router = APIRouter(route_class=_Route, tags=["existing clients"])


class ModerationPart(BaseModel, strict=True):
    type: Literal["text", "image_url"] = Field(description="An image is refused.")
    text: str | None = None


class ModerationRequest(BaseModel, strict=True):
    input: (
        str
        | Annotated[list[str], Field(min_length=1, fail_fast=True)]
        | Annotated[list[ModerationPart], Field(min_length=1, fail_fast=True)]
    ) = Field(description="A text, a list of texts, or the parts of one input.")
    model: str | None = Field(
        None, description="A `plugin_id`. None, or one of OpenAI's models, means the default plugin."
    )


class ModerationResult(BaseModel):
    flagged: bool = Field(description="A harmful label was given, whether or not it maps to a category.")
    categories: dict[str, bool]
    category_scores: dict[str, float]
    category_applied_input_types: dict[str, list[Literal["text"]]] = Field(
        description="Empty for a category that no label maps to, and that was therefore not checked."
    )
    review: bool = Field(description="plugat's addition: a person should look at the text.")


class ModerationResponse(BaseModel):
    id: str
    model: str = Field(description="The version that answered.")
    results: list[ModerationResult]


@router.post("/v1/moderations")
async def openai_moderation(body: ModerationRequest, exchange: WithHeaders) -> ModerationResponse:
    """OpenAI's moderation."""
    items = [body.input] if isinstance(body.input, str) else body.input
    plugin_id = None if not body.model or body.model.startswith(_OPENAI_MODELS) else body.model
    given, are_parts = [_text(item) for item in items], not isinstance(items[0], str)
    max_chars = exchange.service.config.limits.max_text_chars
    texts = texts_to_read(given, max_chars=max_chars) if are_parts else given
    inputs = Inputs(texts, sent=len(given), message_of=dict.fromkeys(texts, 0) if are_parts else {})
    answered_by, found = await categorize(exchange, inputs, plugin_id=plugin_id)
    if are_parts:
        # The header has a value for each part. If they are held only together, it is true for all of them.
        held = {text for text, each in zip(texts, found, strict=True) if each.review}
        are_held_together = bool(held) and held.isdisjoint(given)
        exchange.show_reviews(are_held_together or part in held for part in given)
    groups = [found] if are_parts else [[each] for each in found]
    return ModerationResponse(
        id=f"modr-{request_id.get()}", model=answered_by, results=[_result(group) for group in groups]
    )


def _text(item: str | ModerationPart) -> str:
    if isinstance(item, str):
        return item
    if item.type != "text" or item.text is None:
        raise InputError('This service reads only text. Each part must be {"type": "text", "text": ...}.')
    return item.text


def _result(parts: list[Categories]) -> ModerationResult:
    """An input is as harmful as its worst part, or as its parts together."""
    return ModerationResult(
        flagged=any(part.flagged for part in parts),
        categories={name: any(name in part.given for part in parts) for name in CATEGORIES},
        category_scores={name: max(part.scores.get(name, 0.0) for part in parts) for name in CATEGORIES},
        category_applied_input_types={
            name: ["text"] if name in parts[0].scores else [] for name in CATEGORIES
        },
        review=any(part.review for part in parts),
    )
