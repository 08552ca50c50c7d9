"""Two changes to the default module that are not in the product: a training temperature, and word rarity.

Rarity is told to the model through its embeddings. Tokens fall into four groups by the number of training
rows that hold them. Each group learns a scale, which can shrink rare tokens, and a vector that marks them.
"""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from plugat import Classifier, Example, Plugin
from plugat.manifest import Manifest
from plugat.reading.windows import Window
from plugat.source import ModelSource
from plugat_attacks import load_synonyms
from plugat_attacks.victims.served import served
from plugat_attacks.victims.victim import Victim, logits_of, query
from plugat_cli.progress import progress_bar
from plugat_trainer import Recipe
from plugat_trainer.data.held_out import correct
from plugat_trainer.data.split import DataSplit
from plugat_trainer.fitting.checkpoints import Checkpoints
from plugat_trainer.fitting.loop import fit, seeded
from plugat_trainer.fitting.parameters import ModuleParameters
from plugat_trainer.measuring.strength import weakened
from plugat_trainer.methods.catalogue import METHODS, MethodSetup
from plugat_trainer.methods.network import Network

GROUP_EDGES = (5, 20, 100)  # rows
SCALE_RATE = 5  # at the adapters' learning rate, a scale could not go far in one run
STRENGTHS = (1.0, 0.85, 0.7, 0.55, 0.4, 0.25)
MAX_CLEAN_DROP = 0.01


class Rarity(nn.Module):
    def __init__(self, model: Classifier, rows: Sequence[Example]) -> None:
        super().__init__()
        readings = model.read([row.text for row in rows], truncate=True)
        ids = np.concatenate([np.unique(reading.windows[0].ids) for reading in readings])
        counts = np.bincount(ids, minlength=model.base.vocabulary_size)
        self.register_buffer("groups", torch.from_numpy(np.digitize(counts, GROUP_EDGES)))
        self.log_scales = nn.Parameter(torch.zeros(len(GROUP_EDGES) + 1))
        self.marks = nn.Parameter(torch.zeros(len(GROUP_EDGES) + 1, model.base.embedding_size))

    def forward(self, x: Tensor, ids: Tensor, strength: float = 1) -> Tensor:
        groups = self.groups[ids]
        return (
            x * (strength * SCALE_RATE * self.log_scales[groups, None]).exp() + strength * self.marks[groups]
        )


@dataclass(frozen=True)
class ChangedNetwork:
    inner: Network
    temperature: float
    rarity: Rarity | None

    def embed(self, windows: Sequence[Window]) -> Tensor:
        return self.inner.embed(windows)

    def logits(self, windows: Sequence[Window], x: Tensor) -> Tensor:
        if self.rarity is not None:
            x = self.rarity(x, torch.from_numpy(np.concatenate([window.ids for window in windows])))
        return self.inner.logits(windows, x) / self.temperature


class ChangedParameters(ModuleParameters):
    temperature: float
    rarity: Rarity | None

    @contextmanager
    def one_step(self) -> Iterator[Network]:
        with super().one_step() as network:
            yield ChangedNetwork(network, self.temperature, self.rarity)


def train(
    source: ModelSource,
    rows: list[Example],
    dev: list[Example],
    out: Path,
    *,
    temperature: float = 1,
    rarity: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train, and keep the highest strength that loses at most a point on `dev`."""
    model, recipe = source.load(), Recipe(**options)
    bare, words = Plugin(Manifest(model.base, model.labels)), model.encoder.words.weight.clone()
    with seeded(model, recipe.seed):
        parameters = ChangedParameters(model, **recipe.shape, earlier=None)
    parameters.temperature, parameters.rarity = temperature, Rarity(model, rows) if rarity else None
    checkpoints = Checkpoints(out / "checkpoints", inputs=b"", every_s=120)
    with progress_bar() as progress:
        figures = fit(
            parameters,
            METHODS[recipe.method],
            MethodSetup(model, bare, recipe, checkpoints.history_file, load_synonyms("wordnet")),
            DataSplit(rows, holdout=2, seed=recipe.seed),
            checkpoints=checkpoints,
            progress=progress,
            clock=time.monotonic,
        )
    module = parameters().map(lambda tensor: tensor.detach().cpu())

    def accuracy(victim: Victim) -> float:
        return float(np.mean(correct(model.task, logits_of(victim.ask([query(e) for e in dev])), dev)))

    floor = accuracy(served(model)) - MAX_CLEAN_DROP
    for strength in STRENGTHS:
        plugin = dataclasses.replace(bare, module=weakened(module, strength, earlier=None))
        if parameters.rarity is not None:
            changed = parameters.rarity(words, torch.arange(len(words)), strength).detach()
            model.encoder.words.weight.copy_(changed)
            safetensors.torch.save_file({"words": changed}, out / "words.safetensors")
        if accuracy(served(model, plugin)) >= floor:
            break
    plugin.save(out / "plugin.safetensors")
    result = {"training": vars(figures), "strength": {"chosen": strength}}
    if parameters.rarity is not None:
        result["scales"] = (strength * SCALE_RATE * parameters.rarity.log_scales).exp().tolist()
    return result


def load(source: ModelSource, folder: Path) -> Victim:
    model = source.load()
    if (file := folder / "words.safetensors").exists():
        model.encoder.words.weight.copy_(safetensors.torch.load_file(file)["words"])
    return served(model, Plugin.load(folder / "plugin.safetensors"))
