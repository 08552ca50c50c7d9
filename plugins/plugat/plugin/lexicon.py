"""The lexicon: each of its words is read as one embedding that it shares with its synonyms."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import regex
import torch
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
        tokens, weights = (
            part[entries].to(embeddings.device, non_blocking=True) for part in (self.tokens, self.weights)
        )
        return torch.nn.functional.embedding_bag(tokens, embeddings, per_sample_weights=weights, mode="sum")
