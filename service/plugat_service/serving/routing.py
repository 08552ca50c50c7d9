"""From a request's plugin id, or its lack of one, to the version that answers it."""

import asyncio
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from plugat_service.errors import NoDefaultError, NotFoundError, UnavailableError
from plugat_service.rollout import BASE, VersionOrBase, split_id, traffic_id
from plugat_service.serving.plugin_cache import PluginCache
from plugat_service.storage.registry import Registry

if TYPE_CHECKING:
    from plugat import Plugin


@dataclass(frozen=True)
class Route:
    name: str
    target: VersionOrBase
    shadow: VersionOrBase | None = None
    shadow_start: int = 0  # the revision that made it the shadow
    avoids_rollout: bool = False  # it is `base`, or a version that is neither live nor the canary
    plugin: "Plugin | None" = None

    @property
    def traffic_id(self) -> str:
        return traffic_id(self.name, self.target)

    @property
    def plugin_id(self) -> str | None:
        """As an answer names it. None for the base model."""
        return self.traffic_id if self.plugin else None

    @property
    def shadow_id(self) -> str:
        return traffic_id(self.name, self.shadow or BASE)


class Router:
    """Runs on the event loop."""

    def __init__(self, registry: Registry, cache: PluginCache, *, default: str | None) -> None:
        self._registry, self._cache, self._default = registry, cache, default

    def default(self) -> str | None:
        """The id that answers a request which has none."""
        return self._default or self._registry.first_live()

    async def route(self, plugin_id: str | None, routing_key: str | None) -> Route:
        while True:
            route = await self._choose(plugin_id, routing_key)
            try:
                return await self._loaded(route)
            except UnavailableError:
                # Another replica may have replaced and deleted the version since this one last looked.
                if route.target not in self._registry.known(route.name).deleted:
                    raise

    async def live(self, plugin_id: str | None) -> Route:
        """As `route`, but a name stands for its live version and never for its canary."""
        route = await self._choose(plugin_id, routing_key="")
        if route.name != BASE and "@" not in (plugin_id or self._default or ""):
            route = Route(route.name, self._registry.known(route.name).require_rollout().live)
        return await self._loaded(route)

    async def shadow_of(self, route: Route) -> Route:
        return await self._loaded(Route(route.name, route.shadow or BASE))

    async def prepare(self, plugin_id: str) -> None:
        """Load what a request for this id would need, and raise any error that it would get."""
        route = await self.route(plugin_id, routing_key="")
        if "@" not in plugin_id and (rollout := self._registry.known(route.name).rollout):
            for target in rollout.answering:  # both sides of a canary
                await self._loaded(Route(route.name, target))

    async def _choose(self, plugin_id: str | None, routing_key: str | None) -> Route:
        if plugin_id is None:
            try:
                return await self._choose(self.default() or BASE, routing_key)
            except NotFoundError as error:
                raise NoDefaultError(f"The default plugin cannot answer yet. {error}") from None
        name, number = split_id(plugin_id)
        if plugin_id == BASE:
            return Route(BASE, BASE, avoids_rollout=True)
        history = self._registry.known(name)
        if history.rollout is None if number is None else number not in history.published:
            history = await asyncio.to_thread(self._registry.read, name)  # it may be moments old
        if number is not None:
            answers = history.rollout is not None and number in history.rollout.answering
            return Route(name, history.version(number).number, avoids_rollout=not answers)
        rollout = history.require_rollout()
        target = rollout.choose(name, routing_key)
        if rollout.shadow is None or rollout.shadow == target:
            return Route(name, target)
        return Route(name, target, rollout.shadow, history.shadow_starts[rollout.shadow])

    async def _loaded(self, route: Route) -> Route:
        if isinstance(route.target, str):
            return route
        loading = self._cache.get(route.name, self._registry.known(route.name).version(route.target))
        plugin = loading.result() if loading.done() else await asyncio.shield(asyncio.wrap_future(loading))
        return replace(route, plugin=plugin)
