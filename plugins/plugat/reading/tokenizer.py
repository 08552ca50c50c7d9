"""From text to the token ids of windows, as the model's own tokenizer would give them."""

import hashlib
import json
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import tokenizers
from numpy.typing import NDArray

from plugat.plugin.lexicon import WORD, Lexicon
from plugat.reading.windows import Window

if TYPE_CHECKING:
    from plugat.plugin.file import Plugin

Ids = NDArray[np.int64]

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class _Slot:
    """A piece of a window's template: one special token, or the whole of text 0 or 1."""

    token: int
    type: int
    text: int | None


class Tokenizer:
    """Wraps a tokenizer of the `tokenizers` library. It is never reconfigured, so threads can share it.

    Without `token_types`, every token has type 0.
    """

    def __init__(self, backend: tokenizers.Tokenizer, *, vocabulary_size: int, token_types: bool) -> None:
        self.backend = backend
        backend.no_padding()
        backend.no_truncation()
        samples = {False: backend.encode("a"), True: backend.encode("a", "b")}
        self._templates = {pair: _template(sample, token_types) for pair, sample in samples.items()}
        self.vocabulary_size = vocabulary_size
        self.uncased = self._ids("A Cat") == self._ids("a cat")

    def digest(self) -> str:
        """Identifies the vocabulary, and the treatment of case and accents, whichever library saved them."""
        vocabulary = sorted(self.backend.get_vocab(with_added_tokens=True).items())
        return hashlib.sha256(json.dumps([vocabulary, self._ids("The Café is OPEN.")]).encode()).hexdigest()

    def encode(self, texts: Sequence[str], lexicons: Sequence[Lexicon | None]) -> list[Ids]:
        """Each text's tokens, with no special ones. A word of its lexicon becomes a single id."""
        # Only a lexicon needs the tokens' offsets, and the fast call leaves those out.
        encode = self.backend.encode_batch if any(lexicons) else self.backend.encode_batch_fast
        encodings = encode([_encodable(text) for text in texts], add_special_tokens=False)
        return [
            np.array(encoding.ids, dtype=np.int64)
            if lexicon is None
            else self._merge(text, encoding, lexicon)[:, 0]
            for text, encoding, lexicon in zip(texts, encodings, lexicons, strict=True)
        ]

    def token_ends(self, text: str, lexicon: Lexicon | None) -> Ids:
        """The character at which each of `encode`'s tokens ends."""
        return self._merge(text, self.backend.encode(_encodable(text), add_special_tokens=False), lexicon)[
            :, 1
        ]

    def special_count(self, *, pair: bool) -> int:
        return sum(slot.text is None for slot in self._templates[pair])

    def assemble(self, texts: Sequence[Ids], plugin: "Plugin | None") -> Window:
        """The tokens of one text or a pair, with the special tokens around them."""
        template = self._templates[len(texts) == 2]
        parts = [np.array([slot.token]) if slot.text is None else texts[slot.text] for slot in template]
        sizes = [len(part) for part in parts]
        start = sum(sizes[: [slot.text for slot in template].index(len(texts) - 1)])
        types = np.repeat([slot.type for slot in template], sizes)
        return Window(np.concatenate(parts), types, plugin, slice(start, start + len(texts[-1])))

    def _ids(self, text: str) -> list[int]:
        ids: list[int] = self.backend.encode(text, add_special_tokens=False).ids
        return ids

    def _merge(self, text: str, encoding: tokenizers.Encoding, lexicon: Lexicon | None) -> Ids:
        """Each token's id and end, [tokens, 2], with the pieces of a lexicon word made one."""
        offsets = encoding.offsets
        starts, ends = zip(*offsets, strict=True) if offsets else ((), ())
        tokens = np.array([encoding.ids, ends], dtype=np.int64).T
        if lexicon is None:
            return tokens
        kept, entries = np.ones(len(tokens), dtype=bool), lexicon.entries
        for word in WORD.finditer(text):
            if (entry := entries.get(word[0].lower() if self.uncased else word[0])) is None:
                continue
            start, end = word.span()
            first, last = bisect_right(ends, start), bisect_right(ends, end) - 1
            # Some tokenizers count the space before a word as part of its first token, or as a token.
            if first <= last and ends[last] == end and not text[starts[first] : start].strip():
                while first and start - starts[first - 1] < 2 and not text[starts[first - 1] : start].strip():
                    first -= 1
                tokens[last, 0] = self.vocabulary_size + entry
                if first < last:
                    kept[first:last] = False
        return tokens[kept]


def _encodable(text: str) -> str:
    """A lone surrogate has no UTF-8 form, and would fail its whole batch."""
    return _SURROGATE.sub("\ufffd", text)


def _template(sample: tokenizers.Encoding, token_types: bool) -> list[_Slot]:
    """Read the template off a tokenised sample."""
    types = sample.type_ids if token_types else [0] * len(sample)
    slots: list[_Slot] = []
    for slot in map(_Slot, sample.ids, types, sample.sequence_ids):
        if slot.text is None or not slots or slots[-1].text != slot.text:
            slots.append(slot)
    return slots
