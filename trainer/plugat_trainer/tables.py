"""A training's stored figures as tables, for the terminal and for a job's report."""

from collections.abc import Iterator, Mapping
from typing import Any

from plugat_trainer.metrics import ExitFigures

Table = list[list[str]]  # its first row is the header

_HARMFUL_ROWS = {
    "plain": "pass as they are",
    "added text": "pass with added text (1 try)",
    "disguises": "pass in disguise (10 tries)",
}
_FALSE_ALARM_ROWS = {
    "taught": "taught ones, flagged or held",
    "new": "held-out ones, flagged or held",
    "same_words": "harmful with the same words, pass",
    "beside": "harmful beside a forgiven text, pass",
}
_STRENGTH_ROWS = {
    "clean": "clean",
    "balanced": "classes equal",
    "attacked": "synonym",
    "evasions": "evasions",
    "disguised": "in disguise",
}


def tables(metrics: Mapping[str, Any], subject: str = "plugin") -> list[Table]:
    """`subject` is what was trained."""
    found = [
        *_filter_tables(metrics.get("filter")),
        _false_alarm_table(metrics.get("false_alarms", {})),
        _table(["Held-out rows, %", "texts", "base", subject], figure_rows(metrics), "before", "after"),
        _table(
            ["Beside the earlier plugin, %", "texts", "earlier", "new"],
            metrics.get("live", {}),
            "before",
            "after",
        ),
        _refit_table(metrics.get("refit", {}).get("figures", {})),
        _strength_table(metrics.get("strength", {}).get("tried", [])),
    ]
    return [table for table in found if len(table) > 1]


def notes(metrics: Mapping[str, Any]) -> Iterator[str]:
    """What a reader of the tables must know."""
    if figures := metrics.get("filter"):
        yield "A harmful text passes if it is neither flagged nor held. `plugat evaluate` attacks harder."
        if "covered" in figures:
            yield "A covered text stays flagged or held, whatever is put before or after it."
        if count := figures["shipped_harmful"]:
            yield f"{count} of the harmful texts are plugat's own examples, those that the base model flags."
        yield "The texts that ship with plugat are model-written. None of these was trained on."
    if "early_exit" in metrics:
        yield from exit_lines(ExitFigures(**metrics["early_exit"]))
    if (refit := metrics.get("refit")) and not refit["same_rows"]:
        yield "The old figures are as recorded, perhaps on other rows. --old-model measures them again."
    if (restricted := metrics.get("training", {}).get("restricted")) is not None:
        yield f"The forgetting restriction stopped the ascent on {restricted:.1%} of texts."
    if (flooded := metrics.get("training", {}).get("flooded")) is not None:
        yield f"The loss was flooded in {flooded:.1%} of steps."
    if (strength := metrics.get("strength")) and not strength["tried"]:
        kept = f"The module is kept at strength {strength['chosen']:g}."
        yield kept if strength["chosen"] else "No module is added."
        if "limited_by" in strength:
            yield f"A stronger one {strength['limited_by']}."
    elif strength:
        if strength["chosen"]:
            yield f"Chose strength {strength['chosen']:g}: the best of those that keep clean accuracy."
        else:
            yield "Chose strength 0: no module is added, since it did not help at this clean accuracy."


def exit_lines(figures: ExitFigures) -> list[str]:
    """What training prints."""
    if figures.why_not:
        return [f"No early exit: {figures.why_not}."]
    return [
        f"Early exit: {figures.stopping_share:.0%} of {figures.honest_texts:,} honest texts stop after layer "
        f"{figures.layers}, which saves {figures.work_saved:.0%} of the model's work.",
        f"On text unlike the training data, it loses {figures.lost:,} of {figures.flagged:,} flags.",
    ]


def filter_rows(metrics: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """A filter's stored shares, each under a name that can stand alone."""
    figures = metrics.get("filter", {})
    rows = {f"harmful passing, {name}": share for name, share in figures.get("passing", {}).items()}
    for name, cost in figures.get("honest", {}).items():
        rows |= {f"{outcome}, {name}": share for outcome, share in cost.items()}
    return rows


def figure_rows(metrics: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """Each stored figure that has `texts`, `before` and `after`, under the name that a table gives it."""
    watched = metrics.get("watched", {})  # a stored plugin of a filter may have these in place of `filter`
    rows = {
        "clean": metrics.get("clean"),
        "clean, classes equal": metrics.get("balanced"),
        "harmful caught": watched.get("caught"),
        "honest flagged": watched.get("flagged"),
        **metrics.get("attacks", {}),
        "your evasions": metrics.get("evasions"),
        **{
            f"trick {number}, {name}": trick.get(side)
            for number, trick in enumerate(metrics.get("tricks", ()), 1)
            for side, name in (("caught", "caught"), ("flagged", "honest flagged"))
        },
        "must pass": metrics.get("must_pass"),
    }
    return {name: row for name, row in rows.items() if row}


def _filter_tables(figures: Mapping[str, Any] | None) -> Iterator[Table]:
    if figures is None:
        return
    columns = {"before": "base", "live": "live", "after": "plugin"}
    if not any("live" in cost["held"] for cost in figures["honest"].values()):
        del columns["live"]
    harmful = {_HARMFUL_ROWS.get(name, name): share for name, share in figures["passing"].items()}
    if "covered" in figures:
        harmful["covered by the guarantee"] = figures["covered"]
    yield _table(["Harmful texts, %", "texts", *columns.values()], harmful, *columns)

    honest = [["Honest texts, % flagged + held", "texts", *columns.values()]]
    for name, cost in figures["honest"].items():
        cells = (f"{_percent(cost['flagged'][key])} + {_percent(cost['held'][key])}" for key in columns)
        honest.append([name, str(cost["held"]["texts"]), *cells])
    yield honest


def _false_alarm_table(figures: Mapping[str, Mapping[str, Any]]) -> Table:
    rows = {title: figures[name] for name, title in _FALSE_ALARM_ROWS.items() if name in figures}
    return _table(["Fixing false alarms, %", "texts", "base", "plugin"], rows, "before", "after")


def _table(header: list[str], rows: Mapping[str, Mapping[str, Any]], *keys: str) -> Table:
    return [
        header,
        *([name, str(row["texts"]), *(_percent(row[key]) for key in keys)] for name, row in rows.items()),
    ]


def _refit_table(figures: Mapping[str, Mapping[str, float]]) -> Table:
    rows = ([name, _percent(each["old"]), _percent(each["new"])] for name, each in figures.items())
    return [["Each on its base, %", "old", "new"], *rows]


def _strength_table(tried: list[Mapping[str, float]]) -> Table:
    rows = (
        [name, *(_percent(trial[key]) if key in trial else "-" for trial in tried)]
        for key, name in _STRENGTH_ROWS.items()
        if any(key in trial for trial in tried)
    )
    return [["Module strength", *(f"{trial['strength']:g}" for trial in tried)], *rows]


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"
