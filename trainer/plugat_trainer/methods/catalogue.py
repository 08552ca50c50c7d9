"""The methods by name. To add one, write its step, list it here, and name it in recipe.py."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

from torch import Tensor, nn

from plugat.classifier import Classifier
from plugat.plugin import Plugin
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer.methods.ascent import freelb, pgd, plain
from plugat_trainer.methods.batch import Drawn, TrainingBatch
from plugat_trainer.methods.edit import edit
from plugat_trainer.methods.fat import fat
from plugat_trainer.methods.frat import frat
from plugat_trainer.methods.history import PerturbationHistory
from plugat_trainer.recipe import Recipe


@dataclass(frozen=True)
class MethodSetup:
    """What a method is built from."""

    model: Classifier
    plugin: Plugin  # its guard and lexicon read the texts
    recipe: Recipe
    history_file: Path
    synonyms: Synonyms | None = None
    draw: Callable[[int, Random], Drawn] | None = (
        None  # a filter's: so many texts, in place of the data's rows
    )


@dataclass(frozen=True)
class Method:
    step: Callable[[TrainingBatch], Tensor]
    learned: Sequence[nn.Module] = ()  # the method's own state, which goes into the checkpoints
    history: PerturbationHistory | None = None


BuildMethod = Callable[[MethodSetup], Method]


def _edit(setup: MethodSetup) -> Method:
    synonyms = setup.synonyms
    assert synonyms is not None
    return Method(partial(edit, recipe=setup.recipe, synonyms=synonyms, unrelated=synonyms.vocabulary()))


def _fat(setup: MethodSetup) -> Method:
    recipe, history = setup.recipe, None
    if recipe.history and not setup.draw:  # no drawn text comes twice
        dim = setup.model.base.embedding_size
        history = PerturbationHistory(setup.history_file, dim=dim, signs_only=recipe.interval == 1)
    return Method(partial(fat, recipe=recipe, history=history), history=history)


METHODS: Mapping[str, BuildMethod] = {
    "steady": lambda setup: Method(plain),
    "edit": _edit,
    "fat": _fat,
    "frat": lambda setup: Method(partial(frat, recipe=setup.recipe)),
    "plain": lambda setup: Method(plain),
    "pgd": lambda setup: Method(partial(pgd, recipe=setup.recipe)),
    "freelb": lambda setup: Method(partial(freelb, recipe=setup.recipe)),
}
