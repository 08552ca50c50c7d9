"""What the moderation protocols share: from the model's labels to their names, by --label-map."""

from dataclasses import dataclass

from plugat.errors import InputError
from plugat.prediction import Prediction
from plugat_service.api.access import service_of
from plugat_service.api.answering import Exchange
from plugat_service.rollout import BASE
from plugat_service.serving.inputs import Inputs


@dataclass(frozen=True)
class Judgement:
    flagged: bool  # a harmful label was given
    review: bool
    scores: dict[str, float]  # for each name of a harmful label, in lower case
    given: set[str]  # the names of those that were given


async def judge(
    exchange: Exchange, texts: list[str], *, plugin_id: str | None = None, caller: str | None = None
) -> tuple[str, list[Judgement]]:
    """The version that answered, and its judgement of each text."""
    service = service_of(exchange.request)
    answered = await exchange.answer(Inputs(texts), plugin_id, caller=caller)
    harmful, answered_by = answered.harmful, answered.plugin_id or BASE
    if not harmful:  # or every text would pass
        raise InputError(
            f"The service does not know which labels are harmful, since {answered_by} watches none. "
            f"Serve with --label-map, naming some of: {', '.join(service.model.labels)}."
        )
    # One name can stand for several labels. Those of a multi-label model are not alternatives.
    combine = max if service.model.task.multi_label else sum
    names = {name for each in harmful.values() for name in each}
    labels_of = {name: [label for label in harmful if name in harmful[label]] for name in names}

    def judgement(prediction: Prediction) -> Judgement:
        scores = dict(prediction.scores)
        if prediction.review and service.config.protection.review_as_watched:
            scores[next(iter(harmful))] = 1.0  # some clients read nothing but scores
        return Judgement(
            flagged=any(label in harmful for label in prediction.labels),
            review=prediction.review,
            scores={name: min(combine([scores[label] for label in labels_of[name]]), 1.0) for name in names},
            given={name for label in prediction.labels for name in harmful.get(label, ())},
        )

    return answered_by, [judgement(prediction) for prediction in answered.predictions]
