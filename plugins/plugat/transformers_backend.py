"""The backend for architectures that our encoder does not know, such as Llama and Qwen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from plugat.backend import Backend, ModelFacts
from plugat.errors import InputError
from plugat.reading.windows import Window


class TransformersBackend(Backend):
    """It runs every part of a plugin but the module."""

    pads = True

    def __init__(self, network: Any, facts: ModelFacts, *, device: torch.device, precision: str) -> None:
        if precision == "int8":
            raise InputError(f"{facts.base.name} runs in transformers, which has no int8 here. Use auto.")
        self.facts, self.device = facts, device
        self.precision = "float32" if precision == "auto" else precision
        self._network = network.to(device, getattr(torch, self.precision)).eval().requires_grad_(False)
        self._lookup = network.get_input_embeddings()
        self.words = self._lookup.weight
        self._padding: int | None = network.config.get_text_config().pad_token_id

    def run(self, windows: Sequence[Window]) -> Tensor:
        # A decoder's head reads the last token that is not padding. It can find that one only by its id.
        can_pad = self._padding is not None and not any(map(self._has_lexicon_words, windows))
        batches = [windows] if can_pad else [[window] for window in windows]
        return torch.cat([self._run(batch) for batch in batches])

    def _run(self, windows: Sequence[Window]) -> Tensor:
        config = self._network.config

        def padded(rows: list[Any], value: int | None) -> Tensor:
            # Some tokenizers give an empty text no token at all, and a model needs one.
            tensors = [torch.from_numpy(row if len(row) else np.zeros(1, np.int64)) for row in rows]
            return pad_sequence(tensors, batch_first=True, padding_value=value or 0).to(self.device)

        inputs = {"input_ids": padded([window.ids for window in windows], self._padding)}
        mask = padded([np.ones(max(len(window), 1), np.int64) for window in windows], 0)
        if self._has_lexicon_words(windows[0]):
            inputs = {"inputs_embeds": self._embed_with_lexicon(windows[0])[None]}
        if self.facts.tokenizer.token_types and getattr(config, "type_vocab_size", None):
            inputs["token_type_ids"] = padded([window.types for window in windows], 0)
        logits: Tensor = self._network(**inputs, attention_mask=mask).logits.float()
        return logits

    def _has_lexicon_words(self, window: Window) -> bool:
        return bool((window.ids >= len(self.words)).any())

    def _embed_with_lexicon(self, window: Window) -> Tensor:
        if self._network.config.is_encoder_decoder:
            raise InputError(f"{self.facts.base.name} takes no embeddings, so it cannot run a lexicon.")
        # Some models scale a word's embedding as they look it up.
        first = torch.arange(min(len(self.words), 64), device=self.device)
        scale: Tensor = self._lookup(first).float().norm() / self.words[first].float().norm()
        return (self.embed([window]) * scale).to(self.words.dtype)
