"""FAT's two premises: one step of ascent points where many do, and where it pointed an epoch ago.

Two perturbations of a text are compared by the share of their coordinates that have the same sign, which
is what FAT's history keeps, and by their cosine. Each has a random start of its own, with no history and
no dropout, so unrelated ones give 50% and 0.
"""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from random import Random

import torch
from torch import Tensor

from benchmarks.papers.experiments import ALL_WEIGHTS
from benchmarks.papers.lab import Lab, Result
from plugat import Plugin
from plugat.plugin.manifest import Manifest
from plugat_attacks.report.statistics import Z
from plugat_trainer import WeightsRecipe
from plugat_trainer.baselines.weights import AllWeights
from plugat_trainer.methods.ascent import climb
from plugat_trainer.methods.batch import TrainingBatch

EPOCHS, STEPS, BATCH = 3, 10, 16
EPSILON = ALL_WEIGHTS["epsilon"]


def similarity(lab: Lab) -> Result:
    """For each comparison, the mean and the 95% margin of both measures, over texts that were trained on."""
    models = [lab.victim_of("sst2")]
    for epoch in range(EPOCHS):
        # An epoch a run, so that each leaves a model to look at.
        options = ALL_WEIGHTS | {"method": "fat", "history": False, "epochs": 1, "seed": lab.seed + epoch}
        models.append(lab.tuned("epoch-sst2", models[-1], "sst2", options, rows=lab.rows)[0] / "model")

    def compare(_: Path) -> Result:
        torch.manual_seed(lab.seed)
        single = [list(perturbations(lab, model, steps=1)) for model in models]
        pairs = {
            f"1 step against {STEPS}, before training": (
                single[0],
                perturbations(lab, models[0], steps=STEPS),
            ),
            f"1 step against {STEPS}, after epoch {EPOCHS}": (
                single[-1],
                perturbations(lab, models[-1], steps=STEPS),
            ),
            **{f"Epoch {n} against {n + 1}": pair for n, pair in enumerate(itertools.pairwise(single))},
        }
        return {name: summarise(*pair) for name, pair in pairs.items()}

    return lab.once("similarity", [lab.name(models[-1]), lab.samples], compare)[1]


def perturbations(lab: Lab, model: str | Path, *, steps: int) -> Iterator[Tensor]:
    """Each text's δ after `steps` steps of length ε / steps, with no projection."""
    weights = AllWeights(lab.source(model), dropout=0)
    frozen = weights.frozen
    examples = lab.examples("sst2/train.jsonl", frozen.task, rows=lab.rows)[: math.ceil(lab.samples / 3)]
    examples.sort(key=lambda example: len(example.text))
    recipe = WeightsRecipe(ascent_steps=steps, ascent_rate=EPSILON / steps, epsilon=1e6)
    for start in range(0, len(examples), BATCH):
        batch = TrainingBatch(
            model=frozen,
            plugin=Plugin(Manifest(frozen.base, frozen.labels)),
            network=weights,
            examples=examples[start : start + BATCH],
            rows=(),
            epoch=0,
            rng=Random(lab.seed),
        )
        yield from climb(batch, recipe).split(batch.lengths)


def summarise(first: list[Tensor], second: Iterator[Tensor] | list[Tensor]) -> Result:
    values = torch.tensor(
        [
            [(a.sign() == b.sign()).float().mean(), torch.cosine_similarity(a.flatten(), b.flatten(), dim=0)]
            for a, b in zip(first, second, strict=True)
        ]
    )
    signs, cosine = torch.stack([values.mean(dim=0), Z * values.std(dim=0) / math.sqrt(len(values))], dim=1)
    return {"texts": len(values), "signs": signs.tolist(), "cosine": cosine.tolist()}
