"""What review costs honest texts, and what it buys at other rates. A review figure means little alone."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from plugat.task import Floats
from plugat_attacks.evaluation.record import Record
from plugat_attacks.report.results import CLEAN, CURVE_RATES, WORST, CurvePoint, ReviewFigures
from plugat_attacks.report.statistics import Rate
from plugat_attacks.settings import BY_VERDICT
from plugat_attacks.victims.reviews import with_confidence_threshold
from plugat_attacks.victims.victim import Victim

_NO_BAR = -1e6  # under every slack but that of an unread text


def bar_at(slack: Floats, rate: float) -> float:
    """The bar that sends this share of the texts that can be reviewed, as nearly as they allow."""
    ranked = np.sort(slack[slack < np.inf])
    if not (count := min(round(rate * len(ranked)), len(ranked))):
        return _NO_BAR
    above = ranked[count] if count < len(ranked) else ranked[-1] + 1
    return max(float(ranked[count - 1] + above) / 2, _NO_BAR)


def aimed_past_its_bar(victim: Victim, honest_slack: Floats) -> Victim:
    """Attacks must not stop at the victim's own bar, or the curve would flatter every higher rate."""
    if victim.review is None or not victim.review.is_exact:
        return victim
    aim = max(victim.review.bar, bar_at(honest_slack, CURVE_RATES[-1]))
    return replace(victim, review=replace(victim.review, aim=aim))


def confidence_baseline(records: Mapping[str, Record], subject: str) -> Victim:
    """The first victim, sending to review as many clean texts as the subject does, by confidence alone."""
    base, harmful = next(iter(records.values())), records[subject].victim.harmful
    unfitted = with_confidence_threshold(base.victim, bar=_NO_BAR, harmful=harmful)
    slack = unfitted.answer([(e.text, e.text_pair) for e in base.clean]).slack
    return with_confidence_threshold(
        base.victim, bar=bar_at(slack, _reviewed(records[subject]).value), harmful=harmful
    )


def review_figures(record: Record) -> ReviewFigures | None:
    if (review := record.victim.review) is None:
        return None
    reviewed = _reviewed(record)
    mistakes = [
        slack < review.bar for slack, ok in zip(record.slack, record.passed[CLEAN], strict=True) if not ok
    ]
    # An attack that follows the real verdicts stops at the real bar, and so would flatter every higher one.
    movable = (attack for attack in record.outcomes if attack not in BY_VERDICT)
    slacks = {attack: [outcome.slack for outcome in record.outcomes[attack]] for attack in movable}
    if slacks:
        slacks[WORST] = [max(each) for each in zip(*slacks.values(), strict=True)]
    bars = {rate: bar_at(record.slack, rate) for rate in CURVE_RATES if review.is_exact} | {
        reviewed.value: review.bar
    }
    curve = tuple(
        CurvePoint(rate, {test: float(np.mean(np.array(found) < bar)) for test, found in slacks.items()})
        for rate, bar in sorted(bars.items())
    )
    return ReviewFigures(reviewed, Rate.of(mistakes) if mistakes else None, curve)


def _reviewed(record: Record) -> Rate:
    """Of the clean texts that could be reviewed: with a watched label, those that do not get it."""
    return Rate.of([slack < record.victim.bar for slack in record.slack if slack < math.inf] or [False])
