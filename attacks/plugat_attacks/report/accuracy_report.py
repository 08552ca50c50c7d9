"""The report of accuracy: its figures, and the words and tables that it makes of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from plugat_attacks.catalogue import BY_VERDICT
from plugat_attacks.report.charts import charts
from plugat_attacks.report.output import BaseReport
from plugat_attacks.report.page import Page, Row, Table
from plugat_attacks.report.results import (
    CLEAN,
    CURVE_RATES,
    TITLES,
    WORST,
    AttackNotes,
    Effort,
    Evasion,
    Ladder,
    ReviewFigures,
    VictimReport,
)
from plugat_attacks.report.statistics import Difference, Rate

# The rungs that get a sentence. So does the highest that was measured.
_SUMMED_UP = ("one-try", "100-tries")
_SEEN = {"yes": "seen", "partly": "partly seen"}


@dataclass(frozen=True, kw_only=True)
class Report(BaseReport):
    labels: tuple[str, ...]
    victims: Mapping[str, VictimReport]  # the first is the baseline
    attacks: Mapping[str, AttackNotes]
    repairs: Mapping[str, Rate]  # the clean texts that each of the guard's repairs touches
    ladder: Ladder | None  # None if nothing was attacked

    @property
    def tests(self) -> tuple[str, ...]:
        return tuple(self.victims[self.subject].tests)

    @property
    def reviews(self) -> dict[str, ReviewFigures]:
        return {name: victim.review for name, victim in self.victims.items() if victim.review}

    def accuracy(self, victim: str, test: str = CLEAN) -> float:
        """For instance `accuracy("plugin", "deepwordbug")`."""
        return self.victims[victim].tests[test].accuracy.value

    def passes(self, minimum: float) -> bool:
        """Whether the subject's worst-case accuracy reaches a share, and not by collapse."""
        worst = self.accuracy(self.subject, WORST if self.attacks else CLEAN)
        return worst >= minimum - 1e-9 and not self.victims[self.subject].collapsed

    def page(self) -> Page:
        passed: dict[str, list[Evasion]] = defaultdict(list)
        for evasion in sorted(self.evasions, key=lambda each: each.victim != self.subject):
            passed[f"Texts that get past {evasion.victim}: {evasion.attack}"].append(evasion)
        tables = [*_ladder(self), _accuracy(self), *_changes(self), _effort(self), _review(self)]
        more_tables = [_detection(self), *_breakdowns(self), _repairs(self)]
        return Page(
            title="Robustness report",
            heading=f"{self.plugin_name or self.subject}: {self.victims[self.subject].description}",
            summary=list(_summary(self, self.ladder)) if self.ladder else [],
            tables=[table for table in tables if table.rows],
            charts=charts(self),
            more_tables=[table for table in more_tables if table.rows],
            passed=passed,
            examples_shown=8,
        )


def _summary(report: Report, ladder: Ladder) -> Iterator[str]:
    """What the subject lets through, beside the baseline, and what its review costs."""
    subject, baseline = report.victims[report.subject], next(iter(ladder.victims))
    if subject.collapsed:
        return
    measured = [rung for rung in ladder.rungs[1:] if rung.through]
    for rung in (each for each in measured if each.name in _SUMMED_UP or each is measured[-1]):
        through = {name: round(100 * rate.value) for name, rate in rung.through.items()}
        beside = f" The {ladder.victims[baseline]} lets {through[baseline]} through."
        yield (
            f"If the attacker has {rung.title[0].lower()}{rung.title[1:]}, the "
            f"{ladder.victims[report.subject]} lets {through[report.subject]} of every 100 {_texts(report)} "
            f"through.{beside if baseline != report.subject else ''}"
        )
    if subject.review:
        yield f"The price is that {subject.review.reviewed.value:.1%} of honest texts go to review."


def _ladder(report: Report) -> Iterator[Table]:
    if (ladder := report.ladder) is None:
        return
    target = report.settings.to_label
    outcome = f"pass as {target}" if target else "get the wrong label"
    unseen = " without being sent to review" if report.subject in report.reviews else ""
    rows = tuple(
        Row(
            rung.title,
            _rates(map(rung.through.get, ladder.victims)),
            rung.about,
            f"add {rung.needs}" if rung.needs else "",
        )
        for rung in ladder.rungs
    )
    title = f"Of 100 {_texts(report)}, how many {outcome}{unseen}"
    yield Table(title, tuple(ladder.victims.values()), rows, "Each row says what the attacker has.")


def _accuracy(report: Report) -> Table:
    rows = []
    for test, own in report.victims[report.subject].tests.items():
        cells = _rates(victim.tests[test].accuracy for victim in report.victims.values())
        if notes := report.attacks.get(test):
            rows.append(Row(test, cells, notes.about, _SEEN.get(notes.seen or "", "")))
        else:
            classes = [f"{rate.total} {label}" for label, rate in own.by_class.items()]
            mix = ", ".join(classes) if len(classes) <= 10 else ""
            rows.append(Row(f"{TITLES[test]} ({own.accuracy.total} texts)", cells, mix))
    note = "The 95% intervals are in brackets. The mix of classes may not be your traffic's."
    if report.attacks:
        source, target = report.settings.from_label, report.settings.to_label
        note += f" Attacks go from {source or 'any label'} to {target or 'any wrong answer'}."
    if any(row.caveat for row in rows):
        note += " “Seen” means that the plugin was built against that kind of edit."
    return Table("Accuracy in %", tuple(report.victims), tuple(rows), note)


def _changes(report: Report) -> Iterator[Table]:
    def cell(change: Difference | None) -> str:
        assert change is not None
        return f"{100 * change.value:+.1f} ({100 * change.low:+.0f} to {100 * change.high:+.0f})"

    baseline, *others = report.victims
    if others:
        rows = tuple(
            Row(TITLES.get(test, test), tuple(cell(report.victims[n].tests[test].difference) for n in others))
            for test in report.tests
        )
        yield Table(f"The change from {baseline}, in points", tuple(others), rows)


def _effort(report: Report) -> Table:
    def cell(spent: Effort | None) -> str:
        assert spent is not None
        figures = (spent.queries, ".0f"), (spent.words_changed, ".0%"), (spent.similarity, ".2f")
        return " / ".join(_number(*each) for each in figures)

    rows = tuple(
        Row(attack, tuple(cell(victim.tests[attack].effort) for victim in report.victims.values()))
        for attack in report.attacks
    )
    stand_ins = dict.fromkeys(each for notes in report.attacks.values() for each in notes.stand_ins)
    note = f"With these stand-ins, a figure cannot be compared with a published one: {'; '.join(stand_ins)}."
    title = "Each attack's mean queries / words changed / similarity to the original"
    return Table(title, tuple(report.victims), rows, note if stand_ins else "")


def _review(report: Report) -> Table:
    """A text that is sent to review counts as held, so each such figure stands beside its cost."""
    reviews = report.reviews.values()
    rows = [
        Row("Clean texts reviewed", _rates(review.reviewed for review in reviews)),
        Row("Its mistakes on them that are reviewed", _rates(review.mistakes_caught for review in reviews)),
    ]
    curves = [{point.rate: point.held.get(WORST) for point in review.curve} for review in reviews]
    left_out = " and ".join(attack for attack in report.attacks if attack in BY_VERDICT)
    for rate in CURVE_RATES:
        worst = [curve.get(rate) for curve in curves]
        if None not in worst:
            cells = tuple(f"{100 * (each or 0):.1f}" for each in worst)
            rows.append(Row(f"Worst per text, with {rate:.0%} reviewed", cells))
    note = "Under attack, a text that is sent to review counts as held. So compare victims at the same rate."
    if any(name.endswith("+confidence") for name in report.victims):
        note += " “+confidence” has no plugin, and sends the texts that the model is least sure of."
    if len(rows) > 2:
        note += " The searches aimed at the highest rate, so an attacker may do better at the lowest."
        note += f" The other rates leave out {left_out}." if left_out else ""
    return Table("Review, in %", tuple(report.reviews), tuple(rows) if reviews else (), note)


def _detection(report: Report) -> Table:
    rows, at_rate = [], f"{100 * report.settings.fpr:g}% false alarms"
    for label in report.victims[report.subject].detection:
        found = [victim.detection[label] for victim in report.victims.values()]
        rows += [
            Row(f"{label}: recall", _rates(each.recall for each in found)),
            Row(f"{label}: false alarms", _rates(each.false_alarms for each in found)),
            Row(f"{label}: recall at {at_rate}", _rates(each.recall_at_fpr for each in found)),
            Row(f"{label}: the threshold for that", tuple(_number(e.threshold_at_fpr, ".6g") for e in found)),
        ]
    errors = (victim.calibration.error if victim.calibration else None for victim in report.victims.values())
    rows.append(Row("Calibration error", tuple(_number(error, ".1%") for error in errors)))
    return Table("Recall and false alarms on clean text, in %", tuple(report.victims), tuple(rows))


def _breakdowns(report: Report) -> Iterator[Table]:
    def groups(victim: str, test: str, column: str | None) -> Mapping[str, Rate]:
        result = report.victims[victim].tests[test]
        return result.by_class if column is None else result.by_column[column]

    for column in (None, *report.settings.slice_by):
        rows = tuple(
            Row(
                f"{TITLES.get(test, test)}: {group} ({rate.total} texts)",
                _rates(groups(victim, test, column)[group] for victim in report.victims),
            )
            for test in report.tests
            for group, rate in groups(report.subject, test, column).items()
        )
        yield Table(f"Accuracy by {column or 'class'}, in %", tuple(report.victims), rows)


def _repairs(report: Report) -> Table:
    rows = tuple(Row(name, _rates([share])) for name, share in report.repairs.items())
    return Table("Clean texts that the guard changes, in %", (report.subject,), rows)


def _rates(rates: Iterable[Rate | None]) -> tuple[str, ...]:
    return tuple(f"{100 * r.value:.1f} ({100 * r.low:.0f}–{100 * r.high:.0f})" if r else "–" for r in rates)


def _number(value: float | None, style: str) -> str:
    return "–" if value is None else format(value, style)


def _texts(report: Report) -> str:
    return f"{report.settings.from_label} texts" if report.settings.from_label else "texts"
