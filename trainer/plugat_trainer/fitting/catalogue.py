"""The methods by name. To add one, write its step, give it a case here, and name it in recipe.py."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor, nn

from plugat.plugin import Plugin
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer.baselines.flooding import Flood, flooding_x
from plugat_trainer.baselines.infobert import Critic, infobert
from plugat_trainer.baselines.tavat import TokenPerturbations, tavat
from plugat_trainer.methods.ascent import freelb, pgd, plain
from plugat_trainer.methods.batch import TrainingBatch
from plugat_trainer.methods.edit import edit
from plugat_trainer.methods.fat import fat
from plugat_trainer.methods.frat import frat
from plugat_trainer.methods.history import PerturbationHistory
from plugat_trainer.recipe import Recipe


@dataclass(frozen=True)
class Method:
    step: Callable[[TrainingBatch], Tensor]
    learned: Sequence[nn.Module] = ()  # the method's own state, which goes into the checkpoints
    history: PerturbationHistory | None = None


def method_of(recipe: Recipe, plugin: Plugin, synonyms: Synonyms | None, history_file: str | None) -> Method:
    """`history_file` is None if no text comes twice."""
    base = plugin.manifest.base
    match recipe.method:
        case "steady" | "plain":
            return Method(plain)
        case "edit" if synonyms is not None:
            return Method(partial(edit, recipe=recipe, synonyms=synonyms, unrelated=synonyms.vocabulary()))
        case "frat":
            return Method(partial(frat, recipe=recipe))
        case "fat" if recipe.history and history_file is not None:
            signs_only = recipe.interval == 1
            history = PerturbationHistory(history_file, dim=base.embedding_size, signs_only=signs_only)
            return Method(partial(fat, recipe=recipe, history=history), history=history)
        case "fat":
            return Method(partial(fat, recipe=recipe, history=None))
        case "pgd":
            return Method(partial(pgd, recipe=recipe))
        case "freelb":
            return Method(partial(freelb, recipe=recipe))
        case "tavat":
            entries = base.vocabulary_size + (len(plugin.lexicon.words) if plugin.lexicon else 0)
            table = TokenPerturbations(entries, base.embedding_size, noise=recipe.noise)
            return Method(partial(tavat, recipe=recipe, table=table), [table])
        case "infobert":
            critic = Critic(base.hidden_size)
            return Method(partial(infobert, recipe=recipe, critic=critic), [critic])
        case "flooding-x":
            flood = Flood(recipe.flood_level)
            return Method(partial(flooding_x, flood=flood), [flood])
    raise AssertionError(f"The method {recipe.method} has no step.")
