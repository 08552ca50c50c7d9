"""What every stage of training a plugin is given."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Iterator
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
from plugat_trainer.data.evasions import split_evasions, within_one_window
from plugat_trainer.data.held_out import HeldOut
from plugat_trainer.data.must_pass import must_pass_rows
from plugat_trainer.data.reading import Data, examples_in
from plugat_trainer.data.review_rows import require_review_rows
from plugat_trainer.data.split import DataSplit
from plugat_trainer.data.thresholds import negatives_wanted, require_negatives
from plugat_trainer.data.traffic import as_traffic
from plugat_trainer.recipe import Recipe

NO_DATA_FOR_A_FILTER = (
    "With no data, the plugin learned from the model's own answers and the texts that ship with plugat. An "
    "export of 1,000 of your texts, even with no labels, would add a module and the words of your own "
    "users, and would show what your honest users pay."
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
    progress: OnProgress
    examples: ExampleSpool  # every row of the data
    split: DataSplit  # the rows to train on, the trained evasions among them
    held_out: HeldOut
    studied_evasions: list[Example]  # all that are not held out, for learning tricks
    trained_evasions: list[Example]  # those of them that fit in one window
    held_out_evasions: list[Example]
    earlier_evasions: list[Example]  # those that the live plugin was trained to stop
    must_pass: list[Example]
    warnings: list[str]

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
    must_pass: Data | None,
    columns: Columns | None,
    recipe: Recipe,
    synonyms: Synonyms | None,
    earlier: Plugin | None,
    live: Plugin | None,
    earlier_evasions: Data | None = None,
    progress: OnProgress,
) -> Iterator[TrainingRun]:
    """Read and split the data. The rows wait in a temporary file until the block ends."""
    progress(Progress("reading the data", 0))
    columns, harmful = columns or Columns(), recipe.harmful(model.task)
    required = must_pass_rows(examples_in(must_pass, model.task, columns))
    offered, held_out_evasions = split_evasions(
        examples_in(evasions, model.task, columns),
        default_label=harmful[0] if harmful else None,
        repair=recipe.repairs != (),
    )
    trained_evasions = within_one_window(model, offered)
    with ExampleSpool(examples_in(data, model.task, columns)) as examples:
        split = DataSplit(
            examples,
            holdout=recipe.holdout,
            seed=recipe.seed,
            evasions=trained_evasions,
            banned=held_out_evasions,
            held_per_class=negatives_wanted(recipe),
            has_data=data is not None,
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
            progress=progress,
            examples=examples,
            split=split,
            held_out=HeldOut(model, split, progress),
            studied_evasions=offered,
            trained_evasions=trained_evasions,
            held_out_evasions=held_out_evasions,
            earlier_evasions=[
                example if example.labels is not None else dataclasses.replace(example, labels=harmful[:1])
                for example in examples_in(earlier_evasions, model.task, columns)
            ],
            must_pass=required,
            warnings=messages,
        )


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
