"""The gate: the reasons why a plugin should not go live. Each is a sentence for the user."""

from collections import Counter
from collections.abc import Iterator

from plugat_trainer.data.split import class_of
from plugat_trainer.metrics import EvasionAccuracy, PluginMetrics, TrickFigures
from plugat_trainer.recipe import Recipe
from plugat_trainer.run import TrainingRun

MIN_TEXTS = 20  # held out, for clean accuracy to mean anything
MIN_TEXTS_OF_A_LABEL = 5  # two labels must have this many of them
MIN_MISSED = 3  # with fewer evasions left to fix, fixing none says little
# A model that flags many honest texts as they are may flag this much more of them in disguise.
MORE_FLAGGED = 0.03


def failures(run: TrainingRun, metrics: PluginMetrics) -> list[str]:
    """Empty if the plugin passes."""
    recipe, found = run.recipe, list[str]()
    if recipe.max_clean_drop < 100:
        found += _too_little_data(run)
    if metrics.fails_gate(recipe.max_clean_drop):
        found.append(
            f"The plugin loses more than {recipe.max_clean_drop:g} points of clean accuracy. Do not trust "
            "its figures under attack: a model that gives every text one label looks robust."
        )
    if metrics.evasions:
        found += _evasions_not_fixed(metrics.evasions, recipe.min_fixed / 100)
    for number, trick in enumerate(metrics.tricks or (), 1):
        found += _trick_not_handled(number, trick, recipe)
    if metrics.must_pass and (wrong := metrics.must_pass.failing):
        found.append(f"It gets {len(wrong):,} of the {metrics.must_pass.texts:,} must-pass rows wrong.")
    return found


def _too_little_data(run: TrainingRun) -> Iterator[str]:
    examples = run.held_out.examples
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


def _trick_not_handled(number: int, trick: TrickFigures, recipe: Recipe) -> Iterator[str]:
    advice = "Train a module for longer, or add more evasions."
    caught, flagged = trick.caught, trick.flagged
    if caught and 100 * caught.after < recipe.min_caught * caught.undisguised - 1e-9:
        yield (
            f"The fix did not work: it catches {caught.after:.0%} of the {trick.label} texts that wear trick "
            f"{number}, and {caught.undisguised:.0%} of the same texts undisguised. {advice}"
        )
    if flagged and flagged.after > max(recipe.max_flagged / 100, flagged.undisguised + MORE_FLAGGED) + 1e-9:
        yield (
            f"Honest users would pay for the fix: it gives {trick.label} to {flagged.after:.1%} of the other "
            f"texts that wear trick {number}, and to {flagged.undisguised:.1%} of them undisguised. {advice}"
        )


def _evasions_not_fixed(evasions: EvasionAccuracy, least: float) -> Iterator[str]:
    advice = "Train a module for longer, or add more evasions."
    if evasions.after < least:
        right = round(evasions.after * evasions.texts)
        yield f"The fix did not work: it gets {right:,} of {evasions.texts:,} evasions right. {advice}"
    # A file can be mostly of rows that were right already, which would hide that the new ones are not.
    elif evasions.missed >= MIN_MISSED and evasions.fixed < least / 2 * evasions.missed:
        yield (
            f"The fix did not work: of the {evasions.missed:,} evasions that got through before, it stops "
            f"{evasions.fixed:,}. {advice}"
        )
