"""Refusing an evaluation that is certain to fail, from no more than the labels of its rows."""

from collections.abc import Iterable

from plugat.errors import DataError, InputError
from plugat.example import LabelCounts
from plugat.policy import Policy
from plugat.task import Task
from plugat_attacks.catalogue import WITHOUT_SCORES
from plugat_attacks.search.goal import Goal
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import Victim


def check_evaluation(task: Task, settings: Settings, examples: LabelCounts) -> None:
    """Raise the error that `evaluate` would."""
    settings.check(task)
    if examples[None]:  # the model will label these rows, and may give any label
        return
    label_sets = [labels for labels in examples if labels is not None]
    require_texts_to_attack(task, settings, label_sets)
    require_negatives(task, settings, label_sets)


def require_plugin(settings: Settings, *, given: bool) -> None:
    if (settings.ablate or settings.transfer) and not given:
        raise InputError("There is no plugin to ablate or transfer.")


def check_victim(victim: Victim, settings: Settings) -> None:
    """Refuse what needs more than the victim shows."""
    if "gbda" in settings.attacks and victim.shows != "headroom":
        raise InputError("gbda needs gradients, so a model that plugat itself runs, at its own thresholds.")
    needing = [attack for attack in settings.attacks if attack not in WITHOUT_SCORES]
    if settings.thresholds or settings.at_fpr or settings.remove_at or settings.hold_at:
        needing.append("a threshold")
    if needing and victim.shows == "verdicts":
        raise InputError(
            f"{victim.description} hides its scores, which {needing[0]} needs. Give its admin key, "
            f"or use only --attack {','.join(WITHOUT_SCORES)}."
        )


def require_texts_to_attack(task: Task, settings: Settings, label_sets: Iterable[tuple[int, ...]]) -> None:
    if settings.attacks and not any(Goal.of(labels, Policy(task), settings).applies for labels in label_sets):
        raise DataError("No text has the label to attack from, or every text has the label to reach.")


def require_negatives(task: Task, settings: Settings, label_sets: Iterable[tuple[int, ...]]) -> None:
    if settings.at_fpr:
        label = task.index(settings.from_label or "")
        if all(label in labels for labels in label_sets):
            raise DataError(f"A false-positive rate needs texts that are not {task.labels[label]}.")
