"""/reviews and /feedback: the texts that wait for a person, and people's verdicts."""

import secrets
from datetime import datetime, timedelta
from typing import Annotated, Literal, Self

from anyio import to_thread
from fastapi import APIRouter, Path, Query, Request
from pydantic import BaseModel, ConfigDict, Field, model_validator

from plugat.errors import InputError
from plugat.task import Task
from plugat_service.api.access import AdminRoute, ModeratorRoute, ThisService, is_admin
from plugat_service.api.answering import sender_of
from plugat_service.api.plugins import Name
from plugat_service.doubts import EXPLANATION, Edit, ReviewDetails, Span, edit_of
from plugat_service.errors import ForbiddenError
from plugat_service.logs import log
from plugat_service.moderation.capturing import MAX_NEAR_COPIES, Outcome
from plugat_service.moderation.queue import Group
from plugat_service.moderation.verdicts import ShadowVerdicts, judge_shadow, latest_verdicts
from plugat_service.rollout import BASE, NAME, PLUGIN_ID
from plugat_service.service import Service
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.predictor import Sender
from plugat_service.storage.holds import HOLD_S
from plugat_service.storage.kept_texts import Side
from plugat_service.storage.store import ID

router = APIRouter(route_class=ModeratorRoute, tags=["moderation"])
admin = APIRouter(route_class=AdminRoute, tags=["moderation"])

_MAX_COPIES = 40 * MAX_NEAR_COPIES  # in an undo. Each replica may have kept its own copies of a text.
TextId = Annotated[str, Path(alias="id", pattern=ID)]
Copies = Annotated[list[Annotated[str, Field(pattern=ID)]], Field(max_length=_MAX_COPIES, fail_fast=True)]
OnlyName = Annotated[str | None, Query(pattern=NAME, description="Only texts that were sent to this plugin.")]
_MODERATOR = "Any name or id that is this moderator's alone."


class NearCopy(Edit):
    """Its `changes` are from the first text of its group."""

    id: str
    text_pair: str | None


class ReviewItem(BaseModel):
    id: str
    at: datetime
    expires_at: datetime
    text: str
    text_pair: str | None
    served: Side = Field(description="What the caller was told.")
    shadow: Side | None = Field(description="What the shadow said, if it gave other labels.")
    repaired: Edit | None = Field(description="What the guard made of `text`, if it changed it.")
    repaired_pair: Edit | None
    spans: list[Span]
    explanation: str | None = Field(description=EXPLANATION)
    review: ReviewDetails | None = Field(description="As in /explain. Null if the text is too long to mark.")
    copies: list[NearCopy] = Field(description="Near-copies that wait too.")


class ReviewList(BaseModel):
    reviews: list[ReviewItem]
    waiting: int = Field(description="All the texts that wait for a verdict, these among them.")
    held_by_others: int
    hold_s: float = Field(description="How long these stay yours. Ask again to keep them.")
    capturing: bool = Field(description="False if this replica was started without `--capture-days`.")
    labels: list[str] = Field(description="The model's.")
    multi_label: bool


class _Labelled(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    label: str | None = Field(None, description="The text's true label.")
    labels: list[str] | None = Field(
        None, fail_fast=True, description="In place of `label`, for a multi-label model. It may be empty."
    )
    must_pass: bool = Field(
        False, description="Every version that is trained from verdicts must get it right."
    )

    def true_labels(self, task: Task) -> list[str]:
        """As the model spells and orders them."""
        if (self.label is None) == (self.labels is None):
            raise InputError("Give either label or labels.")
        written = self.labels or () if self.label is None else [self.label]
        indices = sorted(set(map(task.index, written)))
        if len(indices) != 1 and not task.multi_label:
            raise InputError(f"The model gives one label a text, not {len(indices)}.")
        return [task.labels[index] for index in indices]


class VerdictRequest(_Labelled):
    skip: bool = Field(False, description="In place of a label: nobody can tell. It is not trained on.")
    copies: Copies = Field([], description="The ids of near-copies that were seen, and get the same verdict.")

    @model_validator(mode="after")
    def _skip_alone(self) -> Self:
        if self.skip and (self.label is not None or self.labels is not None or self.must_pass):
            raise ValueError("skip takes no label and no must_pass")
        return self


class FeedbackRequest(_Labelled):
    text: str
    text_pair: str | None = None
    plugin_id: str | None = Field(
        None,
        pattern=PLUGIN_ID,
        description="The version that answered, or a name for its live version. Absent: the default plugin.",
    )
    caller: str | None = Field(None, description="Who wrote the text, for erasing. Or `X-Caller`.")


class UndoRequest(BaseModel, strict=True, extra="forbid"):
    copies: Copies = Field(default=[], description="As in the verdict's answer.")
    moderator: str | None = Field(default=None, max_length=100, description="Who holds the texts again.")


class Recorded(BaseModel):
    id: str
    labels: list[str] | None
    copies: list[str] = Field(description="The other texts that got this verdict.")


class KeptVerdict(BaseModel):
    id: str
    name: str
    text: str
    text_pair: str | None
    labels: list[str]
    must_pass: bool
    at: datetime
    served: Side


class VerdictList(BaseModel):
    verdicts: list[KeptVerdict]


class Erased(BaseModel):
    waiting: int
    verdicts: int


class ModerationSummary(BaseModel):
    waiting: int
    verdicts: int = Field(description="Distinct texts that have one, skipped ones among them.")
    shadow: ShadowVerdicts | None = Field(description="Null if the rollout has no shadow.")


@router.get("/reviews")
def list_reviews(
    request: Request,
    service: ThisService,
    moderator: Annotated[
        str | None,
        Query(max_length=100, description=f"{_MODERATOR} Without it, each call counts as another moderator."),
    ] = None,
    name: OnlyName = None,
    limit: Annotated[int, Query(ge=0, le=100, description="Groups of texts. 0 lets go of them all.")] = 10,
    peek: Annotated[bool, Query(description="For the admin key: list them, and hold none.")] = False,
) -> ReviewList:
    """Take texts that wait for a verdict, newest first. No other moderator gets them while you hold them."""
    if peek and not is_admin(request):
        raise ForbiddenError("Only the admin key can peek, since other moderators may hold the texts.")
    batch = service.reviews.take(moderator or secrets.token_hex(), name=name, limit=limit, hold=not peek)
    task = service.model.task
    return ReviewList(
        reviews=[_item(group) for group in batch.groups],
        waiting=batch.waiting,
        held_by_others=batch.held_by_others,
        hold_s=HOLD_S,
        capturing=service.config.retention.capture_days > 0,
        labels=list(task.labels),
        multi_label=task.multi_label,
    )


@router.post("/reviews/{id}")
def give_verdict(text_id: TextId, body: VerdictRequest, service: ThisService) -> Recorded:
    """Give a text its true label. Exact copies that wait get it too. A text's first verdict stands."""
    labels = None if body.skip else body.true_labels(service.model.task)
    copies = service.reviews.decide(text_id, labels, copies=body.copies, must_pass=body.must_pass)
    return Recorded(id=text_id, labels=labels, copies=copies)


@router.post("/reviews/{id}/undo", status_code=204)
def undo_verdict(text_id: TextId, service: ThisService, body: UndoRequest | None = None) -> None:
    """Take a verdict back. A captured text waits again, and one from /feedback is deleted."""
    body = body or UndoRequest()
    service.reviews.undo(text_id, copies=body.copies, moderator=body.moderator)


@router.post("/feedback", status_code=201)
async def give_feedback(body: FeedbackRequest, request: Request, service: ThisService) -> Recorded:
    """A person's verdict on any text, from your own tool. Of several on one text, the last counts."""
    labels, sender = body.true_labels(service.model.task), sender_of(request, body.caller)
    if sender.do_not_store:
        raise InputError("A verdict is kept with its text, and X-Do-Not-Store forbids that.")
    outcome = await answer_for_feedback(service, Inputs([body.text], [body.text_pair]), body.plugin_id)
    return await keep_feedback(service, outcome, labels, sender, must_pass=body.must_pass)


async def answer_for_feedback(service: Service, inputs: Inputs, plugin_id: str | None) -> Outcome:
    route = await service.router.live(plugin_id or service.router.default() or _only_name(service))
    if route.name == BASE:
        raise InputError("A verdict is for a plugin's next version. Give its name as plugin_id.")
    [outcome] = await service.predictor.run(inputs, route)
    return outcome


async def keep_feedback(
    service: Service, outcome: Outcome, labels: list[str], sender: Sender, *, must_pass: bool
) -> Recorded:
    capture = outcome.capture(sender.at, keep_for=timedelta(days=service.config.retention.days_for_verdicts))
    verdict_id, copies = await to_thread.run_sync(
        lambda: service.reviews.add_feedback(capture, labels, caller=sender.caller, must_pass=must_pass)
    )
    return Recorded(id=verdict_id, labels=labels, copies=copies)


@admin.get("/feedback")
def list_verdicts(service: ThisService, name: OnlyName = None) -> VerdictList:
    """The last verdict on each text, oldest first, whichever way it came."""
    rows = [
        KeptVerdict.model_validate({**dict(verdict.capture), **dict(verdict), "id": tag.id, "name": tag.name})
        for tag, verdict in latest_verdicts(service.records, name).items()
    ]
    return VerdictList(verdicts=rows)


@admin.delete("/reviews")
def erase_texts(
    service: ThisService,
    caller: Annotated[str | None, Query(min_length=1, description="Erase all this caller's texts.")] = None,
    every: Annotated[
        Literal["waiting", "text"] | None,
        Query(description="Or erase every text that waits, or every text with its verdict."),
    ] = None,
) -> Erased:
    """Erase kept texts, and their verdicts, from the store."""
    records = service.records
    if (caller is None) == (every is None):
        raise InputError("Give either caller or every.")
    waiting, verdicts = (records.erase_waiting(), 0) if every == "waiting" else records.erase(caller)
    log("erased", waiting=waiting, verdicts=verdicts)
    return Erased(waiting=waiting, verdicts=verdicts)


@admin.get("/plugins/{id}/verdicts")
def summarise_verdicts(name: Name, service: ThisService) -> ModerationSummary:
    """How many of a name's texts wait or have a verdict, and how often its shadow was right."""
    records = service.records
    shadow = judge_shadow(records, name, service.registry.read(name).require().rollout)
    return ModerationSummary(
        waiting=sum(tag.name == name for tag in records.waiting.recent()),
        verdicts=len({tag.text for tag in records.verdicts.recent() if tag.name == name}),
        shadow=shadow,
    )


def _only_name(service: Service) -> str:
    if len(names := service.registry.names()) != 1:
        raise InputError(f"The service has {len(names)} plugins. Say which the verdict is for, as plugin_id.")
    return names[0]


def _item(group: Group) -> ReviewItem:
    (tag, capture), *others = group
    texts = (capture.text, capture.text_pair or "")
    edits = [edit_of(typed, repaired) for typed, repaired in zip(texts, capture.repaired, strict=False)]
    return ReviewItem(
        id=tag.id,
        **capture.model_dump(exclude={"repaired"}),
        repaired=edits[0] if edits else None,
        repaired_pair=edits[1] if len(edits) > 1 else None,
        copies=[
            NearCopy(
                id=other.id,
                text=copy.text,
                text_pair=copy.text_pair,
                changes=edit.changes if (edit := edit_of(capture.text, copy.text)) else [],
            )
            for other, copy in others
        ],
    )
