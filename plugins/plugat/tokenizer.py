"""From text to the token ids of windows, as the model's own tokenizer would give them."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from plugat.lexicon import WORD, Lexicon

Ids = NDArray[np.int64]

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class _Slot:
    """A piece of a window's template: one special token, or the whole of text 0 or 1."""

    token: int
    type: int
    text: int | None


class Tokenizer:
    """Wraps a fast `transformers` tokenizer. It is never reconfigured, so threads can share it."""

    def __init__(self, pretrained: Any, *, vocabulary_size: int) -> None:
        self._templates = {False: _template(pretrained("a")), True: _template(pretrained("a", "b"))}
        self.backend: tokenizers.Tokenizer = pretrained.backend_tokenizer
        self.backend.no_padding()
        self.backend.no_truncation()
        self.vocabulary_size = vocabulary_size
        self.uncased = self._ids("A Cat") == self._ids("a cat")

    def digest(self) -> str:
        """Identifies the vocabulary, and the treatment of case and accents, whichever library saved them."""
        vocabulary = sorted(self.backend.get_vocab(with_added_tokens=True).items())
        return hashlib.sha256(json.dumps([vocabulary, self._ids("The Café is OPEN.")]).encode()).hexdigest()

    def encode(self, texts: Sequence[str], lexicons: Sequence[Lexicon | None]) -> list[Ids]:
        """Each text's tokens, with no special ones. A word of its lexicon becomes a single id."""
        texts = [_SURROGATE.sub("\ufffd", text) for text in texts]  # not encodable as UTF-8
        encodings = self.backend.encode_batch(texts, add_special_tokens=False)
        return [
            np.array(
                encoding.ids if lexicon is None else self._look_up(text, encoding, lexicon), dtype=np.int64
            )
            for text, encoding, lexicon in zip(texts, encodings, lexicons, strict=True)
        ]

    def special_count(self, *, pair: bool) -> int:
        return sum(slot.text is None for slot in self._templates[pair])

    def assemble(self, *texts: Ids) -> tuple[Ids, Ids]:
        """One text or a pair → a window's ids and token types."""
        template = self._templates[len(texts) == 2]
        parts = [np.array([slot.token]) if slot.text is None else texts[slot.text] for slot in template]
        return np.concatenate(parts), np.repeat(
            [slot.type for slot in template], [len(part) for part in parts]
        )

    def _ids(self, text: str) -> list[int]:
        ids: list[int] = self.backend.encode(text, add_special_tokens=False).ids
        return ids

    def _look_up(self, text: str, encoding: tokenizers.Encoding, lexicon: Lexicon) -> list[int]:
        ids, offsets = encoding.ids, encoding.offsets
        # Some tokenizers count the space before a word as part of its first token.
        starts = {
            start + text[start : start + 1].isspace(): i
            for i, (start, _) in reversed(list(enumerate(offsets)))
        }
        ends = {end: i + 1 for i, (_, end) in enumerate(offsets)}
        merged, done = [], 0
        for word in WORD.finditer(text):
            entry = lexicon.entries.get(word[0].lower() if self.uncased else word[0])
            if entry is not None and word.start() in starts and word.end() in ends:
                merged += [*ids[done : starts[word.start()]], self.vocabulary_size + entry]
                done = ends[word.end()]
        return merged + list(ids[done:])


def _template(sample: Any) -> list[_Slot]:
    """Read the template off a tokenised sample. A tokenizer that returns no token types means zeros."""
    ids = sample["input_ids"]
    slots: list[_Slot] = []
    for slot in map(_Slot, ids, sample.get("token_type_ids", [0] * len(ids)), sample.sequence_ids()):
        if slot.text is None or not slots or slots[-1].text != slot.text:
            slots.append(slot)
    return slots
