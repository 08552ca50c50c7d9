"""What a plugin learns of the data's words: those that its guard knows, and its lexicon."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import torch

from plugat.classifier import Classifier
from plugat.example import Example
from plugat.parts.lexicon import WORD, Lexicon
from plugat_attacks.edits.synonyms import Synonyms

# A rarer word could be a name or a secret, and must leave no trace in a plugin.
MIN_ROWS = 5
MAX_COUNTED_WORDS = 1_000_000

OWN_WEIGHT = 3
SLOTS = 9  # a word and eight synonyms


def common_words(examples: Iterable[Example]) -> dict[str, int]:
    """The lower-case words that are in at least MIN_ROWS rows, and in how many."""
    counts: Counter[str] = Counter()
    for example in examples:
        counts.update(set(WORD.findall(f"{example.text} {example.text_pair or ''}".lower())))
        if len(counts) > MAX_COUNTED_WORDS:  # bounds the memory, and can only undercount
            counts = Counter(
                dict(sorted(counts.items(), key=lambda c: (-c[1], c[0]))[: MAX_COUNTED_WORDS // 2])
            )
    return {word: count for word, count in counts.items() if count >= MIN_ROWS}


def build_lexicon(model: Classifier, synonyms: Synonyms, counts: Mapping[str, int]) -> Lexicon | None:
    """Each word becomes the mean of itself and its synonyms, rescaled to their mean norm.

    Only words that are a single token take part, weighted by the root of their count, with the word's own
    weight tripled. So a rare word of several pieces is read as the common words that it stands for.
    """
    table = {word: found for word, found in synonyms.table.items() if WORD.fullmatch(word)}
    spellings = sorted({*table, *(other for found in table.values() for other in found)})
    pieces = model.tokenizer.encode([f" {word}" for word in spellings])
    special = model.tokenizer.backend.get_added_tokens_decoder()  # the unknown token among them
    token = {
        w: int(ids[0])
        for w, ids in zip(spellings, pieces, strict=True)
        if len(ids) == 1 and ids[0] not in special
    }

    mixes = {}
    for word, found in sorted(table.items()):
        if others := [other for other in found if other in token][: SLOTS - 1]:
            mixes[word] = [
                (token[member], math.sqrt(1 + counts.get(member, 0)) * (OWN_WEIGHT if member == word else 1))
                for member in (word, *others)
                if member in token
            ]
    if not mixes:
        return None
    slots = torch.tensor(
        [mix + [(0, 0.0)] * (SLOTS - len(mix)) for mix in mixes.values()], dtype=torch.float64
    )
    tokens, weights = slots[..., 0].int(), slots[..., 1].float()
    weights /= weights.sum(dim=1, keepdim=True)
    embeddings = model.backend.words.float().cpu()
    means = Lexicon(tuple(mixes), tokens, weights).embed(torch.arange(len(mixes)), embeddings)
    mean_norms = (weights * embeddings.norm(dim=1)[tokens]).sum(dim=1)
    return Lexicon(tuple(mixes), tokens, weights * (mean_norms / means.norm(dim=1).clamp_min(1e-12))[:, None])
