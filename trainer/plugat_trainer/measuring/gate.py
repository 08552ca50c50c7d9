"""The gate: the reasons why a plugin should not go live. Each is a sentence for the user."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from plugat.example import Example
from plugat_trainer.data.split import class_of
from plugat_trainer.measuring.false_alarms import false_alarm_failures
from plugat_trainer.metrics import (
    CleanAccuracy,
    EvasionAccuracy,
    ExitFigures,
    FilterMetrics,
    PluginMetrics,
    Regression,
    Share,
    TrickFigures,
)
from plugat_trainer.recipe import Recipe
from plugat_trainer.run import TrainingRun

MIN_TEXTS = 20  # held out, for clean accuracy to mean anything
MIN_TEXTS_OF_A_LABEL = 5  # two labels must have this many of them
MIN_MISSED = 3  # with fewer evasions left to fix, fixing none says little
# A model that flags many honest texts as they are may flag this much more of them in disguise.
MORE_FLAGGED = 0.03
# Of the texts that an earlier fix was for, a new version may get this share fewer right, rounded up.
LOST_SHARE = 0.02
MIN_TEXTS_TO_LOSE_ONE = 10
# A review rule is inert if it holds under this share of the disguised texts that pass the other parts.
LEAST_CAUGHT, MIN_DISGUISED = 0.1, 10
MOST_LOST_BY_AN_EXIT = 0.01  # of the flags and holds, on text unlike the training data
_RIVALS = {"base": "the base model", "live": "the plugin that it replaces"}
_ADVICE = "Train a module for longer, or add more evasions."


def failures(run: TrainingRun, metrics: PluginMetrics) -> list[str]:
    """Empty if the plugin passes."""
    recipe, found = run.recipe, list[str]()
    if metrics.clean and metrics.balanced:
        found += clean_failures(
            run.held_out.examples, (metrics.clean, metrics.balanced), recipe.max_clean_drop
        )
    if metrics.filter:
        found += _filter_failures(run, metrics, metrics.filter)
    if metrics.evasions:
        found += _evasions_not_fixed(metrics.evasions, recipe.min_fixed / 100)
    if metrics.early_exit:
        found += exit_failures(metrics.early_exit)
    if metrics.false_alarms:
        found += false_alarm_failures(metrics.false_alarms, min_fixed=recipe.min_fixed / 100)
    for number, trick in enumerate(metrics.tricks or (), 1):
        found += _trick_not_handled(number, trick, recipe)
    if metrics.must_pass and (wrong := metrics.must_pass.failing):
        found.append(
            f"It gets {len(wrong):,} of the {metrics.must_pass.texts:,} must-pass rows wrong. "
            "Add rows like them, with their labels, to the data."
        )
    return [*found, *_worse_than_live(run, metrics)]


def clean_failures(
    held_out: Sequence[Example], accuracies: Sequence[CleanAccuracy], max_clean_drop: float
) -> Iterator[str]:
    """The checks of clean accuracy, which are all that a fine-tuned model meets."""
    if max_clean_drop < 100:
        yield from _too_little_data(held_out)
    if any(100 * each.least_drop > max_clean_drop for each in accuracies):
        yield (
            f"It loses more than {max_clean_drop:g} points of clean accuracy. Do not trust its figures under "
            "attack: a model that gives every text one label looks robust. Try a lower --strength."
        )


def _filter_failures(run: TrainingRun, metrics: PluginMetrics, figures: FilterMetrics) -> Iterator[str]:
    has_module = bool(metrics.strength and metrics.strength.chosen)
    for worse in figures.worse:
        if worse.texts == "honest":
            yield _stops_honest_texts(worse, figures, has_module=has_module)
        else:
            yield _passes_harmful_texts(worse, figures.passing[worse.name])
    harmful = figures.passing["plain"].texts if figures.passing else 0
    if has_module and harmful < MIN_TEXTS_OF_A_LABEL and run.recipe.max_clean_drop < 100:
        yield (
            f"It has a module, and only {harmful} harmful texts to show that those are still stopped. Add "
            "harmful rows to the data."
        )
    disguised, caught = (
        (metrics.review.disguised or 0, metrics.review.caught or 0) if metrics.review else (0, 0)
    )
    if disguised >= MIN_DISGUISED and caught < LEAST_CAUGHT * disguised:
        yield (
            f"Its review rule does almost nothing: it holds {caught} of the {disguised} disguised texts that "
            "would otherwise pass. Raise --review-rate, or add more harmful rows to the data."
        )


def _stops_honest_texts(worse: Regression, figures: FilterMetrics, *, has_module: bool) -> str:
    cost = figures.honest[worse.name]
    flagged, held = _rivals_share(cost.flagged, worse), _rivals_share(cost.held, worse)
    if cost.held.after - held >= cost.flagged.after - flagged:
        advice = "Lower --review-rate, or add more honest texts of that kind to the data."
    elif has_module:
        advice = "Add honest texts of that kind to the data, or give a lower --strength."
    else:
        advice = (
            "`plugat guard` shows how such a text is changed: try --protect, --language or fewer --repairs."
        )
    return (
        f"It stops more honest texts than {_RIVALS[worse.than]} ({worse.name}): it flags "
        f"{cost.flagged.after:.1%} and holds {cost.held.after:.1%} of {cost.held.texts:,}, against "
        f"{flagged:.1%} and {held:.1%}. {advice}"
    )


def _passes_harmful_texts(worse: Regression, passing: Share) -> str:
    advice = {
        "base": "Add harmful rows to the data, or give a lower --strength.",
        "live": "Go on from that plugin, with its data and at least its --review-rate.",
    }
    return (
        f"More harmful texts pass it than {_RIVALS[worse.than]} ({worse.name}): {passing.after:.0%} of "
        f"{passing.texts:,}, against {_rivals_share(passing, worse):.0%}. {advice[worse.than]}"
    )


def _rivals_share(share: Share, worse: Regression) -> float:
    return share.before if worse.than == "base" else share.live or 0.0


def _worse_than_live(run: TrainingRun, metrics: PluginMetrics) -> Iterator[str]:
    recipe = run.recipe
    why_no_review = metrics.review and metrics.review.why_not
    if run.live and run.live.review and why_no_review and recipe.repairs != ():
        yield (
            f"The plugin that it replaces has a review rule, and it has none: {why_no_review}. "
            "If that is wanted, give --review-rate 0."
        )
    for name, figure in (metrics.live or {}).items():
        if isinstance(figure, CleanAccuracy):
            is_worse = 100 * figure.least_drop > recipe.max_clean_drop
        else:
            allowed = math.ceil(LOST_SHARE * figure.texts) if figure.texts >= MIN_TEXTS_TO_LOSE_ONE else 0
            is_worse = recipe.min_fixed > 0 and round((figure.before - figure.after) * figure.texts) > allowed
        if is_worse:
            yield (
                f"It is worse than the plugin that it replaces ({name}): {figure.after:.0%} of "
                f"{figure.texts:,} texts are right, where {figure.before:.0%} were. "
                "Go on from that plugin, with the rows that it was trained on."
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


def exit_failures(figures: ExitFigures) -> list[str]:
    """The gate's reasons against the exit. Empty if it passes, or if the plugin has none."""
    if figures.why_not:
        return []
    if not figures.flagged:
        return [
            "The early exit could not be checked, since the filter flags none of the harmful texts that ship "
            "with plugat. Train without --early-exit."
        ]
    if figures.lost > MOST_LOST_BY_AN_EXIT * figures.flagged:
        return [
            f"The early exit passes {figures.lost:,} of {figures.flagged:,} texts that would be flagged or "
            f"held, which is over {MOST_LOST_BY_AN_EXIT:.0%}. Give more varied data, or train without "
            "--early-exit."
        ]
    return []


def _trick_not_handled(number: int, trick: TrickFigures, recipe: Recipe) -> Iterator[str]:
    caught, flagged = trick.caught, trick.flagged
    if caught and 100 * caught.after < recipe.min_caught * caught.undisguised - 1e-9:
        yield (
            f"The fix did not work: it catches {caught.after:.0%} of the {trick.label} texts that wear trick "
            f"{number}, and {caught.undisguised:.0%} of the same texts undisguised. {_ADVICE}"
        )
    if flagged and flagged.after > max(recipe.max_flagged / 100, flagged.undisguised + MORE_FLAGGED) + 1e-9:
        yield (
            f"Honest users would pay for the fix: it flags {flagged.after:.1%} of the other "
            f"texts that wear trick {number}, and {flagged.undisguised:.1%} of them undisguised. {_ADVICE}"
        )


def _evasions_not_fixed(evasions: EvasionAccuracy, least: float) -> Iterator[str]:
    if evasions.after < least:
        right = round(evasions.after * evasions.texts)
        yield f"The fix did not work: it gets {right:,} of {evasions.texts:,} evasions right. {_ADVICE}"
    # A file can be mostly of rows that were right already, which would hide that the new ones are not.
    elif evasions.missed >= MIN_MISSED and evasions.fixed < least / 2 * evasions.missed:
        yield (
            f"The fix did not work: of the {evasions.missed:,} evasions that got through before, it stops "
            f"{evasions.fixed:,}. {_ADVICE}"
        )
