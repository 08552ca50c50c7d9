"""For a model with no harmful label: accuracy on the held-out rows, as they are and under attack."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from plugat.example import Example
from plugat.plugin import Plugin
from plugat.task import Floats
from plugat_attacks import evaluate_accuracy
from plugat_attacks.evaluation.sample import balanced
from plugat_attacks.report.results import WORST
from plugat_attacks.report.statistics import Difference
from plugat_attacks.settings import Settings
from plugat_attacks.victims.served import served
from plugat_trainer.data.split import class_of
from plugat_trainer.metrics import Share
from plugat_trainer.recipe import Recipe
from plugat_trainer.run import TrainingRun

MIN_TEXTS = 20  # held out, for clean accuracy to mean anything
MIN_TEXTS_OF_A_LABEL = 5  # two labels must have this many of them
# No method trains on the disguises that guard-aware makes.
ATTACKS = ("deepwordbug", "synonym", "guard-aware")
# An attack's cost grows with the square of a text's length, so it gets only the start of a long text.
ATTACKED_WORDS = 50
TEXTS_IN_A_ROUND = 4  # between looks at the clock


@dataclass(frozen=True)
class CleanAccuracy(Share):
    least_drop: float  # the drop in accuracy, less its 95% sampling error


def check_accuracy(run: TrainingRun, plugin: Plugin) -> None:
    held_out = run.held_out
    run.metrics["clean"], run.metrics["balanced"] = clean = clean_accuracies(
        held_out.examples,
        held_out.weights,
        before=held_out.correct(None),
        after=held_out.correct(plugin),
        # A threshold trades accuracy for the rate that the user asked for, so the gate judges without it.
        judged=held_out.correct(plugin, with_thresholds=False),
    )
    run.fail(*clean_failures(held_out.examples, clean, run.recipe, lower="--strength"))
    if run.attack_samples:
        texts, found = under_attack(run, {"base": None, "plugin": plugin}, ATTACKS, seed=run.recipe.seed)
        run.metrics["attacks"] = {
            test: Share(texts, found["base", test], found["plugin", test]) for test in (*ATTACKS, WORST)
        }
        settings = {"query_budget": Settings.query_budget, "words": ATTACKED_WORDS}
        run.metrics["attack_settings"] = {"synonyms": run.synonyms.name, **settings}


def compare_clean(run: TrainingRun, before: Plugin, after: Plugin) -> tuple[CleanAccuracy, CleanAccuracy]:
    """If the user asked for a threshold, neither plugin is judged with one."""
    held_out = run.held_out
    old, new = (held_out.correct(each, with_thresholds=not run.recipe.target_fpr) for each in (before, after))
    return clean_accuracies(held_out.examples, held_out.weights, before=old, after=new)


def clean_accuracies(
    examples: Sequence[Example],
    weights: Floats,
    *,
    before: list[bool],
    after: list[bool],
    judged: list[bool] | None = None,
) -> tuple[CleanAccuracy, CleanAccuracy]:
    """With the classes as they occur, and with each counting equally. The lists say which texts are right.

    `least_drop` is from `before` to `judged`, which by default is `after`.
    """
    judged = judged or after
    classes = np.array([class_of(example) for example in examples])
    groups = [np.flatnonzero(classes == name) for name in np.unique(classes)]
    changes = [Difference.of([before[i] for i in group], [judged[i] for i in group]) for group in groups]

    def weighted(class_sizes: list[float]) -> CleanAccuracy:
        shares = np.array(class_sizes) / sum(class_sizes)
        error = math.hypot(*(shares * [change.high - change.value for change in changes]))
        drop = -float(shares @ [change.value for change in changes])
        old, new = (float(shares @ [np.take(right, g).mean() for g in groups]) for right in (before, after))
        return CleanAccuracy(len(examples), old, new, least_drop=drop - error)

    return weighted([weights[group].sum() for group in groups]), weighted([1] * len(groups))


def clean_failures(
    held_out: Sequence[Example], accuracies: Sequence[CleanAccuracy], recipe: Recipe, *, lower: str
) -> Iterator[str]:
    """These are all the checks that a fine-tuned model meets. `lower` is the option that may help."""
    if recipe.max_clean_drop < 100:
        yield from _too_little_data(held_out)
    if any(100 * each.least_drop > recipe.max_clean_drop for each in accuracies):
        yield (
            f"It loses more than {recipe.max_clean_drop:g} points of clean accuracy. Do not trust its "
            f"figures under attack: a model that gives every text one label looks robust. "
            f"Try a lower {lower}."
        )


def _too_little_data(examples: Sequence[Example]) -> Iterator[str]:
    sizes = Counter(map(class_of, examples))
    advice = "Add ordinary rows of every label to the data; a fifth of them is held out, up to the holdout."
    if len(sizes) == 1:
        yield f"All the held-out rows have one label, so harm to the other labels cannot show. {advice}"
    elif len(examples) < MIN_TEXTS:
        yield f"Only {len(examples)} texts were held out, and the gate needs {MIN_TEXTS}. {advice}"
    elif (second := sizes.most_common(2)[1][1]) < MIN_TEXTS_OF_A_LABEL:
        yield (
            f"Nearly all the held-out rows have one label. The next label has {second}, and the gate needs "
            f"{MIN_TEXTS_OF_A_LABEL}. {advice}"
        )


def under_attack(
    run: TrainingRun, plugins: Mapping[str, Plugin | None], attacks: tuple[str, ...], *, seed: int
) -> tuple[int, dict[tuple[str, str], float]]:
    """The number of texts, and each plugin's accuracy under a fresh search of each attack, and the worst."""
    victims = {name: served(run.model, plugin) for name, plugin in plugins.items()}
    sample = balanced([_shortened(each) for each in run.held_out.examples], run.attack_samples, seed=seed)
    # A number of texts that the user gave is kept to.
    is_timed = run.schedule.seconds_for_stage < math.inf and run.recipe.attack_samples is None
    size, texts, right = TEXTS_IN_A_ROUND if is_timed else len(sample), 0, Counter[tuple[str, str]]()
    while texts < len(sample) and (texts == 0 or run.schedule.seconds_for_stage > 0):
        chunk = sample[texts : texts + size]
        settings = Settings(attacks=attacks, samples=len(chunk), clean_samples=1, seed=seed, similarity="off")
        report = evaluate_accuracy(
            victims, chunk, settings=settings, synonyms=run.synonyms, progress=run.progress
        )
        for name, own in report.victims.items():
            right.update({(name, test): own.tests[test].accuracy.hits for test in (*attacks, WORST)})
        texts += len(chunk)
    return texts, {key: count / texts for key, count in right.items()}


def _shortened(example: Example) -> Example:
    def start(text: str) -> str:
        return "".join(re.findall(r"\s*\S+", text[: 10 * ATTACKED_WORDS])[:ATTACKED_WORDS])

    pair = example.text_pair and start(example.text_pair)
    return dataclasses.replace(example, text=start(example.text), text_pair=pair)
