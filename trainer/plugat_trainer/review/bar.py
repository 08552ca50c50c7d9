"""The weight of tampering, chosen under attack, and the bar that keeps to the review rate."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plugat.case import Verdict
from plugat.classifier import Classifier
from plugat.example import Example
from plugat.manifest import ReviewSettings
from plugat.plugin import Plugin
from plugat.progress import OnProgress, Progress
from plugat.task import Floats
from plugat_attacks.report.statistics import upper_quantile
from plugat_attacks.search import engine
from plugat_attacks.search.goal import Goal
from plugat_attacks.search.recipes import Recipe as Attack
from plugat_attacks.search.review_aware import review_aware
from plugat_attacks.settings import Settings
from plugat_attacks.victims.served import served
from plugat_attacks.victims.victim import logits_of

TAMPER_WEIGHTS = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6, 8.0)  # in tenths of the usual margin
FIRST_GUESS = 4.0  # the attack searches against this one
QUERIES_FOR_A_TEXT = 110
NEARLY = 0.1  # an attack that comes within this share of the usual margin counts partly as a win
ATTACKED_SHARE = 0.5  # of a text's words
CAUTION = 0.2  # the share of texts that a weight must save, if it is e times the first guess
FLIPPED_SHARE = 0.5  # of the review rate may go to honest texts whose label a second reading changes
SHRINKS = np.linspace(0.05, 0.95, 10)


@dataclass(frozen=True)
class HonestTexts:
    """Those that could be reviewed, each with the number of rows that it stands for."""

    margins: Floats  # of the least favourable reading
    tampers: Floats
    weights: Floats
    unsure_share: float  # of new texts, on top of those here; see `fitting.unsure_share`

    @classmethod
    def of(cls, verdicts: Sequence[Verdict], weights: Floats, unsure_share: float) -> "HonestTexts":
        rows = [row for row, verdict in enumerate(verdicts) if verdict.margin < np.inf]
        margins = [_worst_margin(verdicts[row]) for row in rows]
        return cls(
            np.array(margins), np.array([verdicts[row].tamper for row in rows]), weights[rows], unsure_share
        )

    @property
    def usual_margin(self) -> float:
        return max(float(np.median(self.margins)), 1e-3)

    def bar(self, tamper_weight: float, rate: float) -> float:
        """The slack that a new honest text falls under with probability at most `rate`."""
        rule = ReviewSettings(rate, bar=0, tamper_weight=tamper_weight, odd_from=0, reread_from=0)
        shrunk = [np.where(self.margins > 0, shrink * self.margins, self.margins) for shrink in SHRINKS]
        slack = rule.slack(np.array([self.margins, *shrunk]), self.tampers)
        if not self.unsure_share:
            bar = -upper_quantile(-slack[0], rate, self.weights)
        else:
            shares = [1 - self.unsure_share, *[self.unsure_share / len(SHRINKS)] * len(SHRINKS)]
            # There are no more texts than before, so the allowance for a small sample is made here.
            allowed = rate - (1 - rate) / len(self.margins)
            bar = -upper_quantile(-slack.ravel(), allowed, np.outer(shares, self.weights).ravel())
        # A little lower, so that texts which tie with the one at the bar stand, however their batch rounds.
        return max(bar, -1e6) - 1e-3


def least_threat(threats: Floats, is_flipped: NDArray[np.bool_], weights: Floats, rate: float) -> float:
    """The threat from which texts may be read again, so that few honest labels are changed by it.

    If such texts took up the whole review rate, the bar would have to let changed labels stand.
    """
    return upper_quantile(np.where(is_flipped, threats, -np.inf), FLIPPED_SHARE * rate, weights) + 1e-3


def choose_tamper_weight(
    model: Classifier, plugin: Plugin, examples: Sequence[Example], honest: HonestTexts, progress: OnProgress
) -> float:
    """Attack the rule once, and take the weight under which the fewest texts would have been lost.

    A larger weight punishes tampering more. It also pulls honest odd texts down, and so the bar.
    """
    assert plugin.review is not None
    settings, unit = plugin.review.settings, honest.usual_margin / 10
    guess = FIRST_GUESS * unit
    victim = served(model, with_settings(plugin, tamper_weight=guess, bar=honest.bar(guess, settings.rate)))
    # It goes on past its first win, to find the edits that other weights are weak against.
    aim = honest.usual_margin / 2 - honest.bar(guess, settings.rate)
    limits = Settings(query_budget=QUERIES_FOR_A_TEXT, max_words_changed=ATTACKED_SHARE)
    tries: list[tuple[Floats, Floats, Floats]] = []  # each edit's wrongness, worst margin and tamper score
    for proposal in filter(None, engine.run(victim, examples, Attack(review_aware, lockstep=4), limits, aim)):
        goal = Goal.of(examples[proposal.index].labels, victim.policy, limits)
        verdicts = [reply.verdict for reply in proposal.tried if reply.verdict]
        margins = np.array([_worst_margin(verdict) for verdict in verdicts])
        tampers = np.array([verdict.tamper for verdict in verdicts])
        tries.append((-goal.margin(logits_of(proposal.tried)), margins, tampers))
        progress(Progress("review: choosing the weight of tampering", len(tries) / len(examples)))

    def badness(tenths: float) -> float:
        weight = tenths * unit
        bar = honest.bar(weight, settings.rate)
        slack = dataclasses.replace(settings, tamper_weight=weight).slack
        best = [np.minimum(wrong, slack(margins, tampers) - bar).max() for wrong, margins, tampers in tries]
        lost = np.tanh(np.array(best) / (NEARLY * honest.usual_margin)).sum() / 2
        # The search looked for one weight's weak spots, so a weight far from that one has to win clearly.
        return float(lost + CAUTION * max(len(tries), 1) * np.log(tenths / FIRST_GUESS) ** 2)

    return unit * min(TAMPER_WEIGHTS, key=badness)


def _worst_margin(verdict: Verdict) -> float:
    return -np.inf if "unread" in verdict.reasons else verdict.worst_margin


def with_settings(plugin: Plugin, **changes: float) -> Plugin:
    assert plugin.review is not None
    settings = dataclasses.replace(
        plugin.review.settings, **{name: round(value, 4) for name, value in changes.items()}
    )
    return dataclasses.replace(plugin, review=dataclasses.replace(plugin.review, settings=settings))
