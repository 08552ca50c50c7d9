"""The report as one HTML page that needs no script and no network."""

from collections import defaultdict
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import jinja2

from plugat_attacks.catalogue import ATTACKS
from plugat_attacks.report import charts, ladder, markup, terminal
from plugat_attacks.report.results import CLEAN, WORST, Evasion, Results

if TYPE_CHECKING:
    from plugat_attacks.report.filter_report import FilterReport

TEXTS_SHOWN = 8  # for each victim and attack; adversarial.jsonl has them all
EXAMPLES_SHOWN = 4  # of each kind, for a filter


def render_page(report: Results) -> str:
    texts: dict[str, dict[str, list[Evasion]]] = defaultdict(lambda: defaultdict(list))
    for evasion in report.evasions:
        texts[evasion.victim][evasion.attack].append(evasion)
    results = report.victims[report.subject].tests.values()
    return _render(
        "report.html",
        report,
        headline=[test for test in (CLEAN, WORST) if test in report.tests],
        # What still gets through matters most.
        texts={name: texts[name] for name in sorted(texts, key=lambda name: name != report.subject)},
        slices={
            column: sorted({value for result in results for value in result.by_column[column]})
            for column in report.settings.slice_by
        },
        question=ladder.question(report),
        summary=ladder.summary(report) if report.ladder else [],
        tries_chart=charts.success_by_tries(report),
        review_charts=charts.accuracy_by_review_rate(report),
        colours={name: f"v{number % 8}" for number, name in enumerate(report.victims)},
        left_out=terminal.left_out_of_curves(report),
        goal=terminal.goal(report),
        shown=TEXTS_SHOWN,
    )


def render_filter_page(report: "FilterReport") -> str:
    passed: dict[str, list[Evasion]] = defaultdict(list)
    for evasion in report.evasions:
        if evasion.victim == report.subject:
            passed[ATTACKS[evasion.attack].family if evasion.attack in ATTACKS else "as they are"].append(
                evasion
            )
    alarms = [alarm for alarm in report.false_alarms if alarm.victim == report.subject]
    stopped = {
        "flagged": [alarm for alarm in alarms if not alarm.is_held],
        "held": [alarm for alarm in alarms if alarm.is_held],
    }
    return _render("filter.html", report, passed=passed, stopped=stopped, shown=EXAMPLES_SHOWN)


def _render(template: str, report: "Results | FilterReport", **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("plugat_attacks.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": lambda share: f"{100 * share:.1f}",
        "title_of": lambda test: terminal.TITLES.get(test, test),
        "visible": markup.visible,
        "spelled_out": markup.spelled_out,
        "differences": markup.differences,
    }
    return environment.get_template(template).render(
        report=report, settings=asdict(report.settings), today=datetime.now(UTC).date(), **values
    )
