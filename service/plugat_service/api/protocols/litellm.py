"""LiteLLM's generic guardrail API. The shapes are those of generic_guardrail_api.py in `litellm`.

The default plugin always answers. LiteLLM lets a request's sender add to the parameters that it passes on,
so a plugin id among them would let the sender choose its own guardrail.
"""

from dataclasses import replace
from typing import Literal
from urllib.parse import quote

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from plugat_service.api import problems
from plugat_service.api.access import PREDICT_SECURITY, PredictRoute
from plugat_service.api.answering import WithHeaders
from plugat_service.api.protocols.moderation import categorize

# The end user reads it, so it holds no label or score, and is the same for a review.
_BLOCKED_REASON = "The content was blocked by the moderation policy."


class _Route(PredictRoute):
    def given_key(self, request: Request) -> bytes:
        return request.headers.get("x-api-key", "").encode("latin-1") or super().given_key(request)


router = APIRouter(route_class=_Route, tags=["existing clients"], responses=problems.RESPONSES)


class GuardrailSender(BaseModel, strict=True):
    user_api_key_hash: str | None = None
    user_api_key_user_id: str | None = None
    user_api_key_end_user_id: str | None = None

    def caller(self) -> str | None:
        """A key's holder names the end user, so an end user is known only together with the key."""
        account, end_user = self.user_api_key_user_id or self.user_api_key_hash, self.user_api_key_end_user_id
        return f"{quote(account or '', safe='@')}/{end_user or ''}" if account or end_user else None


class GuardrailRequest(BaseModel, strict=True):
    """Other fields are ignored, images and tool calls among them."""

    input_type: Literal["request", "response"]
    texts: list[str] | None = Field(None, fail_fast=True)
    request_data: GuardrailSender | None = None


class GuardrailResponse(BaseModel):
    action: Literal["NONE", "BLOCKED"]
    blocked_reason: str | None = None


@router.post(
    "/beta/litellm_basic_guardrail_api", response_model_exclude_none=True, openapi_extra=PREDICT_SECURITY
)
async def litellm_guardrail(body: GuardrailRequest, exchange: WithHeaders) -> GuardrailResponse:
    """LiteLLM's generic guardrail. The key may be in the header `x-api-key`."""
    if not body.texts:
        return GuardrailResponse(action="NONE")
    caller = (body.request_data and body.request_data.caller()) or exchange.sender.caller
    # A response can quote the caller, so it is erased with their texts. But it is none of their tries.
    sender = replace(exchange.sender, caller=caller, wrote_them=body.input_type == "request")
    _, found = await categorize(replace(exchange, sender=sender), body.texts)
    if any(each.flagged for each in found):
        return GuardrailResponse(action="BLOCKED", blocked_reason=_BLOCKED_REASON)
    return GuardrailResponse(action="NONE")
