"""Adversarial training on real edits: the replacement words that a gradient says would hurt most."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from plugat.device import to_device
from plugat.example import Example
from plugat.reading.windows import Window
from plugat_attacks.edits.synonyms import Synonyms
from plugat_attacks.edits.text import STOPWORDS, Text
from plugat_attacks.edits.typos import random_typos
from plugat_attacks.victims.victim import editable
from plugat_trainer.methods.batch import TrainingBatch
from plugat_trainer.recipe import Recipe

SYNONYMS_PER_WORD = 12
UNRELATED_PER_WORD = 6  # the best of many more would be a word that truly changes the label
TYPO_RATE = 0.1  # of the texts that get no unrelated words. It is low because a guard repairs most typos.

Candidates = Callable[[str], list[str]]


@dataclass(frozen=True)
class WordTokens:
    index: int  # in its text
    tokens: slice  # among the batch's


@dataclass(frozen=True)
class EditPlan:
    """What may be done to one text: `count` of its words are replaced, each by one of its candidates."""

    text: Text
    count: int
    candidates: list[tuple[WordTokens, list[str]]]


def edit(batch: TrainingBatch, *, recipe: Recipe, synonyms: Synonyms, unrelated: Sequence[str]) -> Tensor:
    """
    g = ∇_x L(x)
    gain(word → candidate) = ⟨Σ of g over the word's tokens, mean e(candidate) − mean e(word)⟩
    x' = x with its best candidate in each of the words that gain most
    step on (L(x) + L(x')) / 2

    x' is a real text: it goes through the guard, the tokenizer and the lexicon like any other.
    Some texts get candidates drawn at random from `unrelated`. These stand for the synonyms that no table
    lists, and teach the module that no single word should decide.
    """
    x = batch.x.detach().requires_grad_()
    clean = batch.losses(x).mean() / 2
    clean.backward()
    assert x.grad is not None

    def one_kind() -> Candidates:
        # Typos and unrelated words move an embedding further than synonyms, and in a mix would always win.
        if unrelated and batch.rng.random() < recipe.stranger_rate:
            return lambda word: batch.rng.choices(unrelated, k=UNRELATED_PER_WORD)
        if batch.rng.random() < TYPO_RATE:
            return partial(random_typos, rng=batch.rng)
        return partial(_neighbours, synonyms=synonyms)

    # Each read from a GPU waits for it. So the sizes, and then the gains, are read once for the whole batch.
    sizes = x.grad.norm(dim=1).tolist()
    plans = [_plan(batch, row, sizes, recipe.edit_share, one_kind()) for row in range(len(batch.examples))]
    gains = iter(_gains(batch, plans, x.grad))
    windows = batch.read([_edited(e, plan, gains) for e, plan in zip(batch.examples, plans, strict=True)])
    edited = batch.losses(batch.network.embed(windows), windows=windows).mean() / 2
    edited.backward()
    return clean + edited


def _plan(
    batch: TrainingBatch, row: int, sizes: list[float], share: float, candidates: Candidates
) -> EditPlan:
    """For up to `share` of one text's words. `sizes` are those of the gradient on each token."""
    text, words = _locate_words(batch, row)
    count = batch.rng.randint(1, max(1, math.ceil(share * len(words))))
    # Candidates cost more than the rest of the step in a long text, and words with little gradient never win.
    words = [word for word in words if text.words[word.index].lower() not in STOPWORDS]
    words = sorted(words, key=lambda word: -sum(sizes[word.tokens]))[: 3 * count + 3]
    return EditPlan(text, count, [(w, found) for w in words if (found := candidates(text.words[w.index]))])


def _gains(batch: TrainingBatch, plans: list[EditPlan], g: Tensor) -> list[float]:
    """The gain of every candidate of every plan, in order."""
    if not (entries := [entry for plan in plans for entry in plan.candidates]):
        return []
    spans = [np.arange(word.tokens.start, word.tokens.stop) for word, _ in entries]
    own = to_device(np.repeat(np.arange(len(entries)), [len(found) for _, found in entries]), g.device)
    # A candidate is embedded as the guard leaves it, so a typo that the guard undoes gains nothing.
    vectors = _embed(batch, [_repaired(batch, each) for _, found in entries for each in found])
    moves = vectors - _pool(batch.x, spans, "mean")[own]
    return (moves * _pool(g, spans, "sum")[own]).sum(dim=1).tolist()


def _edited(example: Example, plan: EditPlan, gains: Iterator[float]) -> Example:
    """The example with its best candidates in place. Of a pair, only the second text is edited."""
    if not plan.candidates:
        return example
    best = [
        max((next(gains), word.index, candidate) for candidate in found) for word, found in plan.candidates
    ]
    text = plan.text
    for _, index, candidate in sorted(best, reverse=True)[: plan.count]:
        text = text.replace(index, candidate)
    if example.text_pair is None:
        return dataclasses.replace(example, text=str(text))
    return dataclasses.replace(example, text_pair=str(text))


def _neighbours(word: str, *, synonyms: Synonyms) -> list[str]:
    """The word's synonyms, and if those are few, theirs."""
    near = synonyms(word)[:SYNONYMS_PER_WORD]
    further = (other for each in near for other in synonyms(each)) if len(near) < SYNONYMS_PER_WORD else ()
    return [each for each in dict.fromkeys([*near, *further]) if each != word][:SYNONYMS_PER_WORD]


def _locate_words(batch: TrainingBatch, row: int) -> tuple[Text, list[WordTokens]]:
    """The editable text as the guard leaves it, and those of its words that the window holds."""
    repaired, held = _repaired(batch, editable(batch.examples[row])), batch.windows[row].last
    token_ends = batch.model.tokenizer.token_ends(repaired, batch.plugin)[: held.stop - held.start]
    text = Text.split(repaired)
    pieces = itertools.chain.from_iterable(zip(text.gaps, text.words, strict=False))
    edges = np.searchsorted(token_ends, np.cumsum([len(piece) for piece in pieces]), side="right")
    spans = (sum(batch.lengths[:row]) + held.start + edges).reshape(-1, 2).tolist()
    return text, [
        WordTokens(index, slice(start, stop)) for index, (start, stop) in enumerate(spans) if stop > start
    ]


def _repaired(batch: TrainingBatch, text: str) -> str:
    return batch.plugin.guard.repair(text).text if batch.plugin.guard else text


def _embed(batch: TrainingBatch, words: list[str]) -> Tensor:
    """The mean embedding of each word's tokens, [words, dim]."""
    tokens = batch.model.tokenizer.encode([f" {word}" for word in words], batch.plugin)
    ids = np.concatenate(tokens)
    pieces = batch.model.embed([Window(ids, ids, batch.plugin)])
    spans = np.split(np.arange(len(ids)), np.cumsum([len(own) for own in tokens[:-1]], dtype=np.int64))
    return _pool(pieces, spans, "mean")


def _pool(rows: Tensor, spans: list[NDArray[np.int64]], mode: str) -> Tensor:
    """The "mean" or the "sum" of each span of rows, [spans, dim]."""
    indices, starts = np.concatenate(spans), np.cumsum([0, *map(len, spans[:-1])])
    return functional.embedding_bag(
        to_device(indices, rows.device), rows, to_device(starts, rows.device), mode=mode
    )
