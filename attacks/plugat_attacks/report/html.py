"""The report as one HTML page that needs no script and no network."""

from collections import defaultdict
from dataclasses import asdict
from datetime import UTC, datetime

import jinja2

from plugat_attacks.report import charts, ladder, markup, terminal
from plugat_attacks.report.results import CLEAN, WORST, Evasion, Results

TEXTS_SHOWN = 8  # for each victim and attack; adversarial.jsonl has them all


def render_page(report: Results) -> str:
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
    }
    texts: dict[str, dict[str, list[Evasion]]] = defaultdict(lambda: defaultdict(list))
    for evasion in report.evasions:
        texts[evasion.victim][evasion.attack].append(evasion)
    results = report.victims[report.subject].tests.values()
    return environment.get_template("report.html").render(
        report=report,
        settings=asdict(report.settings),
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
        today=datetime.now(UTC).date(),
        shown=TEXTS_SHOWN,
        differences=markup.differences,
    )
