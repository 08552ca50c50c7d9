"""What the verdicts add up to: rows for the next version, and whether a shadow was right."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Literal

from pydantic import BaseModel, Field

from plugat.task import Task
from plugat_service.jobs.verdict_rows import Role, VerdictRow
from plugat_service.moderation.records import Records
from plugat_service.rollout import Rollout, traffic_id
from plugat_service.storage.kept_texts import Capture, ModeratorVerdict, Side, Tag

Change = Literal["added", "removed"]


class Direction(BaseModel):
    """The verdicts on texts for which the shadow added or removed one label."""

    change: Change
    label: str
    shadow_right: int = 0
    served_right: int = Field(0, description="The version that answered the caller was right.")
    neither_right: int = 0


class ShadowVerdicts(BaseModel):
    """Distinct texts on which the shadow disagreed with a version that answers now, on all replicas."""

    plugin_id: str
    waiting: int = Field(description="Those that wait for a verdict.")
    judged: int = Field(description="Those that have one.")
    judged_before: int = Field(
        description="Of those, texts that had their verdict before the shadow read them. It may have been "
        "trained on them, so they flatter it."
    )
    directions: list[Direction]


def latest_verdicts(
    records: Records, name: str | None, texts: Collection[str] | None = None
) -> dict[Tag, ModeratorVerdict]:
    """For each text that a person has labelled, the last verdict. `texts` are hashes to keep to."""
    tags = [tag for tag in records.verdicts.current() if name in (None, tag.name)]
    verdicts = records.verdicts.read_all([tag for tag in tags if texts is None or tag.text in texts])
    in_order = sorted(verdicts, key=lambda tag: verdicts[tag].at)
    latest = {(tag.name, tag.text): tag for tag in in_order if verdicts[tag].labels is not None}
    return {tag: verdicts[tag] for tag in latest.values()}


def training_rows(
    records: Records, name: str, task: Task, harmful: Collection[str], *, learns_false_alarms: bool
) -> list[VerdictRow]:
    """Oldest first. `harmful` are the labels that mean "stop this text", if any are known.

    A verdict is left out if it has a label that this model lacks, as one from before a new base model can.
    """
    return [
        VerdictRow(
            id=tag.id,
            role="false_alarms"
            if learns_false_alarms and _is_false_alarm(verdict, harmful)
            else _role_of(verdict, harmful),
            must_pass=verdict.must_pass,
            text=verdict.capture.text,
            text_pair=verdict.capture.text_pair,
            labels=tuple(map(task.labels.index, verdict.labels)),
        )
        for tag, verdict in latest_verdicts(records, name).items()
        if verdict.labels is not None and set(verdict.labels) <= set(task.labels)
    ]


def _is_false_alarm(verdict: ModeratorVerdict, harmful: Collection[str]) -> bool:
    """A harmless text was flagged or held."""
    capture = verdict.capture
    if not harmful or set(harmful).intersection(verdict.labels or ()) or capture.text_pair is not None:
        return False
    return any(set(harmful).intersection(side.labels) or side.review for side in _sides_to_blame(capture))


def _sides_to_blame(capture: Capture) -> list[Side]:
    """Probing holds a text for its sender's doings, and with --review-as-watched flags it too."""
    return [side for side in (capture.served, capture.shadow) if side and side.reasons != ["probing"]]


def _role_of(verdict: ModeratorVerdict, harmful: Collection[str]) -> Role:
    true, served = set(verdict.labels or ()), verdict.capture.served
    given = {label for side in _sides_to_blame(verdict.capture) for label in side.labels}
    is_harmful = bool(true.intersection(harmful))
    if verdict.must_pass or (given.intersection(harmful) and not is_harmful):
        return "must_pass"
    if harmful:
        return "evasions" if is_harmful and (true != set(served.labels) or served.review) else "examples"
    return "evasions" if true != set(served.labels) or "tampered" in served.reasons else "examples"


def judge_shadow(records: Records, name: str, rollout: Rollout | None) -> ShadowVerdicts | None:
    if rollout is None or rollout.shadow is None:
        return None
    shadow_id = traffic_id(name, rollout.shadow)
    versions = {records.hash(traffic_id(name, target), shadow_id) for target in rollout.answering}
    disputed = records.verdicts.read_all([t for t in records.verdicts.current() if t.versions in versions])
    by_text = {tag.text: verdict for tag, verdict in reversed(disputed.items())}
    truth = {tag.text: verdict.labels for tag, verdict in latest_verdicts(records, name, by_text).items()}
    counts: dict[tuple[Change, str], Counter[str]] = {}
    for text, labels in truth.items():
        for change, label, winner in _winners(by_text[text].capture, set(labels or ())):
            counts.setdefault((change, label), Counter())[winner] += 1
    return ShadowVerdicts(
        plugin_id=shadow_id,
        waiting=len({tag.text for tag in records.waiting.recent() if tag.versions in versions}),
        judged=len(truth),
        judged_before=sum(by_text[text].source == "repeat" for text in truth),
        directions=[
            Direction(change=change, label=label, **winners)
            for (change, label), winners in sorted(counts.items())
        ],
    )


def _winners(capture: Capture, true: set[str]) -> Iterator[tuple[Change, str, str]]:
    """For each label that the two sides differ on, the field of Direction that counts the text."""
    assert capture.shadow is not None
    served, shadow = set(capture.served.labels), set(capture.shadow.labels)
    # Of many classes, a third can be the true one.
    neither = len(served) == len(shadow) == len(true) == 1 and true not in (served, shadow)
    for label in served ^ shadow:
        winner = "shadow_right" if (label in shadow) == (label in true) else "served_right"
        yield "added" if label in shadow else "removed", label, "neither_right" if neither else winner
