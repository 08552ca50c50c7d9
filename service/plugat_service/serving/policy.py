"""What the operator's settings make of a request and of its answer, in every protocol."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from plugat.errors import InputError
from plugat.task import Task
from plugat_service.errors import ForbiddenError
from plugat_service.rollout import BASE
from plugat_service.serving.inputs import Inputs

if TYPE_CHECKING:
    pass


def check_pinned(inputs: Inputs, plugin_id: str | None, *, default: str | None) -> None:
    """Refuse whatever would let a caller avoid the plugin that the rollout chooses."""
    if default is not None and plugin_id not in (None, default):
        refused = f"a plugin other than {default}"
    elif default is None and (plugin_id in (None, BASE) or "@" in (plugin_id or "")):
        refused = "the base model or a version. Give a plugin's name"
    elif inputs.truncate:
        refused = "to truncate"
    elif inputs.watch is not None:
        refused = "a label to watch"
    else:
        return
    raise ForbiddenError(f"With --pin-plugin, only the admin key can choose {refused}.")


def read_label_map(entries: Sequence[str], task: Task) -> dict[str, tuple[str, ...]]:
    """From `LABEL` or `LABEL=NAME,NAME` to each label's names in other protocols, in lower case."""
    names: dict[str, tuple[str, ...]] = {}
    for entry in entries:
        given, equals, listed = entry.partition("=")
        try:
            label = task.labels[task.index(given)]
        except InputError as error:
            raise InputError(f"--label-map: {error}") from None
        new = [name.strip().lower() for name in (listed.split(",") if equals else [label])]
        if not all(new):
            raise InputError(f"--label-map: a name is missing in {entry!r}. Write it as toxic=TOXICITY,hate.")
        names[label] = (*names.get(label, ()), *new)
    return names
