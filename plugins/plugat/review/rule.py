"""The review rule as a part of a plugin. `plugat_trainer.review` fits it."""

import itertools
import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from plugat.case import Case, Suspicion
from plugat.errors import PluginError
from plugat.manifest import Manifest, ReviewSettings
from plugat.part import Arrays, Stored, word_array
from plugat.review import migration, verdict
from plugat.review.words import Clues
from plugat.task import Floats


@dataclass(frozen=True, eq=False)
class ReviewRule:
    settings: ReviewSettings
    # For each kind of edit, the log₁₀-odds that a word came from one are a weighted sum of its clues.
    clue_weights: Floats  # [kinds, clues + 1]. The last column is the bias.
    words: tuple[str, ...]  # those that are common in the training data, with each digit as "0"
    shares: Floats  # [words]: of all the words in that data
    leans: Floats  # [words, labels]: how strongly each speaks for each label. The strongest are near 1.
    # The usual shapes of words with symbols in them. None if they were not counted, and so none is odd.
    shapes: frozenset[str] | None = None

    def suspect(self, case: Case) -> Suspicion:
        return verdict.suspect(case, self)

    @cached_property
    def entries(self) -> dict[str, int]:
        return dict(zip(self.words, itertools.count()))

    def odds(self, clues: Clues) -> float:
        """log₁₀ of the odds that a word was tampered with, in any way."""
        by_kind = self.clue_weights @ clues.row(1.0)
        return float(np.logaddexp.reduce(by_kind * math.log(10))) / math.log(10)

    @cached_property
    def strongest(self) -> tuple[list[str], list[str]]:
        """For each label: the word that speaks most for it, and the one that speaks most against it."""
        is_plain = np.array([word.isalpha() for word in self.words])[:, None]
        leans = np.where(is_plain, self.leans, 0)
        return [self.words[at] for at in leans.argmax(axis=0)], [
            self.words[at] for at in leans.argmin(axis=0)
        ]

    def to_arrays(self) -> Arrays:
        arrays = {
            "review.clues": self.clue_weights,
            "review.words": word_array(self.words),
            "review.shares": self.shares,
            "review.leans": self.leans,
        }
        return arrays if self.shapes is None else arrays | {"review.shapes": word_array(sorted(self.shapes))}

    @classmethod
    def from_arrays(cls, stored: Stored, manifest: Manifest) -> Self:
        assert manifest.review is not None
        if migration.has_ten_clues(stored):
            clue_weights = migration.migrated_weights(stored)
        else:
            clue_weights = stored.take("review.clues", "float32", None, len(fields(Clues)) + 1)
        words = stored.take_words("review.words")
        shares = stored.take("review.shares", "float32", len(words))
        leans = stored.take("review.leans", "float32", len(words), len(manifest.labels))
        shapes = frozenset(stored.take_words("review.shapes")) if "review.shapes" in stored else None
        if not len(clue_weights) or shares.min() < 0:
            raise PluginError("The plugin's review rule has no weights for its clues, or a negative share.")
        return cls(manifest.review, clue_weights, words, shares, leans, shapes)

    def summary(self) -> dict[str, int]:
        return {"words": len(self.words)}
