"""Each experiment as a table, with training runs as rows and tests as columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from benchmarks.papers.lab import Data, ModelRun, PluginRun, Run, Test
from plugat_attacks.settings import DEFAULT_ATTACKS


@dataclass(frozen=True)
class Experiment:
    base: ModelRun  # the undefended model, from which changes are counted
    rows: Mapping[str, Run]
    tests: Mapping[str, Test]
    pooled: tuple[str, ...] = ()  # these tests get a second column: see pooling.py


SST2, AG_NEWS = Data("sst2"), Data("ag_news")
# With all weights, WeightsRecipe's defaults are FAT's: AdamW at 2e-5, batch 16, ε 0.2 and ε₀ 0.05.
VICTIMS = {
    "sst2": ModelRun(SST2, {"epochs": 3}),
    "ag_news": ModelRun(AG_NEWS, {"epochs": 3}),
    **{
        name: ModelRun(Data(name, words=60), {"epochs": epochs, "learning_rate": 1e-4})
        for name, epochs in {"sms_spam": 2, "toxicity": 2, "qnli": 2, "imdb": 1}.items()
    },
}

# PlugAT's settings, but for its rate. Its 1e-5 is for twelve times as many steps.
PLUGAT = {
    "method": "frat", "tokens": 5, "prefixes": 35, "epochs": 8, "batch_size": 16, "learning_rate": 1.2e-4,
    "dropout": 0.1, "epsilon": 0.1, "noise": 0.05, "ascent_steps": 2, "ascent_rate": 0.03,
    "strength": 1, "repairs": (), "holdout": 2, "attack_samples": 0,
}  # fmt: skip

CLEAN = {"Clean": Test()}
UNSEEN = Test("synonym", synonyms="table")
PAPERS = CLEAN | {
    "`synonym`": UNSEEN,
    "`pwws`": Test("pwws", 500),
    "TextAttack's PWWS": Test("pwws", 200, engine="textattack"),
}


def papers(data: str, rows: Mapping[str, Run]) -> Experiment:
    return Experiment(VICTIMS[data], rows, PAPERS, pooled=("`synonym`",))


def plugat(**changes: Any) -> PluginRun:
    return PluginRun(VICTIMS["sst2"], PLUGAT | changes)


def all_weights(data: Data, method: str, epochs: float) -> ModelRun:
    return ModelRun(data, {"epochs": epochs, "method": method})


def default_plugin(data: str, guard_aware_texts: int = 100) -> Experiment:
    victim = VICTIMS[data]
    tests = CLEAN | {
        "`synonym`": Test("synonym", 300),
        "`synonym`, unseen": Test("synonym", 300, "table"),
        **{f"`{attack}`": Test(attack, 100) for attack in DEFAULT_ATTACKS["plugat"] if attack != "synonym"},
    }
    tests["`guard-aware`"] = Test("guard-aware", guard_aware_texts)
    return Experiment(victim, {"Default plugin": PluginRun(victim, {}, "auto")}, tests)


EXPERIMENTS = {
    "sst2": papers("sst2", {"PlugAT": plugat(), "FAT": all_weights(SST2, "fat", 10)}),
    # PGD and FreeLB get the time of FAT's 10 epochs. A step of theirs costs 9 forward passes, and FAT's 5.
    "sst2-baselines": papers(
        "sst2",
        {
            "FAT": all_weights(SST2, "fat", 10),
            "Plain, 10 epochs": ModelRun(SST2, {"epochs": 10}),
            "PGD": all_weights(SST2, "pgd", 5.5),
            "FreeLB": all_weights(SST2, "freelb", 5.5),
        },
    ),
    "sst2-ablations": papers(
        "sst2",
        {
            "PlugAT": plugat(),
            "No input tokens": plugat(tokens=0),
            "No attention prefixes": plugat(prefixes=0),
        },
    ),
    "ag_news": papers("ag_news", {f"FAT, {n} epochs": all_weights(AG_NEWS, "fat", n) for n in (3, 10)}),
    **{f"default-{name}": default_plugin(name) for name in ("sst2", "sms_spam", "toxicity")},
    # These texts are longer, so `guard-aware` attacks fewer.
    **{f"default-{name}": default_plugin(name, guard_aware_texts=30) for name in ("ag_news", "qnli", "imdb")},
}
