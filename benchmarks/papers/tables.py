"""Results as Markdown, a line at a time, so that a long run shows each row as it ends."""

from collections.abc import Iterator

from benchmarks.papers.experiments import Rows
from benchmarks.papers.lab import Lab, NotRunError, Result
from benchmarks.papers.similarity import similarity


def attack_table(lab: Lab, rows: Rows) -> Iterator[str]:
    attacks = list(dict.fromkeys(attack for cell in rows.values() for attack in cell.attacks))
    header = ["", "Texts", "Clean", "Change"]
    header += [name for attack in attacks for name in (f"`{attack}`", "Change", "Queries")]
    trained = any(cell.run for cell in rows.values())
    header += ["Trained parameters", "Minutes", "Steps", "Note"] if trained else []
    yield from _head(header)
    for name, cell in rows.items():
        try:
            result = lab.measure(cell)
        except NotRunError:
            yield _line([name, "not run"], len(header))
            continue
        tests = result["tests"]
        sizes = [f"{tests[test]['accuracy']['total']:,}" for test in ("clean", *cell.attacks[:1])]
        cells = [name, " / ".join(sizes), *_accuracy(tests["clean"])]
        for test in map(tests.get, attacks):
            cells += [*_accuracy(test), f"{test['effort']['queries'] or 0:.1f}"] if test else [""] * 3
        yield _line(cells + (_training(result) if cell.run else []), len(header))


def similarity_table(lab: Lab) -> Iterator[str]:
    yield from _head(header := ["", "Texts", "Same sign, %", "Cosine"])
    try:
        for name, row in similarity(lab).items():
            signs = "{:.1f} ± {:.1f}".format(*(100 * value for value in row["signs"]))
            yield _line(
                [name, str(row["texts"]), signs, "{:.2f} ± {:.2f}".format(*row["cosine"])], len(header)
            )
    except NotRunError:
        yield _line(["", "not run"], len(header))


def _accuracy(test: Result) -> list[str]:
    def percent(figure: Result) -> list[float]:
        return [100 * figure[name] for name in ("value", "low", "high")]

    change = test["difference"] and "{:+.1f} ({:+.0f} to {:+.0f})".format(*percent(test["difference"]))
    return ["{:.1f} ({:.0f}–{:.0f})".format(*percent(test["accuracy"])), change or ""]


def _training(result: Result) -> list[str]:
    figures = result["training"]
    notes = [f"{name} {figures[name]:.1%}" for name in ("restricted", "flooded") if name in figures]
    notes += ["**collapsed**"] if result["collapsed"] else []
    return [
        f"{figures['parameters']:,}",
        f"{figures['minutes']:g}",
        f"{figures['steps']:,}",
        ", ".join(notes),
    ]


def _head(names: list[str]) -> list[str]:
    return [_line(names, len(names)), "|---" * len(names) + "|"]


def _line(cells: list[str], width: int) -> str:
    return f"| {' | '.join(cells + [''] * (width - len(cells)))} |"
