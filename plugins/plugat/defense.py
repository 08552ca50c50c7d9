"""The one path for a text. The library, the service, attacks and training all drive `defend`.

text → guard → windows → model → labels → each part's suspicion → model again → held?

With an early exit, the parts are asked first. A text that none suspects may stop after a few layers.
"""

import functools
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Generic, TypeVar

import numpy as np

from plugat.case import CLEAR, Case, HarmfulSpan, Suspecting, Suspicion, Verdict
from plugat.policy import Policy
from plugat.prediction import Prediction
from plugat.reading.texts import Input, Reader, Reading
from plugat.reading.windows import Scored, Window
from plugat.task import Floats, Labels

T = TypeVar("T")
# It yields windows, and is sent what the model makes of them. So whoever drives it chooses the batches.
Steps = Generator[list[Window], Sequence[Scored], list[T]]
Score = Callable[[Sequence[Window]], Sequence[Scored]]


@dataclass(frozen=True, eq=False)
class Decision:
    """The answer for a text, with its evidence, so that nothing has to be run again to explain it."""

    prediction: Prediction
    verdict: Verdict
    case: Case

    @property
    def explanation(self) -> str | None:
        """Why a filter holds the text, in one sentence for a moderator."""
        verdict, texts, labels = self.verdict, self.case.reading.texts, self.case.policy.task.labels
        if verdict.worst_score is not None:
            word = verdict.doubtful[0]
            typed, gives = texts[word.part].typed[slice(*word.span)], labels[verdict.held_for[0]]
            score = f"{gives} {verdict.worst_score:.2f}"
            return f"“{typed}” may be “{word.readings[0]}”, and then the model gives {score}."
        if verdict.review and verdict.spans:
            span = max(verdict.spans, key=lambda each: each.score)
            typed = texts[span.part].typed[slice(*span.span)]
            return (
                f"“{typed}” is suspect. Read alone, the model gives it {labels[span.label]} {span.score:.2f}."
            )
        return "Part of the text could not be read." if "unread" in verdict.reasons else None


def defend(
    inputs: Sequence[Input],
    reader: Reader,
    policy: Policy,
    *,
    assume: Callable[[int, Case], Case] | None = None,
) -> Steps[Decision]:
    """Decide on texts, under the reader's plugin.

    `assume` is for attacks. It gives the case that the parts judge in place of each text's own, which shows
    whether a wrong label would be held.
    """
    readings = _read(inputs, reader, policy)
    early = _suspect_before_the_model(readings, reader, policy)
    may_stop = {reading for reading, own in early.items() if all(map(_finds_nothing, own.values()))}
    cases = yield from _cases(readings, reader, policy, may_stop=may_stop)
    judged = [assume(row, case) for row, case in enumerate(cases)] if assume else cases
    suspicions = [
        _suspect(case, {} if policy.flags(case.labels) else early.get(case.reading, {})) for case in judged
    ]

    others = [reading for own in suspicions for suspicion in own for reading in suspicion.readings]
    logits = iter((yield from score_readings(others, policy)))
    findings = [
        [each.verdict(list(islice(logits, len(each.readings)))) for each in own] for own in suspicions
    ]
    verdicts = [functools.reduce(Verdict.joined, own) if own else CLEAR for own in findings]
    return _decisions(cases, verdicts, policy)


def read_once(inputs: Sequence[Input], reader: Reader, policy: Policy) -> Steps[Case]:
    """The first half of `defend`, which is all that the labels and scores depend on. No text stops early."""
    return (yield from _cases(_read(inputs, reader, policy), reader, policy))


def score_readings(readings: Sequence[Reading], policy: Policy) -> Steps[Floats]:
    """The logits of each reading."""
    scored = yield from _score([reading.windows for reading in readings])
    return [_combine(own, policy) for own in scored]


class Lockstep(Generic[T]):
    """Drives several generators at once, so that their windows can share batches."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Steps[T], list[Window], list[T]]] = []
        self._results: list[list[T]] = []

    def start(self, steps: Steps[T]) -> None:
        """Run it as far as its first windows."""
        self._results.append([])
        self._advance(steps, None, self._results[-1])

    @property
    def windows(self) -> list[Window]:
        """Those that are waited for. None are left when all the generators have ended."""
        return [window for _, own, _ in self._waiting for window in own]

    def send(self, scored: Iterable[Scored]) -> None:
        """Give what the model made of `windows`."""
        waiting, self._waiting, answers = self._waiting, [], iter(scored)
        for steps, windows, results in waiting:
            self._advance(steps, list(islice(answers, len(windows))), results)

    @property
    def results(self) -> list[T]:
        """Those of all the generators, in the order in which they were started."""
        return [result for own in self._results for result in own]

    def _advance(self, steps: Steps[T], scored: list[Scored] | None, results: list[T]) -> None:
        try:
            self._waiting.append((steps, next(steps) if scored is None else steps.send(scored), results))
        except StopIteration as end:
            results += end.value


def drive(generators: Iterable[Steps[T]], score: Score) -> list[T]:
    """Run the generators to their ends."""
    lockstep = Lockstep[T]()
    for steps in generators:
        lockstep.start(steps)
    while windows := lockstep.windows:
        lockstep.send(score(windows))
    return lockstep.results


def _read(inputs: Sequence[Input], reader: Reader, policy: Policy) -> list[Reading]:
    # A repair can erase evidence, so a filter also reads each text as it came.
    return reader.read(inputs, also_as_typed=bool(policy.harmful))


def _suspecting_parts(reader: Reader) -> list[Suspecting]:
    return list(reader.plugin.suspecting.values()) if reader.plugin else []


def _suspect(case: Case, known: dict[Suspecting, Suspicion]) -> list[Suspicion]:
    return [known.get(part) or part.suspect(case) for part in _suspecting_parts(case.reader)]


def _suspect_before_the_model(
    readings: Sequence[Reading], reader: Reader, policy: Policy
) -> dict[Reading, dict[Suspecting, Suspicion]]:
    """What the parts make of each text that could stop early, supposing that it is not flagged.

    That work is lost if it is flagged. So once one part suspects a text, the others wait for the model.
    """
    early_exit = reader.plugin.early_exit if reader.plugin else None
    if early_exit is None or not early_exit.suits(policy):
        return {}
    [labels] = policy.task.decide(early_exit.logits[None])
    found: dict[Reading, dict[Suspecting, Suspicion]] = {}
    for reading in filter(_is_plain, readings):
        case = Case(reading, (), early_exit.logits, labels, policy, reader)
        found[reading] = own = {}
        for part in reversed(_suspecting_parts(reader)):  # the span rule is last, and the cheapest
            own[part] = part.suspect(case)
            if not _finds_nothing(own[part]):
                break
    return found


def _is_plain(reading: Reading) -> bool:
    """If an odd text could stop, an attacker would need to fool only the exit.

    Nor can a text of several windows: if one of them went on, the others would have to be read again.
    Nor can one that is mostly repeats. A run of one kind word calms the first layers more than the last.
    """
    if len(reading.windows) > 1 or any(text.doubts or text.repairs or text.unread for text in reading.texts):
        return False
    tokens = reading.windows[0].ids.tolist()
    return 2 * len(set(tokens)) > len(tokens)


def _finds_nothing(suspicion: Suspicion) -> bool:
    return not suspicion.readings and not suspicion.verdict([]).review


def _cases(
    readings: Sequence[Reading], reader: Reader, policy: Policy, *, may_stop: Collection[Reading] = ()
) -> Steps[Case]:
    windows = [
        [replace(window, may_stop=True) for window in each.windows] if each in may_stop else each.windows
        for each in readings
    ]
    scored = yield from _score(windows)
    logits = [_combine(own, policy) for own in scored]
    labels: list[Labels] = policy.task.decide(np.stack(logits)) if logits else []
    return [Case(*each, policy, reader) for each in zip(readings, scored, logits, labels, strict=True)]


def _score(texts: Sequence[list[Window]]) -> Steps[list[Scored]]:
    """Each text's own scored windows."""
    if not texts:
        return []
    scored = iter((yield [window for windows in texts for window in windows]))
    return [list(islice(scored, len(windows))) for windows in texts]


def _combine(scored: Sequence[Scored], policy: Policy) -> Floats:
    """A text's logits, from its windows'. Where no label is harmful, they are the mean."""
    if len(scored) == 1:
        return scored[0].logits
    logits = np.stack([each.logits for each in scored])
    return policy.worst_of(logits) if policy.harmful else logits.mean(axis=0)


def _decisions(cases: list[Case], verdicts: list[Verdict], policy: Policy) -> list[Decision]:
    if not cases:
        return []
    task, logits = policy.task, np.stack([case.logits for case in cases])
    nearest, scores = task.margins(logits).argmax(axis=1).tolist(), task.scores(logits).tolist()
    decisions = []
    for case, verdict, best, own in zip(cases, verdicts, nearest, scores, strict=True):
        prediction = Prediction(
            label=task.labels[best] if case.labels else None,
            score=own[best],
            scores=dict(zip(task.labels, own, strict=True)),
            logits=case.logits.tolist(),
            labels=[task.labels[label] for label in case.labels],
            windows=len(case.scored),
            repairs=list(case.reading.repairs),
            truncated=case.reading.truncated,
            review=verdict.review,
            tamper=round(verdict.tamper, 3),
            reasons=list(verdict.reasons),
            held_for=[task.labels[label] for label in verdict.held_for],
            spans=[_shown(span, task.labels) for span in verdict.spans],
            stopped_early=case.stopped_early,
        )
        decisions.append(Decision(prediction, verdict, case))
    return decisions


def _shown(span: HarmfulSpan, labels: Sequence[str]) -> dict[str, object]:
    shown = {"start": span.span[0], "end": span.span[1], "label": labels[span.label], "score": span.score}
    return shown | {"field": "text_pair"} if span.part else shown
