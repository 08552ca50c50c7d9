"""POST /explain, POST /attack and GET /attacks."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from anyio import from_thread, to_thread
from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import ClientDisconnect

from plugat.example import Example
from plugat_attacks.catalogue import ATTACKS, Family
from plugat_attacks.settings import Settings
from plugat_service import analysis, successors
from plugat_service.api.access import AdminRoute, ThisService, service_of
from plugat_service.errors import OverloadedError, TooLargeError
from plugat_service.rollout import PLUGIN_ID

router = APIRouter(route_class=AdminRoute, tags=["analysis"])

Result = TypeVar("Result")
_MAX_WAIT_S = 3  # for the analysis before this one to end
if TYPE_CHECKING:
    AttackName = str
else:
    AttackName = Literal[analysis.LIGHT_ATTACKS]


class AnalysisRequest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    text: str
    text_pair: str | None = Field(None, description="Of a pair, it is this text that is examined.")
    plugin_id: str | None = Field(
        None,
        pattern=PLUGIN_ID,
        description="A name means its live version. Absent: the default plugin, as in /predict.",
    )


class ExplainRequest(AnalysisRequest):
    weigh: bool = Field(True, description="False leaves `words` null. Weighing takes nearly all the time.")


class AttackRequest(AnalysisRequest):
    attack: AttackName = "deepwordbug"


class AttackInfo(BaseModel):
    name: str
    family: Family
    about: str
    is_light: bool = Field(description="Whether /attack can run it. The others need an evaluation.")


class Attacks(BaseModel):
    attacks: list[AttackInfo]
    default: list[str] = Field(description="Those that an evaluation runs if none is named.")
    samples: int = Field(description="How many texts it attacks by default.")


@router.get("/attacks")
async def list_attacks(
    service: ThisService, plugin_id: Annotated[str, Query(pattern=PLUGIN_ID)] = "base"
) -> Attacks:
    """Every attack, with a sentence on what it does, and the defaults for evaluating a plugin."""
    attacks = [
        AttackInfo(name=name, family=each.family, about=each.about, is_light=not each.loads_a_model)
        for name, each in ATTACKS.items()
    ]
    route = await service.router.live(plugin_id)
    watch = successors.mapped_labels(service, service.predictor.policy(route.plugin).harmful_names)
    settings = Settings(watch=watch).for_model(service.model.policy(route.plugin))
    assert settings.samples is not None
    return Attacks(attacks=attacks, default=list(settings.attacks), samples=settings.samples)


@router.post("/explain")
async def explain_text(body: ExplainRequest, request: Request) -> analysis.Explanation:
    """Which words of one text matter, what the guard repairs in it, and what is doubtful."""
    return await _one_at_a_time(request, body, partial(analysis.explain, weigh=body.weigh))


@router.post("/attack")
async def attack_text(body: AttackRequest, request: Request) -> analysis.AttackResult:
    """Search for an edit of one text that changes the answer."""
    return await _one_at_a_time(request, body, partial(analysis.attack, name=body.attack))


async def _one_at_a_time(
    request: Request, body: AnalysisRequest, work: Callable[[analysis.SpareTimeModel, Example], Result]
) -> Result:
    """One analysis runs at a time, in a thread, until it ends or its client hangs up."""
    service = service_of(request)
    limit, chars = service.config.limits.max_analysis_chars, len(body.text) + len(body.text_pair or "")
    if chars > limit:
        raise TooLargeError(
            f"The text has {chars:,} characters; the limit here is {limit:,} (--max-analysis-chars)."
        )

    def check_client() -> None:
        if from_thread.run(request.is_disconnected):
            raise ClientDisconnect

    route = await service.router.live(body.plugin_id)
    request.state.logged = {"plugin_id": route.plugin_id}
    turn: asyncio.Lock = request.app.state.analysis_turn
    try:
        await asyncio.wait_for(turn.acquire(), _MAX_WAIT_S)
    except TimeoutError:
        raise OverloadedError("Another text is being explained or attacked. Try again.") from None
    try:
        model = analysis.SpareTimeModel(service, route, check_client=check_client)
        return await to_thread.run_sync(work, model, Example(body.text, None, body.text_pair))
    finally:
        turn.release()
