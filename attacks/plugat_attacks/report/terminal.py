"""The report as plain text, for a terminal or a log."""

import textwrap
from collections.abc import Sequence

from plugat_attacks.catalogue import BY_VERDICT
from plugat_attacks.report import ladder
from plugat_attacks.report.charts import TRIES_MARKED
from plugat_attacks.report.markup import visible
from plugat_attacks.report.results import CLEAN, CURVE_RATES, UNATTACKED, WORST, Result, Results
from plugat_attacks.report.statistics import Difference, Rate

TITLES = {CLEAN: "clean", UNATTACKED: "before attack", WORST: "worst per text"}
MAX_LABELS = 4  # more are left to the page
WIDTH = 110
BARS = "▁▂▃▄▅▆▇█"


def rate(value: Rate | None) -> str:
    if value is None:
        return "–"
    return f"{100 * value.value:.1f} ({100 * value.low:.0f}–{100 * value.high:.0f})"


def change(value: Difference) -> str:
    return f"{100 * value.value:+.1f} ({100 * value.low:+.0f} to {100 * value.high:+.0f})"


def goal(report: Results) -> str:
    source, target = report.settings.from_label, report.settings.to_label
    return f"Attacks go from {source or 'any label'} to {target or 'any wrong answer'}."


def render_table(report: Results) -> str:
    first, *_ = report.victims
    main = list(dict.fromkeys([first, report.subject]))
    heading = "Accuracy in %, with 95% intervals." + f" {visible(goal(report))}" * bool(report.attacks)
    blocks = [*_ladder(report), heading, _side_by_side(report, main)]
    if len(report.victims) > len(main):
        rows = [
            [TITLES.get(test, test), *(f"{100 * report.accuracy(name, test):.1f}" for name in report.victims)]
            for test in report.tests
        ]
        blocks.append(aligned([["", *report.victims], *rows]))
    if any(victim.review for victim in report.victims.values()):
        blocks.append(_review(report))
    if 0 < len(report.victims[first].detection) <= MAX_LABELS:
        blocks.append(_by_label(report))
    notes = _notes(report) + [f"Warning: {warning}" for warning in report.warnings]
    blocks.append("\n".join(textwrap.fill(visible(note), WIDTH, subsequent_indent="  ") for note in notes))
    return "\n\n".join(filter(None, blocks))


def _ladder(report: Results) -> list[str]:
    if (found := report.ladder) is None:
        return []
    rows = [["The attacker has", *found.victims.values(), ""]]
    for rung in found.rungs:
        cells = [f"{100 * rung.through[name].value:.0f}" if rung.through else "–" for name in found.victims]
        rows.append([rung.title, *cells, f"add {rung.needs}" if rung.needs else ""])
    blocks = [f"{visible(ladder.question(report))}\n{aligned(rows)}"]
    if found.by_tries:
        marked = [tries for tries in TRIES_MARKED if tries <= len(found.by_tries[report.subject])]
        rows = [["Through by try", *map(str, marked)]]
        for name, shares in found.by_tries.items():
            rows.append([found.victims[name], *(_bar(shares[tries - 1]) for tries in marked)])
        blocks.append(aligned(rows))
    return [*blocks, "\n".join(textwrap.fill(visible(line), WIDTH) for line in ladder.summary(report))]


def _bar(share: float) -> str:
    return f"{BARS[round(share * (len(BARS) - 1))] * 3}{100 * share:4.0f}"


def _side_by_side(report: Results, names: Sequence[str]) -> str:
    seen = any(notes.seen for notes in report.attacks.values())
    header = ["", "texts", *names, *["change"] * (len(names) - 1)]
    header += ["queries", "words %"] * bool(report.attacks) + ["seen"] * seen
    rows = [header]
    for test in report.tests:
        results = [report.victims[name].tests[test] for name in names]
        row = [TITLES.get(test, test), str(results[0].accuracy.total), *(rate(r.accuracy) for r in results)]
        row += [change(result.difference) for result in results if result.difference]
        if test in report.attacks:
            row += [_spent(results, "queries", 1), _spent(results, "words_changed", 100)]
            row += [report.attacks[test].seen or ""] * seen
        rows.append(row + [""] * (len(header) - len(row)))
    return aligned(rows)


def _spent(results: Sequence[Result], figure: str, scale: int) -> str:
    values = [getattr(result.effort, figure) for result in results]
    return " / ".join("–" if value is None else f"{scale * value:.0f}" for value in values)


def _review(report: Results) -> str:
    """A text that is sent to review counts as held, so each such figure stands beside its cost."""
    reviews = {name: victim.review for name, victim in report.victims.items() if victim.review}
    rates = [each for each in CURVE_RATES if all(each in {p.rate for p in r.curve} for r in reviews.values())]
    rates = rates if all(review.curve[0].held for review in reviews.values()) else []
    rows = [["", "clean texts reviewed", *(f"at {each:.0%}" for each in rates)]]
    for name, review in reviews.items():
        held = {point.rate: point.held for point in review.curve}
        rows.append([name, rate(review.reviewed), *(f"{100 * held[each][WORST]:.1f}" for each in rates)])
    heading = "Under attack, a text that is sent to review counts as held."
    if rates:
        heading += f"\nThe worst case at other review rates{left_out_of_curves(report)}:"
    return f"{heading}\n{aligned(rows)}"


def left_out_of_curves(report: Results) -> str:
    names = [attack for attack in report.attacks if attack in BY_VERDICT]
    return f", leaving out {' and '.join(names)}" if names else ""


def _by_label(report: Results) -> str:
    header = ["", "", "recall", "false alarms", f"recall at {100 * report.settings.fpr:g}% FPR"]
    rows = [header + [TITLES[WORST]] * bool(report.attacks)]
    for label in next(iter(report.victims.values())).detection:
        for number, (name, victim) in enumerate(report.victims.items()):
            found = victim.detection[label]
            row = [
                "" if number else label,
                name,
                *map(rate, (found.recall, found.false_alarms, found.recall_at_fpr)),
            ]
            if report.attacks:
                worst = victim.tests[WORST].by_class.get(label)
                row.append(rate(worst))
            rows.append(row)
    return aligned(rows)


def _notes(report: Results) -> list[str]:
    notes = []
    for attack in report.attacks:
        efforts = {name: victim.tests[attack].effort for name, victim in report.victims.items()}
        if cosines := [f"{name} {e.similarity:.2f}" for name, e in efforts.items() if e and e.similarity]:
            notes.append(f"Similarity of {attack}'s texts to the originals: {', '.join(cosines)}.")
    if report.repairs:
        touched = [f"{name} {share.value:.1%}" for name, share in report.repairs.items() if share.hits]
        notes.append(f"Clean texts that the guard changes: {', '.join(touched) or 'none'}.")
    if report.attacks:
        settings = report.settings
        stand_ins = dict.fromkeys(item for attack in report.attacks.values() for item in attack.stand_ins)
        run = (
            f"Engine {settings.engine}, seed {settings.seed}, at most {settings.query_budget} queries a text"
        )
        notes.append("; ".join([run, *stand_ins]) + ".")
    if any(attack.seen for attack in report.attacks.values()):
        notes.append('"seen": whether the plugin was built against that kind of edit.')
    return notes


def aligned(rows: Sequence[Sequence[str]]) -> str:
    cells = [[visible(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in cells
    )
