"""Train a plugin for a frozen classifier, or all of a model's weights."""

from typing import TYPE_CHECKING

from plugat._lazy import lazy_exports
from plugat_trainer.recipe import Recipe, WeightsRecipe

if TYPE_CHECKING:
    from plugat_trainer.finetuning import finetune
    from plugat_trainer.refitting import refit
    from plugat_trainer.training import train
else:
    __getattr__ = lazy_exports(
        __name__, {"train": "training", "refit": "refitting", "finetune": "finetuning"}
    )

__all__ = ["Recipe", "WeightsRecipe", "finetune", "refit", "train"]
