"""Adversarial training on real edits: the typos and synonyms that a gradient says would hurt most."""

import dataclasses
import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from plugat.example import Example
from plugat.window import Window
from plugat_attacks.synonyms import Synonyms
from plugat_attacks.text import STOPWORDS, Text
from plugat_attacks.typos import random_typos
from plugat_trainer.batch import Batch
from plugat_trainer.recipe import Recipe

SYNONYMS_PER_WORD = 12
SYNONYM_RATE = 0.75  # of texts; the rest get typos, most of which a guard repairs


@dataclass(frozen=True)
class Word:
    index: int  # in its text
    tokens: slice  # in its window


def edit(batch: Batch, *, recipe: Recipe, synonyms: Synonyms) -> Tensor:
    """
    g = ∇_x L(x)
    gain(word → candidate) = ⟨Σ of g over the word's tokens, mean e(candidate) − mean e(word)⟩
    x' = x with its best candidate in each of the words that gain most
    step on (L(x) + L(x')) / 2

    x' is a real text: it goes through the guard, the tokenizer and the lexicon like any other.
    """
    x = batch.x.detach().requires_grad_()
    clean = batch.losses(x).mean() / 2
    clean.backward()
    assert x.grad is not None

    texts = zip(
        batch.examples, batch.windows, batch.x.split(batch.lengths), x.grad.split(batch.lengths), strict=True
    )
    windows = batch.read(
        [worst_edit(batch, *text, share=recipe.edit_share, synonyms=synonyms) for text in texts]
    )
    edited = batch.losses(batch.model.embed(windows), windows=windows).mean() / 2
    edited.backward()
    return clean + edited


def worst_edit(
    batch: Batch,
    example: Example,
    window: Window,
    x: Tensor,
    g: Tensor,
    *,
    share: float,
    synonyms: Synonyms,
) -> Example:
    """The example with up to `share` of its words replaced. Of a pair, only the second text is edited."""
    text, words = _locate_words(batch, example, window)
    count = batch.rng.randint(1, max(1, math.ceil(share * len(words))))
    # Candidates cost more than the rest of the step in a long text, and words with little gradient never win.
    words = [word for word in words if text.words[word.index].lower() not in STOPWORDS]
    salience = g.norm(dim=1).tolist()
    words = sorted(words, key=lambda word: -sum(salience[word.tokens]))[: 3 * count + 3]

    # Typos move an embedding further and would always win, so each text gets one kind of edit.
    use_synonyms = batch.rng.random() < SYNONYM_RATE
    best = []
    for word in words:
        spelling = text.words[word.index]
        if use_synonyms:
            candidates = as_read = synonyms(spelling)[:SYNONYMS_PER_WORD]
        else:
            candidates = random_typos(spelling, batch.rng)
            as_read = [
                _repaired(batch, typo) for typo in candidates
            ]  # one that the guard undoes gains nothing
        if candidates:
            gains = (_embed(batch, as_read) - x[word.tokens].mean(dim=0)) @ g[word.tokens].sum(dim=0)
            best.append((float(gains.max()), word.index, candidates[int(gains.argmax())]))
    for _, index, candidate in sorted(best, reverse=True)[:count]:
        text = text.replace(index, candidate)
    if example.text_pair is None:
        return dataclasses.replace(example, text=str(text))
    return dataclasses.replace(example, text_pair=str(text))


def _locate_words(batch: Batch, example: Example, window: Window) -> tuple[Text, list[Word]]:
    """The editable text as the guard leaves it, and those of its words that the window holds."""
    raw = example.text if example.text_pair is None else example.text_pair
    repaired = _repaired(batch, raw)
    ends = batch.model.tokenizer.token_ends(repaired, batch.plugin.lexicon)[
        : window.last.stop - window.last.start
    ]
    text = Text.split(repaired)
    pieces = itertools.chain.from_iterable(zip(text.gaps, text.words, strict=False))
    edges = (
        np.searchsorted(ends, np.cumsum([len(piece) for piece in pieces]), side="right") + window.last.start
    )
    spans = edges.reshape(-1, 2).tolist()
    return text, [
        Word(index, slice(start, stop)) for index, (start, stop) in enumerate(spans) if stop > start
    ]


def _repaired(batch: Batch, text: str) -> str:
    return batch.plugin.guard.repair(text).text if batch.plugin.guard else text


def _embed(batch: Batch, words: list[str]) -> Tensor:
    """The mean embedding of each word's tokens, [words, dim]."""
    tokens = batch.model.tokenizer.encode([f" {word}" for word in words], [batch.plugin.lexicon] * len(words))
    pieces = batch.model.embed([Window(ids, ids, batch.plugin) for ids in tokens]).split(
        list(map(len, tokens))
    )
    return torch.stack([piece.sum(dim=0) / max(len(piece), 1) for piece in pieces])
