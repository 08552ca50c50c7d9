"""How a review rule's doubts about one text are shown, to /explain and to moderators."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from plugat_attacks.report.markup import Run, differences

if TYPE_CHECKING:
    from plugat import Plugin
    from plugat.case import Verdict


class Edit(BaseModel):
    text: str
    changes: list[Run] = Field(
        description="The differences from the text as it was sent, for display. Long ones are shortened."
    )


class DoubtfulWord(BaseModel):
    field: Literal["text", "text_pair"]
    start: int = Field(description="In Unicode code points, in the text as it was sent.")
    end: int
    text: str
    readings: list[str] = Field(description="What else it could be, likeliest first.")


class WorstReading(BaseModel):
    text: str
    text_pair: str | None
    labels: list[str] = Field(description="The labels that this reading is given.")


class ReviewDetails(BaseModel):
    doubtful: list[DoubtfulWord]
    worst_reading: WorstReading | None = Field(
        description="The reading of the doubtful words that is least favourable to the label, if it was "
        "tried."
    )
    slack: float | None = Field(
        description="The label stands if this reaches `bar`. Null if the text has the watched label, or "
        "was unread."
    )
    bar: float


def edit_of(sent: str, edited: str) -> Edit | None:
    """None if nothing changed."""
    return None if edited == sent else Edit(text=edited, changes=differences(sent, edited))


def review_details(
    verdict: "Verdict", texts: Sequence[str | None], plugin: "Plugin", labels: Sequence[str]
) -> ReviewDetails | None:
    """None if the plugin has no review rule. `labels` are the model's."""
    if (settings := plugin.manifest.review) is None:
        return None
    doubtful = [
        DoubtfulWord(
            field="text_pair" if word.part else "text",
            start=word.span[0],
            end=word.span[1],
            text=(texts[word.part] or "")[slice(*word.span)],
            readings=list(word.readings),
        )
        for word in verdict.doubtful
    ]
    worst = None
    if verdict.worst_reading:
        text, pair, *_ = (*verdict.worst_reading, None)
        given = [labels[label] for label in verdict.worst_labels or ()]
        worst = WorstReading(text=text or "", text_pair=pair, labels=given)
    slack = verdict.slack if math.isfinite(verdict.slack) else None
    return ReviewDetails(doubtful=doubtful, worst_reading=worst, slack=slack, bar=settings.bar)
