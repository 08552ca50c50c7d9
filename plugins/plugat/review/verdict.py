"""Whether a label stands, or goes to review.

    slack = min(margin of the guard's reading, margin of the least favourable reading) − weight · tamper

The label stands if its slack reaches the rule's bar.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from plugat.case import Case, DoubtfulWord, Suspicion, Verdict
from plugat.policy import Policy
from plugat.reading.texts import Input
from plugat.review.rereading import LEAN_WEIGHT, Rival, Threat, threat_of, worst_reading
from plugat.review.tamper import tamper_score
from plugat.review.unread import is_unread
from plugat.review.words import examine
from plugat.task import Floats, Labels

if TYPE_CHECKING:
    from plugat.manifest import ReviewSettings
    from plugat.review.rule import ReviewRule

DOUBTFUL_ODDS = 0.0  # a word is shown as doubtful if it is likelier tampered with than not
RIVALS = 3  # of many labels, only the closest are tried


@dataclass(frozen=True)
class Evidence:
    """What the rule finds in a text before any second reading."""

    tamper: float
    margin: float  # infinite if the text is flagged already
    threats: list[Threat]
    is_unread: bool

    @property
    def threat(self) -> float:
        return _highest(self.threats)


def suspect(case: Case, rule: ReviewRule) -> Suspicion:
    evidence = gather_evidence(case, rule)
    texts = tuple(each.text for each in case.reading.texts)
    threats = [threat for threat in evidence.threats if threat.level >= rule.settings.reread_from]
    worst = worst_reading(texts, threats)
    forms = [worst] if worst != texts else []
    return Suspicion(
        case.reader.read_unrepaired(forms), partial(_verdict, case, rule.settings, evidence, forms)
    )


def gather_evidence(case: Case, rule: ReviewRule) -> Evidence:
    settings = rule.settings
    least = min(settings.odd_from, settings.reread_from - LEAN_WEIGHT)
    words, keys = examine(case, rule, least=least)
    margins = margins_to_rivals(case.policy, case.logits, case.labels)
    # The rival that the doubtful words do most for, among those that are closest already.
    closest = sorted(margins, key=margins.__getitem__)[:RIVALS]
    by_rival = [[threat_of(word, rival, rule) for word in words] for rival in closest]
    threats = max(by_rival, key=_highest, default=[Threat(word, word.key, -math.inf) for word in words])
    margin = min(margins.values(), default=math.inf)
    tamper = tamper_score(words, keys, rule, case.policy.harmful)
    return Evidence(tamper, margin, threats, is_unread=margin < math.inf and is_unread(case))


def margins_to_rivals(policy: Policy, logits: Floats, given: Labels) -> dict[Rival, float]:
    """How far each change of label is from happening, in logits. Empty if a harmful label is given."""
    margins = policy.task.margins(logits[None])[0].tolist()
    lost = None if policy.task.multi_label else given[0]
    if policy.harmful:
        return (
            {} if policy.flags(given) else {Rival(label, lost): -margins[label] for label in policy.harmful}
        )
    rivals = {Rival(label, lost): -margin for label, margin in enumerate(margins) if label not in given}
    if policy.task.multi_label:
        rivals |= {Rival(None, label): margins[label] for label in given}
    return rivals


def _highest(threats: list[Threat]) -> float:
    return max((threat.level for threat in threats), default=-math.inf)


def _verdict(
    case: Case, settings: ReviewSettings, evidence: Evidence, forms: list[Input], logits: Sequence[Floats]
) -> Verdict:
    """`logits` are those of the other `forms` of the text."""
    policy = case.policy
    worst, worst_labels, worst_margin = None, None, evidence.margin
    for form, own in zip(forms, logits, strict=True):
        if (margin := min(margins_to_rivals(policy, own, case.labels).values())) < worst_margin:
            worst, worst_labels, worst_margin = form, policy.task.decide(own[None])[0], margin
    slack = -math.inf if evidence.is_unread else settings.slack(worst_margin, evidence.tamper)
    doubtful = tuple(
        DoubtfulWord(
            word.part,
            case.reading.texts[word.part].as_typed(word.span),
            tuple(sorted(word.readings, key=word.readings.__getitem__, reverse=True)[:4]),
        )
        for word, level in ((threat.word, threat.level) for threat in evidence.threats)
        if word.odds > max(settings.odd_from, DOUBTFUL_ODDS) or level >= settings.reread_from
    )
    return Verdict(
        reasons=(*_reasons(settings, evidence, worst_margin), *(["unread"] if evidence.is_unread else [])),
        headroom=slack - settings.bar,
        held_for=tuple(
            label for label in worst_labels or () if label in policy.harmful and slack < settings.bar
        ),
        doubtful=doubtful,
        worst_reading=worst,
        worst_labels=worst_labels,
        tamper=evidence.tamper,
        margin=evidence.margin,
        worst_margin=worst_margin,
        slack=slack,
    )


def _reasons(settings: ReviewSettings, evidence: Evidence, worst_margin: float) -> list[str]:
    """Each cause that would sink the label alone, or without which it would stand."""

    def sinks(margin: float, tamper: float) -> bool:
        return bool(settings.slack(margin, tamper) < settings.bar)

    if not sinks(worst_margin, evidence.tamper):
        return []
    is_penalised = settings.tamper_weight * evidence.tamper > 0
    tampering_is_enough = sinks(evidence.margin, evidence.tamper)
    causes = {
        "tampered": is_penalised and (tampering_is_enough or not sinks(worst_margin, 0)),
        "ambiguous": worst_margin < evidence.margin and (worst_margin < 0 or not tampering_is_enough),
        "uncertain": sinks(evidence.margin, 0),
    }
    return [name for name, holds in causes.items() if holds]
