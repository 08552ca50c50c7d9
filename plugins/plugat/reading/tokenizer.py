"""From text to the token ids of windows, as the model's own tokenizer would give them."""

import hashlib
import json
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
import tokenizers
from numpy.typing import NDArray

from plugat.parts.lexicon import WORD, Lexicon
from plugat.reading.windows import Window

if TYPE_CHECKING:
    from plugat.plugin import Plugin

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
        self.backend, self.token_types = backend, token_types
        if isinstance(backend, tokenizers.Tokenizer):
            backend.no_padding()
            backend.no_truncation()
        samples = {False: backend.encode("a"), True: backend.encode("a", "b")}
        self._templates = {pair: _template(sample, token_types) for pair, sample in samples.items()}
        self.vocabulary_size = vocabulary_size
        added = backend.get_added_tokens_decoder()
        # A template's token counts even if the tokenizer does not mark it as special.
        framing = {slot.token for slot in self._templates[True] if slot.text is None}
        controls = framing | {number for number, token in added.items() if token.special}
        self._controls: dict[int, str] = {number: backend.id_to_token(number) or "" for number in controls}
        self._spelt: dict[int, list[int]] = {}
        self.unknown = next(
            (number for number in self._ids("\U0001fbf0\U00013000") if number in controls), None
        )
        self.uncased = self._ids("A Cat") == self._ids("a cat")

    def digest(self) -> str:
        """Identifies the vocabulary, and the treatment of case and accents, whichever library saved them."""
        vocabulary = sorted(self.backend.get_vocab(with_added_tokens=True).items())
        return hashlib.sha256(json.dumps([vocabulary, self._ids("The Café is OPEN.")]).encode()).hexdigest()

    def encode(self, texts: Sequence[str], plugin: "Plugin | None" = None) -> list[Ids]:
        """Each text's tokens, with no special ones around them. A word of its lexicon becomes a single id.

        Under a guard, a control token that was typed, such as "[SEP]", is spelt out as ordinary text.
        """
        # The fast call leaves out the offsets, which only a lexicon needs.
        has_lexicon, has_guard = bool(plugin and plugin.lexicon), bool(plugin and plugin.guard)
        encode = self.backend.encode_batch if has_lexicon else self.backend.encode_batch_fast
        encodings = encode([_encodable(text) for text in texts], add_special_tokens=False)
        found = []
        for text, encoding in zip(texts, encodings, strict=True):
            ids = encoding.ids  # each read of it makes a new list
            if has_lexicon:
                found.append(self._tokens(text, plugin, encoding)[:, 0])
            elif has_guard and not self._controls.keys().isdisjoint(ids):
                found.append(self._tokens(text, plugin)[:, 0])
            else:
                found.append(np.array(ids, dtype=np.int64))
        return found

    def token_ends(self, text: str, plugin: "Plugin | None") -> Ids:
        """The character at which each of `encode`'s tokens ends."""
        return self._tokens(text, plugin)[:, 1]

    def unknown_parts(self, text: str, plugin: "Plugin | None") -> list[str]:
        """The parts of a text that each become the unknown token."""
        ids, ends = self._tokens(text, plugin).T
        return [text[ends[at - 1] if at else 0 : ends[at]] for at in np.flatnonzero(ids == self.unknown)]

    def controls_in(self, text: str) -> set[str]:
        """The control tokens that are typed in a text."""
        return {token for token in self._controls.values() if token in text}

    def special_count(self, *, pair: bool) -> int:
        return sum(slot.text is None for slot in self._templates[pair])

    def assemble(
        self, texts: Sequence[Ids], plugin: "Plugin | None", firsts: Sequence[int] = (0, 0)
    ) -> Window:
        """The tokens of one text or a pair, with the special tokens around them.

        `firsts` says how many tokens of each text come before these.
        """
        template = self._templates[len(texts) == 2]
        pieces = [np.array([slot.token]) if slot.text is None else texts[slot.text] for slot in template]
        sizes = [len(piece) for piece in pieces]
        starts = dict(zip((slot.text for slot in template), accumulate(sizes, initial=0), strict=False))
        parts = tuple((firsts[i], slice(starts[i], starts[i] + len(text))) for i, text in enumerate(texts))
        return Window(
            np.concatenate(pieces), np.repeat([slot.type for slot in template], sizes), plugin, parts
        )

    def _ids(self, text: str) -> list[int]:
        ids: list[int] = self.backend.encode(text, add_special_tokens=False).ids
        return ids

    def _tokens(self, text: str, plugin: "Plugin | None", encoding: tokenizers.Encoding | None = None) -> Ids:
        """Each token's id and end, [tokens, 2]."""
        encoding = encoding or self.backend.encode(_encodable(text), add_special_tokens=False)
        ids, offsets = encoding.ids, encoding.offsets
        if plugin and plugin.guard and not self._controls.keys().isdisjoint(ids):
            ids, offsets = self._spell_out(text, ids, offsets, kept=plugin.manifest.control_tokens)
        starts, ends = zip(*offsets, strict=True) if offsets else ((), ())
        tokens = np.array([ids, ends], dtype=np.int64).T
        return (
            self._merge(text, tokens, starts, ends, plugin.lexicon) if plugin and plugin.lexicon else tokens
        )

    def _spell_out(
        self, text: str, ids: list[int], offsets: list[tuple[int, int]], *, kept: Sequence[str]
    ) -> tuple[list[int], list[tuple[int, int]]]:
        """By ids, since a SentencePiece model finds "</s>" even when told that it is not special."""
        spelt: list[tuple[int, tuple[int, int]]] = []
        for token, (start, end) in zip(ids, offsets, strict=True):
            control = self._controls.get(token)
            # The unknown token also stands for what the vocabulary lacks, and that stays.
            is_unknown = token == self.unknown and control and control.lower() not in text[start:end].lower()
            is_typed = control is not None and control not in kept and not is_unknown
            spelt += [(each, (start, end)) for each in (self._as_text(token) if is_typed else [token])]
        return [token for token, _ in spelt], [span for _, span in spelt]

    def _as_text(self, token: int) -> list[int]:
        if token not in self._spelt:
            pieces = re.findall(r"[^\W_]+|.", self._controls[token])
            ids = (each for piece in pieces for each in self._ids(piece))
            self._spelt[token] = [each for each in ids if each == self.unknown or each not in self._controls]
        return self._spelt[token]

    def _merge(
        self, text: str, tokens: Ids, starts: Sequence[int], ends: Sequence[int], lexicon: Lexicon
    ) -> Ids:
        """The tokens, with the pieces of each lexicon word made one."""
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
    types = sample.type_ids if token_types else [0] * len(sample.ids)
    slots: list[_Slot] = []
    for slot in map(_Slot, sample.ids, types, sample.sequence_ids):
        if slot.text is None or not slots or slots[-1].text != slot.text:
            slots.append(slot)
    return slots
