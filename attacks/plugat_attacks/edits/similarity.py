"""How close two texts are in meaning, by a sentence encoder."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from plugat.task import Floats
from plugat_attacks.pretrained import ENCODER, load_pretrained, max_tokens

BATCH_TEXTS = 64


class SentenceEncoder:
    """A mean-pooled encoder, loaded when it is first used."""

    def __init__(self, name: str = ENCODER, *, device: str = "auto") -> None:
        self.name = name
        self._device = device
        self._reference = lru_cache(maxsize=1024)(lambda text: self.encode([text])[0])

    def similarity(self, original: str, texts: Sequence[str]) -> Floats:
        """The cosine of each text with the original."""
        cosines: Floats = self.encode(texts) @ self._reference(original)
        return cosines

    def encode(self, texts: Sequence[str]) -> Floats:
        """Unit vectors, [texts, dim]."""
        texts = [text.encode(errors="replace").decode() for text in texts]  # a tokenizer refuses surrogates
        starts = range(0, len(texts), BATCH_TEXTS)
        return np.concatenate([self._encode(texts[start : start + BATCH_TEXTS]) for start in starts])

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        return load_pretrained("AutoModel", self.name, device=self._device)

    def _encode(self, texts: Sequence[str]) -> Floats:
        tokenizer, model = self._loaded
        limit = max_tokens(tokenizer, model)
        batch = tokenizer(list(texts), padding=True, truncation=True, max_length=limit, return_tensors="pt")
        batch = batch.to(model.device)
        summed = (model(**batch).last_hidden_state * batch["attention_mask"].unsqueeze(-1)).sum(dim=1)
        vectors: Floats = (summed / summed.norm(dim=1, keepdim=True)).cpu().numpy()
        return vectors
