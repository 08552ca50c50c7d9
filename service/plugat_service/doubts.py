"""How one text's answer is shown to callers and moderators, with the plugin's doubts about it."""

import math
from typing import TYPE_CHECKING, Literal, NotRequired

from pydantic import BaseModel, Field
from typing_extensions import TypedDict  # before Python 3.12, pydantic takes no other

from plugat.prediction import REASONS
from plugat.review.rule import ReviewRule
from plugat_attacks.report.markup import Run, differences

if TYPE_CHECKING:
    from plugat.defense import Decision

EXPLANATION = "Why a filter holds the text, in one sentence that quotes it."


class Span(TypedDict):
    """Where a text's harm lies, in Unicode code points of the text as it was sent."""

    start: int
    end: int
    label: str
    score: float  # the model's, for the span alone
    field: NotRequired[Literal["text_pair"]]


class Prediction(BaseModel):
    """With `--hide-scores`, only the admin key gets the optional fields, and true `repairs` and `windows`."""

    label: str | None = Field(description="Null if a multi-label model gives no label.")
    score: float | None = None
    scores: dict[str, float] | None = Field(None, description="After the plugin's temperature.")
    logits: list[float] | None = None
    labels: list[str] = Field(description="Every label given: any number for a multi-label model, else one.")
    windows: int = Field(description="How many were scored. A filter scores a repaired text as typed too.")
    repairs: list[str] = Field(description="The kinds of repair that the guard made.")
    truncated: bool = Field(description="Some of the text went unread, as the request asked.")
    review: bool = Field(description="The label is in doubt, and a person should look at the text.")
    tamper: float | None = Field(None, description="How disguised the text looks. 0 without a review rule.")
    reasons: list[str] | None = Field(None, description=f"For the review: any of {', '.join(REASONS)}.")
    held_for: list[str] | None = Field(None, description="The harmful labels that it is suspected of.")
    spans: list[Span] | None = Field(None, description="Where its harm lies, if it is flagged or held.")
    stopped_early: bool | None = Field(
        None, description="It was plainly harmless, so its scores are those of a typical such text."
    )


class Edit(BaseModel):
    text: str
    changes: list[Run] = Field(
        description="The differences from the text as it was sent, for display. Long ones may be shortened."
    )


class DoubtfulWord(BaseModel):
    field: Literal["text", "text_pair"]
    start: int = Field(description="In Unicode code points, in the text as it was sent.")
    end: int
    text: str
    readings: list[str] = Field(description="What else it could be, likeliest first.")


class WorstReading(BaseModel):
    text: str = Field(description="For a filter, only the passage that was read.")
    text_pair: str | None
    labels: list[str] = Field(description="The labels that this reading is given.")
    score: float | None = Field(None, description="For a filter, that of the label which it is held for.")


class ReviewDetails(BaseModel):
    doubtful: list[DoubtfulWord]
    worst_reading: WorstReading | None = Field(
        description="The reading of the doubtful words that is least favourable to the label, if it was "
        "tried."
    )
    slack: float | None = Field(
        description="The label stands if this reaches `bar`. Null if there is no bar, or if the text has "
        "the watched label or was unread."
    )
    bar: float | None = Field(description="Null if the plugin holds a text only for a span or a reading.")


def edit_of(sent: str, edited: str) -> Edit | None:
    """None if nothing changed. Added words stay whole, since a moderator's verdict covers them."""
    if edited == sent:
        return None
    return Edit(text=edited, changes=differences(sent, edited, shorten_added=False))


def review_details(decision: "Decision") -> ReviewDetails | None:
    """None if the plugin has no part that can hold a text."""
    verdict, case, plugin = decision.verdict, decision.case, decision.case.reader.plugin
    if plugin is None or not plugin.suspecting:
        return None
    doubtful = [
        DoubtfulWord(
            field="text_pair" if word.part else "text",
            start=word.span[0],
            end=word.span[1],
            text=case.reading.texts[word.part].typed[slice(*word.span)],
            readings=list(word.readings),
        )
        for word in verdict.doubtful
    ]
    worst = None
    if verdict.worst_reading:
        text, pair, *_ = (*verdict.worst_reading, None)
        given = [case.policy.task.labels[label] for label in verdict.worst_labels or ()]
        worst = WorstReading(text=text or "", text_pair=pair, labels=given, score=verdict.worst_score)
    slack = verdict.slack if math.isfinite(verdict.slack) else None
    bar = plugin.review.settings.bar if isinstance(plugin.review, ReviewRule) else None
    return ReviewDetails(doubtful=doubtful, worst_reading=worst, slack=slack, bar=bar)
