"""What a moderator is shown beside a text: its doubtful words, and what the guard made of it.

It is worked out when a moderator asks, so capturing a text costs the model nothing.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from plugat.errors import PlugatError
from plugat_service.rollout import BASE
from plugat_service.storage.kept_texts import Capture

if TYPE_CHECKING:
    from plugat import Classifier, Plugin
    from plugat.case import Verdict

MAX_MARKED_CHARS = 10_000
_SECONDS = 2.0  # in one request. A text that it does not reach is marked in the next.
_CACHED_TEXTS = 500


@dataclass(frozen=True)
class Marks:
    plugin: "Plugin"
    verdict: "Verdict"
    repaired: tuple[str, ...]  # the text, and the second text or ""


class Marker:
    def __init__(self, model: "Classifier", load: Callable[[str], "Plugin | None"]) -> None:
        self._model, self._load = model, load
        self._cache: dict[str, tuple[Verdict, tuple[str, ...]]] = {}  # by the capture's id
        self._one_at_a_time = threading.Lock()

    def mark(self, captures: dict[str, Capture]) -> dict[str, Marks]:
        """By id. A text is left out if it is too long, or if no plugin that read it can be loaded."""
        deadline, marks = time.monotonic() + _SECONDS, dict[str, Marks]()
        for capture_id, capture in captures.items():
            texts = [capture.text, capture.text_pair or ""]
            if sum(map(len, texts)) > MAX_MARKED_CHARS or (plugin := self._plugin_of(capture)) is None:
                continue
            with self._one_at_a_time:
                if capture_id not in self._cache and (not marks or time.monotonic() < deadline):
                    [verdict] = self._model.verdicts(texts[:1], text_pairs=[capture.text_pair], plugin=plugin)
                    repaired = (plugin.guard.repair(text).text if plugin.guard else text for text in texts)
                    if len(self._cache) >= _CACHED_TEXTS:
                        del self._cache[next(iter(self._cache))]
                    self._cache[capture_id] = verdict, tuple(repaired)
                if cached := self._cache.get(capture_id):
                    marks[capture_id] = Marks(plugin, *cached)
        return marks

    def _plugin_of(self, capture: Capture) -> "Plugin | None":
        """The one that answered, or else the shadow."""
        for side in filter(None, (capture.served, capture.shadow)):
            if side.plugin_id.rpartition("@")[2] != BASE:
                with suppress(PlugatError):  # it was deleted, or is for another base model
                    return self._load(side.plugin_id)
        return None
