"""POST /explain, POST /attack and GET /attacks."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from anyio import from_thread, to_thread
from fastapi import Query, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import ClientDisconnect

from plugat.example import Example
from plugat_attacks.catalogue import ATTACKS, Family
from plugat_attacks.report.markup import differences
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import editable, query
from plugat_service import analysis
from plugat_service.api.access import admin_router, service_of
from plugat_service.api.predict import Prediction
from plugat_service.doubts import EXPLANATION, Edit, ReviewDetails, edit_of, review_details
from plugat_service.errors import OverloadedError, TooLargeError
from plugat_service.rollout import PLUGIN_ID

if TYPE_CHECKING:
    from plugat.defense import Decision

router = admin_router("analysis")

Result = TypeVar("Result")
_MAX_WAIT_S = 3  # for the analysis before this one to end
if TYPE_CHECKING:
    AttackName = str
else:
    AttackName = Literal[analysis.LIGHT_ATTACKS]


class ExplainRequest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    text: str
    text_pair: str | None = Field(None, description="Of a pair, it is this text that is examined.")
    plugin_id: str | None = Field(
        None,
        pattern=PLUGIN_ID,
        description="A name means its live version. Absent: the default plugin, as in /predict.",
    )


class AttackRequest(ExplainRequest):
    attack: AttackName = "deepwordbug"


class Analysis(BaseModel):
    plugin_id: str | None = Field(description="The version that answered, or null for the base model.")
    prediction: Prediction = Field(description="For the text as it was sent.")


class Evasion(Edit):
    prediction: Prediction


class Explanation(Analysis):
    words: list[analysis.Piece] = Field(
        description="The whole text. A `weight` is the log-odds that the label loses without that piece."
    )
    repaired: Edit | None = Field(description="What the guard made of the text, if it changed it.")
    review: ReviewDetails | None = Field(None, description="Null if the plugin can hold no text.")
    explanation: str | None = Field(description=EXPLANATION)


class AttackResult(Analysis):
    outcome: analysis.Outcome
    queries: int
    evasion: Evasion | None = Field(description="The text that changed the answer, if one was found.")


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
def list_attacks(request: Request, plugin_id: Annotated[str, Query(pattern=PLUGIN_ID)] = "base") -> Attacks:
    """Every attack, with a sentence on what it does, and the defaults for evaluating a plugin."""
    attacks = [
        AttackInfo(name=name, family=each.family, about=each.about, is_light=not each.loads_a_model)
        for name, each in ATTACKS.items()
    ]
    service = service_of(request)
    settings = Settings().for_model(service.model.policy(service.plugin(plugin_id)[1]))
    assert settings.samples is not None
    return Attacks(attacks=attacks, default=list(settings.attacks), samples=settings.samples)


@router.post("/explain")
async def explain_text(body: ExplainRequest, request: Request) -> Explanation:
    """Which words of one text matter, what the guard repairs in it, and what is doubtful."""

    def explain(model: analysis.SpareTimeModel, example: Example, plugin_id: str | None) -> Explanation:
        [given] = model.decide([query(example)])
        return Explanation(
            plugin_id=plugin_id,
            prediction=_shown(given),
            words=analysis.weigh_words(model, example, given),
            repaired=edit_of(editable(example), given.case.reading.texts[-1].text),
            review=review_details(given),
            explanation=given.explanation,
        )

    return await _one_at_a_time(request, body, explain)


@router.post("/attack")
async def attack_text(body: AttackRequest, request: Request) -> AttackResult:
    """Search for an edit of one text that changes the answer."""

    def attack(model: analysis.SpareTimeModel, example: Example, plugin_id: str | None) -> AttackResult:
        [given] = model.decide([query(example)])
        attempt, evasion = analysis.attack(model, example, given, body.attack), None
        if attempt.text is not None and attempt.decision is not None:
            changes = differences(editable(example), attempt.text)
            evasion = Evasion(text=attempt.text, changes=changes, prediction=_shown(attempt.decision))
        return AttackResult(
            plugin_id=plugin_id,
            prediction=_shown(given),
            outcome=attempt.outcome,
            queries=attempt.queries,
            evasion=evasion,
        )

    return await _one_at_a_time(request, body, attack)


async def _one_at_a_time(
    request: Request,
    body: ExplainRequest,
    work: Callable[[analysis.SpareTimeModel, Example, str | None], Result],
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

    def run() -> Result:
        plugin_id, plugin = service.plugin(body.plugin_id)
        request.state.logged = {"plugin_id": plugin_id}
        model = analysis.SpareTimeModel(service, plugin, check_client=check_client)
        return work(model, Example(body.text, None, body.text_pair), plugin_id)

    turn: asyncio.Lock = request.app.state.analysis_turn
    try:
        await asyncio.wait_for(turn.acquire(), _MAX_WAIT_S)
    except TimeoutError:
        raise OverloadedError("Another text is being explained or attacked. Try again.") from None
    try:
        return await to_thread.run_sync(run)
    finally:
        turn.release()


def _shown(decision: "Decision") -> Prediction:
    return Prediction(**decision.case.policy.for_our_clients(decision.prediction).to_dict())
