"""From a plugin id and texts to an answer: the rollout, the plugin, the batcher, then the shadow."""

import asyncio
import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from plugat.errors import PlugatError
from plugat_service.config import Config
from plugat_service.errors import TooLargeError, UnavailableError
from plugat_service.logs import log
from plugat_service.metrics import Metrics
from plugat_service.rollout import BASE, VersionOrBase, split_id
from plugat_service.serving.batcher import Batcher, Query
from plugat_service.serving.plugin_cache import PluginCache
from plugat_service.storage.registry import Registry
from plugat_service.storage.revisions import PluginHistory

if TYPE_CHECKING:
    from plugat import Plugin, Prediction

_MAX_SHADOWS = 256  # requests, counting those that wait for their plugin to load


@dataclass(frozen=True)
class Answer:
    plugin_id: str | None  # the version that answered; None for the base model
    plugin: "Plugin | None"
    predictions: list["Prediction"]


class Predictor:
    """Lives on the event loop, and does nothing slow there."""

    def __init__(
        self, config: Config, registry: Registry, cache: PluginCache, batcher: Batcher, metrics: Metrics
    ) -> None:
        self._config, self._registry, self._cache = config, registry, cache
        self._batcher, self._metrics = batcher, metrics
        self._shadows: set[asyncio.Task[None]] = set()

    async def predict(self, plugin_id: str | None, query: Query, *, routing_key: str | None = None) -> Answer:
        self._check_limits(query)
        history, target, shadow, plugin = await self._load(plugin_id, routing_key)
        predictions = await asyncio.wrap_future(self._batcher.submit(query, plugin))
        answered_by = traffic_id(history.name, target)
        self._metrics.traffic[answered_by].count(predictions)
        if shadow is not None and shadow != target:
            if len(self._shadows) < _MAX_SHADOWS:
                task = asyncio.create_task(self._shadow(history, shadow, query, predictions))
                self._shadows.add(task)
                task.add_done_callback(self._shadows.discard)
            else:
                self._metrics.traffic[traffic_id(history.name, shadow)].shadow_dropped += len(predictions)
        return Answer(None if target == BASE else answered_by, plugin, predictions)

    async def prepare(self, plugin_id: str | None) -> None:
        """Raise what a request for this id would meet on its way to the model."""
        history, *_ = await self._load(plugin_id, routing_key="")
        if history.rollout and "@" not in (plugin_id or self._config.default_plugin or ""):
            for target in history.rollout.answering:  # both sides of a canary
                await self._plugin(history, target)

    async def _load(
        self, plugin_id: str | None, routing_key: str | None
    ) -> tuple[PluginHistory, VersionOrBase, VersionOrBase | None, "Plugin | None"]:
        while True:
            history, target, shadow = await self._resolve(plugin_id, routing_key)
            try:
                return history, target, shadow, await self._plugin(history, target)
            except UnavailableError:
                # Another replica may have replaced and deleted the version since this one last looked.
                if target not in (await asyncio.to_thread(self._registry.read, history.name)).deleted:
                    raise

    async def _resolve(
        self, plugin_id: str | None, routing_key: str | None
    ) -> tuple[PluginHistory, VersionOrBase, VersionOrBase | None]:
        """The name's history, the version that answers, and the one that shadows it."""
        name, number = split_id(plugin_id or self._config.default_plugin or BASE)
        history = self._registry.known(name)
        if name == BASE and number is None:
            return history, BASE, None
        if history.rollout is None if number is None else number not in history.published:
            history = await asyncio.to_thread(self._registry.read, name)  # it may be moments old
        if number is not None:
            return history, history.version(number).number, None
        rollout = history.require_rollout()
        return history, rollout.choose(name, routing_key), rollout.shadow

    def _check_limits(self, query: Query) -> None:
        limits = self._config.limits
        if len(query.texts) > limits.max_texts:
            raise TooLargeError(
                f"There are {len(query.texts):,} texts; the limit is {limits.max_texts:,} (--max-texts)."
            )
        if (longest := max(query.lengths, default=0)) > limits.max_text_chars:
            raise TooLargeError(
                f"A text has {longest:,} characters; the limit is {limits.max_text_chars:,} "
                "(--max-text-chars)."
            )

    async def _plugin(self, history: PluginHistory, target: VersionOrBase) -> "Plugin | None":
        if isinstance(target, str):
            return None
        loading = self._cache.get(history.name, history.version(target))
        return loading.result() if loading.done() else await asyncio.shield(asyncio.wrap_future(loading))

    async def _shadow(
        self, history: PluginHistory, target: VersionOrBase, query: Query, given: list["Prediction"]
    ) -> None:
        traffic = self._metrics.traffic[traffic_id(history.name, target)]
        try:
            plugin = await self._plugin(history, target)
            predictions = await asyncio.wrap_future(self._batcher.submit(query, plugin, shadow=True))
        except Exception as error:
            if not isinstance(error, PlugatError):
                log("shadow failed", level=logging.ERROR, error=error)
            traffic.shadow_dropped += len(given)
            return
        traffic.shadow_predictions += len(given)
        traffic.shadow_disagreements += sum(
            a.labels != b.labels for a, b in zip(given, predictions, strict=True)
        )


def traffic_id(name: str, target: VersionOrBase) -> str:
    """`reviews@3`; `reviews@base` where a rollout chose the base model; `base` where no name was given."""
    return BASE if name == BASE else f"{name}@{target}"
