"""Which base model to load and how, as a value that can be passed around without importing torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plugat.classifier import Classifier


@dataclass(frozen=True)
class ModelSource:
    """The arguments of `Classifier.load`."""

    model: str
    revision: str | None = None
    labels: tuple[str, ...] | None = None
    device: str = "auto"
    precision: str = "float32"
    with_transformers: bool = False

    def load(self) -> "Classifier":
        from plugat.classifier import Classifier

        return Classifier.load(**vars(self))
