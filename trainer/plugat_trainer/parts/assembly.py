"""The plugin that training starts from: its guard, lexicon and window, and any earlier module."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from plugat.classifier import Classifier
from plugat.errors import InputError
from plugat.example import Example
from plugat.guard import Guard
from plugat.plugin.file import Plugin
from plugat.plugin.lexicon import Lexicon
from plugat.plugin.manifest import Manifest
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer.data.split import DataSplit
from plugat_trainer.parts.vocabulary import build_lexicon, common_words
from plugat_trainer.recipe import Recipe

# A vocabulary is multilingual if more than this share of its tokens are in other scripts than Latin.
MULTILINGUAL_SHARE = 0.25
MIN_FITTED_WINDOW = 32


def inherit(recipe: Recipe, earlier: Plugin, model: Classifier) -> Recipe:
    """The recipe, with an earlier plugin's settings wherever it gives none."""
    model.check(earlier)
    old = earlier.manifest
    if earlier.module is not None:
        shape = earlier.module.shape
        for name, size in shape.items():
            if getattr(recipe, name) not in (None, size):
                raise InputError(f"The earlier plugin's module has {name} {size}, which cannot be changed.")
        recipe = dataclasses.replace(
            recipe, tokens=shape["tokens"], prefixes=shape["prefixes"], rank=shape["rank"]
        )
    if recipe.repairs is None:
        recipe = dataclasses.replace(recipe, repairs=earlier.guard.repairs if earlier.guard else ())
    return dataclasses.replace(
        recipe,
        watch=recipe.watch or (old.watch and model.labels[old.labels.index(old.watch)]),
        window_tokens=recipe.window_tokens or old.window_tokens,
        target_fpr=recipe.target_fpr or (old.recipe.get("target_fpr") if old.thresholds else None),
        protect=tuple(dict.fromkeys([*old.recipe.get("protect", ()), *recipe.protect])),
    )


def assemble(
    model: Classifier,
    dataset: DataSplit,
    *,
    recipe: Recipe,
    synonyms: Synonyms | None,
    earlier: Plugin | None,
) -> Plugin:
    counts = common_words(dataset[row] for row in dataset.rows)
    seen = set(earlier.manifest.attacks_seen if earlier else ())

    lexicon = earlier.lexicon if earlier and recipe.lexicon else None
    if synonyms and recipe.lexicon and (lexicon := build_lexicon(model, synonyms, counts)):
        seen.add(f"synonyms:{synonyms.digest}")

    guard = None
    if earlier and _keeps_guard(earlier, recipe, lexicon):
        guard = earlier.guard  # with the words that it learned from its own data
    elif recipe.repairs != ():
        known = [
            *counts,
            *(lexicon.words if lexicon else ()),
        ]  # or it would "repair" the lexicon's rare words
        guard = Guard.build(
            repairs=recipe.repairs, protect=recipe.protect, known=known, multilingual=_is_multilingual(model)
        )

    watch = None if (index := recipe.watched(model.task)) is None else model.labels[index]
    manifest = Manifest(
        model.base,
        model.labels,
        watch=watch,
        window_tokens=recipe.window_tokens or (_fitted_window(model, dataset.held_out) if watch else None),
        recipe=recipe.to_dict(),
        attacks_seen=tuple(sorted(seen)),
    )
    return Plugin(manifest, guard, lexicon, earlier.module if earlier else None)


def _keeps_guard(earlier: Plugin, recipe: Recipe, lexicon: Lexicon | None) -> bool:
    protected = set(earlier.manifest.recipe.get("protect", ()))
    same_repairs = earlier.guard is not None and earlier.guard.repairs == recipe.repairs
    return same_repairs and set(recipe.protect) == protected and lexicon in (earlier.lexicon, None)


def _is_multilingual(model: Classifier) -> bool:
    vocabulary = model.tokenizer.backend.get_vocab()
    foreign = sum(any(c.isalpha() and ord(c) >= 0x370 for c in token) for token in vocabulary)
    return foreign > MULTILINGUAL_SHARE * len(vocabulary)


def _fitted_window(model: Classifier, examples: Sequence[Example]) -> int:
    """A window that holds 95% of the data's texts whole. In a larger one, padding drowns a short text."""
    readings = model.read(
        [e.text for e in examples], text_pairs=[e.text_pair for e in examples], truncate=True
    )
    return max(
        math.ceil(np.quantile([len(reading.windows[0]) for reading in readings], 0.95)), MIN_FITTED_WINDOW
    )
