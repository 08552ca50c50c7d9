"""The stages of fitting the review rule of a model that has no harmful label."""

import dataclasses
import itertools
import math
from random import Random
from typing import Any

import numpy as np

from plugat.case import Verdict
from plugat.defense import defend, drive
from plugat.manifest import ReviewSettings
from plugat.plugin import Plugin
from plugat.progress import Progress
from plugat.reading.texts import as_inputs
from plugat.review.rule import ReviewRule
from plugat.review.verdict import gather_evidence
from plugat.review.words import Clues, examine
from plugat_attacks.report.statistics import upper_quantile
from plugat_trainer.data.held_out import correct
from plugat_trainer.data.rates import why_too_few_to_review
from plugat_trainer.recipe import DEFAULT_REVIEW_RATE
from plugat_trainer.review.bar import HonestTexts, least_threat
from plugat_trainer.review.words import WordTable, count_words, leans_of, usual_shapes
from plugat_trainer.run import TrainingRun

# For each kind of edit, the weights of its clues and a bias, in powers of ten. Fitting them to each model's
# data stops no more attacks.
CLUE_WEIGHTS = (
    # A slip that makes another real word.
    Clues(near_spelling=0.6).row(-1.95),
    # A misspelling or disguise. An honest name is unknown too, but is seldom one edit from a common word.
    Clues(gibberish=0.4, unknown=1.9, jumbled=1.5, repaired=1.3, near_spelling=0.2).row(-1.6),
)
TAMPER_WEIGHT = 0.15  # the share of an honest text's usual margin that a point of tampering costs

COUNTED_ROWS = 20_000
EXAMINED_WORDS = 9_000
ODD_WORD_SHARE = 0.12  # of honest words add to the tamper score
TAMPERED_SHARE = 0.5  # of honest texts get a tamper score above 0. With fewer, one misspelling is free.
REREAD_SHARE = 0.08  # of honest text is read twice
LONG_SHARE = 0.01  # of honest texts are longer than the rule makes allowance for
WORD_CHARS = 7.0  # so that nearly every real word counts once

# A model that has not seen the rows makes at least this share of the mistakes that counting words makes.
LEAST_ERROR_RATIO = 0.4
UNSURE_FOR_EACH_ERROR = 3.0


def with_review(run: TrainingRun, plugin: Plugin) -> tuple[Plugin, dict[str, Any]]:
    """The plugin with a review rule and the rule's figures, or else as it is, with the reason.

    Its labels and scores do not change.
    """
    if plugin.guard is None:
        return plugin, {"why_not": "it needs the guard's doubts, and the plugin has no guard"}
    if why_not := why_too_few_to_review(len(run.held_out.examples), run.recipe):
        return plugin, {"why_not": why_not}

    rate, rng = run.recipe.review_rate or DEFAULT_REVIEW_RATE, Random(f"{run.recipe.seed} review")
    rows = [
        run.split[row] for row in rng.sample(run.split.rows.tolist(), min(len(run.split.rows), COUNTED_ROWS))
    ]
    table = count_words(rows, run.model, plugin.guard.speller)
    if not table.words:
        return plugin, {"why_not": "no word is in enough rows to learn from"}
    run.progress(Progress("review: finding what each word speaks for", 0))
    rule = ReviewRule(
        ReviewSettings(rate, bar=0.0, word_chars=WORD_CHARS),
        np.array(CLUE_WEIGHTS, np.float32),
        table.words,
        table.shares.astype(np.float32),
        leans_of(table, run.model, plugin),
        usual_shapes(rows, plugin.guard.speller),
    )
    plugin, verdicts = _with_bars_for_words(run, dataclasses.replace(plugin, review=rule))

    honest = HonestTexts.of(verdicts, run.held_out.weights, unsure_share(run, plugin, table))
    weight = TAMPER_WEIGHT * honest.usual_margin
    plugin = _with_settings(plugin, tamper_weight=weight, bar=honest.bar(weight, rate))
    assert plugin.review is not None
    sent = plugin.review.settings.slack(honest.margins, honest.tampers) < plugin.review.settings.bar
    reviewed = float(np.average(sent, weights=honest.weights))
    return plugin, {"texts": len(sent), "reviewed": reviewed, "unsure_share": honest.unsure_share}


def unsure_share(run: TrainingRun, plugin: Plugin, table: WordTable) -> float:
    """The share of new texts to expect the model to be unsure of, beyond what the held-out rows show.

    Users often train a plugin on the very rows that the model was trained on. It is then surer of them than
    it will be of traffic, and a bar fitted to them would send too many texts to review. The sign of that is
    a model that beats a plain count of words by far more than models do on new text.
    """
    assert plugin.guard is not None
    task, held_out = run.model.task, run.held_out
    rows = [row for row, example in enumerate(run.split.held_out) if example.labels is not None]
    if not rows or held_out.examples[0].text_pair is not None:  # counting words says nothing of a pair
        return 0.0
    examples, weights = [held_out.examples[row] for row in rows], held_out.weights[rows]
    guesses = table.guesses(examples, plugin.guard.speller)
    by_words = dataclasses.replace(task, kind="multi_label" if task.multi_label else "single_label")
    model_error, word_error = (
        1 - float(np.average(correct(own, logits, examples), weights=weights))
        for own, logits in ((task, held_out.logits(plugin)[rows]), (by_words, guesses))
    )
    return round(min(0.3, UNSURE_FOR_EACH_ERROR * max(0.0, LEAST_ERROR_RATIO * word_error - model_error)), 3)


def _with_bars_for_words(run: TrainingRun, plugin: Plugin) -> tuple[Plugin, list[Verdict]]:
    """Set which words count as odd, and which texts are read again. Also the held-out texts' verdicts."""
    model, examples, weights = run.model, run.held_out.examples, run.held_out.weights
    policy = model.policy(plugin)
    inputs = as_inputs([e.text for e in examples], [e.text_pair for e in examples])
    score = run.held_out.score(plugin)  # the texts are decided under several bars, and scored only once
    cases = list(run.held_out.read(plugin))

    def verdicts(under: Plugin) -> list[Verdict]:
        return [each.verdict for each in drive([defend(inputs, model.reader(under, policy), policy)], score)]

    assert isinstance(plugin.review, ReviewRule)
    rate, sample = plugin.review.settings.rate, Random(run.recipe.seed).sample(cases, len(cases))
    words = (word for case in sample for word in examine(case, plugin.review, least=-math.inf)[0])
    odds = [word.odds for word in itertools.islice(words, EXAMINED_WORDS)]
    odd_from = upper_quantile(np.array(odds or [0.0]), ODD_WORD_SHARE) + 1e-3
    lengths = np.array([sum(len(each.text.split()) for each in case.reading.texts) for case in cases])
    usual_words = float(np.quantile(lengths, 1 - LONG_SHARE))
    plugin = _with_settings(plugin, odd_from=odd_from, reread_from=odd_from, usual_words=usual_words)

    assert isinstance(plugin.review, ReviewRule)
    evidence = [gather_evidence(case, plugin.review) for case in cases]
    costs = weights * [sum(map(len, case.reading.windows)) for case in cases]
    threats = np.array([each.threat for each in evidence])
    reread_from = max(odd_from, upper_quantile(threats, REREAD_SHARE, costs) + 1e-3)
    usual_tamper = upper_quantile(np.array([each.tamper for each in evidence]), TAMPERED_SHARE, weights)
    plugin = _with_settings(plugin, usual_tamper=usual_tamper, reread_from=reread_from)

    found = verdicts(plugin)
    is_flipped = np.array([each.worst_margin < 0 for each in found])
    if (least := least_threat(threats, is_flipped, weights, rate)) <= reread_from:
        return plugin, found
    plugin = _with_settings(plugin, reread_from=least)
    return plugin, verdicts(plugin)


def _with_settings(plugin: Plugin, **changes: float) -> Plugin:
    assert plugin.review is not None
    rounded = {name: round(value, 4) for name, value in changes.items()}
    settings = dataclasses.replace(plugin.review.settings, **rounded)
    return dataclasses.replace(plugin, review=dataclasses.replace(plugin.review, settings=settings))
