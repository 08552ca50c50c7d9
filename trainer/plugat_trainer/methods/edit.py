"""Adversarial training on real edits: the replacement words that a gradient says would hurt most."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from plugat.example import Example
from plugat.reading.windows import Window
from plugat_attacks.edits.synonyms import Synonyms
from plugat_attacks.edits.text import STOPWORDS, Text
from plugat_attacks.edits.typos import random_typos
from plugat_attacks.victims.victim import editable
from plugat_trainer.methods.batch import Batch
from plugat_trainer.recipe import Recipe

SYNONYMS_PER_WORD = 12
STRANGERS_PER_WORD = 6  # the best of many more would be a word that truly changes the label
TYPO_RATE = 0.1  # of the texts that get no strangers. It is low because a guard repairs most typos.

Candidates = Callable[[str], list[str]]


@dataclass(frozen=True)
class Word:
    index: int  # in its text
    tokens: slice  # in its window


def edit(batch: Batch, *, recipe: Recipe, synonyms: Synonyms, strangers: Sequence[str]) -> Tensor:
    """
    g = ∇_x L(x)
    gain(word → candidate) = ⟨Σ of g over the word's tokens, mean e(candidate) − mean e(word)⟩
    x' = x with its best candidate in each of the words that gain most
    step on (L(x) + L(x')) / 2

    x' is a real text: it goes through the guard, the tokenizer and the lexicon like any other.
    `strangers` are words drawn with no regard to the word that they replace. They stand for the
    synonyms that no table lists, and teach the module that no single word should decide.
    """
    x = batch.x.detach().requires_grad_()
    clean = batch.losses(x).mean() / 2
    clean.backward()
    assert x.grad is not None

    def one_kind() -> Candidates:
        # Typos and strangers move an embedding further than synonyms, and in a mix would always win.
        if strangers and batch.rng.random() < recipe.stranger_rate:
            return lambda word: batch.rng.choices(strangers, k=STRANGERS_PER_WORD)
        if batch.rng.random() < TYPO_RATE:
            return partial(random_typos, rng=batch.rng)
        return partial(_neighbours, synonyms=synonyms)

    texts = zip(
        batch.examples, batch.windows, batch.x.split(batch.lengths), x.grad.split(batch.lengths), strict=True
    )
    windows = batch.read(
        [worst_edit(batch, *text, share=recipe.edit_share, candidates=one_kind()) for text in texts]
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
    candidates: Candidates,
) -> Example:
    """The example with up to `share` of its words replaced. Of a pair, only the second text is edited."""
    text, words = _locate_words(batch, example, window)
    count = batch.rng.randint(1, max(1, math.ceil(share * len(words))))
    # Candidates cost more than the rest of the step in a long text, and words with little gradient never win.
    words = [word for word in words if text.words[word.index].lower() not in STOPWORDS]
    salience = g.norm(dim=1).tolist()
    words = sorted(words, key=lambda word: -sum(salience[word.tokens]))[: 3 * count + 3]

    options = [candidates(text.words[word.index]) for word in words]
    if not any(options):
        return example
    # As the guard leaves them: a typo that it undoes gains nothing.
    vectors = _embed(batch, [_repaired(batch, option) for found in options for option in found])
    best = []
    for word, found, own in zip(words, options, vectors.split(list(map(len, options))), strict=True):
        if found:
            gains = (own - x[word.tokens].mean(dim=0)) @ g[word.tokens].sum(dim=0)
            best.append((float(gains.max()), word.index, found[int(gains.argmax())]))
    for _, index, candidate in sorted(best, reverse=True)[:count]:
        text = text.replace(index, candidate)
    if example.text_pair is None:
        return dataclasses.replace(example, text=str(text))
    return dataclasses.replace(example, text_pair=str(text))


def _neighbours(word: str, *, synonyms: Synonyms) -> list[str]:
    """The word's synonyms, and if those are few, theirs."""
    near = synonyms(word)[:SYNONYMS_PER_WORD]
    further = (other for each in near for other in synonyms(each)) if len(near) < SYNONYMS_PER_WORD else ()
    return [each for each in dict.fromkeys([*near, *further]) if each != word][:SYNONYMS_PER_WORD]


def _locate_words(batch: Batch, example: Example, window: Window) -> tuple[Text, list[Word]]:
    """The editable text as the guard leaves it, and those of its words that the window holds."""
    repaired = _repaired(batch, editable(example))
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
    ids = np.concatenate(tokens)
    pieces = batch.model.embed([Window(ids, ids, batch.plugin)])
    starts = torch.tensor([0, *itertools.accumulate(map(len, tokens[:-1]))], device=pieces.device)
    return functional.embedding_bag(torch.arange(len(ids), device=pieces.device), pieces, starts)
