"""FAT's two premises: one step of ascent points where many do, and where it pointed an epoch ago.

Two perturbations of a text are compared by the share of their coordinates that have the same sign, which
is what FAT's history keeps, and by their cosine. Each has a random start of its own, with no history and
no dropout, so unrelated ones give 50% and 0.
"""

import itertools
import math
import shutil
from collections.abc import Iterator
from pathlib import Path
from random import Random

import torch
from torch import Tensor

from benchmarks.papers.experiments import VICTIMS
from benchmarks.papers.lab import Lab, Result
from plugat import Example, Plugin
from plugat.manifest import Manifest
from plugat.source import ModelSource
from plugat_attacks.report.statistics import Z
from plugat_trainer import WeightsRecipe, finetune
from plugat_trainer.baselines.weights import AllWeights
from plugat_trainer.methods.ascent import climb
from plugat_trainer.methods.batch import TrainingBatch

EPOCHS, ROWS = 2, 800  # of FAT, from the undefended model. Each epoch is a run, to leave a model to look at.
TEXTS, STEPS = 100, 10


def similarity(lab: Lab) -> Result:
    """For each comparison, the mean and the 95% margin of both measures, over texts that were trained on."""
    victim = VICTIMS["sst2"]

    def compare(folder: Path) -> Result:
        rows = lab.examples(victim.data, "train", lab.classifier(victim).task)[:ROWS]
        models = [lab.source(victim, "float32")]
        for epoch in range(EPOCHS):
            shutil.rmtree(out := folder / f"epoch-{epoch}", ignore_errors=True)
            recipe = WeightsRecipe(method="fat", history=False, epochs=1, seed=epoch, holdout=2)
            finetune(models[-1], rows, out, recipe=recipe)
            models.append(ModelSource(str(out), device=lab.device))
        torch.manual_seed(0)
        texts = sorted(rows[:TEXTS], key=lambda example: len(example.text))
        single = [list(perturbations(model, texts, steps=1)) for model in models]
        pairs = {
            f"1 step against {STEPS}": (single[0], perturbations(models[0], texts, steps=STEPS)),
            **{f"Epoch {n} against {n + 1}": pair for n, pair in enumerate(itertools.pairwise(single))},
        }
        return {name: summarise(*pair) for name, pair in pairs.items()}

    return lab.once("similarity", [lab.trained(victim)[0].name], compare)[1]


def perturbations(source: ModelSource, examples: list[Example], *, steps: int) -> Iterator[Tensor]:
    """Each text's δ after `steps` steps of length ε / steps, with no projection."""
    weights = AllWeights(source, dropout=0)
    model = weights.frozen
    recipe = WeightsRecipe(
        method="pgd", ascent_steps=steps, ascent_rate=WeightsRecipe.epsilon / steps, epsilon=1e6
    )
    for start in range(0, len(examples), recipe.batch_size):
        batch = TrainingBatch(
            model=model,
            plugin=Plugin(Manifest(model.base, model.labels)),
            network=weights,
            examples=examples[start : start + recipe.batch_size],
            rows=(),
            epoch=0,
            rng=Random(0),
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
