"""Whether this replica can serve every name that is live. Live plugins are loaded before any request."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING

from plugat_service.errors import StoreError, UnavailableError
from plugat_service.logs import log
from plugat_service.serving.plugin_cache import PluginCache
from plugat_service.storage.registry import Registry
from plugat_service.storage.revisions import PluginHistory, Version

if TYPE_CHECKING:
    from plugat import Plugin


class Readiness:
    def __init__(self, registry: Registry, cache: PluginCache) -> None:
        self._registry, self._cache = registry, cache
        self._loads: dict[str, Future[Plugin] | None] = {}  # by file; None once it has loaded
        self._failures: dict[str, str] = {}  # by file
        self._reasons: list[str] = []
        self._lock = threading.Lock()

    def wait_for_loads(self) -> None:
        """For the start. Raises StoreError if the store fails meanwhile."""
        self.reasons()
        for load in filter(None, list(self._loads.values())):
            if isinstance(error := load.exception(), StoreError):
                raise error
        self.reasons()

    def reasons(self) -> list[str]:
        """Why this replica is not ready. It waits for nothing, so an event loop may call it."""
        with self._lock:
            histories = [self._registry.known(name) for name in self._registry.names()]
            reasons = [*self._registry.unread(), *_without_a_rollout(histories), *self._unloadable(histories)]
            for reason in reasons:
                if reason not in self._reasons:
                    log("not ready", level=logging.ERROR, reason=reason)
            if self._reasons and not reasons:
                log("ready")
            self._reasons = reasons
            return reasons

    def _unloadable(self, histories: list[PluginHistory]) -> Iterator[str]:
        live = [
            (history.name, history.version(target))
            for history in histories
            for target in (history.rollout.answering if history.rollout else ())
            if isinstance(target, int)
        ]
        # A version that is no longer live is forgotten, since its load would keep it in memory.
        for file in {*self._loads, *self._failures} - {version.file for _, version in live}:
            self._loads.pop(file, None)
            self._failures.pop(file, None)
        for name, version in live:
            if failure := self._load(name, version):
                yield failure

    def _load(self, name: str, version: Version) -> str | None:
        """Load a version once, in the background. Returns why that last failed, if it did."""
        file = version.file
        if file not in self._loads:
            self._loads[file] = self._cache.get(name, version)
        if (load := self._loads[file]) and load.done():
            if (error := load.exception()) is None:
                self._loads[file] = None
                self._failures.pop(file, None)
            else:
                del self._loads[file]
                # An outage hits all replicas alike, and they must go on answering with what they have.
                if not isinstance(error, StoreError):
                    self._failures[file] = str(error)
        return self._failures.get(file)


def _without_a_rollout(histories: list[PluginHistory]) -> Iterator[str]:
    """The reason for each name that is live only for other base models.

    If no base model has every name, all replicas would be unready and nobody would get an answer. So names
    count from the oldest, and one is passed over if no base model has both it and those before it.
    """
    capable: set[str | None] | None = None  # the base models that have every name so far
    for history in sorted(histories, key=lambda history: history.revisions[0].at):
        if not history.is_live or None in history.steps:
            continue
        if bases := set(history.steps) if capable is None else capable & set(history.steps):
            capable = bases
            try:
                history.require_rollout()
            except UnavailableError as error:
                yield str(error)
