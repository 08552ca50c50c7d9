"""What is trained: a plugin's module, or all of a model's weights. Methods and the loop see no difference."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor, nn

from plugat.classifier import Classifier
from plugat.parts.module import Module
from plugat.reading.windows import Window


class Network(Protocol):
    """The classifier as one step sees it."""

    @property
    def trained(self) -> list[Tensor]:
        """The tensors on which a method leaves its gradient."""

    def embed(self, windows: Sequence[Window]) -> Tensor:
        """The windows' word embeddings, end to end: [tokens, dim]."""

    def logits(self, windows: Sequence[Window], x: Tensor) -> Tensor:
        """[windows, outputs], with x in place of the word embeddings."""


class Trainable(nn.Module, ABC):
    """The parameters that the loop optimises and saves."""

    pads = False  # whether a batch is padded, so that texts of similar length should share one

    @abstractmethod
    def one_step(self) -> AbstractContextManager[Network]:
        """A network for a method to run. When the block ends, its gradient is on the parameters."""

    def stepped(self, learning_rate: float) -> None:
        """The optimiser has taken a step at this rate."""


@dataclass(frozen=True)
class ModuleNetwork:
    """The frozen model, with the module that is being trained."""

    model: Classifier
    module: Module
    features: Tensor  # the input of the last layer of the MLP that made the prefixes, [prefixes, width]
    dropout: float

    @property
    def trained(self) -> list[Tensor]:
        return [tensor for tensor in self.module.tensors if tensor.numel()]

    def embed(self, windows: Sequence[Window]) -> Tensor:
        return self.model.embed(windows)

    def logits(self, windows: Sequence[Window], x: Tensor, modules: Sequence[Module] | None = None) -> Tensor:
        """`modules` give each window a module of its own."""
        modules = modules or [self.module] * len(windows)
        return self.model.forward(windows, x, modules=modules, dropout=self.dropout)
