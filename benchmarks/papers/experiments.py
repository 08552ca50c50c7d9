"""Each experiment as the rows of a table. A run that several share is made once.

Options are spelled out, so that these stay the papers' methods whatever the defaults become.
"""

from typing import Any

from benchmarks.papers.lab import Cell, Run

Rows = dict[str, Cell]

# PlugAT's settings, but for its rate of 1e-5, which is for runs a hundred times longer than a CPU's.
PLUGAT = {
    "method": "frat", "tokens": 5, "prefixes": 35, "batch_size": 16, "learning_rate": 1e-3, "dropout": 0.1,
    "epsilon": 0.1, "noise": 0.05, "ascent_steps": 2, "ascent_rate": 0.03,
}  # fmt: skip
# FAT's settings. The baselines get the same radius.
ALL_WEIGHTS = {
    "batch_size": 16, "dropout": 0.1, "epsilon": 0.2, "noise": 0.05, "ascent_steps": 3, "ascent_rate": 0.1,
}  # fmt: skip
EDIT = {
    "method": "edit", "tokens": 0, "prefixes": 0, "rank": 32, "edit_share": 0.3, "stranger_rate": 0.3,
    "strength": 0.7, "batch_size": 16, "learning_rate": 1e-3,
}  # fmt: skip
OTHER_DATA = ("imdb", "ag_news", "qnli", "sms_spam", "toxicity")
NOISY = "wild/noisyhate.jsonl"


def module(data: str = "sst2", **changes: Any) -> Cell:
    return Cell(data, Run(data, "module", PLUGAT | changes))


def weights(method: str, **changes: Any) -> Cell:
    return Cell("sst2", Run("sst2", "weights", ALL_WEIGHTS | {"method": method} | changes))


def default_plugin(data: str) -> Rows:
    run, attacks = Run(data, "default"), ("synonym", "deepwordbug")
    rows = {
        "Undefended": Cell(data, None, attacks),
        "Default plugin": Cell(data, run, attacks),
        "Its module alone": Cell(data, run, module_only=True),
    }
    if data == "toxicity":  # every text is toxic, so accuracy is recall
        rows["NoisyHate, undefended"] = Cell(data, None, (), file=NOISY)
        rows["NoisyHate, default plugin"] = Cell(data, run, (), file=NOISY)
    return rows


UNDEFENDED = {"Undefended": Cell("sst2")}
EXPERIMENTS: dict[str, Rows] = {
    "methods": {
        **UNDEFENDED,
        "FAT": weights("fat"),
        "PlugAT": module(),
        "Plain fine-tuning": weights("plain"),
        "PGD": weights("pgd"),
        "FreeLB": weights("freelb"),
        "TAVAT": weights("tavat"),
        "InfoBERT": weights("infobert"),
        "Flooding-X": weights("flooding-x"),
        # A short run may end before the classes' gradients agree, and so never flood.
        "Flooding, b = 0.2": weights("flooding-x", flood_level=0.2),
        "FAT on a module": module(method="fat", epsilon=0.2),
        "edit, on adapters": Cell("sst2", Run("sst2", "module", EDIT)),
    },
    "ablations": {
        **UNDEFENDED,
        "PlugAT": module(),
        # FRAT with no restriction trains on δ₀, δ₁ and δ₂, which is FreeLB with three passes.
        "No forgetting restriction": module(method="freelb", ascent_steps=3),
        "No input tokens": module(tokens=0),
        "No attention prefixes": module(prefixes=0),
    },
    "fat": {
        **UNDEFENDED,
        "FAT": weights("fat"),
        "FAT-I, I = 2": weights("fat", interval=2),
        "No history": weights("fat", history=False),
    },
    "prefixes": UNDEFENDED | {f"{n} prefixes": module(prefixes=n) for n in (0, 10, 35, 70)},
    "transfer": {
        "SST-2, undefended": Cell("sst2"),
        "SST-2, own module": module(),
        "SST-2, IMDB's module": Cell("sst2", module("imdb").run),
        "IMDB, undefended": Cell("imdb"),
        "IMDB, own module": module("imdb"),
        "IMDB, SST-2's module": Cell("imdb", module().run),
    },
    "victims": {data: Cell(data, None, ()) for data in OTHER_DATA},
    **{f"default-{data}": default_plugin(data) for data in OTHER_DATA},
}
