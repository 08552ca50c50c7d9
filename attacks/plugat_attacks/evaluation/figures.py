"""From one victim's answers and outcomes to its figures."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from plugat.example import Example
from plugat.task import Floats, Labels, Task
from plugat_attacks.evaluation.record import Record
from plugat_attacks.evaluation.review import review_figures
from plugat_attacks.report.results import CLEAN, UNATTACKED, WORST, Detection, Result, VictimReport
from plugat_attacks.report.statistics import Calibration, Difference, Rate, upper_quantile
from plugat_attacks.search.goal import Marks, marks
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import logits_of

MAX_SLICES = 20
COLLAPSED_SHARE = 0.95


def summarise(record: Record, baseline: Record, settings: Settings, *, guessed: bool) -> VictimReport:
    """`guessed` says that some rows had no label, and took the baseline's answer as theirs."""
    task, answers = record.victim.task, [reply.labels for reply in record.replies]
    tests, by_baseline = {}, _passed(baseline)
    for test, passed in _passed(record).items():
        examples = record.clean if test == CLEAN else record.attacked
        classes = [[task.labels[label] for label in example.labels or ()] for example in examples]
        by_class = _by_group(passed, classes)
        tests[test] = Result(
            accuracy=Rate.of(passed),
            difference=None if record is baseline else Difference.of(by_baseline[test], passed),
            by_class={label: by_class[label] for label in task.labels if label in by_class},
            by_column={
                column: _by_group(passed, [[name] for name in slice_names(examples, column)])
                for column in settings.slice_by
            },
            effort=record.effort(test, settings.query_budget) if test in record.outcomes else None,
        )
    logits = None if record.victim.shows == "verdicts" else logits_of(record.replies)
    truth, given = marks([e.labels or () for e in record.clean], task), marks(answers, task)
    return VictimReport(
        description=record.victim.description,
        thresholds={task.labels[label]: threshold for label, threshold in task.thresholds.items()},
        tests=tests,
        detection=_detection(task, logits, truth, given, settings.fpr),
        calibration=None if logits is None else _calibration(task, logits, truth, given),
        # A constant model agrees perfectly with labels that it made itself.
        collapsed=_collapsed(answers, record.clean) or (guessed and len(set(answers)) == 1),
        review=review_figures(record),
    )


def threshold_at_fpr(negative_log_odds: Floats, fpr: float, weights: Floats | None = None) -> float:
    """The score that a new negative reaches with probability at most `fpr`, judging by these negatives."""
    # The margin keeps the text at the quantile below the threshold, however its batch rounds.
    odds = np.clip(upper_quantile(negative_log_odds, fpr, weights) + 1e-3, -30, 30)
    return float(1 / (1 + np.exp(-odds)))


def _passed(record: Record) -> dict[str, list[bool]]:
    """For each test, the texts that the victim got right. Under attack, being reviewed counts as right."""
    attacks = list(record.outcomes)
    tests = {UNATTACKED: [], **{attack: [attack] for attack in attacks}, WORST: attacks} if attacks else {}
    return {CLEAN: record.is_right} | {
        test: [not lost for lost in record.lost_to(own)] for test, own in tests.items()
    }


def _by_group(passed: Sequence[bool], groups: Sequence[Sequence[str]]) -> dict[str, Rate]:
    members = defaultdict(list)
    for flag, names in zip(passed, groups, strict=True):
        for name in names:
            members[name].append(flag)
    return {name: Rate.of(members[name]) for name in sorted(members)}


def slice_names(examples: Sequence[Example], column: str) -> list[str]:
    """Each example's value in a column. The rarest values share one name."""
    values = [example.columns.get(column) or "(empty)" for example in examples]
    common = dict(Counter(values).most_common(MAX_SLICES))
    return [value if value in common else "(other)" for value in values]


def _detection(
    task: Task, logits: Floats | None, truth: Marks, given: Marks, fpr: float
) -> dict[str, Detection]:
    found, log_odds = {}, None if logits is None else task.log_odds(logits)
    for at, (label, real, said) in enumerate(zip(task.labels, truth.T, given.T, strict=True)):
        if real.any() and not real.all():
            recall = threshold = None
            if log_odds is not None:
                recall = Rate.of(log_odds[real, at] > upper_quantile(log_odds[~real, at], fpr))
                threshold = threshold_at_fpr(log_odds[~real, at], fpr)
            found[label] = Detection(Rate.of(said[real]), Rate.of(said[~real]), recall, threshold)
    return found


def _calibration(task: Task, logits: Floats, truth: Marks, given: Marks) -> Calibration:
    """Of each answer given; a multi-label head gives a yes or a no for every label."""
    scores = task.scores(logits)
    if task.multi_label:
        return Calibration.of(np.where(given, scores, 1 - scores).ravel(), (given == truth).ravel())
    return Calibration.of(scores[given], truth[given])


def _collapsed(answers: Sequence[Labels], clean: Sequence[Example]) -> bool:
    """One answer for nearly all texts, though the labels differ."""
    [(commonest, _)] = Counter(answers).most_common(1)
    same = [given == commonest for given in answers]
    others = [flag for flag, e in zip(same, clean, strict=True) if set(e.labels or ()) != set(commonest)]
    enough = len(others) >= min(5, max(1, len(same) // 4))  # a miss or two on a rare class shows nothing
    return enough and fmean(same) >= COLLAPSED_SHARE and fmean(others) >= 0.9
