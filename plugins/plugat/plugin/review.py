"""The review rule as it is stored. `plugat.review` applies it, and `plugat_trainer.review` fits it."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from plugat.plugin.manifest import ReviewSettings
from plugat.task import Floats

# What is known of each word. A larger value is always more suspicious.
CLUES = (
    "detector",
    "rarity",
    "gibberish",
    "unknown",
    "jumbled",
    "repaired",
    "disguised",
    "dressed",
    "near_spelling",
    "loaded_spelling",
)


@dataclass(frozen=True, eq=False)
class Detector:
    """A small network that reads a token's state in the model, and gives the log-odds that it was put there.

    Each layer's last column is its bias.
    """

    hidden: Tensor  # [width, hidden size + 1]
    output: Tensor  # [1, width + 1]
    _copies: dict[torch.device, tuple[Tensor, Tensor]] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, states: Tensor) -> Tensor:
        """[tokens, hidden size] → [tokens]"""
        if states.device not in self._copies:
            self._copies[states.device] = self.hidden.to(states.device), self.output.to(states.device)
        hidden, output = self._copies[states.device]
        features = functional.gelu(functional.linear(states.float(), hidden[:, :-1], hidden[:, -1]))
        return functional.linear(features, output[:, :-1], output[:, -1])[:, 0]


@dataclass(frozen=True, eq=False)
class ReviewRule:
    settings: ReviewSettings
    detector: Detector
    # For each kind of edit, the log₁₀-odds that a word came from one: a weighted sum of its clues, and a
    # bias.
    clue_weights: Floats  # [kinds, clues + 1]
    words: tuple[str, ...]  # those that are common in the training data, with each digit as "0"
    shares: Floats  # [words]: of all the words in that data
    leans: Floats  # [words, labels]: how strongly each speaks for each label. The strongest are near 1.
    # The usual shapes of words with symbols in them. None if they were not counted, and so none is odd.
    shapes: frozenset[str] | None = None

    @cached_property
    def entries(self) -> dict[str, int]:
        return dict(zip(self.words, itertools.count()))

    def odds(self, clues: Floats) -> Floats:
        """[words, clues] → log₁₀ of each word's odds of having been tampered with, in any way."""
        by_kind = clues @ self.clue_weights[:, :-1].T + self.clue_weights[:, -1]
        odds: Floats = np.logaddexp.reduce(by_kind * np.log(10), axis=1) / np.log(10)
        return odds

    @cached_property
    def loads(self) -> dict[str, float]:
        """How strongly each word speaks for or against any label."""
        return dict(zip(self.words, np.abs(self.leans).max(axis=1).clip(max=1).tolist(), strict=True))

    @cached_property
    def strongest(self) -> tuple[list[str], list[str]]:
        """For each label: the word that speaks most for it, and the one that speaks most against it."""
        is_plain = np.array([word.isalpha() for word in self.words])[:, None]
        leans = np.where(is_plain, self.leans, 0)
        return [self.words[at] for at in leans.argmax(axis=0)], [
            self.words[at] for at in leans.argmin(axis=0)
        ]
