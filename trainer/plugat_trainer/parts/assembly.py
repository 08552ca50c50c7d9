"""The plugin that training starts from: its guard and lexicon, and any earlier module."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

from plugat.classifier import Classifier
from plugat.errors import InputError
from plugat.guard import Guard
from plugat.manifest import Manifest
from plugat.parts.lexicon import Lexicon
from plugat.plugin import Plugin
from plugat.progress import Progress
from plugat_trainer.data.privacy import MIN_TEXTS
from plugat_trainer.data.reading import whole_text
from plugat_trainer.data.split import DataSplit
from plugat_trainer.parts.languages import find_languages
from plugat_trainer.parts.vocabulary import build_lexicon, common_words
from plugat_trainer.recipe import Recipe
from plugat_trainer.run import TrainingRun

SAMPLED_ROWS = 1000  # to find the languages from
CONTROL_TOKEN_SHARE = 0.05  # of the rows


def complete_recipe(recipe: Recipe, model: Classifier, earlier: Plugin | None) -> Recipe:
    """The recipe as a run uses it: with a method, and with an earlier plugin's settings where it has none."""
    if not model.runs_modules and recipe.method not in (None, "none"):
        raise InputError(
            f"The method {recipe.method} trains a module, which needs plugat's own encoder. {model.name!r} "
            "runs in transformers. Leave the method out, to train a guard and review."
        )
    if earlier is not None:
        model.check(earlier)
        if recipe.watch is None:
            recipe = dataclasses.replace(recipe, watch=_inherited_watch(earlier.manifest, model))
    is_filter = bool(recipe.harmful(model.task))
    if recipe.method == "steady" and not is_filter:
        raise InputError(
            "The method steady is for a filter. Name the harmful labels with watch, or use edit."
        )
    if recipe.early_exit and not is_filter:
        raise InputError(
            "An early exit is for a filter. Name the harmful labels with watch, or leave it out."
        )
    usual = "none" if not model.runs_modules else "steady" if is_filter else "edit"
    recipe = dataclasses.replace(recipe, method=recipe.method or usual)
    if earlier is None:
        return recipe
    old = Recipe.read(earlier.manifest.recipe)
    inherited: dict[str, Any] = {}
    if earlier.module is not None and recipe.method != "none":
        for name, size in earlier.module.shape.items():
            if getattr(recipe, name) not in (None, size):
                raise InputError(f"The earlier plugin's module has {name} {size}, which cannot be changed.")
            inherited[name] = size
    repairs = _inherited_repairs(earlier.guard, recipe) if recipe.repairs is None else recipe.repairs
    if recipe.review_rate is None and repairs != ():
        inherited["review_rate"] = old.review_rate
    return dataclasses.replace(
        recipe,
        repairs=repairs,
        language=recipe.language or _inherited_languages(earlier, old),
        target_fpr=recipe.target_fpr or old.target_fpr,
        protect=(*old.protect, *recipe.protect),
        **inherited,
    )


def recipe_without_data(
    recipe: Recipe, earlier: Plugin | None, *, has_synonyms: bool, forgives: bool = False
) -> Recipe:
    """With no rows there is no lexicon, and a module only if it is asked for, or false alarms need one."""
    if earlier and earlier.lexicon:
        raise InputError("The earlier plugin has a lexicon, so going on from it needs data. Give some.")
    if has_synonyms:
        raise InputError("Synonyms are of use only with data. Give some, or leave the synonyms out.")
    if recipe.method == "steady" or (forgives and recipe.method is None):
        return recipe
    if recipe.method not in (None, "none"):
        raise InputError(f"The method {recipe.method} needs data. Give some, or leave the method out.")
    if earlier and earlier.module:
        raise InputError(
            "The earlier plugin has a module, so going on from it needs data. Give some, "
            "give --method steady, or start from the base model."
        )
    return dataclasses.replace(recipe, method="none")


def had_no_data(manifest: Manifest) -> bool:
    return manifest.metrics.get("rows") == 0


def _inherited_languages(earlier: Plugin, old: Recipe) -> tuple[str, ...]:
    if had_no_data(earlier.manifest):  # so unless the user named them, English was a guess
        return old.language
    return earlier.guard.languages if earlier.guard else ()


def _inherited_watch(manifest: Manifest, model: Classifier) -> tuple[str, ...] | None:
    old = Recipe.read(manifest.recipe)
    labels = [manifest.labels.index(name) for name in manifest.watch or ()]
    if manifest.transferred_from and old.watch is None:  # nobody chose them, and this model may have more
        labels += model.policy(None).harmful
    elif manifest.transferred_from and old.watch and len(labels) < len(old.watch):
        raise InputError(
            f"The earlier plugin watches {', '.join(old.watch)}, which this model does not have in full. "
            f"Name the labels to watch, from {', '.join(model.labels)}."
        )
    return tuple(model.labels[label] for label in labels) or manifest.watch


def assemble(run: TrainingRun) -> Plugin:
    run.progress(Progress("building the guard and lexicon", 0))
    model, dataset, recipe, earlier = run.model, run.split, run.recipe, run.earlier
    counts = common_words(dataset[row] for row in dataset.rows)
    seen = set(earlier.manifest.attacks_seen if earlier else ())

    lexicon = earlier.lexicon if earlier and recipe.lexicon else None
    if run.own_synonyms and recipe.lexicon and (lexicon := build_lexicon(model, run.own_synonyms, counts)):
        seen.add(f"synonyms:{run.own_synonyms.digest}")

    guard = None
    if earlier and _keeps_guard(earlier, recipe, lexicon):
        guard = earlier.guard  # with the words that it learned from its own data
    elif recipe.repairs != ():
        # It must know the lexicon's rare words, or it would "repair" them.
        known = [*counts, *(lexicon.words if lexicon else ())]
        known += earlier.guard.known if earlier and earlier.guard else ()
        languages, has_others = (
            (recipe.language, False) if recipe.language else find_languages(_sample(dataset))
        )
        total = sum(counts.values())
        guard = Guard.build(
            repairs=recipe.repairs,
            protect=recipe.protect,
            known=known,
            multilingual=has_others,
            languages=languages,
            frequencies={word: count / total for word, count in counts.items()},
        )

    watch = tuple(model.labels[label] for label in run.harmful)
    manifest = Manifest(
        model.base,
        model.labels,
        watch=None if recipe.watch is None and not watch else watch,
        recipe=recipe.to_dict(),
        attacks_seen=tuple(sorted(seen)),
        control_tokens=_control_tokens(model, dataset, earlier) if guard else (),
    )
    return Plugin(manifest, guard, lexicon, earlier.module if earlier else None)


def _inherited_repairs(guard: Guard | None, recipe: Recipe) -> tuple[str, ...] | None:
    if guard is None:
        return None if recipe.review_rate else ()
    return guard.repairs


def _keeps_guard(earlier: Plugin, recipe: Recipe, lexicon: Lexicon | None) -> bool:
    guard, protected = earlier.guard, set(Recipe.read(earlier.manifest.recipe).protect)
    is_same = guard and (guard.repairs, guard.languages) == (recipe.repairs, recipe.language)
    if had_no_data(earlier.manifest):  # its guard knows none of the user's words
        return False
    return bool(is_same) and set(recipe.protect) == protected and lexicon in (earlier.lexicon, None)


def _sample(dataset: DataSplit) -> Iterator[str]:
    for row in dataset.rows[:: max(1, len(dataset.rows) // SAMPLED_ROWS)].tolist():
        yield whole_text(dataset[row])


def _control_tokens(model: Classifier, dataset: DataSplit, earlier: Plugin | None) -> tuple[str, ...]:
    """Those that the data itself uses, as some does to join fields.

    A few rows are an attacker's, not a use.
    """
    texts = list(_sample(dataset))
    counts = Counter(token for text in texts for token in model.tokenizer.controls_in(text))
    used = {
        token for token, rows in counts.items() if rows >= max(MIN_TEXTS, CONTROL_TOKEN_SHARE * len(texts))
    }
    return tuple(sorted(used | set(earlier.manifest.control_tokens if earlier else ())))
