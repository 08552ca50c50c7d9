"""The stage of training that gives a filter its span scorer and its review rule."""

import dataclasses
from random import Random

from plugat.guard import Guard
from plugat.plugin import Plugin
from plugat_trainer.filters.corpus import Corpus, Teacher, gather
from plugat_trainer.filters.review import count_catches, fit_review
from plugat_trainer.filters.spans import fit_spans
from plugat_trainer.fitting.loop import seeded
from plugat_trainer.metrics import ReviewFit
from plugat_trainer.run import TrainingRun


def study(run: TrainingRun, plugin: Plugin) -> tuple[Teacher, Corpus]:
    """Show the model the rows and the dictionary. The module, the spans and review all learn from that."""
    rng, teacher = Random(f"{run.recipe.seed} corpus"), _teacher(run, plugin, "study")
    rows = (run.split[row] for row in rng.sample(run.split.rows.tolist(), len(run.split.rows)))
    # With no guard of its own, it still needs a list of words to show the model.
    tables = (plugin.guard or Guard.build()).speller.tables
    return teacher, gather(teacher, plugin, rows, tables, [each.text for each in run.trained_false_alarms])


def _teacher(run: TrainingRun, plugin: Plugin, stage: str) -> Teacher:
    run.schedule.start(stage)
    return Teacher(run.model, plugin, run.progress, run.schedule.effort)


def with_spans_and_review(
    run: TrainingRun, plugin: Plugin, corpus: Corpus, *, rate: float
) -> tuple[Plugin, ReviewFit]:
    """Its labels and scores do not change."""
    rng, teacher = Random(f"{run.recipe.seed} holding"), _teacher(run, plugin, "review")
    with seeded(run.model, run.recipe.seed):
        spans = fit_spans(teacher, corpus, rate=rate, rng=rng, progress=run.progress)
    plugin = dataclasses.replace(plugin, spans=spans)
    if plugin.guard is None:
        return plugin, ReviewFit(why_not="it needs the guard's doubts, and the plugin has no guard")
    if (review := fit_review(teacher, corpus, spans, plugin.guard.speller, rate=rate)) is None:
        return plugin, ReviewFit(why_not="the model finds no word harmful")
    plugin = dataclasses.replace(plugin, review=review)
    unseen = [each.text for each in run.held_out.examples if run.is_harmful(each.labels)]
    disguised, caught = count_catches(teacher, plugin, [*unseen, *corpus.shipped_harmful], rng)
    return plugin, ReviewFit(disguised=disguised, caught=caught)
