"""The line charts of a report of accuracy."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from plugat_attacks.report.page import Chart, Point
from plugat_attacks.report.results import TITLES

if TYPE_CHECKING:
    from plugat_attacks.report.accuracy_report import Report

TRIES_MARKED = (1, 2, 5, 10, 20, 50, 100)


def charts(report: "Report") -> list[Chart]:
    return [*_success_by_tries(report), *_accuracy_by_review_rate(report), *_calibration(report)]


def _success_by_tries(report: "Report") -> Iterator[Chart]:
    """The tries are on a log scale, since most of the change is in the first few."""
    if report.ladder is None or not (curves := report.ladder.by_tries):
        return
    most = len(curves[report.subject])

    def point(tries: int, share: float) -> Point:
        note = f"{share:.0%} through by try {tries}" if tries in TRIES_MARKED else None
        return Point(math.log(tries, most), share, note)

    lines = {name: [point(*each) for each in enumerate(shares, 1)] for name, shares in curves.items()}
    ticks = {str(tries): math.log(tries, most) for tries in TRIES_MARKED if tries <= most}
    title = "Success against the number of tries"
    yield Chart(title, lines, ticks, "Tries for each text", "Texts that get through")


def _accuracy_by_review_rate(report: "Report") -> Iterator[Chart]:
    """A chart for each test, with the worst case first. There are none if the victim hides its headroom."""
    reviews = report.reviews
    if report.subject not in reviews or len(curve := reviews[report.subject].curve) < 2:
        return
    highest = math.ceil(100 * max(review.curve[-1].rate for review in reviews.values()) - 1e-9)
    step = 2 * math.ceil(highest / 10)
    widest = step * math.ceil(highest / step)
    ticks = {f"{percent}%": percent / widest for percent in range(0, widest + 1, step)}
    for test in sorted(curve[0].held, key=lambda test: test in report.attacks):
        lines = {
            name: [
                Point(
                    100 * each.rate / widest,
                    each.held[test],
                    f"{each.held[test]:.0%} held with {each.rate:.1%} reviewed",
                    is_large=each.rate == review.reviewed.value,
                )
                for each in review.curve
            ]
            for name, review in reviews.items()
        }
        title = f"Accuracy against review rate: {TITLES.get(test, test)}. A large dot is a victim's own rate."
        yield Chart(title, lines, ticks, "Honest texts sent to review", "Attacked texts that hold")


def _calibration(report: "Report") -> Iterator[Chart]:
    lines = {
        name: [Point(each.confidence, each.accuracy, f"{each.total} answers") for each in found.bins]
        for name, victim in report.victims.items()
        if (found := victim.calibration)
    }
    if lines:
        ticks = {f"{percent}%": percent / 100 for percent in range(0, 101, 25)}
        yield Chart("Calibration on clean text", lines, ticks, "Confidence", "Accuracy")
