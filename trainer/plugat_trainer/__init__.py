"""Train a plugin for a frozen classifier."""

from typing import TYPE_CHECKING

from plugat._lazy import lazy_exports
from plugat_trainer.recipe import Recipe

if TYPE_CHECKING:
    from plugat_trainer.training import train
else:
    __getattr__ = lazy_exports(__name__, {"train": "training"})

__all__ = ["Recipe", "train"]
