"""What the moderation protocols share: predictions in terms of their categories."""

from collections.abc import Sequence
from dataclasses import dataclass

from plugat.errors import InputError
from plugat.prediction import Prediction
from plugat_service.api.answering import Exchange
from plugat_service.moderation.capturing import Outcome
from plugat_service.rollout import BASE
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.label_map import labels_by_name


@dataclass(frozen=True)
class Categories:
    flagged: bool  # a harmful label was given
    review: bool
    scores: dict[str, float]  # for each name of a harmful label, in lower case
    given: set[str]  # the names of those that were given
    spans: dict[str, dict[tuple[int, int], float]]  # for each name, the score of each harmful span


async def categorize(
    exchange: Exchange, inputs: Inputs, *, plugin_id: str | None = None
) -> tuple[str, list[Categories]]:
    """The version that answered, and each text's categories."""
    served = await exchange.predict(inputs, plugin_id)
    task, harmful, answered_by = served.policy.task, served.policy.harmful_names, served.plugin_id or BASE
    if not harmful:  # or every text would pass
        raise InputError(
            f"The service does not know which labels are harmful, since {answered_by} watches none. "
            f"Serve with --label-map, naming some of: {', '.join(task.labels)}."
        )
    names = labels_by_name(harmful, exchange.service.predictor.label_map).items()
    # One name can stand for several labels. Those of a multi-label model are not alternatives.
    combine = max if task.multi_label else sum

    def categories(prediction: Prediction) -> Categories:
        given, scores = set(prediction.labels), prediction.scores
        return Categories(
            flagged=not given.isdisjoint(harmful),
            review=prediction.review,
            scores={name: min(combine([scores[label] for label in labels]), 1.0) for name, labels in names},
            given={name for name, labels in names if not given.isdisjoint(labels)},
            spans={name: _spans_of(prediction, labels) for name, labels in names},
        )

    return answered_by, [categories(prediction) for prediction in served.for_two_answers()]


def suggested_labels(
    applies: dict[str, bool], outcome: Outcome, label_map: dict[str, tuple[str, ...]]
) -> list[str] | None:
    """A text's true labels, from the categories that a person says apply or do not. None if it is unclear.

    What they do not mention stays as the model has it. Coral names no category, only what its moderator did.
    """
    policy = outcome.decision.case.policy
    told, harmful = policy.for_two_answers(outcome.decision.prediction), policy.harmful_names
    names = labels_by_name(harmful, label_map)
    if names.keys().isdisjoint(applies):
        if not (harmful and any(map(applies.get, ("approved", "highlighted", "deleted")))):
            known = ", ".join(sorted(names)).upper() or "none"
            raise InputError(f"No label is mapped to these attributes (--label-map). There are: {known}.")
        # A comment that passed may have been deleted for a reason that is none of this filter's.
        if applies.get("deleted") and set(told.labels).isdisjoint(harmful):
            return None
        names, applies = {"any": list(harmful)}, {"any": bool(applies.get("deleted"))}
    ruled_out = {label for name, own in names.items() if applies.get(name) is False for label in own}

    def likeliest(labels: Sequence[str]) -> str:
        return max(
            labels, key=lambda label: (label not in ruled_out, label in told.labels, told.scores[label])
        )

    chosen = [likeliest(own) for name, own in names.items() if applies.get(name)]
    if not policy.task.multi_label:
        return [likeliest(chosen or policy.task.labels)]
    true = {*chosen, *set(told.labels) - ruled_out}
    return [label for label in policy.task.labels if label in true]


def _spans_of(prediction: Prediction, labels: list[str]) -> dict[tuple[int, int], float]:
    """A span that has several of the labels gets the highest of their scores."""
    spans = sorted(prediction.spans, key=lambda span: (span["start"], span["end"], span["score"]))
    return {(span["start"], span["end"]): span["score"] for span in spans if span["label"] in labels}
