"""The parts of a running service, put together, and the operations that need the model."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import plugat
from plugat.errors import IncompatiblePluginError, InputError, PluginError
from plugat_service.config import MB, Config
from plugat_service.errors import ConflictError, UnavailableError
from plugat_service.jobs.records import Jobs
from plugat_service.jobs.supervisor import Supervisor
from plugat_service.logs import log
from plugat_service.metrics import Metrics
from plugat_service.rollout import BASE, Rollout, check_name, split_id
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.plugin_cache import PluginCache
from plugat_service.serving.predictor import Predictor
from plugat_service.serving.scheduler import Scheduler
from plugat_service.storage.datasets import Datasets
from plugat_service.storage.registry import Registry
from plugat_service.storage.revisions import PluginHistory, Revision, Version
from plugat_service.storage.store import Store
from plugat_service.threads import repeating, without_helpers

if TYPE_CHECKING:
    from plugat import Classifier, Plugin
    from plugat_service.jobs.queue import Tickets

_FOLLOW_EVERY_S = 0.5


class Service:
    def __init__(self, config: Config, store: Store, model: "Classifier") -> None:
        self.config, self.store, self.model = config, store, model
        self.admin_key = config.admin_key or store.admin_key()
        self.registry = Registry(store)
        self.datasets = Datasets(store)
        self.jobs = Jobs(store, self.registry)
        self.tickets: Tickets | None = None
        self.metrics = Metrics()
        self.cache = PluginCache(model, self.registry, max_bytes=config.limits.plugin_cache_mb * MB)
        self.max_batch_tokens = config.limits.max_batch_tokens or (
            1024 if str(model.device) == "cpu" else 16_384
        )
        self.scheduler = Scheduler(
            model,
            self.metrics,
            max_batch_tokens=self.max_batch_tokens,
            max_queue_tokens=config.limits.max_queue_tokens,
        )
        self.predictor = Predictor(
            config, model.task, self.registry, self.cache, self.scheduler, self.metrics
        )
        gauge = self.metrics.gauge
        gauge("queue_tokens", "Tokens that wait for the model.", lambda: self.scheduler.lanes.waiting_tokens)
        gauge("cached_plugins", "Plugins in memory.", lambda: len(self.cache))
        gauge("cached_plugin_bytes", "The size of their files.", lambda: self.cache.bytes)
        gauge("unfinished_jobs", "Jobs queued or running.", lambda: len(self.jobs.all(unfinished=True)))

    def publish(
        self, name: str, draft: Path, *, transfer: bool = False, note: str | None = None, once: bool = False
    ) -> tuple[Version, bool]:
        """Check a file in the store's scratch, and publish it. With `once`, not if it ever was before."""
        plugin = plugat.Plugin.from_bytes(draft.read_bytes())
        try:
            self.model.check(plugin)
        except IncompatiblePluginError:
            if not transfer:
                raise
            plugin = self.model.transfer(plugin)
            draft = draft.with_name("transferred")
            draft.write_bytes(plugin.to_bytes())
        return self.registry.publish(
            name, draft, failed=plugin.manifest.failed, note=note, unless_present=once
        )

    def roll_out(
        self, name: str, rollout: Rollout, *, force: bool, note: str | None, seen: int | None = None
    ) -> PluginHistory:
        return self._change(name, seen, lambda history: history.roll_out(rollout, force=force, note=note))

    def roll_back(self, name: str, *, note: str | None, seen: int | None = None) -> PluginHistory:
        return self._change(name, seen, lambda history: history.roll_back(note=note))

    def version(self, plugin_id: str) -> tuple[str, Version | None]:
        """What an id stands for outside a prediction: that version, or its name's live one (None: base)."""
        name, number = split_id(plugin_id)
        if plugin_id == BASE:
            return name, None
        history = self.registry.read(name)
        target = number or history.require_rollout().live
        return name, history.version(target) if isinstance(target, int) else None

    def _change(
        self, name: str, seen: int | None, decide: Callable[[PluginHistory], Revision]
    ) -> PluginHistory:
        """`seen` is the revision on which the caller decided."""

        def checked(history: PluginHistory) -> Revision:
            if seen not in (None, len(history.revisions)):
                raise ConflictError(f"{name} has changed since revision {seen}. Look at it again first.")
            return self._loadable(history, decide(history))

        return self.registry.change(name, checked)

    def _loadable(self, history: PluginHistory, revision: Revision) -> Revision:
        assert revision.rollout is not None
        for number in sorted(revision.rollout.versions):
            try:
                self.cache.load(history.name, history.version(number))
            except UnavailableError as error:
                raise ConflictError(f"{error} The rollout is unchanged.") from None
        return revision

    def _serve_file(self, path: Path) -> None:
        """A file that the store has not seen goes live. A restart with the same one undoes no rollback."""
        name = path.stem
        if plugat.Plugin.load(path).manifest.failed and not self.config.force:
            raise PluginError(f"{path} failed its clean-accuracy gate. To serve it anyway, add --force.")
        with self.store.scratch() as folder:
            draft = shutil.copyfile(path, folder / "plugin")
            version, new = self.publish(name, draft, note="serve --plugin", once=True)
        rollout = self.registry.read(name).rollout
        if rollout and rollout.live == version.number:
            return
        if new:
            self.roll_out(name, Rollout(live=version.number), force=self.config.force, note="serve --plugin")
        else:
            log(
                "not live, by the store's rollout",
                level=logging.WARNING,
                plugin_id=f"{name}@{version.number}",
            )

    def warm_up(self) -> None:
        """Take in the command line's plugins, and fail now, not at the first request, if one is amiss."""
        for path in self.config.plugins:
            self._serve_file(path)
        _, plugin = self.plugin(self.config.default_plugin)
        self.scheduler.submit(Inputs(["warm up"]), plugin).result()

    def plugin(self, plugin_id: str | None) -> tuple[str | None, "Plugin | None"]:
        """The version that an id stands for now, as `name@number`, and its plugin. It waits for the load."""
        name, version = self.version(plugin_id or BASE)
        return (
            (f"{name}@{version.number}", self.cache.get(name, version).result()) if version else (None, None)
        )


@contextmanager
def open_service(config: Config) -> Iterator[Service]:
    names = [path.stem for path in config.plugins]
    for name in names:
        check_name(name)
        if names.count(name) > 1:
            raise InputError(f"Two files would both be served as {name}. Rename one.")
    if config.redis_url and not config.store:
        raise InputError("--redis-url needs a --store that the workers share.")
    if any(key and key.isspace() for key in (config.admin_key, config.predict_key)):
        raise InputError("A key cannot be only white space.")

    with ExitStack() as stack:
        store = Store(
            config.store or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="plugat-")))
        )
        if (
            config.predict_key
            and config.predict_key.strip() == (config.admin_key or store.admin_key()).strip()
        ):
            raise InputError(
                "The predict key must differ from the admin key, or every caller could roll out."
            )
        if not config.store:
            log("the store is temporary; keep one with --store", level=logging.WARNING, store=store.root)
        with without_helpers():
            model = config.source.load()
        service = Service(config, store, model)
        stack.callback(service.scheduler.close)
        service.warm_up()
        stack.enter_context(repeating(service.registry.follow, every_s=_FOLLOW_EVERY_S))
        stack.enter_context(repeating(service.cache.drop_deleted, every_s=1))
        stack.enter_context(repeating(store.tidy, every_s=3600))
        if config.redis_url:
            from plugat_service.jobs.queue import Tickets

            tickets = service.tickets = Tickets(config.redis_url, store, service.jobs)
            service.metrics.gauge("redis_up", "1 if Redis answers.", lambda: bool(tickets.connected))
            stack.enter_context(tickets.issuing(every_s=config.worker.beat_s))
        else:
            stack.enter_context(Supervisor(store, config.source, config.worker).taking_turns(service.jobs))
        yield service
