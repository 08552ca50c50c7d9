"""The plugins that are in memory: loaded on first use, and dropped when least recently used."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cachetools import LRUCache

import plugat
from plugat.errors import PluginError
from plugat.memory import return_freed_memory
from plugat_service.errors import StoreError, UnavailableError
from plugat_service.logs import log
from plugat_service.storage.registry import Registry
from plugat_service.storage.revisions import Version

if TYPE_CHECKING:
    from plugat import Classifier, Plugin

_FIRST_WAIT_S = 1.0  # before a failed load is tried again. The wait doubles with each failure.
_LONGEST_WAIT_S = 30.0


@dataclass(frozen=True)
class _Failure:
    kind: type[UnavailableError]
    message: str
    wait_s: float
    at: float


class PluginCache:
    def __init__(self, model: "Classifier", registry: Registry, *, max_bytes: int) -> None:
        self._model, self._registry = model, registry
        # A plugin that is larger than the cache takes all of it. A request in progress holds its own
        # reference, so eviction never pulls a plugin from under it.
        self._loaded: LRUCache[tuple[str, Version], tuple[Plugin, int]] = LRUCache(
            max_bytes, getsizeof=lambda entry: min(entry[1], max_bytes)
        )
        self._loading: dict[tuple[str, Version], Future[Plugin]] = {}
        self._failed: dict[tuple[str, Version], _Failure] = {}
        self._loader = ThreadPoolExecutor(2, "loader")
        self._lock = threading.Lock()

    @property
    def bytes(self) -> int:
        with self._lock:
            return sum(version.bytes for _, version in self._loaded)

    def __len__(self) -> int:
        return len(self._loaded)

    def get(self, name: str, version: Version) -> "Future[Plugin]":
        """Returns at once. Callers share one load, so none of them may cancel it."""
        key = (name, version)
        known: Future[Plugin] = Future()
        with self._lock:
            if key in self._loaded:
                known.set_result(self._loaded[key][0])
            elif (failure := self._failed.get(key)) and time.monotonic() < failure.at + failure.wait_s:
                known.set_exception(failure.kind(failure.message))
            else:
                if key not in self._loading:
                    self._loading[key] = self._loader.submit(self._admit, name, version)
                return self._loading[key]
        return known

    def drop_deleted(self) -> None:
        with self._lock:
            deleted = [(n, v) for n, v in self._loaded if v.number in self._registry.known(n).deleted]
            for key in deleted:
                del self._loaded[key]
        if deleted:
            return_freed_memory()

    def load(self, name: str, version: Version) -> "Plugin":
        """From the store, whatever is in memory: this is what another replica would meet."""
        content = self._registry.content(name, version)
        try:
            plugin = plugat.Plugin.from_bytes(content)
            self._model.check(plugin)
        except PluginError as error:
            raise UnavailableError(f"{name}@{version.number} cannot be loaded. {error}") from None
        self._failed.pop((name, version), None)
        return plugin

    def _admit(self, name: str, version: Version) -> "Plugin":
        try:
            plugin = self.load(name, version)
        except BaseException as error:
            if isinstance(error, UnavailableError):
                self._note_failure(name, version, error)
            with self._lock:
                del self._loading[name, version]
            raise
        with self._lock:
            del self._loading[name, version]
            self._loaded[name, version] = plugin, version.bytes
        log("plugin loaded", plugin_id=f"{name}@{version.number}")
        return plugin

    def _note_failure(self, name: str, version: Version, error: UnavailableError) -> None:
        earlier = self._failed.get((name, version))
        if earlier is None or earlier.message != str(error):
            log(
                "plugin not loaded",
                level=logging.ERROR,
                plugin_id=f"{name}@{version.number}",
                cause=str(error),
            )
        wait_s = _FIRST_WAIT_S
        if not isinstance(error, StoreError):  # after an outage, the plugin must be back at once
            wait_s = min(2 * earlier.wait_s, _LONGEST_WAIT_S) if earlier else wait_s
            with suppress(UnavailableError):
                self._registry.read(name)  # another replica may have just deleted the version
        self._failed[name, version] = _Failure(type(error), str(error), wait_s, time.monotonic())
