"""The parts of a running service, put together, and the operations that need the model."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import plugat
from plugat.errors import IncompatiblePluginError, InputError, PluginError
from plugat_service.config import MB, Config
from plugat_service.errors import ConflictError, NotFoundError, StoreError, UnavailableError
from plugat_service.jobs.jobs import Jobs
from plugat_service.jobs.queue import JobQueue
from plugat_service.jobs.submission import Submitter
from plugat_service.jobs.supervisor import Supervisor
from plugat_service.logs import log
from plugat_service.metrics import Metrics
from plugat_service.moderation.capturing import Capturer
from plugat_service.moderation.queue import ReviewQueue
from plugat_service.moderation.records import Records
from plugat_service.rollout import BASE, Rollout, check_name, split_id
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.plugin_cache import PluginCache
from plugat_service.serving.predictor import Predictor
from plugat_service.serving.probing.sharing import open_detector
from plugat_service.serving.readiness import Readiness
from plugat_service.serving.routing import Router
from plugat_service.serving.scheduler import Scheduler
from plugat_service.storage.datasets import Datasets
from plugat_service.storage.registry import Registry
from plugat_service.storage.revisions import PluginHistory, Revision, Version
from plugat_service.storage.store import Store, default_location
from plugat_service.subprocesses import FileReaders
from plugat_service.threads import repeating, without_helpers
from plugat_service.traffic import TrafficCounts

if TYPE_CHECKING:
    from plugat import Classifier

KeyName = Literal["admin key", "predict key", "moderator key"]

_FOLLOW_EVERY_S = 0.5
_FROM_FILE = "serve --plugin"  # the note on a revision that the command line made


class Service:
    """`running` starts its background work."""

    def __init__(self, config: Config, store: Store, model: "Classifier") -> None:
        self.config, self.store, self.model = config, store, model
        self.api_keys = _api_keys(config, store)
        self.registry = Registry(store, model.fingerprint)
        self.datasets = Datasets(store)
        self.jobs = Jobs(store, self.registry)
        self.submitter = Submitter(
            store, self.jobs, self.registry, self.datasets, model, runs_jobs=not config.redis_url
        )
        self.readers = FileReaders(config)
        self.queue = JobQueue(config.redis_url, store, self.jobs) if config.redis_url else None
        self.metrics = Metrics()
        self.traffic = TrafficCounts(self.metrics, model.labels)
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
        self.records = Records(store, config.retention)
        self.reviews = ReviewQueue(self.records, self.metrics)
        days = config.retention.capture_days
        self._capturer = Capturer(self.records, self.metrics, days=days) if days else None
        default = config.default_plugin
        if config.plugins and not (default or config.store):
            default = config.plugins[0].stem  # or a file that was tried yesterday would still be the default
        self.router = Router(self.registry, self.cache, default=default)
        self.predictor = Predictor(
            config, model.task, self.router, self.scheduler, self.traffic, self._capturer
        )
        self.registry.follow()
        self.started_with_live_plugin = any(self.registry.known(n).is_live for n in self.registry.names())
        show = self.metrics.show
        show("queue_tokens", "Tokens that wait for the model.", lambda: self.scheduler.lanes.waiting_tokens)
        show("cached_plugins", "Plugins in memory.", lambda: len(self.cache))
        show("cached_plugin_bytes", "The size of their files.", lambda: self.cache.bytes)
        show("unfinished_jobs", "Jobs queued or running.", lambda: len(self.jobs.open_ids))
        if queue := self.queue:
            show("redis_up", "1 if Redis answers.", lambda: bool(queue.connected))

    @contextmanager
    def running(self) -> Iterator[None]:
        config, worker = self.config, self.config.worker
        with ExitStack() as stack:
            stack.callback(self.scheduler.close)
            if config.protection.probing:
                detector = open_detector(
                    config.protection,
                    redis_url=config.redis_url,
                    admin_key=self.api_keys["admin key"],
                    store_id=self.store.id,
                )
                self.predictor.detector = stack.enter_context(detector)
            self._warm_up()
            stack.enter_context(repeating(self.registry.follow, every_s=_FOLLOW_EVERY_S))
            stack.enter_context(repeating(self.readiness.reasons, every_s=_FOLLOW_EVERY_S))
            stack.enter_context(repeating(self._drop_deleted, every_s=1))
            stack.enter_context(repeating(self.jobs.refresh, every_s=worker.beat_s))
            stack.enter_context(repeating(self.tidy, every_s=3600))
            stack.enter_context(repeating(self.records.expire, every_s=1))
            if self._capturer:
                stack.enter_context(self._capturer.running())
            if self.queue:
                stack.enter_context(repeating(self.queue.follow_store, every_s=worker.beat_s))
            else:
                supervisor = Supervisor(self.store, config.source, worker)
                stack.enter_context(supervisor.running_jobs(self.jobs, base=self.model.fingerprint))
            yield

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

    def change_rollout(
        self, name: str, decide: Callable[[PluginHistory], Revision], *, seen: int | None = None
    ) -> PluginHistory:
        """Each version is loaded and checked first. `seen` is the revision on which the caller decided."""

        def checked(history: PluginHistory) -> Revision:
            if seen not in (None, len(history.revisions)):
                raise ConflictError(f"{name} has changed since revision {seen}. Look at it again first.")
            revision = decide(history)
            assert revision.rollout is not None
            for number in sorted(revision.rollout.versions):
                try:
                    self.cache.load(name, history.version(number))
                except StoreError:
                    raise
                except UnavailableError as error:
                    raise ConflictError(f"{error} The rollout is unchanged.") from None
            return revision

        return self.registry.change(name, checked)

    def tidy(self) -> None:
        self.records.tidy()
        self.store.tidy()
        self.datasets.tidy()
        self.jobs.tidy(keep_days=self.config.keep_jobs_days)

    def _serve_file(self, path: Path) -> None:
        """A file that the store has not seen goes live. A restart with the same one undoes no rollback."""
        name = path.stem
        if plugat.Plugin.load(path).manifest.failed and not self.config.force:
            raise PluginError(f"{path} failed its gate. To serve it anyway, add --force.")
        version, new = self.publish(name, path.read_bytes(), note=_FROM_FILE, once=True)
        history = self.registry.read(name)
        if history.rollout and history.rollout.live == version.number:
            return
        # With no --store there are no other replicas, so going back to an earlier file means what it says.
        goes_back = not self.config.store and history.revisions[-1].note == _FROM_FILE
        if new or (goes_back and version.number not in history.deleted):
            rollout, force = Rollout(live=version.number), self.config.force
            self.change_rollout(name, lambda newest: newest.roll_out(rollout, force=force, note=_FROM_FILE))
        else:
            plugin_id = f"{name}@{version.number}"
            log("not live, by the store's rollout", level=logging.WARNING, plugin_id=plugin_id)

    def _drop_deleted(self) -> None:
        self.cache.drop_deleted()
        self.traffic.drop_deleted(self.registry.known)

    def _warm_up(self) -> None:
        """Publish the command line's plugins, and load those that are live. A mistake is raised now."""
        for path in self.config.plugins:
            self._serve_file(path)
        self.readiness.wait_for_loads()
        try:
            name, version = self.registry.resolve(self.router.default() or BASE)
            plugin = self.cache.get(name, version).result() if version else None
        except (NotFoundError, UnavailableError) as error:
            # The replica starts all the same, so that it can be given the plugin.
            log("the default plugin cannot answer", level=logging.WARNING, cause=str(error))
            plugin = None
        self.scheduler.submit(Inputs(["warm up"]), plugin).result()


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

    if config.default_plugin:
        split_id(config.default_plugin)

    store = Store(config.store) if config.store else None  # a mistake in it is raised before the model loads
    with without_helpers():
        model = config.source.load()
    service = Service(config, store or Store(default_location(model.fingerprint)), model)
    with service.running():
        yield service


def _api_keys(config: Config, store: Store) -> dict[KeyName, str]:
    """Those that are set. A secret that was made from a file often ends in a newline, so they are trimmed."""
    given: dict[KeyName, str | None] = {
        "admin key": config.admin_key or store.admin_key(),
        "predict key": config.predict_key,
        "moderator key": config.moderator_key,
    }
    keys = {name: key.strip() for name, key in given.items() if key}
    for first, second in combinations(keys, 2):
        if keys[first] == keys[second]:
            raise InputError(f"The {second} must differ from the {first}.")
    return keys
