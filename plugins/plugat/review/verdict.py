"""Whether a label stands, or goes to review.

    slack = min(margin of the guard's reading, margin of the least favourable reading) − weight · tamper

The label stands if its slack reaches the rule's bar.
"""

import math
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from plugat.guard.draft import Span
from plugat.guard.tables import LONGEST_WORD
from plugat.guard.words.speller import Speller
from plugat.plugin.review import ReviewRule
from plugat.reading.texts import Reading, by_text, read_again
from plugat.reading.tokenizer import Tokenizer
from plugat.reading.windows import Window
from plugat.review.rereading import COMPANY, LEAN_WEIGHT, Rival, Threat, rereadings, threat_of
from plugat.review.tamper import tamper_score
from plugat.review.words import examine
from plugat.task import Floats, Task

Labels = tuple[int, ...]
Score = Callable[[Sequence[Window]], Floats]
DOUBTFUL_ODDS = 0.0  # a word is shown as doubtful if it is likelier tampered with than not
RIVALS = 3  # of many labels, only the closest are tried


@dataclass(frozen=True)
class DoubtfulWord:
    part: int  # 0 for the text, 1 for the second text of a pair
    span: Span  # as it was typed
    readings: tuple[str, ...]  # what else it could be, likeliest first


@dataclass(frozen=True)
class Verdict:
    tamper: float = 0.0
    margin: float = math.inf  # of the guard's reading; infinite for a text that is never reviewed
    worst_margin: float = math.inf  # of the least favourable reading, which may be the guard's own
    slack: float = math.inf
    reasons: tuple[str, ...] = ()  # none if the label stands
    doubtful: tuple[DoubtfulWord, ...] = ()
    worst_reading: tuple[str, ...] | None = None  # the text or pair, if it is worse than the guard's
    worst_labels: Labels | None = None  # that it is given
    threat: float = -math.inf  # of its most threatening word, which decides whether it is read again

    @property
    def review(self) -> bool:
        return bool(self.reasons)


@dataclass
class _Case:
    reading: Reading
    rule: ReviewRule
    given: Labels
    tamper: float
    margin: float
    threats: list[Threat]
    is_unread: bool
    others: list[Reading] = field(default_factory=list)


def judge(
    scored: Sequence[tuple[Reading, Floats]],
    tokenizer: Tokenizer,
    score: Score,
    *,
    given: Sequence[Labels] | None = None,
    reread: bool = True,
) -> list[Verdict]:
    """A verdict for each text, under its own plugin's rule. The logits are those of each text's windows.

    `given` stands in for the labels that the logits give. An attack uses it to see how far a wrong label
    is from standing. Without `reread` there is no second reading, which is for fitting.
    """
    pending = PendingVerdicts(scored, tokenizer, score, given=given, reread=reread)
    return pending.verdicts(score(pending.windows) if pending.windows else None)


class PendingVerdicts:
    """`judge` in two steps, for a batcher that scores the second readings' `windows` among other work."""

    def __init__(
        self,
        scored: Sequence[tuple[Reading, Floats]],
        tokenizer: Tokenizer,
        score: Score,
        *,
        given: Sequence[Labels] | None = None,
        reread: bool = True,
    ) -> None:
        rules = [reading.plugin.review if reading.plugin else None for reading, _ in scored]
        unexamined = [
            window
            for (reading, _), rule in zip(scored, rules, strict=True)
            for window in reading.windows[: reading.repaired_windows]
            if rule and window.suspicion is None  # its logits came from somewhere other than `score`
        ]
        if unexamined:
            score(unexamined)
        self.scored = scored
        self._cases = {
            row: _open_case(reading, reading.combine(logits), rule, tokenizer, given[row] if given else None)
            for row, ((reading, logits), rule) in enumerate(zip(scored, rules, strict=True))
            if rule
        }
        for case in self._cases.values() if reread else ():
            texts, least = tuple(each.text for each in case.reading.texts), case.rule.settings.reread_from
            forms = rereadings(texts, case.threats, reread_from=least)
            case.others = read_again(tokenizer, case.reading, forms)
        self._others = [other for case in self._cases.values() for other in case.others]
        self.windows = [window for other in self._others for window in other.windows]

    def verdicts(self, logits: Floats | None) -> list[Verdict]:
        """From the logits of `windows`, or None if there are no such windows."""
        others = () if logits is None else by_text(self._others, logits)
        combined = {other: other.combine(own) for other, own in others}
        cases = (self._cases.get(row) for row in range(len(self.scored)))
        return [_verdict(case, combined) if case else Verdict() for case in cases]


def margins_to_rivals(task: Task, watch: int | None, logits: Floats, given: Labels) -> dict[Rival, float]:
    """How far each change of label is from happening, in logits. Empty if the watched label is given."""
    margins = task.margins(logits[None])[0].tolist()
    if watch is not None:
        lost = None if task.multi_label else given[0]
        return {} if watch in given else {Rival(watch, lost): -margins[watch]}
    if task.multi_label:
        return {
            Rival(None, label) if label in given else Rival(label, None): margin
            if label in given
            else -margin
            for label, margin in enumerate(margins)
        }
    return {Rival(label, given[0]): -margin for label, margin in enumerate(margins) if label != given[0]}


def _open_case(
    reading: Reading, logits: Floats, rule: ReviewRule, tokenizer: Tokenizer, given: Labels | None
) -> _Case:
    assert reading.plugin is not None
    assert reading.plugin.guard is not None
    settings, speller = rule.settings, reading.plugin.guard.speller
    given = reading.task.decide(logits[None])[0] if given is None else given
    least = min(settings.odd_from, settings.reread_from - COMPANY - LEAN_WEIGHT)
    words, keys = examine(reading, rule, least=least)
    margins = margins_to_rivals(reading.task, reading.watch, logits, given)
    # The rival that the doubtful words do most for, among those that are closest already.
    closest = sorted(margins, key=margins.__getitem__)[:RIVALS]
    by_rival = [[threat_of(word, rival, rule, speller) for word in words] for rival in closest]
    threats = max(by_rival, key=_highest, default=[Threat(word, word.key, -math.inf) for word in words])
    tamper = tamper_score(words, keys, rule, reading.watch)
    margin = min(margins.values(), default=math.inf)
    return _Case(
        reading,
        rule,
        given,
        tamper,
        margin,
        threats,
        margin < math.inf and _is_unread(reading, tokenizer, speller),
    )


def _is_unread(reading: Reading, tokenizer: Tokenizer, speller: Speller) -> bool:
    """Whether the guard left part of the text unsearched, or the model was not given it.

    WordPiece makes one unknown token of a word that is very long, or has one character that it lacks. So
    words that are joined by such a character vanish together.
    """
    if any(each.unread for each in reading.texts):
        return True
    if not any((window.ids == tokenizer.unknown).any() for window in reading.windows):
        return False
    letters = speller.tables.alphabet + string.digits
    parts = (
        each.text[start:end]
        for each, tokens in zip(reading.texts, reading.tokens, strict=True)
        for start, end in tokens.spans_of(tokenizer.unknown)
    )
    return any(sum(char in letters for char in part.lower()) > LONGEST_WORD for part in parts)


def _highest(threats: list[Threat]) -> float:
    return max((threat.level for threat in threats), default=-math.inf)


def _verdict(case: _Case, logits_of: dict[Reading, Floats]) -> Verdict:
    reading, settings = case.reading, case.rule.settings
    worst, worst_margin = None, case.margin
    for other in case.others:
        if (
            margin := min(margins_to_rivals(other.task, other.watch, logits_of[other], case.given).values())
        ) < worst_margin:
            worst, worst_margin = other, margin
    penalty = settings.tamper_weight * case.tamper
    slack = -math.inf if case.is_unread else worst_margin - penalty
    causes = {
        "tampered": penalty > 0 and (case.margin - penalty < settings.bar or worst_margin >= settings.bar),
        "ambiguous": worst is not None and (worst_margin < 0 or case.margin - penalty >= settings.bar),
        "uncertain": case.margin < settings.bar,
    }
    reasons = [name for name, holds in causes.items() if holds and worst_margin - penalty < settings.bar]
    doubtful = tuple(
        DoubtfulWord(
            word.part,
            reading.texts[word.part].as_typed(word.span),
            tuple(sorted(word.readings, key=word.readings.__getitem__, reverse=True)[:4]),
        )
        for word, level in ((threat.word, threat.level) for threat in case.threats)
        if word.odds > max(settings.odd_from, DOUBTFUL_ODDS) or level >= settings.reread_from
    )
    return Verdict(
        tamper=case.tamper,
        margin=case.margin,
        worst_margin=worst_margin,
        slack=slack,
        reasons=(*reasons, *["unread"] * case.is_unread),
        doubtful=doubtful,
        worst_reading=tuple(each.text for each in worst.texts) if worst else None,
        worst_labels=reading.task.decide(logits_of[worst][None])[0] if worst else None,
        threat=_highest(case.threats),
    )
