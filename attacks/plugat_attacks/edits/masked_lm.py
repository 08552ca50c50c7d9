"""Words that fit a context, from a masked language model (BERT-Attack, Li et al. 2020)."""

from functools import cached_property, lru_cache
from typing import Any

from plugat_attacks.edits.text import STOPWORDS, Text, match_case
from plugat_attacks.pretrained import MASKED_LM, load_pretrained, max_tokens

CANDIDATES = 48
BLOCK_WORDS = 64  # a long text is read a block at a time, with as many words again around it


class MaskedLM:
    """Loaded when it is first used."""

    def __init__(self, name: str = MASKED_LM, *, device: str = "auto") -> None:
        self.name = name
        self._device = device
        self._read = lru_cache(maxsize=256)(self._best_pieces)

    @cached_property
    def loaded(self) -> tuple[Any, Any]:
        """The tokenizer and the model."""
        return load_pretrained("AutoModelForMaskedLM", self.name, device=self._device)

    def candidates(self, text: Text, index: int) -> list[str]:
        """Up to 48 words for a place, likeliest first. As in the paper, the model reads it unmasked."""
        span = text.around(index // BLOCK_WORDS * BLOCK_WORDS + BLOCK_WORDS // 2, 2 * BLOCK_WORDS)
        context, place, word = text[span], index - span.start, text.words[index]
        start = sum(map(len, context.words[:place])) + sum(map(len, context.gaps[: place + 1]))
        # The paper scores all 48ⁿ spellings of a word of n pieces. Their log-probabilities add,
        # so a beam finds the best 48 exactly, in time linear in n.
        beam: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
        for (first, last), pieces in self._read(str(context).encode(errors="replace").decode()):
            if first < start + len(word) and last > start:
                longer = [(score + gain, (*ids, piece)) for score, ids in beam for gain, piece in pieces]
                beam = sorted(longer, reverse=True)[:CANDIDATES]
        tokenizer, _ = self.loaded
        spelled = dict.fromkeys(tokenizer.decode(ids).strip() for _, ids in beam)
        return [
            match_case(found, word)
            for found in spelled
            if found.isalpha() and found.lower() != word.lower() and found.lower() not in STOPWORDS
        ]

    def _best_pieces(self, text: str) -> list[tuple[tuple[int, int], list[tuple[float, int]]]]:
        """For each token, its span of characters and the best (log-probability, id) in its place."""
        tokenizer, model = self.loaded
        limit = max_tokens(tokenizer, model)
        batch = tokenizer(text, truncation=True, max_length=limit, return_offsets_mapping=True)
        ids = batch.convert_to_tensors("pt", prepend_batch_axis=True)["input_ids"].to(model.device)
        log_probabilities = model(input_ids=ids).logits[0].log_softmax(dim=-1)
        best = log_probabilities.topk(min(CANDIDATES, log_probabilities.shape[1]))
        pieces = (
            list(zip(*row, strict=True)) for row in zip(best[0].tolist(), best[1].tolist(), strict=True)
        )
        return list(zip(batch["offset_mapping"][0].tolist(), pieces, strict=True))
