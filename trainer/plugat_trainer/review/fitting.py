"""The stages of fitting the review rule of a model that has no harmful label."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from random import Random

import numpy as np

from plugat.case import Case, Verdict
from plugat.defense import defend, drive, read_once
from plugat.example import Example
from plugat.manifest import ReviewSettings
from plugat.plugin import Plugin
from plugat.progress import Progress
from plugat.reading.texts import as_inputs
from plugat.review.rule import ReviewRule
from plugat.review.verdict import gather_evidence
from plugat.review.words import examine
from plugat_attacks.report.statistics import upper_quantile
from plugat_attacks.victims.served import remembered_scores
from plugat_trainer.data.held_out import correct
from plugat_trainer.data.review_rows import chosen_rate
from plugat_trainer.fitting.loop import seeded
from plugat_trainer.measuring.attacks import shortened
from plugat_trainer.metrics import ReviewFit
from plugat_trainer.review import tampering
from plugat_trainer.review.bar import HonestTexts, choose_tamper_weight, least_threat, with_settings
from plugat_trainer.review.words import WordTable, count_words, leans_of, usual_shapes
from plugat_trainer.run import TrainingRun

# What each stage may read. They keep the whole within two minutes for a 6-layer model on two cores.
COUNTED_ROWS = 20_000
DETECTOR_WORDS = 36_000
CLUE_WORDS = 9_000
ATTACKED_WORDS = 450
ATTACKED_SHARE = 0.15  # of the held-out texts, at most
LONGEST_ATTACKED = 30  # words

ODD_WORD_SHARE = 0.12  # of honest words add to the tamper score
TAMPERED_SHARE = 0.3  # of honest texts get a tamper score above 0
REREAD_SHARE = 0.08  # of honest text is read twice
LONG_SHARE = 0.01  # of honest texts are longer than the rule makes allowance for
WORD_CHARS = 7.0  # so that nearly every real word counts once
TEXTS_AT_A_TIME = 64

# A model that has not seen the rows makes at least this share of the mistakes that counting words makes.
LEAST_ERROR_RATIO = 0.4
UNSURE_FOR_EACH_ERROR = 3.0


def with_review(run: TrainingRun, plugin: Plugin) -> tuple[Plugin, ReviewFit | None]:
    """The plugin with a review rule, or else as it is, with the reason.

    Its labels and scores do not change.
    """
    if run.recipe.review_rate == 0:
        return plugin, None
    if plugin.guard is None:
        return plugin, ReviewFit(why_not="it needs the guard's doubts, and the plugin has no guard")
    rate, why_not = chosen_rate(run.recipe, len(run.held_out.examples))
    if rate is None:
        return plugin, ReviewFit(why_not=why_not)

    rng = Random(f"{run.recipe.seed} review")
    rows = [
        run.split[row] for row in rng.sample(run.split.rows.tolist(), min(len(run.split.rows), COUNTED_ROWS))
    ]
    table = count_words(rows, run.model, plugin.guard.speller)
    if not table.words:
        return plugin, ReviewFit(why_not="no word is in enough rows to learn from")
    with seeded(run.model, run.recipe.seed):
        plugin = _with_word_odds(run, plugin, table, rows, rate, rng)
    plugin, verdicts = _with_bars_for_words(run, plugin)

    honest = HonestTexts.of(verdicts, run.held_out.weights, unsure_share(run, plugin, table))
    weight = choose_tamper_weight(run.model, plugin, _to_attack(run, plugin, rng), honest, run.progress)
    plugin = with_settings(plugin, tamper_weight=weight, bar=honest.bar(weight, rate))
    assert plugin.review is not None
    sent = plugin.review.settings.slack(honest.margins, honest.tampers) < plugin.review.settings.bar
    fit = ReviewFit(
        texts=len(sent),
        reviewed=float(np.average(sent, weights=honest.weights)),
        unsure_share=honest.unsure_share,
    )
    seen = {*plugin.manifest.attacks_seen, "typos", f"synonyms:{run.synonyms.digest}"}
    return plugin.replace(attacks_seen=tuple(sorted(seen))), fit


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


def _with_word_odds(
    run: TrainingRun, plugin: Plugin, table: WordTable, rows: list[Example], rate: float, rng: Random
) -> Plugin:
    """With a rule that can say of each word how likely it is to have been tampered with."""
    assert plugin.guard is not None
    model, short = run.model, iter(shortened(rows[: DETECTOR_WORDS + CLUE_WORDS]))
    word_edits = tampering.word_edits(plugin.guard.speller, run.synonyms, table.words)
    # The detector sees most of the rows. The rest are new to it, as traffic will be, and weigh the clues.
    for_clues = _up_to(CLUE_WORDS, itertools.islice(short, math.ceil(len(rows) / 5)))
    run.progress(Progress("review: finding what each word speaks for", 0))
    leans = leans_of(table, model, plugin)
    loads = dict(zip(table.words, np.abs(leans).max(axis=1).clip(max=1).tolist(), strict=True))
    tampered = [
        tampering.tamper(example, word_edits, loads, rng) for example in _up_to(DETECTOR_WORDS, short)
    ]
    detector = tampering.fit_detector(model, plugin, tampered, run.progress)
    rule = ReviewRule(
        ReviewSettings(rate, bar=0.0, word_chars=WORD_CHARS),
        detector,
        tampering.usual_clue_weights(),
        table.words,
        table.shares.astype(np.float32),
        leans,
        usual_shapes(rows, plugin.guard.speller),
    )
    all_edits = [*word_edits, *tampering.letter_edits()]
    tampered = [tampering.tamper(example, all_edits, loads, rng) for example in for_clues]
    weights = tampering.fit_clue_weights(
        model, dataclasses.replace(plugin, review=rule), rule, tampered, run.progress
    )
    return dataclasses.replace(plugin, review=dataclasses.replace(rule, clue_weights=weights))


def _with_bars_for_words(run: TrainingRun, plugin: Plugin) -> tuple[Plugin, list[Verdict]]:
    """Set which words count as odd, and which texts are read again. Also the held-out texts' verdicts."""
    model, examples, weights = run.model, run.held_out.examples, run.held_out.weights
    policy = model.policy(plugin)
    inputs = as_inputs([e.text for e in examples], [e.text_pair for e in examples])
    score = remembered_scores(model)  # the texts are decided under several bars, and scored only once
    cases: list[Case] = []
    for start in range(0, len(inputs), TEXTS_AT_A_TIME):
        run.progress(Progress("review: held-out texts", start / len(inputs)))
        chunk = inputs[start : start + TEXTS_AT_A_TIME]
        cases += drive([read_once(chunk, model.reader(plugin, policy), policy)], score)

    def verdicts(under: Plugin) -> list[Verdict]:
        return [each.verdict for each in drive([defend(inputs, model.reader(under, policy), policy)], score)]

    assert isinstance(plugin.review, ReviewRule)
    rate, sample = plugin.review.settings.rate, Random(run.recipe.seed).sample(cases, len(cases))
    words = (word for case in sample for word in examine(case, plugin.review, least=-math.inf)[0])
    odds = [word.odds for word in itertools.islice(words, CLUE_WORDS)]
    odd_from = upper_quantile(np.array(odds or [0.0]), ODD_WORD_SHARE) + 1e-3
    lengths = np.array([sum(len(each.text.split()) for each in case.reading.texts) for case in cases])
    usual_words = float(np.quantile(lengths, 1 - LONG_SHARE))
    plugin = with_settings(plugin, odd_from=odd_from, reread_from=odd_from, usual_words=usual_words)

    assert isinstance(plugin.review, ReviewRule)
    evidence = [gather_evidence(case, plugin.review) for case in cases]
    costs = weights * [sum(map(len, case.reading.windows)) for case in cases]
    threats = np.array([each.threat for each in evidence])
    reread_from = max(odd_from, upper_quantile(threats, REREAD_SHARE, costs) + 1e-3)
    usual_tamper = upper_quantile(np.array([each.tamper for each in evidence]), TAMPERED_SHARE, weights)
    plugin = with_settings(plugin, usual_tamper=usual_tamper, reread_from=reread_from)

    found = verdicts(plugin)
    is_flipped = np.array([each.worst_margin < 0 for each in found])
    if (least := least_threat(threats, is_flipped, weights, rate)) <= reread_from:
        return plugin, found
    plugin = with_settings(plugin, reread_from=least)
    return plugin, verdicts(plugin)


def _to_attack(run: TrainingRun, plugin: Plugin, rng: Random) -> list[Example]:
    """Short held-out texts that the plugin gets right."""
    held_out = run.held_out
    right = correct(run.model.task_for(plugin), held_out.logits(plugin), held_out.examples)
    examples = list(itertools.compress(held_out.examples, right))
    return _up_to(
        ATTACKED_WORDS,
        shortened(rng.sample(examples, math.ceil(ATTACKED_SHARE * len(examples))), words=LONGEST_ATTACKED),
    )


def _up_to(words: int, examples: Iterable[Example]) -> list[Example]:
    """The first examples, until they hold this many words."""
    taken = []
    for example in examples:
        taken.append(example)
        # Even the shortest text costs as much as a few words.
        if (words := words - max(8, len(f"{example.text} {example.text_pair or ''}".split()))) <= 0:
            break
    return taken
