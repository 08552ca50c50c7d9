"""What the model's harmful labels are called in Perspective's and OpenAI's protocols."""

import re
from collections.abc import Sequence

from plugat.errors import InputError
from plugat.task import Task

# For the labels of the usual toxicity models, by their letters alone. Every kind of abuse also counts as
# "toxicity", since many of Perspective's clients ask for nothing else.
_TOXIC = ("toxicity", "harassment")
_HATE = ("toxicity", "identity_attack", "hate")
_USUAL_NAMES = {
    "toxic": _TOXIC,
    "toxicity": _TOXIC,
    "offensive": _TOXIC,
    "abusive": _TOXIC,
    "severetoxic": (*_TOXIC, "severe_toxicity"),
    "severetoxicity": (*_TOXIC, "severe_toxicity"),
    "insult": (*_TOXIC, "insult"),
    "threat": (*_TOXIC, "threat", "harassment/threatening", "violence"),
    "obscene": ("toxicity", "profanity"),
    "sexualexplicit": ("toxicity", "sexually_explicit", "sexual"),
    "hate": _HATE,
    "hatespeech": _HATE,
    "identityhate": _HATE,
    "identityattack": _HATE,
}


def read_label_map(entries: Sequence[str], task: Task) -> dict[str, tuple[str, ...]]:
    """From --label-map's `LABEL` or `LABEL=NAME,NAME` to each label's names, in lower case."""
    names: dict[str, tuple[str, ...]] = {}
    for entry in entries:
        given, equals, listed = entry.partition("=")
        try:
            label = task.labels[task.index(given)]
        except InputError as error:
            raise InputError(f"--label-map: {error}") from None
        new = [name.strip().lower() for name in listed.split(",")] if equals else []
        if not all(new):
            raise InputError(f"--label-map: a name is missing in {entry!r}. Write it as toxic=TOXICITY,hate.")
        names[label] = (*names.get(label, ()), *new)
    return names


def labels_by_name(harmful: Sequence[str], label_map: dict[str, tuple[str, ...]]) -> dict[str, list[str]]:
    """The harmful labels that each name in the protocols stands for.

    A label that the map gives no names keeps its own. It also has the usual ones that the map leaves free.
    """
    taken = {name for names in label_map.values() for name in names}
    labels: dict[str, list[str]] = {}
    for label in harmful:
        usual = _USUAL_NAMES.get(re.sub("[^a-z]", "", label.lower()), ())
        for name in set(label_map.get(label) or {label.lower(), *set(usual) - taken}):
            labels.setdefault(name, []).append(label)
    return labels
