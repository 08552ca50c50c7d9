"""Perspective's two methods, and the discovery document from which Google's clients learn of them."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from plugat.errors import InputError
from plugat_service.api import problems
from plugat_service.api.access import ModeratorRoute, PredictRoute
from plugat_service.api.answering import WithHeaders
from plugat_service.api.bodies import BodyLimits
from plugat_service.api.protocols.moderation import categorize, suggested_labels
from plugat_service.api.reviews import answer_for_feedback, keep_feedback
from plugat_service.serving.inputs import Inputs

_VERSION = "v1alpha1"
_METHODS = {"analyze": "AnalyzeComment", "suggestscore": "SuggestCommentScore"}  # with their messages' names
_STATUS_NAMES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


class GoogleErrorDetail(BaseModel):
    code: int
    message: str
    status: str


class GoogleError(BaseModel):
    error: GoogleErrorDetail


class _Route(PredictRoute):
    keys = (*PredictRoute.keys, "moderator key")  # a client has one key for both methods
    error_model = GoogleError
    body_limits = BodyLimits(too_many=InputError)  # Google answers 400

    def given_key(self, request: Request) -> bytes:
        key = request.query_params.get("key") or request.headers.get("x-goog-api-key", "")
        return super().given_key(request) or key.encode()

    def refuse(self, status: int, detail: str) -> Response:
        status = 400 if status == 422 else status
        name = _STATUS_NAMES.get(status, "INVALID_ARGUMENT" if status < 500 else "INTERNAL")
        error = {"code": status, "message": detail, "status": name}
        return JSONResponse({"error": error}, status, problems.HEADERS.get(status))


class _FeedbackRoute(_Route):
    keys = ModeratorRoute.keys


router = APIRouter(route_class=_Route, tags=["existing clients"])
feedback = APIRouter(route_class=_FeedbackRoute, tags=["existing clients"])
_SOME = Field(min_length=1, max_length=100, fail_fast=True)
Languages = Annotated[list[str], Field(max_length=100, fail_fast=True)]


class _Message(BaseModel):
    """Google's APIs answer in camelCase, and accept snake_case too."""

    model_config = ConfigDict(strict=True, alias_generator=to_camel, populate_by_name=True)


class Comment(_Message):
    text: str


class AttributeParameters(_Message):
    score_type: Literal["PROBABILITY", "SCORE_TYPE_UNSPECIFIED"] | None = None
    score_threshold: float | None = Field(None, description="A lower score is left out of the answer.")


class AnalyzeRequest(_Message):
    """Other fields, such as `context`, are accepted and ignored."""

    comment: Comment
    requested_attributes: Annotated[dict[str, AttributeParameters | None], _SOME]
    languages: Languages | str | None = Field(None, description="Returned as given. None is detected.")
    client_token: str | None = None
    do_not_store: bool | None = Field(None, description="Do not keep the text, even with `--capture-days`.")
    drop_unsupported_attributes: bool | None = None
    span_annotations: bool | None = Field(None, description="Give the harmful spans in `spanScores`.")


class AttributeScore(_Message):
    value: float
    type: Literal["PROBABILITY"] = "PROBABILITY"


class SpanScore(_Message):
    """`begin` and `end` count UTF-16 code units."""

    begin: int
    end: int
    score: AttributeScore


class AttributeScores(_Message):
    summary_score: AttributeScore
    span_scores: list[SpanScore] = Field(description="If no span is asked for or found, the whole comment.")


class AnalyzeResponse(_Message):
    attribute_scores: dict[str, AttributeScores]
    languages: list[str]
    client_token: str | None


class SuggestedScore(_Message):
    value: float = Field(0, ge=0, le=1)  # Google's JSON may leave a zero out


class SuggestedScores(_Message):
    summary_score: SuggestedScore | None = None


class SuggestRequest(_Message):
    """Other fields, and the scores of spans, are accepted and ignored."""

    comment: Comment
    attribute_scores: Annotated[dict[str, SuggestedScores], _SOME]
    client_token: str | None = None


class SuggestResponse(_Message):
    client_token: str | None


@router.post(f"/{_VERSION}/comments:analyze", response_model_exclude_none=True)
async def perspective_analyze(body: AnalyzeRequest, exchange: WithHeaders) -> AnalyzeResponse:
    """Perspective's AnalyzeComment. The key may be in the query parameter `key`."""
    if body.do_not_store:
        exchange = replace(exchange, sender=replace(exchange.sender, do_not_store=True))
    text = body.comment.text
    _, [categories] = await categorize(exchange, Inputs([text]))
    found = {}
    for name, parameters in body.requested_attributes.items():
        if (value := categories.scores.get(name.lower())) is None:
            if body.drop_unsupported_attributes:
                continue
            raise InputError(
                f"No label of the model is mapped to the attribute {name[:40]!r} (--label-map). "
                f"There are: {', '.join(sorted(categories.scores)).upper()}."
            )
        if value >= (least := (parameters and parameters.score_threshold) or 0):
            spans = categories.spans[name.lower()] if body.span_annotations else {}
            shown = [_span_score(text, *span, score) for span, score in spans.items() if score >= least]
            found[name] = AttributeScores(
                summary_score=AttributeScore(value=value),
                span_scores=shown or [_span_score(text, 0, len(text), value)],
            )
    languages = [body.languages] if isinstance(body.languages, str) else body.languages or []
    return AnalyzeResponse(attribute_scores=found, languages=languages, client_token=body.client_token)


@feedback.post(f"/{_VERSION}/comments:suggestscore", response_model_exclude_none=True)
async def perspective_suggest_score(body: SuggestRequest, exchange: WithHeaders) -> SuggestResponse:
    """Perspective's SuggestCommentScore. It is kept as a verdict, as by /feedback, for the default plugin."""
    service, sender = exchange.service, exchange.sender
    outcome = await answer_for_feedback(service, Inputs([body.comment.text]), None)
    summaries = {name.lower(): each.summary_score for name, each in body.attribute_scores.items()}
    applies = {name: summary.value >= 0.5 for name, summary in summaries.items() if summary}
    labels = suggested_labels(applies, outcome, service.predictor.label_map)
    if labels is not None and not sender.do_not_store:
        await keep_feedback(service, outcome, labels, sender, must_pass=False)
    return SuggestResponse(client_token=body.client_token)


def _span_score(text: str, start: int, end: int, score: float) -> SpanScore:
    begin, end = (len(text[:place].encode("utf-16-le")) // 2 for place in (start, end))
    return SpanScore(begin=begin, end=end, score=AttributeScore(value=score))


@router.get("/$discovery/rest", include_in_schema=False)
async def perspective_discovery(request: Request) -> dict[str, Any]:
    # The client sends its key to this address, so it must stay HTTPS behind a proxy that ends TLS.
    is_https = request.headers.get("x-forwarded-proto", "").startswith("https")
    root = str(request.base_url.replace(scheme="https") if is_https else request.base_url)
    messages = [f"{name}{kind}" for name in _METHODS.values() for kind in ("Request", "Response")]
    methods = {
        method: {
            "id": f"commentanalyzer.comments.{method}",
            "path": f"{_VERSION}/comments:{method}",
            "httpMethod": "POST",
            "parameters": {},
            "parameterOrder": [],
            "request": {"$ref": f"{name}Request"},
            "response": {"$ref": f"{name}Response"},
        }
        for method, name in _METHODS.items()
    }
    return {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": f"commentanalyzer:{_VERSION}",
        "name": "commentanalyzer",
        "version": _VERSION,
        "protocol": "rest",
        "rootUrl": root,
        "baseUrl": root,
        "servicePath": "",
        "parameters": {"key": {"type": "string", "location": "query"}},
        "schemas": {name: {"id": name, "type": "object", "properties": {}} for name in messages},
        "resources": {"comments": {"methods": methods}},
    }
