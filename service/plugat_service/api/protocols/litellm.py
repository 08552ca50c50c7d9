"""LiteLLM's generic guardrail API. The shapes are those of generic_guardrail_api.py in `litellm`.

The default plugin always answers. LiteLLM lets a request's sender add to the parameters that it passes on,
so a plugin id among them would let the sender choose its own guardrail.

LiteLLM sends a chat's whole history on every turn, and a sender can forge it. So every message is judged, but
only once. A harmful message blocks the request if it is new. If it is old, it is removed, and the chat goes
on. The language model sees it in neither case.
"""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal
from urllib.parse import quote

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from plugat_service.api.access import PredictRoute
from plugat_service.api.answering import Exchange, WithHeaders
from plugat_service.api.bodies import BodyLimits
from plugat_service.api.protocols.chats import (
    ChatMessage,
    JudgedMessages,
    ToolCall,
    pieces_of,
    strings_in,
    texts_to_read,
)
from plugat_service.api.protocols.moderation import categorize
from plugat_service.config import MB, Config
from plugat_service.errors import TooLargeError
from plugat_service.serving.inputs import Inputs

# The end user reads it, so it holds no label or score, and is the same for a review.
_BLOCKED_REASON = "The content was blocked by the moderation policy."
REMOVED = "[removed]"
_MAX_BATCHES = 16  # of --max-texts. A replica that has just started must read a long chat whole.


class _Route(PredictRoute):
    body_limits = BodyLimits("max_chat_mb", in_memory=4, values=50_000)  # the tools' schemas come too

    def given_key(self, request: Request) -> bytes:
        return request.headers.get("x-api-key", "").encode("latin-1") or super().given_key(request)


router = APIRouter(route_class=_Route, tags=["existing clients"])


class GuardrailSender(BaseModel, strict=True):
    user_api_key_hash: str | None = None
    user_api_key_user_id: str | None = None
    user_api_key_end_user_id: str | None = None

    def caller(self) -> str | None:
        """A key's holder names the end user, so an end user is known only together with the key."""
        account, end_user = self.user_api_key_user_id or self.user_api_key_hash, self.user_api_key_end_user_id
        return f"{quote(account or '', safe='@')}/{end_user or ''}" if account or end_user else None


class GuardrailRequest(BaseModel, strict=True):
    """Other fields are ignored, images and the definitions of tools among them."""

    input_type: Literal["request", "response"]
    texts: list[str] | None = Field(None, fail_fast=True)
    structured_messages: list[ChatMessage] | None = Field(None, fail_fast=True)
    tool_calls: list[ToolCall] | None = Field(None, fail_fast=True)
    request_data: GuardrailSender | None = None


class GuardrailResponse(BaseModel):
    action: Literal["NONE", "BLOCKED", "GUARDRAIL_INTERVENED"]
    blocked_reason: str | None = None
    texts: list[str] | None = Field(default=None, description="As sent, but for old harmful ones.")


@dataclass(frozen=True)
class _Message:
    """Texts that are judged together."""

    parts: tuple[str, ...]
    can_be_removed: bool = False
    is_answered: bool = False  # the language model has replied since
    is_always_read: bool = False  # even if it was judged before, so that a retry counts as a try


@router.post("/beta/litellm_basic_guardrail_api", response_model_exclude_none=True)
async def litellm_guardrail(body: GuardrailRequest, exchange: WithHeaders) -> GuardrailResponse:
    """LiteLLM's generic guardrail. The key may be in the header `x-api-key`."""
    caller = (body.request_data and body.request_data.caller()) or exchange.sender.caller
    # A response can quote the caller, so it is erased with their texts. But it is none of their tries.
    sender = replace(exchange.sender, caller=caller, wrote_them=body.input_type == "request")
    system_prompt, messages = _messages_of(body, exchange.service.config)
    harmful = await _harmful(replace(exchange, sender=sender), messages)
    for message, was_known in harmful.items():
        if not (message.can_be_removed and (message.is_answered or was_known)):
            return GuardrailResponse(action="BLOCKED", blocked_reason=_BLOCKED_REASON)
    sent = body.texts or []
    if harmful and (texts := _without(harmful, sent, messages, system_prompt)) != sent:
        return GuardrailResponse(action="GUARDRAIL_INTERVENED", texts=texts)
    return GuardrailResponse(action="NONE")


def _without(
    harmful: Container[_Message], texts: list[str], messages: list[_Message], system_prompt: tuple[str, ...]
) -> list[str]:
    """`texts`, with the parts of the harmful messages removed. A harmless message may have the same part.

    LiteLLM lists a text's copies in the chat's order. If it lists more or fewer, all of them are removed.
    """
    is_harmful: dict[str, list[bool]] = defaultdict(list)  # for each copy of a part
    for message in messages:
        for part in message.parts:
            is_harmful[part].append(message in harmful)
    places: dict[str, list[int]] = defaultdict(list)
    for place, text in enumerate(texts):
        places[text].append(place)
    removed: set[int] = set()
    for text in places.keys() - system_prompt:  # a sender who repeats that must not get it removed
        if len(places[text]) == len(is_harmful[text]):
            removed.update(compress(places[text], is_harmful[text]))
        elif any(is_harmful[text]):
            removed.update(places[text])
    return [REMOVED if place in removed else text for place, text in enumerate(texts)]


def _messages_of(body: GuardrailRequest, config: Config) -> tuple[tuple[str, ...], list[_Message]]:
    """The parts of the system prompt, which is not read, and all else that the request says."""
    chat = (body.structured_messages or []) if body.input_type == "request" else []
    texts, parts = dict.fromkeys(body.texts or ()), [message.parts() for message in chat]
    in_chat = {part for own in parts for part in own}
    tools = [tool for call in body.tool_calls or () for tool in (call.function, call.custom)]
    tools += [message.function_call for message in chat]
    calls = [given for tool in tools if tool for given in (tool.arguments, tool.input) if given]
    loose = [text for text in texts if text not in in_chat]
    chars = sum(len(part) for own in (*parts, loose, calls) for part in own)
    if chars > config.limits.max_body_mb * MB:
        raise TooLargeError(f"The chat has over {config.limits.max_body_mb} MB of text (--max-body-mb).")

    is_strict = config.protection.strict_chats
    has_system_prompt = len(chat) > 1 and chat[0].is_system and not is_strict
    last_answer = max((at for at, message in enumerate(chat) if message.role == "assistant"), default=-1)
    messages = []
    for at in range(has_system_prompt, len(chat)):
        is_last = at == len(chat) - 1
        # LiteLLM can replace only what it lists in `texts`. An operator's instructions are never dropped.
        must_stay = is_strict or is_last or chat[at].is_system or not texts.keys() >= set(parts[at])
        messages.append(_Message(parts[at], not must_stay, at <= last_answer, is_always_read=is_last))
    for call in calls:
        pieces = pieces_of(" ".join(strings_in(call)), config.limits.max_text_chars)
        messages += [_Message((piece,), is_always_read=not chat) for piece in pieces if piece]
    messages += [_Message((text,), is_always_read=not chat) for text in loose]
    return parts[0] if has_system_prompt else (), messages


async def _harmful(exchange: Exchange, messages: list[_Message]) -> dict[_Message, bool]:
    """The harmful messages, and whether each was known to be harmful before this request."""
    service = exchange.service
    judged: JudgedMessages = exchange.request.app.state.judged_messages
    # A new rollout judges everything again.
    default = service.router.default() or ""
    scope = repr((default, service.registry.known(default).rollout, exchange.sender.caller))
    hashes = {message: judged.hash(scope, message.parts) for message in messages}
    known = {m: judged.is_harmful[key] for m, key in hashes.items() if key in judged.is_harmful}
    limits = service.config.limits
    to_read = {
        message: texts_to_read(message.parts, max_chars=limits.max_text_chars)
        for message in messages
        if message.is_always_read or message not in known
    }
    flagged = await _flagged(exchange, {text: at for at, own in enumerate(to_read.values()) for text in own})
    found = {message: not flagged.isdisjoint(own) for message, own in to_read.items()}
    judged.is_harmful.update({hashes[message]: is_harmful for message, is_harmful in found.items()})
    return {m: known.get(m, False) for m, is_harmful in (known | found).items() if is_harmful}


async def _flagged(exchange: Exchange, message_of: dict[str, int]) -> set[str]:
    """Which of these texts are flagged. Each is given with the number of its message."""
    texts, size, flagged = list(message_of), exchange.service.config.limits.max_texts, set()
    if len(texts) > _MAX_BATCHES * size:
        raise TooLargeError(
            f"The chat has {len(texts):,} texts to read; the limit is {_MAX_BATCHES} times --max-texts."
        )
    for start in range(0, len(texts), size):
        batch = texts[start : start + size]
        _, found = await categorize(exchange, Inputs(batch, message_of=message_of))
        flagged |= {text for text, each in zip(batch, found, strict=True) if each.flagged}
    return flagged
