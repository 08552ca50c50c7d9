"""A tokenizer that exists only in Python, such as BERTweet's, behind the interface of `tokenizers`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any


@dataclass(frozen=True)
class _Encoding:
    ids: list[int]
    type_ids: list[int]
    sequence_ids: list[int | None]  # which text each token is from, or None for a special one
    _source: tuple[Any, str]

    @property
    def offsets(self) -> list[tuple[int, int]]:
        """Such a tokenizer keeps none. So each token gets its share of the word that it is likely from."""
        tokenizer, text = self._source
        spans: list[tuple[int, int]] = []
        for word in re.finditer(r"\S+", text):
            count, size = len(tokenizer.tokenize(word[0])), len(word[0])
            edges = [word.start() + math.ceil(size * piece / max(count, 1)) for piece in range(count + 1)]
            spans += pairwise(edges)
        # The words' own tokens need not add up to the text's.
        return [spans[at * len(spans) // len(self.ids)] if spans else (0, 0) for at in range(len(self.ids))]


class PythonTokenizer:
    """Only what `plugat.reading.tokenizer.Tokenizer` calls."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.id_to_token = tokenizer.convert_ids_to_tokens

    def encode(self, text: str, pair: str | None = None, *, add_special_tokens: bool = True) -> _Encoding:
        options = {
            "return_token_type_ids": add_special_tokens,
            "return_special_tokens_mask": True,
            "verbose": False,
        }
        found = self._tokenizer(text, pair, add_special_tokens=add_special_tokens, **options)
        first = len(self._tokenizer.tokenize(text)) if pair else math.inf
        sequences: list[int | None] = []
        for is_special in found["special_tokens_mask"] if add_special_tokens else ():
            sequences.append(None if is_special else int(sequences.count(0) >= first))
        return _Encoding(
            found["input_ids"], found.get("token_type_ids", []), sequences, (self._tokenizer, text)
        )

    def encode_batch(self, texts: Sequence[str], *, add_special_tokens: bool) -> list[_Encoding]:
        return [self.encode(text, add_special_tokens=add_special_tokens) for text in texts]

    encode_batch_fast = encode_batch

    def get_vocab(self, *, with_added_tokens: bool) -> dict[str, int]:
        return dict(self._tokenizer.get_vocab())

    def get_added_tokens_decoder(self) -> dict[int, Any]:
        return dict(self._tokenizer.added_tokens_decoder)
