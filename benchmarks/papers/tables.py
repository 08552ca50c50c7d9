"""Results as Markdown, a line at a time, so that a long run shows each row as it ends."""

from collections.abc import Iterator

from benchmarks.papers.experiments import Experiment
from benchmarks.papers.lab import Lab, NotRunError, Result
from benchmarks.papers.pooling import pooled
from benchmarks.papers.similarity import similarity


def table(lab: Lab, experiment: Experiment) -> Iterator[str]:
    yield from _heading(["", *experiment.tests, "Steps", "Margins: 10th percentile, largest", "Notes"])
    for name, run in {"Undefended": experiment.base, **experiment.rows}.items():
        results: list[Result | None] = []
        for test in experiment.tests.values():
            try:
                results.append(lab.measure(experiment.base, run, test))
            except NotRunError:
                results.append(None)
        cells = [_accuracy(result) if result else "not run" for result in results]
        clean = results[0]
        yield _line([name, *cells, *(_training(lab.trained(run)[1], clean) if clean else [""] * 3)])
    if experiment.pooled:
        yield ""
        yield from _pooled_table(lab, experiment)


def _pooled_table(lab: Lab, experiment: Experiment) -> Iterator[str]:
    yield from _heading(["", *experiment.pooled])
    runs = list(experiment.rows.values())
    try:
        columns = [pooled(lab, experiment.base, runs, experiment.tests[name]) for name in experiment.pooled]
    except NotRunError:
        yield _line(["Pooled", *["not run"] * len(experiment.pooled)])
        return
    for name, *results in zip(["Undefended", *experiment.rows], *columns, strict=True):
        yield _line([f"{name}, pooled", *map(_accuracy, results)])


def similarity_table(lab: Lab) -> Iterator[str]:
    yield from _heading(["", "Texts", "Same sign, %", "Cosine"])
    try:
        for name, row in similarity(lab).items():
            signs = "{:.1f} ± {:.1f}".format(*(100 * value for value in row["signs"]))
            yield _line([name, str(row["texts"]), signs, "{:.2f} ± {:.2f}".format(*row["cosine"])])
    except NotRunError:
        yield _line(["not run", "", "", ""])


def _accuracy(result: Result) -> str:
    """With its interval for the undefended model, and with its change for any other."""
    accuracy, change = result["accuracy"], result["difference"]
    if change is None:
        return f"{100 * accuracy['value']:.1f} ({100 * accuracy['low']:.0f}–{100 * accuracy['high']:.0f})"
    value, low, high = (f"{100 * change[end]:+.1f}".replace("-", "−") for end in ("value", "low", "high"))
    return f"{100 * accuracy['value']:.1f}: {value} ({low} to {high})"


def _training(metrics: Result, clean: Result) -> list[str]:
    training, notes = metrics["training"], [f"{clean['saturated']:.1%} saturated"]
    if training.get("restricted") is not None:
        notes.append(f"{training['restricted']:.1%} restricted")
    if "strength" in metrics:
        notes.append(f"strength {metrics['strength']['chosen']:g}")
    if clean["collapsed"]:
        notes.append("**collapsed**")
    margins = f"{clean['low_margin']:.1f}, {clean['largest_margin']:.1f}"
    return [f"{training['steps']:,}", margins, ", ".join(notes)]


def _heading(cells: list[str]) -> list[str]:
    return [_line(cells), "|---" * len(cells) + "|"]


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
