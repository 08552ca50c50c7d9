"""What a plugin learns of the data's words: those that its guard knows, and its lexicon."""

import math
from collections.abc import Iterable, Mapping

import torch

from plugat.classifier import Classifier
from plugat.example import Example
from plugat.parts.lexicon import WORD, Lexicon
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer.data.privacy import common_terms
from plugat_trainer.data.reading import whole_text

OWN_WEIGHT = 3
SLOTS = 9  # a word and eight synonyms


def common_words(examples: Iterable[Example]) -> dict[str, int]:
    """The lower-case words that a plugin may keep, and how many rows have each."""
    return common_terms(map(whole_text, examples), lambda text: WORD.findall(text.lower()))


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
