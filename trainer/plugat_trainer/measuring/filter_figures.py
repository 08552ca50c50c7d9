"""A filter's three figures, as its report gives them, from few texts and the cheapest attackers.

The model reads about 60,000 tokens for each victim, of which the shipped slices are 26,000.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Literal

from plugat.example import Example
from plugat.plugin import Plugin
from plugat_attacks.evaluation.measure import measure, shipped_slices
from plugat_attacks.evaluation.trial import ask_with_progress
from plugat_attacks.report.filter_figures import OWN, PLAIN, Figure, Figures, clearly_worse
from plugat_attacks.settings import MAX_SAMPLES, Settings
from plugat_attacks.victims.victim import Victim, editable
from plugat_trainer.data.harmful_examples import harmful_examples
from plugat_trainer.metrics import FilterMetrics, HonestCost, Regression, Share
from plugat_trainer.run import TrainingRun

ATTACKS = ("added-once", "disguise-tries")
HONEST_TOKENS, HARMFUL_TOKENS = 12_000, 4_000  # of the held-out rows
FEW_TEXTS = 20  # so many are read, however long. With fewer harmful ones, plugat's examples join them.
ATTACKED_TEXTS, ATTACKED_WORDS = 25, 25  # by default. An attack's cost grows with the text's length.
# Training may hold this many times the review rate of texts that are harder than traffic, as the slices are.
HARD_TEXTS_FACTOR = 3
# If the file is far more harmful than traffic, the gate judges its honest rows with fewer borderline ones.
AS_TRAFFIC = "your data, as traffic"

ByVictim = Mapping[str, Figures]


def filter_metrics(run: TrainingRun, plugin: Plugin, *, attacked: int) -> FilterMetrics:
    """`attacked` is the most texts that the recipe would attack."""
    plugins = {"base": None, "plugin": plugin} | ({"live": live} if (live := run.live_on_this_model) else {})
    victims = {
        name: run.held_out.victim(each).with_policy(harmful=run.harmful) for name, each in plugins.items()
    }
    rows = Random(f"{run.recipe.seed} measuring").sample(run.held_out.examples, len(run.held_out.examples))
    effort = run.schedule.effort
    honest = _within(HONEST_TOKENS * effort, [row for row in rows if not run.is_harmful(row.labels)], run)
    usual = [row for row in honest if row in run.held_out_traffic]
    slices: dict[str, Sequence[str | Example]] = {AS_TRAFFIC: usual} if len(usual) < len(honest) else {}
    slices |= {name: list(texts)[:: round(1 / effort)] for name, texts in shipped_slices().items()}
    own = [row for row in rows if run.is_harmful(row.labels)]
    shipped = _flagged_examples(run, victims["base"]) if len(own) < FEW_TEXTS else []
    harmful = _within(HARMFUL_TOKENS * effort, own, run) + shipped
    short_first = sorted(own + shipped, key=lambda row: max(len(editable(row).split()), ATTACKED_WORDS))
    targets = short_first[: run.recipe.attack_samples or math.ceil(min(attacked, ATTACKED_TEXTS) * effort)]

    def figures_of(victims: Mapping[str, Victim]) -> tuple[ByVictim, ByVictim]:
        """On the texts as they are, and under attack."""
        plain = measure(
            victims, harmful, honest, slices=slices, settings=_settings(run, "none"), progress=run.progress
        )
        settings = _settings(run, *ATTACKS) if targets else _settings(run, "none")
        return plain.victims, measure(
            victims, targets, slices={}, settings=settings, progress=run.progress
        ).victims

    plain, under_attack = judged = figures_of(victims)
    if run.recipe.target_fpr:
        # A threshold trades one figure for another, as the user asked, so the gate judges without any.
        judged = figures_of({name: each.with_policy(task=run.model.task) for name, each in victims.items()})
    return FilterMetrics(
        passing={name: _share(by_victim) for name, by_victim in _passing(plain, under_attack).items()},
        attacks=list(ATTACKS) if targets else [],
        covered=_covered(plain),
        honest={name: _cost(plain, name) for name in plain["plugin"].honest},
        shipped_harmful=len(shipped),
        worse=list(_regressions(run, *judged)),
    )


def _settings(run: TrainingRun, *attacks: str) -> Settings:
    return Settings(attacks=attacks, samples=MAX_SAMPLES, clean_samples=MAX_SAMPLES, seed=run.recipe.seed)


def _within(tokens: float, rows: Sequence[Example], run: TrainingRun) -> list[Example]:
    """The first rows, as far as so many tokens go."""
    for count, row in enumerate(rows):
        tokens -= sum(map(len, run.model.tokenizer.encode([row.text, row.text_pair or ""])))
        if tokens < 0 and count >= FEW_TEXTS:
            return list(rows[:count])
    return list(rows)


def _flagged_examples(run: TrainingRun, base: Victim) -> list[Example]:
    """Only the model can say which kinds of harm it is a filter for."""
    examples = [Example(text) for text in harmful_examples()]
    replies = ask_with_progress(base, examples, "examples of harm on base", run.progress)
    return [each for each, reply in zip(examples, replies, strict=True) if run.is_harmful(reply.labels)]


def _passing(plain: ByVictim, under_attack: ByVictim) -> dict[str, dict[str, Figure]]:
    """Each victim's figure, for the plain texts and for each family of attacks."""
    if not plain["plugin"].passing:
        return {}
    by_family = {
        family: {name: each.passing_by_family[family] for name, each in under_attack.items()}
        for family in under_attack["plugin"].passing_by_family
    }
    return {PLAIN: {name: each.passing[PLAIN] for name, each in plain.items()}, **by_family}


def _share(figures: Mapping[str, Figure]) -> Share:
    values = {name: round(each.rate.value, 4) for name, each in figures.items()}
    return Share(figures["plugin"].rate.total, values["base"], values["plugin"], values.get("live"))


def _covered(victims: ByVictim) -> Share | None:
    if (own := victims["plugin"].covered) is None:
        return None
    nothing = Figure.of([False] * own.rate.total, None)
    return _share({name: each.covered or nothing for name, each in victims.items()})


def _cost(victims: ByVictim, slice_name: str) -> HonestCost:
    return HonestCost(
        flagged=_share({name: each.honest[slice_name].flagged for name, each in victims.items()}),
        held=_share({name: each.honest[slice_name].held for name, each in victims.items()}),
    )


def _regressions(run: TrainingRun, plain: ByVictim, under_attack: ByVictim) -> Iterator[Regression]:
    allowed = run.recipe.max_clean_drop / 100
    allowed_honest = max(allowed, HARD_TEXTS_FACTOR * (run.recipe.review_rate or 0))
    rivals: list[Literal["base", "live"]] = ["base", "live"] if "live" in plain else ["base"]
    for rival in rivals:
        for name in clearly_worse(plain["plugin"], plain[rival], allowance=allowed_honest):
            if name != OWN or AS_TRAFFIC not in plain["plugin"].honest:
                yield Regression(rival, "honest", name)
        # A user who turns holding off has chosen to let more attacks through than the live plugin does.
        counts_attacks = rival == "live" and run.recipe.review_rate != 0
        for name, figures in _passing(plain, under_attack).items():
            if (name == PLAIN or counts_attacks) and figures["plugin"].against(figures[rival]).low > allowed:
                yield Regression(rival, "harmful", name)
