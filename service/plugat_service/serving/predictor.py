"""A request's way to its predictions, whatever its protocol: limits, route, model, policy, counts, shadow."""

import asyncio
import logging
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from plugat.errors import PlugatError
from plugat.policy import Policy
from plugat.prediction import Prediction
from plugat.task import Task
from plugat_service.config import Config
from plugat_service.errors import ForbiddenError, TooLargeError
from plugat_service.logs import log
from plugat_service.moderation.capturing import Capturer, Outcome
from plugat_service.rollout import BASE
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.label_map import read_label_map
from plugat_service.serving.probing import ProbingDetector
from plugat_service.serving.probing.marking import mark_probing
from plugat_service.serving.routing import Route, Router
from plugat_service.serving.scheduler import Scheduler
from plugat_service.traffic import TrafficCounts

if TYPE_CHECKING:
    from plugat import Plugin

_MAX_SHADOWS = 256  # requests, counting those that wait for their plugin to load


@dataclass(frozen=True)
class Sender:
    at: datetime  # when the request began. Any later erasure covers its texts.
    is_admin: bool
    caller: str | None  # whose texts they are
    routing_key: str | None
    do_not_store: bool
    wrote_them: bool = True  # False for a language model's replies to the caller


@dataclass(frozen=True)
class Served:
    plugin_id: str | None  # the version that answered; None for the base model
    policy: Policy
    predictions: list[Prediction]
    scores_hidden: bool

    def for_our_clients(self) -> list[Prediction]:
        return [self.policy.without_scores(p) if self.scores_hidden else p for p in self.predictions]

    def for_two_answers(self) -> list[Prediction]:
        shown = [self.policy.for_two_answers(prediction) for prediction in self.predictions]
        if not self.scores_hidden:
            return shown
        # The bands are worked out from the model's own logits, or a threshold would be applied twice.
        pairs = zip(shown, self.predictions, strict=True)
        return [self.policy.without_scores(replace(each, logits=own.logits)) for each, own in pairs]


class Predictor:
    """Runs on the event loop, and does nothing slow there."""

    def __init__(
        self,
        config: Config,
        task: Task,
        router: Router,
        scheduler: Scheduler,
        traffic: TrafficCounts,
        capturer: Capturer | None,
    ) -> None:
        self._config, self._task, self._router = config, task, router
        self._scheduler, self._traffic, self._capturer = scheduler, traffic, capturer
        self.detector: ProbingDetector | None = None  # the service sets it, with --probing
        self.label_map = read_label_map(config.protection.label_map, task)
        self._warned: set[str] = set()
        self._shadows: set[asyncio.Task[None]] = set()

    def policy(self, plugin: "Plugin | None", watch: str | None = None) -> Policy:
        """A plugin's policy, with the operator's settings."""
        manifest, settings = plugin.manifest if plugin else None, self._config.protection
        policy = Policy.of(self._task, manifest, harmful=list(self.label_map), watch=watch)
        return replace(
            policy,
            review_passes=settings.review_passes,
            review_as_watched=settings.review_as_watched and bool(policy.harmful),
        )

    async def predict(self, inputs: Inputs, plugin_id: str | None, sender: Sender) -> Served:
        if self._config.protection.pin_plugin and not sender.is_admin:
            self._check_pinned(inputs, plugin_id)
        route = await self._router.route(plugin_id, sender.routing_key)
        if route.avoids_rollout and plugin_id not in (None, self._config.default_plugin):
            await self._check_may_avoid_rollout(route, sender)
        policy = self.policy(route.plugin, inputs.watch)
        outcomes = served = await self.run(inputs, route)
        if not policy.harmful:
            self._warn_of_no_harmful_label(route.traffic_id)
        # The admin key's attacks and experiments are not probing, unless they say whose texts they are.
        elif self.detector and (sender.caller or not sender.is_admin):
            served = await mark_probing(
                self.detector,
                outcomes,
                message_of=inputs.message_of,
                caller=sender.caller if sender.wrote_them else None,
                judged_by=route.traffic_id if route.avoids_rollout else route.name,
                run=lambda text: self.run(Inputs([text], watch=inputs.watch), route),
            )
        predictions = [each.prediction for each in served]
        rule = route.plugin.manifest.review if route.plugin else None
        self._traffic.count_answers(route.traffic_id, predictions, rule.rate if rule else None)
        if route.shadow is None:
            self._capture(served, {}, sender)
        else:
            self._start_shadow(inputs, route, outcomes, served, sender)
        hidden = self._config.hide_scores and not sender.is_admin
        return Served(route.plugin_id, policy, predictions, hidden)

    async def run(self, inputs: Inputs, route: Route, *, spare: bool = False) -> list[Outcome]:
        """What one version makes of the texts. By itself, this does not count as traffic."""
        self._check_limits(inputs)
        policy = self.policy(route.plugin, inputs.watch)
        decisions = await asyncio.wrap_future(
            self._scheduler.submit(inputs, route.plugin, policy, spare=spare)
        )
        return [
            Outcome(route.traffic_id, policy.for_our_clients(each.prediction), each) for each in decisions
        ]

    def _check_limits(self, inputs: Inputs) -> None:
        limits = self._config.limits
        if (count := inputs.sent or len(inputs.texts)) > limits.max_texts:
            raise TooLargeError(
                f"There are {count:,} texts; the limit is {limits.max_texts:,} (--max-texts)."
            )
        if (longest := max(map(len, inputs.strings()), default=0)) > limits.max_text_chars:
            raise TooLargeError(
                f"A text has {longest:,} characters; the limit is {limits.max_text_chars:,} "
                "(--max-text-chars)."
            )

    def _check_pinned(self, inputs: Inputs, plugin_id: str | None) -> None:
        # Any name will do, unless the operator has named the default.
        default = self._config.default_plugin
        is_name = plugin_id not in (None, BASE) and "@" not in (plugin_id or "")
        if plugin_id not in (None, default) and (default or not is_name):
            refused = f"a plugin other than {default}" if default else "the base model or a version"
        elif not (plugin_id or self._router.default()):
            refused = "the base model, and no plugin is live"
        elif inputs.truncate:
            refused = "to truncate"
        elif inputs.watch is not None:
            refused = "a label to watch"
        else:
            return
        raise ForbiddenError(f"With --pin-plugin, only the admin key can choose {refused}.")

    async def _check_may_avoid_rollout(self, route: Route, sender: Sender) -> None:
        """Where a filter is live, the base model and its other versions are ways round it."""
        if sender.is_admin or self._config.protection.allow_any_version:
            return
        for each in (route, await self._router.live(None)):
            if each.plugin and self.policy(each.plugin).harmful:
                raise ForbiddenError(
                    f"{route.traffic_id} is not live, so it would avoid the filter {each.name}. Give a "
                    "name or no plugin_id, send the admin key, or serve with --allow-any-version."
                )

    def _warn_of_no_harmful_label(self, plugin_id: str) -> None:
        settings = self._config.protection
        if (settings.probing or settings.review_as_watched) and plugin_id not in self._warned:
            self._warned.add(plugin_id)
            event = "--probing and --review-as-watched need a watched label or --label-map"
            log(event, level=logging.WARNING, plugin_id=plugin_id)

    def _capture(self, served: list[Outcome], disagreements: dict[int, Outcome], sender: Sender) -> None:
        if self._capturer is None or sender.do_not_store:
            return
        for row, outcome in enumerate(served):
            if outcome.prediction.review or row in disagreements:
                at = sender.at + timedelta(microseconds=row)  # so that the texts keep their order
                self._capturer.offer(outcome, disagreements.get(row), caller=sender.caller, at=at)

    def _start_shadow(
        self, inputs: Inputs, route: Route, compared: list[Outcome], served: list[Outcome], sender: Sender
    ) -> None:
        """`compared` are `served` before probing, which is no difference between plugins."""
        comparison = route.shadow_id, route.traffic_id, route.shadow_start

        def give_up() -> None:
            self._traffic.count_shadow(comparison, [], dropped=len(served))
            self._capture(served, {}, sender)

        async def compare() -> None:
            try:
                shadowed = await self.run(inputs, await self._router.shadow_of(route), spare=True)
            except Exception as error:
                if not isinstance(error, PlugatError):
                    log("shadow failed", level=logging.ERROR, error=error)
                give_up()
                return
            pairs = [(old.prediction, new.prediction) for old, new in zip(compared, shadowed, strict=True)]
            self._traffic.count_shadow(comparison, pairs)
            differing = (row for row, (old, new) in enumerate(pairs) if set(old.labels) != set(new.labels))
            self._capture(served, {row: shadowed[row] for row in differing}, sender)

        if len(self._shadows) >= _MAX_SHADOWS:
            give_up()
            return
        task = asyncio.create_task(compare())
        self._shadows.add(task)
        task.add_done_callback(self._shadows.discard)
