"""The data's common words, and which label each speaks for."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plugat.classifier import Classifier
from plugat.example import Example
from plugat.guard.tables import LONGEST_WORD, lookup_form
from plugat.guard.words.regions import PUNCTUATION
from plugat.guard.words.speller import Speller
from plugat.plugin import Plugin
from plugat.review.shapes import shapes_in
from plugat.review.words import entry_form
from plugat.task import Floats
from plugat_attacks.search.goal import marks
from plugat_trainer.data.privacy import common_terms, without_addresses
from plugat_trainer.data.reading import whole_text

MAX_WORDS = 8000
ROWS_FOR_A_SHAPE = 500
WORDS_SCORED = 3000  # by the model, each as a text of its own
SMOOTHING_ROWS = 4.0  # a word is taken to be in this many more rows, with the labels in their usual shares


@dataclass(frozen=True)
class WordTable:
    words: tuple[str, ...]
    shares: Floats  # [words]
    log_odds: Floats  # [words, labels]: how much likelier a row is to have the label if it has the word
    prior: Floats  # [labels]

    def guesses(self, examples: Sequence[Example], speller: Speller) -> Floats:
        """Each label's log-odds by the words alone (naive Bayes), [texts, labels]."""
        entries = {word: at for at, word in enumerate(self.words)}
        words = (set(_words(whole_text(example), speller)) for example in examples)
        rows = ([entries[word] for word in own if word in entries] for own in words)
        return np.array([self.prior + self.log_odds[own].sum(axis=0) for own in rows])


def count_words(examples: Sequence[Example], model: Classifier, speller: Speller) -> WordTable:
    """Only words that a plugin may keep. Rows with no label count towards no label."""
    rows = common_terms(map(whole_text, examples), lambda text: _words(text, speller))
    words = sorted(rows, key=lambda word: (-rows[word], word))[:MAX_WORDS]
    kept, uses = set(words), Counter[str]()
    labelled: dict[str, list[int]] = defaultdict(list)
    known = list[Example]()
    for example in examples:
        own = _words(without_addresses(whole_text(example)), speller)
        uses.update(own)
        if example.labels is not None:
            for word in kept.intersection(own):
                labelled[word].append(len(known))
            known.append(example)
    has_label = marks([example.labels or () for example in known], model.task)
    usual = (has_label.sum(axis=0) + 1) / (len(known) + 2)
    chances = np.array(
        [
            (has_label[labelled[w]].sum(axis=0) + SMOOTHING_ROWS * usual)
            / (len(labelled[w]) + SMOOTHING_ROWS)
            for w in words
        ]
    ).reshape(len(words), len(usual))
    shares = np.array([uses[word] for word in words]) / max(uses.total(), 1)
    return WordTable(tuple(words), shares, _logit(chances) - _logit(usual), _logit(usual))


def usual_shapes(examples: Sequence[Example], speller: Speller) -> frozenset[str]:
    """Those that a plugin may keep, and that are in one row of every ROWS_FOR_A_SHAPE."""

    def shapes(text: str) -> list[str]:
        return [shape for _, shape in shapes_in(text, speller.tables)]

    # An address must be able to look usual, and its shape, such as "a@a.a", has none of its letters.
    rows = common_terms(map(whole_text, examples), shapes, read_addresses=True)
    return frozenset(shape for shape, count in rows.items() if count >= len(examples) / ROWS_FOR_A_SHAPE)


def leans_of(table: WordTable, model: Classifier, plugin: Plugin) -> Floats:
    """[words, labels]. The data says which words go with a label, and the model which ones move it."""
    count = min(len(table.words), WORDS_SCORED)
    # The commonest words, and those that the data already marks out.
    strength = np.abs(table.log_odds).max(axis=1)
    chosen = np.argsort(-(strength + 9 * (np.arange(len(strength)) < count // 2)), kind="stable")[:count]
    odds = model.task.log_odds(model.logits([table.words[at] for at in chosen], plugin=plugin))
    by_data, by_model = _scaled(table.log_odds), np.zeros_like(table.log_odds)
    by_model[chosen] = _scaled(odds - np.median(odds, axis=0))
    return _scaled(by_data + by_model / 2).astype(np.float32)


def _words(text: str, speller: Speller) -> list[str]:
    """Its words and numbers, and its runs of symbols, such as ":)"."""
    pieces = speller.pieces(text)
    chunks = {chunk.strip(PUNCTUATION) or chunk for chunk in text.split() if not chunk.isalnum()} - set(
        pieces
    )
    return [entry_form(lookup_form(word)) for word in (*pieces, *chunks) if len(word) <= LONGEST_WORD]


def _logit(chance: Floats) -> Floats:
    logit: Floats = np.log(chance / (1 - chance))
    return logit


def _scaled(leans: Floats) -> Floats:
    """So that the strongest are near 1."""
    scaled: Floats = leans / max(float(np.quantile(np.abs(leans), 0.995)), 1e-6)
    return scaled
