"""The stage of training that gives a filter its span scorer and its review rule."""

import dataclasses
from random import Random
from typing import Any

from plugat.guard import Guard
from plugat.plugin import Plugin
from plugat_trainer.filters.corpus import Corpus, Teacher, gather
from plugat_trainer.filters.review import count_catches, fit_review
from plugat_trainer.filters.spans import fit_spans
from plugat_trainer.fitting.loop import seeded
from plugat_trainer.recipe import FILTER_REVIEW_RATE
from plugat_trainer.run import TrainingRun


def study(run: TrainingRun, plugin: Plugin) -> tuple[Teacher, Corpus]:
    """Show the model the rows and the dictionary. The module, the spans and review all learn from that."""
    teacher = Teacher(run.model, plugin, run.progress, run.schedule.effort)
    rng = Random(f"{run.recipe.seed} corpus")
    rows = (run.split[row] for row in rng.sample(run.split.rows.tolist(), len(run.split.rows)))
    # With no guard of its own, it still needs a list of words to show the model.
    tables = (plugin.guard or Guard.build()).speller.tables
    return teacher, gather(teacher, plugin, rows, tables, [each.text for each in run.trained_false_alarms])


def with_spans_and_review(run: TrainingRun, plugin: Plugin, corpus: Corpus) -> tuple[Plugin, dict[str, Any]]:
    """The plugin, and its review rule's figures or why it has none. Its labels and scores do not change."""
    teacher = Teacher(run.model, plugin, run.progress, run.schedule.effort)
    rate, rng = run.recipe.review_rate or FILTER_REVIEW_RATE, Random(f"{run.recipe.seed} holding")
    with seeded(run.model, run.recipe.seed):
        spans = fit_spans(teacher, corpus, rate=rate, rng=rng, progress=run.progress)
    plugin = dataclasses.replace(plugin, spans=spans)
    if plugin.guard is None:
        return plugin, {"why_not": "it needs the guard's doubts, and the plugin has no guard"}
    if (review := fit_review(teacher, corpus, spans, plugin.guard.speller, rate=rate)) is None:
        return plugin, {"why_not": "the model finds no word harmful"}
    plugin = dataclasses.replace(plugin, review=review)
    disguised, caught = count_catches(teacher, plugin, [*run.held_out_harmful, *corpus.shipped_harmful], rng)
    return plugin, {"disguised": disguised, "caught": caught}
