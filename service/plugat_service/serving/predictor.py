"""A request's way to its answer, whatever its protocol: limits, rollout, model, policy, counts, shadow."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from plugat.errors import PlugatError
from plugat.policy import Policy
from plugat.prediction import Prediction
from plugat.task import Task
from plugat_service.config import Config
from plugat_service.errors import TooLargeError, UnavailableError
from plugat_service.logs import log
from plugat_service.metrics import Metrics
from plugat_service.rollout import BASE, VersionOrBase, split_id
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.plugin_cache import PluginCache
from plugat_service.serving.policy import check_pinned, read_label_map
from plugat_service.serving.probing import ProbingDetector
from plugat_service.serving.probing.marking import mark_probing
from plugat_service.serving.scheduler import Scheduler
from plugat_service.storage.registry import Registry
from plugat_service.storage.revisions import PluginHistory
from plugat_service.traffic import Comparison, traffic_id

if TYPE_CHECKING:
    from plugat import Plugin

_MAX_SHADOWS = 256  # requests, counting those that wait for their plugin to load

Disagreements = Mapping[int, tuple[str, Prediction]]  # by row: the shadow's traffic id and its answer


@dataclass(frozen=True)
class Sender:
    is_admin: bool = False
    caller: str | None = None  # who wrote the texts
    routing_key: str | None = None
    do_not_store: bool = False


@dataclass(frozen=True)
class Doubt:
    """A text that was sent to review, or that a shadow gave other labels."""

    texts: list[str]  # the text, and any second text
    caller: str | None
    served: tuple[str, Prediction]  # with the traffic id of the version
    shadow: tuple[str, Prediction] | None


@dataclass(frozen=True)
class Answer:
    plugin_id: str | None  # the version that answered; None for the base model
    plugin: "Plugin | None"
    predictions: list[Prediction]
    scores_hidden: bool  # if so, the predictions hold only their verdicts
    # The labels that mean "stop this text", the watched one first, each with its names in other protocols.
    harmful: dict[str, tuple[str, ...]]


class Predictor:
    """Runs on the event loop, and does nothing slow there."""

    def __init__(
        self,
        config: Config,
        task: Task,
        registry: Registry,
        cache: PluginCache,
        scheduler: Scheduler,
        metrics: Metrics,
    ) -> None:
        self._config, self._task, self._registry, self._cache = config, task, registry, cache
        self._scheduler, self._traffic = scheduler, metrics.traffic
        self.label_map = read_label_map(config.protection.label_map, task)
        self.detector: ProbingDetector | None = None
        self.on_doubt: Callable[[Doubt], None] | None = None  # it must not wait
        self._warned: set[str] = set()
        self._shadows: set[asyncio.Task[None]] = set()

    async def predict(self, inputs: Inputs, plugin_id: str | None, sender: Sender) -> Answer:
        config = self._config
        self._check_limits(inputs)
        if config.protection.pin_plugin and not sender.is_admin:
            check_pinned(inputs, plugin_id, default=config.default_plugin)
        history, target, shadow, plugin = await self._load(plugin_id, sender.routing_key)
        harmful = self._harmful(plugin, inputs)
        predictions = await self._predictions(inputs, plugin)
        answered_by = traffic_id(history.name, target)
        # Before probing, which is no difference between plugins.
        compared = self._count_reviews_as_watched(predictions, harmful)
        if not harmful:
            self._warn_of_no_harmful_label(answered_by)
        else:
            predictions = await self._mark_probing(predictions, inputs, plugin_id, plugin, sender)
        predictions = self._count_reviews_as_watched(predictions, harmful)
        self._traffic.answers[answered_by].count(predictions)
        report = partial(self._report_doubts, inputs, sender, answered_by, predictions)
        if shadow is not None and shadow != target:
            comparison = self._traffic.comparisons[traffic_id(history.name, shadow), answered_by]
            self._start_shadow(history, shadow, inputs, compared, comparison, report)
        else:
            report({})
        if hidden := config.hide_scores and not sender.is_admin:
            predictions = [
                self.policy(plugin, inputs.watch).without_scores(prediction) for prediction in predictions
            ]
        return Answer(None if target == BASE else answered_by, plugin, predictions, hidden, harmful)

    async def ask(self, inputs: Inputs, plugin_id: str) -> tuple[str, list[Prediction]]:
        """The answers of a version, or of a name's live one, and its traffic id. They are not traffic."""
        self._check_limits(inputs)
        history, target, _ = await self._resolve(plugin_id, routing_key="")
        if "@" not in plugin_id:
            target = history.require_rollout().live
        plugin = await self._plugin(history, target)
        predictions = await self._predictions(inputs, plugin)
        harmful = self._harmful(plugin, inputs)
        return traffic_id(history.name, target), self._count_reviews_as_watched(predictions, harmful)

    async def prepare(self, plugin_id: str | None) -> None:
        """Load what a request for this id would need, and raise any error that it would get."""
        self._scheduler.check_device()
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
                if target not in self._registry.known(history.name).deleted:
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

    def policy(self, plugin: "Plugin | None", watch: str | None = None) -> Policy:
        manifest, settings = plugin.manifest if plugin else None, self._config.protection
        policy = Policy.of(self._task, manifest, harmful=list(self.label_map), watch=watch)
        return replace(
            policy,
            review_passes=settings.review_passes,
            review_as_watched=settings.review_as_watched and bool(policy.harmful),
        )

    async def _predictions(
        self, inputs: Inputs, plugin: "Plugin | None", *, spare: bool = False
    ) -> list[Prediction]:
        answer = self._scheduler.submit(inputs, plugin, self.policy(plugin, inputs.watch), spare=spare)
        return [decision.prediction for decision in await asyncio.wrap_future(answer)]

    def _check_limits(self, inputs: Inputs) -> None:
        limits = self._config.limits
        if len(inputs.texts) > limits.max_texts:
            raise TooLargeError(
                f"There are {len(inputs.texts):,} texts; the limit is {limits.max_texts:,} (--max-texts)."
            )
        if (longest := max(map(len, inputs.strings()), default=0)) > limits.max_text_chars:
            raise TooLargeError(
                f"A text has {longest:,} characters; the limit is {limits.max_text_chars:,} "
                "(--max-text-chars)."
            )

    async def _plugin(self, history: PluginHistory, target: VersionOrBase) -> "Plugin | None":
        if isinstance(target, str):
            return None
        loading = self._cache.get(history.name, history.version(target))
        return loading.result() if loading.done() else await asyncio.shield(asyncio.wrap_future(loading))

    async def _mark_probing(
        self,
        predictions: list[Prediction],
        inputs: Inputs,
        plugin_id: str | None,
        plugin: "Plugin | None",
        sender: Sender,
    ) -> list[Prediction]:
        # The admin key's attacks and experiments are not probing, unless they say whose texts they are.
        if self.detector is None or (sender.is_admin and not sender.caller):
            return predictions

        async def predict(text: str) -> Prediction:
            return (await self._predictions(Inputs([text], watch=inputs.watch), plugin))[0]

        harmful = self._harmful(plugin, inputs)
        # Texts that are judged in different ways are kept apart, or passing in one way would clear a text.
        scope = f"{plugin_id or self._config.default_plugin or BASE} {next(iter(harmful))} {inputs.truncate}"
        return await mark_probing(
            self.detector,
            inputs,
            predictions,
            caller=sender.caller,
            harmful=harmful,
            scope=scope,
            predict=predict,
        )

    def _harmful(self, plugin: "Plugin | None", inputs: Inputs) -> dict[str, tuple[str, ...]]:
        names = self.policy(plugin, inputs.watch).harmful_names
        return {label: self.label_map.get(label, (label.lower(),)) for label in names}

    def _warn_of_no_harmful_label(self, plugin_id: str) -> None:
        policy = self._config.protection
        if (policy.probing or policy.review_as_watched) and plugin_id not in self._warned:
            self._warned.add(plugin_id)
            event = "--probing and --review-as-watched need a watched label or --label-map"
            log(event, level=logging.WARNING, plugin_id=plugin_id)

    def _count_reviews_as_watched(
        self, predictions: list[Prediction], harmful: dict[str, tuple[str, ...]]
    ) -> list[Prediction]:
        if not (self._config.protection.review_as_watched and harmful):
            return predictions
        policy = Policy(self._task, tuple(map(self._task.index, harmful)), review_as_watched=True)
        return [policy.for_our_clients(each) for each in predictions]

    def _report_doubts(
        self,
        inputs: Inputs,
        sender: Sender,
        answered_by: str,
        predictions: list[Prediction],
        disagreements: Disagreements,
    ) -> None:
        if self.on_doubt is None or sender.do_not_store:
            return
        for row, prediction in enumerate(predictions):
            if prediction.review or row in disagreements:
                served = (answered_by, prediction)
                self.on_doubt(Doubt(inputs.one(row), sender.caller, served, disagreements.get(row)))

    def _start_shadow(
        self,
        history: PluginHistory,
        target: VersionOrBase,
        inputs: Inputs,
        served: list[Prediction],
        counts: Comparison,
        report: Callable[[Disagreements], None],
    ) -> None:
        """`report` is called once, whether or not the shadow gets to read the texts."""

        async def compare() -> None:
            try:
                plugin = await self._plugin(history, target)
                predictions = await self._predictions(inputs, plugin, spare=True)
            except Exception as error:
                if not isinstance(error, PlugatError):
                    log("shadow failed", level=logging.ERROR, error=error)
                counts.dropped += len(served)
                report({})
            else:
                predictions = self._count_reviews_as_watched(predictions, self._harmful(plugin, inputs))
                counts.count(served, predictions)
                differing = (row for row, old in enumerate(served) if old.labels != predictions[row].labels)
                report({row: (traffic_id(history.name, target), predictions[row]) for row in differing})

        if len(self._shadows) >= _MAX_SHADOWS:
            counts.dropped += len(served)
            report({})
            return
        task = asyncio.create_task(compare())
        self._shadows.add(task)
        task.add_done_callback(self._shadows.discard)
