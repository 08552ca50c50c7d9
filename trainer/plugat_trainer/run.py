"""What every stage of training a plugin is given."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from plugat.classifier import Classifier
from plugat.data import Columns, ExampleSpool
from plugat.example import Example
from plugat.plugin import Plugin
from plugat.policy import Policy
from plugat.progress import OnProgress, Progress
from plugat.task import Labels
from plugat_attacks.edits.synonyms import Synonyms, load_synonyms
from plugat_trainer.data.evasions import hold_out_some, split_evasions, within_one_window
from plugat_trainer.data.false_alarms import ENOUGH_TO_HOLD_OUT, false_alarm_rows
from plugat_trainer.data.held_out import HeldOut
from plugat_trainer.data.must_pass import must_pass_rows
from plugat_trainer.data.reading import Data, examples_in
from plugat_trainer.data.review_rows import require_review_rows
from plugat_trainer.data.split import DataSplit
from plugat_trainer.data.thresholds import negatives_wanted, require_negatives
from plugat_trainer.data.traffic import as_traffic
from plugat_trainer.recipe import Recipe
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


@dataclass(frozen=True, kw_only=True)
class TrainingRun:
    model: Classifier
    recipe: Recipe
    synonyms: Synonyms  # the user's, or else WordNet
    has_own_synonyms: bool
    harmful: tuple[int, ...]  # the labels that mean "stop this text"
    earlier: Plugin | None  # the plugin to continue
    live: Plugin | None  # the plugin that the new one will replace. In a refit it is for another model.
    schedule: Schedule
    examples: ExampleSpool  # every row of the data
    split: DataSplit  # the rows to train on, the trained evasions among them
    held_out: HeldOut
    studied_evasions: list[Example]  # all that are not held out, for learning tricks
    trained_evasions: list[Example]  # those of them that fit in one window
    held_out_evasions: list[Example]
    earlier_evasions: list[Example]  # those that the live plugin was trained to stop
    trained_false_alarms: list[Example]
    held_out_false_alarms: list[Example]
    earlier_false_alarms: list[Example]  # those that the live plugin was taught to pass
    must_pass: list[Example]
    warnings: list[str]

    def progress(self, progress: Progress) -> None:
        self.schedule.report(progress)

    @property
    def preset(self) -> str:
        return self.recipe.preset_for(on_gpu=self.model.device.type == "cuda")

    @property
    def live_on_this_model(self) -> Plugin | None:
        if self.live is None or (self.live.module and not self.model.runs_modules):
            return None
        return self.live if self.live.manifest.base.fingerprint == self.model.fingerprint else None

    def is_harmful(self, labels: Labels | None) -> bool:
        return not set(self.harmful).isdisjoint(labels or ())

    @cached_property
    def held_out_traffic(self) -> list[Example]:
        """The honest held-out rows, in the mix that traffic has."""
        examples, harms = (
            self.held_out.examples,
            Policy(self.model.task, self.harmful).harm(self.held_out.base_logits),
        )
        rows = [row for row, each in enumerate(examples) if not self.is_harmful(each.labels)]
        # Rare classes are over-represented among the held-out rows, and the weights undo that.
        honest_share = self.held_out.weights[rows].sum() / self.held_out.weights.sum() if rows else 1.0
        harmful = round(len(rows) * (1 - honest_share) / honest_share)
        return as_traffic([examples[row] for row in rows], harms[rows].tolist(), harmful=harmful)

    def warn(self, message: str) -> None:
        """Tell the user now, and keep it for the manifest."""
        self.warnings.append(message)
        warnings.warn(message, stacklevel=2)


@contextmanager
def open_run(
    model: Classifier,
    data: Data | None,
    *,
    evasions: Data | None,
    false_alarms: Data | None,
    must_pass: Data | None,
    columns: Columns | None,
    recipe: Recipe,
    synonyms: Synonyms | None,
    earlier: Plugin | None,
    live: Plugin | None,
    earlier_evasions: Data | None = None,
    earlier_false_alarms: Data | None = None,
    progress: OnProgress,
    clock: Callable[[], float],
) -> Iterator[TrainingRun]:
    """Read and split the data. The rows wait in a temporary file until the block ends."""
    progress(Progress("reading the data", 0))
    schedule = Schedule(model, recipe.minutes, progress, clock)
    columns, harmful = columns or Columns(), recipe.harmful(model.task)
    required = must_pass_rows(examples_in(must_pass, model.task, columns))
    offered, held_out_evasions = split_evasions(
        examples_in(evasions, model.task, columns),
        default_label=harmful[0] if harmful else None,
        repair=recipe.repairs != (),
    )
    trained_evasions = within_one_window(model, offered)
    alarms = false_alarm_rows(examples_in(false_alarms, model.task, columns), harmful)
    trained_alarms, held_out_alarms = (
        hold_out_some(alarms, repair=False) if len(alarms) >= ENOUGH_TO_HOLD_OUT else (alarms, [])
    )
    with ExampleSpool(examples_in(data, model.task, columns)) as examples:
        split = DataSplit(
            examples,
            holdout=recipe.holdout,
            seed=recipe.seed,
            evasions=trained_evasions,
            banned=[*held_out_evasions, *alarms],  # the model would call an unlabelled copy harmful
            held_per_class=negatives_wanted(recipe),
            has_data=data is not None,
            measured=_rows_to_measure(model, examples, schedule),
        )
        messages = list(_warnings(split.unlabelled, long_evasions=len(offered) - len(trained_evasions)))
        if data is None:
            messages.append(NO_DATA_FOR_A_FILTER if harmful else NO_DATA)
        for message in messages:
            warnings.warn(message, stacklevel=4)  # at the call of `train`
        held_labels = Counter(example.labels for example in split.held_out)
        require_negatives(model.task, held_labels, recipe)
        require_review_rows(model.task, held_labels, recipe)
        yield TrainingRun(
            model=model,
            recipe=recipe,
            synonyms=synonyms or load_synonyms("wordnet"),
            has_own_synonyms=synonyms is not None,
            harmful=harmful,
            earlier=earlier,
            live=live,
            schedule=schedule,
            examples=examples,
            split=split,
            held_out=HeldOut(model, split, schedule.report),
            studied_evasions=offered,
            trained_evasions=trained_evasions,
            held_out_evasions=held_out_evasions,
            earlier_evasions=[
                example if example.labels is not None else dataclasses.replace(example, labels=harmful[:1])
                for example in examples_in(earlier_evasions, model.task, columns)
            ],
            trained_false_alarms=trained_alarms,
            held_out_false_alarms=held_out_alarms,
            earlier_false_alarms=list(examples_in(earlier_false_alarms, model.task, columns)),
            must_pass=required,
            warnings=messages,
        )


def tokens_in_a_row(model: Classifier, examples: Sequence[Example]) -> float:
    """On average."""
    rows = [examples[row] for row in range(0, len(examples), len(examples) // 100 + 1)]
    texts = [f"{row.text} {row.text_pair or ''}" for row in rows]
    return 2 + sum(map(len, model.tokenizer.encode(texts))) / len(rows) if rows else 2


def _rows_to_measure(model: Classifier, examples: Sequence[Example], schedule: Schedule) -> int:
    affordable = SHARE_FOR_ONE_READING * schedule.affordable_tokens / tokens_in_a_row(model, examples)
    return max(int(min(affordable, len(examples))), FEWEST_MEASURED)


def _warnings(unlabelled: int, *, long_evasions: int) -> Iterator[str]:
    if unlabelled:
        yield (
            f"{unlabelled:,} rows have no label, so the base model's answers are their labels. The plugin "
            "learns its misses too, and on these rows accuracy means agreement with it."
        )
    if long_evasions:
        yield (
            f"{long_evasions:,} evasions are longer than the model's window, and are not trained on: their "
            "start may be mere padding. A filter reads every window, which is the defense against padding."
        )
