"""The parts of a running service, put together, and the operations that need the model."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import plugat
from plugat.errors import IncompatiblePluginError, InputError, PluginError
from plugat.policy import Policy
from plugat_service.config import MB, Config
from plugat_service.errors import ConflictError, StoreError, UnavailableError
from plugat_service.jobs.jobs import Jobs
from plugat_service.jobs.submission import Submitter
from plugat_service.jobs.supervisor import Supervisor
from plugat_service.logs import log
from plugat_service.metrics import Metrics
from plugat_service.moderation.capturing import Capturer
from plugat_service.moderation.marking import Marker
from plugat_service.moderation.queue import ReviewQueue
from plugat_service.moderation.records import Records
from plugat_service.rollout import BASE, Rollout, check_name
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.plugin_cache import PluginCache
from plugat_service.serving.predictor import Predictor
from plugat_service.serving.probing.sharing import open_detector
from plugat_service.serving.readiness import Readiness
from plugat_service.serving.scheduler import Scheduler
from plugat_service.storage.datasets import Datasets
from plugat_service.storage.registry import Registry
from plugat_service.storage.revisions import PluginHistory, Revision, Version
from plugat_service.storage.store import Store
from plugat_service.subprocesses import FileReaders
from plugat_service.threads import repeating, without_helpers

if TYPE_CHECKING:
    from plugat import Classifier, Plugin
    from plugat_service.jobs.queue import JobQueue

_FOLLOW_EVERY_S = 0.5


class Service:
    def __init__(self, config: Config, store: Store, model: "Classifier") -> None:
        self.config, self.store, self.model = config, store, model
        self.admin_key = config.admin_key or store.admin_key()
        self.registry = Registry(store, model.fingerprint)
        self.datasets = Datasets(store)
        self.jobs = Jobs(store, self.registry)
        self.submitter = Submitter(
            store, self.jobs, self.registry, self.datasets, model, runs_jobs=not config.redis_url
        )
        self.readers = FileReaders(config)
        self.queue: JobQueue | None = None
        self.metrics = Metrics()
        self.cache = PluginCache(model, self.registry, max_bytes=config.limits.plugin_cache_mb * MB)
        self.readiness = Readiness(self.registry, self.cache)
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
        self.records = Records(store, config.retention)
        self.reviews = ReviewQueue(self.records, self.metrics)
        self.marker = Marker(model, lambda plugin_id: self.plugin(plugin_id)[1])
        gauge = self.metrics.gauge
        gauge("queue_tokens", "Tokens that wait for the model.", lambda: self.scheduler.lanes.waiting_tokens)
        gauge("cached_plugins", "Plugins in memory.", lambda: len(self.cache))
        gauge("cached_plugin_bytes", "The size of their files.", lambda: self.cache.bytes)
        gauge("unfinished_jobs", "Jobs queued or running.", lambda: len(self.jobs.open_ids))

    def publish(
        self,
        name: str,
        content: bytes,
        *,
        transfer: bool = False,
        note: str | None = None,
        once: bool = False,
    ) -> tuple[Version, bool]:
        """Check a plugin file, and publish it. With `once`, do not if the same file was published before."""
        plugin = plugat.Plugin.from_bytes(content)
        try:
            self.model.check(plugin)
        except IncompatiblePluginError:
            if not transfer:
                raise
            content = self.model.transfer(plugin).to_bytes()
        return self.registry.publish(name, content, note=note, unless_present=once)

    def roll_out(
        self, name: str, rollout: Rollout, *, force: bool, note: str | None, seen: int | None = None
    ) -> PluginHistory:
        return self._change(name, seen, lambda history: history.roll_out(rollout, force=force, note=note))

    def roll_back(
        self, name: str, *, note: str | None, seen: int | None = None, without: int | None = None
    ) -> PluginHistory:
        return self._change(name, seen, lambda history: history.roll_back(note=note, without=without))

    def tidy(self) -> None:
        self.records.tidy()
        self.store.tidy()
        self.datasets.tidy()
        self.jobs.tidy(keep_days=self.config.keep_jobs_days)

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
            except StoreError:
                raise
            except UnavailableError as error:
                raise ConflictError(f"{error} The rollout is unchanged.") from None
        return revision

    def _serve_file(self, path: Path) -> None:
        """A file that the store has not seen goes live. A restart with the same one undoes no rollback."""
        name = path.stem
        if plugat.Plugin.load(path).manifest.failed and not self.config.force:
            raise PluginError(f"{path} failed its gate. To serve it anyway, add --force.")
        version, new = self.publish(name, path.read_bytes(), note="serve --plugin", once=True)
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
        """Publish the command line's plugins, and load those that are live. A mistake is raised now."""
        for path in self.config.plugins:
            self._serve_file(path)
        self.registry.follow()
        self.readiness.wait_for_loads()
        default = self.registry.known(self.config.default_plugin or BASE)
        # A replica with a new base model starts unready, so that it can be given a plugin for that model.
        awaited = default.is_live and default.rollout is None
        _, plugin = self.plugin(BASE if awaited else self.config.default_plugin)
        self.scheduler.submit(Inputs(["warm up"]), plugin).result()

    def policy(self, plugin: "Plugin | None") -> Policy:
        """A plugin's policy, with the operator's settings."""
        return self.predictor.policy(plugin)

    def plugin(self, plugin_id: str | None) -> tuple[str | None, "Plugin | None"]:
        """The version that an id stands for now, as `name@number`, and its plugin. It waits for the load."""
        name, version = self.registry.resolve(plugin_id or self.config.default_plugin or BASE)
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
    if any(key and key.isspace() for key in (config.admin_key, config.predict_key, config.moderator_key)):
        raise InputError("A key cannot be only white space.")

    with ExitStack() as stack:
        store = Store(
            config.store or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="plugat-")))
        )
        _require_different_keys(config, store)
        if not config.store:
            log("the store is temporary; keep one with --store", level=logging.WARNING, store=store.location)
        with without_helpers():
            model = config.source.load()
        service = Service(config, store, model)
        stack.callback(service.scheduler.close)
        service.warm_up()
        stack.enter_context(repeating(service.registry.follow, every_s=_FOLLOW_EVERY_S))
        stack.enter_context(repeating(service.readiness.reasons, every_s=_FOLLOW_EVERY_S))
        stack.enter_context(repeating(service.cache.drop_deleted, every_s=1))
        stack.enter_context(repeating(service.jobs.refresh, every_s=config.worker.beat_s))
        stack.enter_context(repeating(service.tidy, every_s=3600))
        stack.enter_context(repeating(service.records.expire, every_s=1))
        if config.retention.capture_days:
            capturer = Capturer(service.records, service.metrics, days=config.retention.capture_days)
            service.predictor.on_doubt = capturer.offer
            stack.enter_context(capturer.running())
        if config.redis_url:
            from plugat_service.jobs.queue import JobQueue

            queue = service.queue = JobQueue(config.redis_url, store, service.jobs)
            service.metrics.gauge("redis_up", "1 if Redis answers.", lambda: bool(queue.connected))
            stack.enter_context(queue.kept_in_line(every_s=config.worker.beat_s))
        else:
            supervisor = Supervisor(store, config.source, config.worker)
            stack.enter_context(supervisor.running_jobs(service.jobs, base=model.fingerprint))
        if config.protection.probing:
            service.predictor.detector = stack.enter_context(
                open_detector(
                    config.protection,
                    redis_url=config.redis_url,
                    admin_key=service.admin_key,
                    store_id=store.id,
                )
            )
        yield service


def _require_different_keys(config: Config, store: Store) -> None:
    admin, predict, moderator = (
        key and key.strip()
        for key in (config.admin_key or store.admin_key(), config.predict_key, config.moderator_key)
    )
    if predict == admin:
        raise InputError("The predict key must differ from the admin key, or every caller could roll out.")
    if moderator and moderator in (admin, predict):
        raise InputError("The moderator key must differ from the admin key and from the predict key.")
