"""Run a frozen text classifier with plugins that harden it."""

from typing import TYPE_CHECKING

from plugat._lazy import lazy_exports
from plugat.errors import DataError, IncompatiblePluginError, InputError, ModelError, PlugatError, PluginError

if TYPE_CHECKING:
    from plugat.classifier import Classifier
    from plugat.example import Example
    from plugat.pipeline import Pipeline
    from plugat.plugin import Plugin
    from plugat.prediction import Prediction
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "Classifier": "classifier",
            "Example": "example",
            "Pipeline": "pipeline",
            "Plugin": "plugin",
            "Prediction": "prediction",
        },
    )

__all__ = [
    "Classifier",
    "DataError",
    "Example",
    "IncompatiblePluginError",
    "InputError",
    "ModelError",
    "Pipeline",
    "PlugatError",
    "Plugin",
    "PluginError",
    "Prediction",
]
