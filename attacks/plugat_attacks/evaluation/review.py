"""What review costs honest texts, and what it buys at other rates. A review figure means little alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from plugat_attacks.catalogue import BY_VERDICT
from plugat_attacks.evaluation.record import Record
from plugat_attacks.report.results import CURVE_RATES, WORST, CurvePoint, ReviewFigures
from plugat_attacks.report.statistics import Rate
from plugat_attacks.victims.victim import Query, Reply, Sender, Shown, Victim, digest, logits_of

_NO_BAR = -1e6  # under every headroom but that of an unread text


@dataclass(frozen=True, kw_only=True)
class HoldsWhenUnsure(Victim):
    """The plainest review rule: a text is held if its answer is closer than `bar` to changing, in logits."""

    shows: ClassVar[Shown] = "headroom"

    base: Victim
    bar: float
    can_hold: bool = True

    def reply(self, batch: Sequence[Query], senders: Sequence[Sender]) -> list[Reply]:
        replies = self.base.reply(batch, senders)
        return [
            Reply(
                reply.labels, (-margin if reply.labels == sender.truth else margin) - self.bar, reply.logits
            )
            for reply, sender, margin in zip(replies, senders, _confidence(self.base, replies), strict=True)
        ]


def confidence_baseline(base: Victim, replies: Sequence[Reply], rate: float) -> Victim:
    """The base, holding this share of the texts that it gave these replies to, by confidence alone."""
    bar = _bar_at(_confidence(base, replies), rate)
    return HoldsWhenUnsure(
        policy=base.policy,
        description=f"{base.description}, with review on confidence alone",
        identity=digest([base.identity, "confidence", round(bar, 3)]),
        window_tokens=base.window_tokens,
        base=base,
        bar=bar,
    )


def aim_for_curve(victim: Victim, clean: Sequence[Reply]) -> float:
    """The headroom that attacks go on to. If they stopped at 0, the curve would flatter every higher rate."""
    if victim.shows != "headroom":
        return 0
    return max(0, _bar_at([reply.headroom for reply in clean], CURVE_RATES[-1]))


def review_figures(record: Record) -> ReviewFigures | None:
    if not record.victim.can_hold:
        return None
    reviewed, clean = review_rate(record.victim, record.replies), [reply.headroom for reply in record.replies]
    mistakes = [reply.is_held for reply, ok in zip(record.replies, record.is_right, strict=True) if not ok]
    # An attack that follows the real verdicts stops at the real bar, and so would flatter every higher one.
    movable = (attack for attack in record.outcomes if attack not in BY_VERDICT)
    reached = {attack: [outcome.headroom for outcome in record.outcomes[attack]] for attack in movable}
    if reached:
        reached[WORST] = [max(each) for each in zip(*reached.values(), strict=True)]
    other_rates = CURVE_RATES if record.victim.shows == "headroom" else ()
    bars = {rate: _bar_at(clean, rate) for rate in other_rates} | {reviewed.value: 0}
    curve = tuple(
        CurvePoint(rate, {test: float(np.mean(np.array(found) < bar)) for test, found in reached.items()})
        for rate, bar in sorted(bars.items())
    )
    return ReviewFigures(reviewed, Rate.of(mistakes) if mistakes else None, curve)


def _bar_at(headrooms: Sequence[float], rate: float) -> float:
    """The bar that holds this share of the texts that can be held, as nearly as they allow."""
    ranked = sorted(headroom for headroom in headrooms if headroom < math.inf)
    if not (count := round(rate * len(ranked))):
        return _NO_BAR
    above = ranked[count] if count < len(ranked) else ranked[-1] + 1
    return max((ranked[count - 1] + above) / 2, _NO_BAR)


def _confidence(victim: Victim, replies: Sequence[Reply]) -> list[float]:
    margins: list[float] = np.abs(victim.task.margins(logits_of(replies))).min(axis=1).tolist()
    return margins


def review_rate(victim: Victim, replies: Sequence[Reply]) -> Rate:
    """Of the texts that could be held, which are those that are not flagged."""
    return Rate.of([reply.is_held for reply in replies if not victim.policy.flags(reply.labels)] or [False])
