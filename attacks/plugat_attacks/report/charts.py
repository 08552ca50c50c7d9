"""The points of the page's line charts. Positions run from 0 to 1, left to right and bottom to top."""

import math
from dataclasses import dataclass

from plugat_attacks.report.results import Results

TRIES_MARKED = (1, 2, 5, 10, 20, 50, 100)


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    note: str | None = None  # a point with a note is drawn as a dot, and shows the note under the pointer
    is_large: bool = False


@dataclass(frozen=True)
class Chart:
    lines: dict[str, list[Point]]  # by victim
    ticks: dict[str, float]  # each label of the horizontal axis, and its position
    x_title: str
    y_title: str


def success_by_tries(report: Results) -> Chart | None:
    """The tries are on a log scale, since most of the change is in the first few."""
    if report.ladder is None or not (curves := report.ladder.by_tries):
        return None
    most = len(curves[report.subject])

    def point(tries: int, share: float) -> Point:
        note = f"{share:.0%} through by try {tries}" if tries in TRIES_MARKED else None
        return Point(math.log(tries, most), share, note)

    lines = {name: [point(*each) for each in enumerate(shares, 1)] for name, shares in curves.items()}
    ticks = {str(tries): math.log(tries, most) for tries in TRIES_MARKED if tries <= most}
    return Chart(lines, ticks, "Tries for each text", "Texts that get through")


def accuracy_by_review_rate(report: Results) -> dict[str, Chart]:
    """A chart for each test, with the worst case first. There are none if the victim hides its slack."""
    reviews = {name: victim.review for name, victim in report.victims.items() if victim.review}
    if report.subject not in reviews or len(curve := reviews[report.subject].curve) < 2:
        return {}
    highest = math.ceil(100 * max(review.curve[-1].rate for review in reviews.values()) - 1e-9)
    step = 2 * math.ceil(highest / 10)
    widest = step * math.ceil(highest / step)
    ticks = {f"{percent}%": percent / widest for percent in range(0, widest + 1, step)}

    def chart(test: str) -> Chart:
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
        return Chart(lines, ticks, "Honest texts sent to review", "Attacked texts that hold")

    return {test: chart(test) for test in sorted(curve[0].held, key=lambda test: test in report.attacks)}
