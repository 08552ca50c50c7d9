"""A word as one vector, from the frozen model's own embeddings."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from plugat.reading.tokenizer import Tokenizer
from plugat.task import Floats

if TYPE_CHECKING:
    from torch import Tensor


class WordVectors:
    def __init__(self, tokenizer: Tokenizer, embeddings: Tensor) -> None:
        self._tokenizer, self._embeddings = tokenizer, embeddings
        self._table: Floats | None = None

    def of(self, words: list[str]) -> Floats:
        """[words, embedding size]. Each word is tokenised alone, so no neighbour changes its vector."""
        if self._table is None:  # not before it is needed, since a GPU's table has to be copied
            self._table = self._embeddings.float().numpy(force=True)
        vectors = np.zeros((len(words), self._table.shape[1]), np.float32)
        for row, ids in enumerate(self._tokenizer.encode([f" {word}" for word in words])):
            vectors[row] = self._table[ids].sum(axis=0) / math.sqrt(max(len(ids), 1))
        return vectors
