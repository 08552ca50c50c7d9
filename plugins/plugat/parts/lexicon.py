"""The lexicon: each of its words is read as one embedding that it shares with its synonyms."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import regex

from plugat.errors import PluginError
from plugat.manifest import Manifest
from plugat.part import Arrays, Stored, word_array

if TYPE_CHECKING:
    from torch import Tensor

# Whole words only: not the "don" of "don't", nor the "mp" of "mp3". Marks, such as Hindi's vowels, are in
# them.
WORD = regex.compile(r"(?<![\p{L}\p{N}_'’]|\p{L}\p{M}+)\p{L}[\p{L}\p{M}]*+(?![\p{N}_'’])")


@dataclass(frozen=True, eq=False)
class Lexicon:
    """Word i stands for Σⱼ weights[i, j] · embedding(tokens[i, j]). Unused slots have weight 0.

    Weights in place of vectors keep the file some fifty times smaller, and fit any fine-tune
    with the same vocabulary.
    """

    words: tuple[str, ...]
    tokens: Tensor  # [words, slots], int32
    weights: Tensor  # [words, slots]

    @cached_property
    def entries(self) -> dict[str, int]:
        return dict(zip(self.words, itertools.count()))

    def embed(self, entries: Tensor, embeddings: Tensor) -> Tensor:
        """The vectors of `entries`, [entries, dim], from the model's [vocabulary, dim] table."""
        from torch.nn import functional

        tokens, weights = (
            part[entries].to(embeddings.device, non_blocking=True) for part in (self.tokens, self.weights)
        )
        return functional.embedding_bag(
            tokens, embeddings, per_sample_weights=weights.to(embeddings.dtype), mode="sum"
        )

    def to_arrays(self) -> Arrays:
        return {
            "lexicon.words": word_array(self.words),
            "lexicon.tokens": self.tokens.numpy(force=True),
            "lexicon.weights": self.weights.numpy(force=True),
        }

    @classmethod
    def from_arrays(cls, stored: Stored, manifest: Manifest) -> Self:
        import torch  # here, so that a plugin without this part loads quickly

        words = stored.take_words("lexicon.words")
        tokens = stored.take("lexicon.tokens", "int32", len(words), None)
        weights = stored.take("lexicon.weights", "float32", *tokens.shape)
        if not tokens.size or tokens.min() < 0 or tokens.max() >= manifest.base.vocabulary_size:
            raise PluginError("The plugin's lexicon names no token, or one outside its model's vocabulary.")
        return cls(words, torch.from_numpy(tokens), torch.from_numpy(weights))

    def summary(self) -> dict[str, int]:
        return {"words": len(self.words)}
