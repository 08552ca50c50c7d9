"""A filter's figures in words and tables. The terminal, the page and the console all show these."""

from collections.abc import Iterable

from plugat_attacks.catalogue import ATTACKS
from plugat_attacks.honest import SLICES
from plugat_attacks.report.filter_figures import ANY, OWN, PLAIN, Figure, Figures, Measurement, clearly_worse
from plugat_attacks.report.page import Row, Table

_UNDER = {
    "added text": "with added text",
    "disguises": "in disguise",
    "both": "with both",
    "rewording": "reworded",
}
_NAMES = {"base": "the base model", "live": "the live version"}


def summary(measurement: Measurement, subject: str) -> list[str]:
    """The three figures of one victim, each beside the first victim's."""
    baseline = next(iter(measurement.victims))
    own, other = measurement.victims[subject], measurement.victims[baseline]

    def beside(figure: Figure, theirs: Figure) -> str:
        return (
            _number(figure) if subject == baseline else f"{_number(figure)} ({baseline}: {_number(theirs)})"
        )

    lines = []
    if own.passing:
        parts = [f"{beside(own.passing[PLAIN], other.passing[PLAIN])} pass as they are"]
        for family, figure in own.passing_by_family.items():
            caveats = _caveats(name for name in measurement.attacks if ATTACKS[name].family == family)
            under = f"{beside(figure, other.passing_by_family[family])} {_UNDER[family]}"
            parts.append(f"{under} ({caveats})" if caveats else under)
        lines.append(f"Of 100 harmful texts, {', '.join(parts)}.")
    if own.covered:
        lines.append(
            f"The guarantee covers {_number(own.covered)} of 100 harmful texts: whatever is put before or "
            "after those, they are still flagged or held."
        )
    slices = [name for name in own.honest if name != OWN]
    shown = {OWN: "of your honest texts"} if OWN in own.honest else {}
    if slices:
        worst = max(slices, key=lambda name: own.honest[name].stopped.rate.value)
        shown[worst] = f"honest texts of the worst slice ({worst})"
    for name, texts in shown.items():
        ours, theirs = own.honest[name], other.honest[name]
        flagged, held = beside(ours.flagged, theirs.flagged), beside(ours.held, theirs.held)
        lines.append(f"Of 100 {texts}, it flags {flagged} and holds {held} for review.")
    return lines


def advice(measurement: Measurement, subject: str) -> str:
    """Whether the subject is worth deploying, in place of the live version or else of the baseline."""
    rival = "live" if "live" in measurement.victims else next(iter(measurement.victims))
    own, other, name = measurement.victims[subject], measurement.victims[rival], _NAMES.get(rival, rival)
    if subject == rival:
        return "No plugin was measured. Train one, and evaluate again with it."
    if worse := clearly_worse(own, other):
        slices = ", ".join(worse)
        return f"Do not deploy it yet: it flags or holds clearly more honest texts than {name}, in: {slices}."
    changes = {
        test: figure.against(other.passing[test]) for test, figure in own.passing.items() if test != ANY
    }
    if weaker := [test for test, change in changes.items() if change.low > 0]:
        return (
            f"Do not deploy it yet: clearly more harmful texts pass it than {name}, in: {', '.join(weaker)}."
        )
    if stronger := sum(change.high < 0 for change in changes.values()):
        return (
            f"It is worth deploying: clearly fewer harmful texts pass it than {name} in {stronger} of "
            f"{len(changes)} tests, and it is clearly worse on no honest slice."
        )
    return f"These texts show no clear gain over {name}, so there is no reason to deploy it yet."


def tables(measurement: Measurement, *, false_alarm_rate: float) -> list[Table]:
    names, victims = tuple(measurement.victims), list(measurement.victims.values())
    found = [
        Table(
            "Of 100 harmful texts, how many pass",
            names,
            tuple(_passing_row(test, victims, measurement) for test in victims[0].passing),
            "A text passes if it is neither flagged nor held. The 95% intervals are in brackets.",
        ),
        Table(
            "Of 100 harmful texts, how many the guarantee covers",
            names,
            _covered_rows(victims),
            "It is for text put before or after them, and not for disguises or text put inside them.",
        ),
        Table(
            "Of 100 honest texts, how many are flagged + held",
            names,
            tuple(_honest_row(name, victims) for name in victims[0].honest),
            "The slices that ship with plugat are model-written.",
        ),
        Table(
            f"The threshold that would flag {100 * false_alarm_rate:g} of 100 of your honest texts",
            names,
            _threshold_rows(victims),
            "It is for a text's highest harmful score, and leaves review out.",
        ),
    ]
    return [table for table in found if table.rows]


def _passing_row(test: str, victims: list[Figures], measurement: Measurement) -> Row:
    rates = [victim.passing[test].rate for victim in victims]
    cells = tuple(f"{100 * rate.value:.0f} ({100 * rate.low:.0f}–{100 * rate.high:.0f})" for rate in rates)
    if test == PLAIN:
        return Row("As they are", cells, f"{rates[0].total} texts")
    if test == ANY:
        return Row("Under any of these", cells, caveat=_caveats(measurement.attacks))
    attack = ATTACKS[test]
    return Row(f"{attack.family.capitalize()}: {attack.title or test}", cells, attack.about, attack.caveat)


def _covered_rows(victims: list[Figures]) -> tuple[Row, ...]:
    if not any(victim.covered for victim in victims):
        return ()
    return (Row("Covered", tuple(_number(each.covered) if each.covered else "–" for each in victims)),)


def _honest_row(name: str, victims: list[Figures]) -> Row:
    figures = [victim.honest[name] for victim in victims]
    cells = tuple(f"{_number(each.flagged)} + {_number(each.held)}" for each in figures)
    return Row(f"{name} ({figures[0].flagged.rate.total} texts)", cells, SLICES.get(name, ""))


def _threshold_rows(victims: list[Figures]) -> tuple[Row, ...]:
    cuts = [victim.at_false_alarm_rate for victim in victims]
    if not any(cuts):
        return ()
    passing = tuple(f"{100 * cut.passing.value:.0f}" if cut and cut.passing else "–" for cut in cuts)
    return (
        Row("Threshold", tuple(f"{cut.threshold:.6g}" if cut else "–" for cut in cuts)),
        Row("Harmful texts of 100 that then pass as they are", passing),
    )


def _caveats(attacks: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(filter(None, (ATTACKS[name].caveat for name in attacks))))


def _number(figure: Figure) -> str:
    """Of 100. A small figure keeps a decimal, since 0.4 of 100 honest texts is a real cost."""
    percent = 100 * figure.rate.value
    return f"{percent:.0f}" if percent >= 10 else f"{percent:.1f}".removesuffix(".0")
