"""The plugins that are in memory: loaded on first use, and dropped when least recently used."""

import threading
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

import plugat
from plugat.errors import PluginError
from plugat_service.errors import UnavailableError
from plugat_service.history import Version
from plugat_service.logs import log
from plugat_service.registry import Registry

if TYPE_CHECKING:
    from plugat import Classifier, Plugin


class PluginCache:
    def __init__(self, model: "Classifier", registry: Registry, *, max_bytes: int) -> None:
        self._model, self._registry, self._max_bytes = model, registry, max_bytes
        self._loaded: OrderedDict[str, tuple[Plugin, int]] = OrderedDict()
        self._loading: dict[str, Future[Plugin]] = {}
        self._loader = ThreadPoolExecutor(2, "loader")
        self._lock = threading.Lock()
        self.bytes = 0

    def __len__(self) -> int:
        return len(self._loaded)

    def get(self, name: str, version: Version) -> "Future[Plugin]":
        """Returns at once. Callers share one load, so none of them may cancel it."""
        with self._lock:
            if version.file in self._loaded:
                self._loaded.move_to_end(version.file)
                ready: Future[Plugin] = Future()
                ready.set_result(self._loaded[version.file][0])
                return ready
            if version.file not in self._loading:
                self._loading[version.file] = self._loader.submit(self._admit, name, version)
            return self._loading[version.file]

    def load(self, name: str, version: Version) -> "Plugin":
        """From the store, whatever is in memory: this is what another replica would meet."""
        path = self._registry.path(name, version)
        try:
            plugin = plugat.Plugin.load(path)
            self._model.check(plugin)
        except PluginError as error:
            cause = str(error).replace(f"{path}: ", "").replace(f" {path}", "")
            raise UnavailableError(f"{name}@{version.number} cannot be loaded. {cause}") from None
        return plugin

    def _admit(self, name: str, version: Version) -> "Plugin":
        try:
            plugin = self.load(name, version)
        except BaseException:
            with self._lock:
                del self._loading[version.file]
            raise
        with self._lock:
            del self._loading[version.file]
            self._loaded[version.file] = (plugin, version.bytes)
            self.bytes += version.bytes
            # A request in progress holds its own reference, so eviction never pulls a plugin from under it.
            while self.bytes > self._max_bytes and len(self._loaded) > 1:
                self.bytes -= self._loaded.popitem(last=False)[1][1]
        log("plugin loaded", plugin_id=f"{name}@{version.number}")
        return plugin
