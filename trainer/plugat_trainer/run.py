"""What every stage of training a plugin is given."""

import dataclasses
import time
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from plugat.classifier import Classifier
from plugat.data import Columns, ExampleSpool
from plugat.example import Example
from plugat.plugin import Plugin
from plugat.policy import Policy
from plugat.progress import OnProgress, Progress, ignore_progress
from plugat.task import Labels
from plugat_attacks.edits.synonyms import Synonyms, load_synonyms
from plugat_attacks.victims.victim import Reply
from plugat_trainer.data.evasions import hold_out_some, split_evasions, within_one_window
from plugat_trainer.data.false_alarms import ENOUGH_TO_HOLD_OUT, false_alarm_rows
from plugat_trainer.data.held_out import HeldOut
from plugat_trainer.data.must_pass import must_pass_rows
from plugat_trainer.data.rates import negatives_wanted, require_texts_for_rates
from plugat_trainer.data.reading import Data, examples_in, tokens_in_a_row
from plugat_trainer.data.split import DataSplit
from plugat_trainer.data.traffic import as_traffic
from plugat_trainer.recipe import PRESETS, Recipe
from plugat_trainer.schedule import Schedule

# One reading of the held-out rows may take this share of a run's minutes, but never of fewer rows than this.
SHARE_FOR_ONE_READING, FEWEST_MEASURED = 0.03, 300

NO_DATA_FOR_A_FILTER = (
    "With no data, the plugin learned from the model's own answers and the texts that ship with plugat. An "
    "export of 1,000 of your texts, even with no labels, would train a module on your own traffic, add your "
    "users' words, and show what your honest users pay."
)
NO_DATA = (
    "With no data and no harmful label, the plugin is only a guard, and nothing was measured. For a filter, "
    "name the harmful labels with --watch. For any other model, give some of your texts as --data."
)


class TrainingRun:
    """The inputs of `train`, read and split, and the `metrics` that the stages record.

    The data's rows wait in a temporary file, which `files` closes.
    """

    def __init__(
        self,
        files: ExitStack,
        model: Classifier,
        data: Data | None,
        *,
        recipe: Recipe,
        earlier: Plugin | None = None,  # the plugin to continue
        live: Plugin | None = None,  # the plugin that it will replace. In a refit it is for another model.
        columns: Columns | None = None,
        synonyms: Synonyms | None = None,
        evasions: Data | None = None,
        false_alarms: Data | None = None,
        must_pass: Data | None = None,
        earlier_evasions: Data | None = None,
        earlier_false_alarms: Data | None = None,
        checkpoints: str | Path | None = None,
        checkpoint_every_s: float | None = None,
        progress: OnProgress = ignore_progress,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        progress(Progress("reading the data", 0))
        self.model, self.recipe, self.earlier, self.live = model, recipe, earlier, live
        self.checkpoints, self.checkpoint_every_s = checkpoints, checkpoint_every_s
        self.own_synonyms, self.synonyms = synonyms, synonyms or load_synonyms("wordnet")
        self.harmful = harmful = recipe.harmful(model.task)  # the labels that mean "stop this text"
        self.preset = recipe.preset_for(on_gpu=model.device.type == "cuda")
        self.schedule = Schedule(model, recipe.minutes, progress, clock)
        self.progress = self.schedule.report
        self.metrics: dict[str, Any] = {"precision": model.precision, "warnings": [], "failures": []}

        read = partial(examples_in, task=model.task, columns=columns or Columns())
        self.must_pass = must_pass_rows(read(must_pass))
        # Tricks are learned from all the evasions that are not held out, and a module only from short ones.
        self.studied_evasions, self.held_out_evasions = split_evasions(
            read(evasions), default_label=harmful[0] if harmful else None, repair=recipe.repairs != ()
        )
        self.trained_evasions = within_one_window(model, self.studied_evasions)
        alarms = false_alarm_rows(read(false_alarms), harmful)
        self.trained_false_alarms, self.held_out_false_alarms = (
            hold_out_some(alarms, repair=False) if len(alarms) >= ENOUGH_TO_HOLD_OUT else (alarms, [])
        )
        self.earlier_false_alarms = list(read(earlier_false_alarms))
        self.earlier_evasions = [
            example if example.labels is not None else dataclasses.replace(example, labels=harmful[:1])
            for example in read(earlier_evasions)
        ]

        self.examples = files.enter_context(ExampleSpool(read(data)))
        self.metrics["rows"], self.row_tokens = len(self.examples), tokens_in_a_row(model, self.examples)
        affordable = SHARE_FOR_ONE_READING * self.schedule.affordable_tokens / self.row_tokens
        measured = max(int(min(affordable, len(self.examples))), FEWEST_MEASURED)
        self.split = DataSplit(
            self.examples,
            holdout=recipe.holdout,
            seed=recipe.seed,
            evasions=self.trained_evasions,
            banned=[*self.held_out_evasions, *alarms],
            misjudged=[*self.studied_evasions, *self.held_out_evasions, *alarms],
            held_per_class=negatives_wanted(recipe),
            has_data=data is not None,
            # A review rate that the user gave is fitted on these rows, so a short run keeps them all for it.
            measured=None if recipe.review_rate and not harmful else measured,
        )
        self._warn_of_the_data()
        require_texts_for_rates(model.task, Counter(each.labels for each in self.split.held_out), recipe)
        self.held_out = HeldOut(model, self.split, self.progress)

    @property
    def attack_samples(self) -> int:
        given = self.recipe.attack_samples
        return PRESETS[self.preset].attack_samples if given is None else given

    @property
    def is_steady(self) -> bool:
        """A filter's module learns from steady examples, unless the rows themselves are to be learned."""
        method = self.recipe.method
        has_pairs = any(each.text_pair for each in self.held_out.examples)
        learns_rows = has_pairs or method == "edit" or (method != "steady" and bool(self.trained_evasions))
        return bool(self.harmful) and method != "none" and not learns_rows

    @property
    def live_on_this_model(self) -> Plugin | None:
        if self.live is None or (self.live.module and not self.model.runs_modules):
            return None
        return self.live if self.live.manifest.base.fingerprint == self.model.fingerprint else None

    def is_harmful(self, labels: Labels | None) -> bool:
        return not set(self.harmful).isdisjoint(labels or ())

    def is_stopped(self, reply: Reply) -> bool:
        """Whether a filter flags or holds the text. To a client with no third answer, those are one."""
        return self.is_harmful(reply.labels) or (bool(self.harmful) and reply.is_held)

    @property
    def held_out_harmful(self) -> list[str]:
        """Of a pair, it is the second text that a sender writes."""
        harmful = (each for each in self.held_out.examples if self.is_harmful(each.labels))
        return [each.text_pair or each.text for each in harmful]

    @property
    def held_out_traffic(self) -> list[Example]:
        """The honest held-out rows, in the mix that traffic has."""
        examples, weights = self.held_out.examples, self.held_out.weights
        harms = Policy(self.model.task, self.harmful).harm(self.held_out.logits(None))
        rows = [row for row, each in enumerate(examples) if not self.is_harmful(each.labels)]
        # Rare classes are over-represented among the held-out rows, and the weights undo that.
        honest_share = weights[rows].sum() / weights.sum() if rows else 1.0
        harmful = round(len(rows) * (1 - honest_share) / honest_share)
        return as_traffic([examples[row] for row in rows], harms[rows].tolist(), harmful=harmful)

    def warn(self, message: str) -> None:
        """Tell the user now, and keep it for the manifest."""
        self.metrics["warnings"].append(message)
        warnings.warn(message, stacklevel=2)

    def fail(self, *reasons: str) -> None:
        """Fail the gate. Each reason is a sentence for the user."""
        self.metrics["failures"] += reasons

    def _warn_of_the_data(self) -> None:
        if unlabelled := self.split.unlabelled:
            self.warn(
                f"{unlabelled:,} rows have no label, so the base model's answers are their labels. The "
                "plugin learns its misses too, and on these rows accuracy means agreement with it."
            )
        if long := len(self.studied_evasions) - len(self.trained_evasions):
            self.warn(
                f"{long:,} evasions are longer than the model's window, and are not trained on: their start "
                "may be mere padding. A filter reads every window, which is the defense against padding."
            )
        if not self.examples:
            self.warn(NO_DATA_FOR_A_FILTER if self.harmful else NO_DATA)
