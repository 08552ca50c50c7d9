"""The plugins that are in memory: loaded on first use, and dropped when least recently used."""

import threading
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

import plugat
from plugat.errors import PluginError
from plugat_service.errors import UnavailableError
from plugat_service.logs import log
from plugat_service.storage.registry import Registry
from plugat_service.storage.revisions import Version

if TYPE_CHECKING:
    from plugat import Classifier, Plugin


class PluginCache:
    def __init__(self, model: "Classifier", registry: Registry, *, max_bytes: int) -> None:
        self._model, self._registry, self._max_bytes = model, registry, max_bytes
        self._loaded: OrderedDict[tuple[str, Version], Plugin] = OrderedDict()
        self._loading: dict[tuple[str, Version], Future[Plugin]] = {}
        self._loader = ThreadPoolExecutor(2, "loader")
        self._lock = threading.Lock()
        self.bytes = 0

    def __len__(self) -> int:
        return len(self._loaded)

    def get(self, name: str, version: Version) -> "Future[Plugin]":
        """Returns at once. Callers share one load, so none of them may cancel it."""
        key = (name, version)
        with self._lock:
            if key in self._loaded:
                self._loaded.move_to_end(key)
                ready: Future[Plugin] = Future()
                ready.set_result(self._loaded[key])
                return ready
            if key not in self._loading:
                self._loading[key] = self._loader.submit(self._admit, name, version)
            return self._loading[key]

    def drop_deleted(self) -> None:
        with self._lock:
            for name, version in list(self._loaded):
                if version.number in self._registry.known(name).deleted:
                    self._drop(name, version)

    def load(self, name: str, version: Version) -> "Plugin":
        """From the store, whatever is in memory: this is what another replica would meet."""
        path = self._registry.path(name, version)
        try:
            plugin = plugat.Plugin.load(path)
            self._model.check(plugin)
        except PluginError as error:
            cause = str(error).removeprefix(f"{path}: ").replace(f" {path}", "")
            raise UnavailableError(f"{name}@{version.number} cannot be loaded. {cause}") from None
        return plugin

    def _admit(self, name: str, version: Version) -> "Plugin":
        try:
            plugin = self.load(name, version)
        except BaseException:
            with self._lock:
                del self._loading[name, version]
            raise
        with self._lock:
            del self._loading[name, version]
            self._loaded[name, version] = plugin
            self.bytes += version.bytes
            # A request in progress holds its own reference, so eviction never pulls a plugin from under it.
            while self.bytes > self._max_bytes and len(self._loaded) > 1:
                self._drop(*next(iter(self._loaded)))
        log("plugin loaded", plugin_id=f"{name}@{version.number}")
        return plugin

    def _drop(self, name: str, version: Version) -> None:
        del self._loaded[name, version]
        self.bytes -= version.bytes
