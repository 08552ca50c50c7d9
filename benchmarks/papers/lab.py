"""Trains and attacks what an experiment asks for, and keeps every result, so that nothing is done twice.

A result's folder is named by a digest of the settings that made it: changed settings get a new one.
"""

import dataclasses
import json
import re
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from random import Random
from typing import Any

from plugat import Example, Plugin
from plugat.data import describe, read_examples
from plugat.encoder.device import choose_device
from plugat.files import write_atomically
from plugat.source import ModelSource
from plugat.task import Task
from plugat_attacks import Settings, evaluate, load_synonyms
from plugat_attacks.victims.victim import Victim, digest, served
from plugat_cli.progress import progress_bar
from plugat_trainer import Recipe, WeightsRecipe, finetune, train

Result = dict[str, Any]

VICTIM_EPOCHS, VICTIM_TIME = 3, 1.5  # whichever ends first; the time is in units of `Lab.minutes`
OTHER_SAMPLES = 1 / 3  # of `Lab.samples`, on data other than SST-2, where an attack costs more


class NotRunError(Exception):
    """A result is missing, and the lab was asked only to read."""


@dataclass(frozen=True)
class Run:
    """One training run, from the victim of `data`. `kind` is module, weights or default."""

    data: str
    kind: str
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Cell:
    """The victim of `data`, alone or as `run` defends it, under attack."""

    data: str
    run: Run | None = None
    attacks: tuple[str, ...] = ("synonym",)
    module_only: bool = False
    file: str | None = None  # in place of the data's test file


@dataclass(frozen=True, eq=False, kw_only=True)
class Lab:
    """The fields are the command's options."""

    data: Path
    results: Path
    model: str
    victim: Mapping[str, str]
    minutes: float
    rows: int
    samples: int
    words: int
    learning_rate: float
    synonyms: str
    device: str
    precision: str
    seed: int
    tables: bool

    def measure(self, cell: Cell) -> Result:
        """The cell's figures, with differences from the undefended victim on the same texts."""
        samples = self.samples if cell.data == "sst2" else max(1, round(OTHER_SAMPLES * self.samples))
        settings = Settings(attacks=cell.attacks, samples=samples, clean_samples=2000, seed=self.seed)
        file = cell.file or f"{cell.data}/test.jsonl"
        base = self.victim_of(cell.data)
        folder, training = self.trained(cell.run) if cell.run else (None, {})

        def attack(out: Path) -> Result:
            victims = {"base": _undefended(self.source(base))}
            model = victims["base"].model
            if cell.run and cell.run.kind == "weights":
                victims["defended"] = served(
                    dataclasses.replace(self.source(folder / "model"), precision=model.precision).load()
                )
            elif cell.run:
                plugin = model.transfer(Plugin.load(folder / "plugin.safetensors"))
                victims["defended"] = served(model, plugin.only("module") if cell.module_only else plugin)
            with progress_bar() as progress:
                report = evaluate(
                    victims,
                    self.examples(file, model.task),
                    settings=settings,
                    synonyms=load_synonyms(self.synonyms),
                    out=out,
                    progress=progress,
                )
            return dataclasses.asdict(report.victims[report.subject]) | {"training": training}

        spec = [self.name(base), folder and folder.name, file, cell.attacks, cell.module_only, samples]
        name = f"attack-{cell.data}-{_label(cell.run)}"
        return self.once(name, [*spec, Path(self.synonyms).name], attack)[1]

    def trained(self, run: Run) -> tuple[Path, Result]:
        base = self.victim_of(run.data)
        options = {"minutes": self.minutes, "seed": self.seed, **run.options}
        rows = 0 if run.kind == "default" else self.rows
        if run.kind == "weights":
            return self.tuned(f"train-{run.data}-{_label(run)}", base, run.data, options, rows=rows)
        if run.kind == "module":
            options |= {"repairs": (), "lexicon": False, "holdout": 2}
        recipe = Recipe(**options, attack_samples=0)

        def fit(out: Path) -> Result:
            model = _undefended(self.source(base)).model
            with progress_bar() as progress:
                plugin = train(
                    model,
                    self.examples(f"{run.data}/train.jsonl", model.task, rows=rows),
                    recipe=recipe,
                    checkpoints=out / "checkpoints",
                    checkpoint_every_s=60,
                    progress=progress,
                    clock=self._clock,
                )
            plugin.save(out / "plugin.safetensors")
            return {**plugin.manifest.metrics["training"], "minutes": recipe.minutes}

        # The default plugin is trained again whenever a default changes.
        spec = [self.name(base), rows, recipe.to_dict() if run.kind == "default" else options]
        return self.once(f"train-{run.data}-{_label(run)}", spec, fit)

    def victim_of(self, data: str) -> str | Path:
        if data in self.victim:
            return self.victim[data]
        options = {"epochs": VICTIM_EPOCHS, "minutes": VICTIM_TIME * self.minutes, "seed": self.seed}
        return self.tuned(f"victim-{data}", self.model, data, options, rows=0)[0] / "model"

    def tuned(
        self, name: str, start: str | Path, data: str, options: Mapping[str, Any], *, rows: int
    ) -> tuple[Path, Result]:
        """Train all weights. The model is `model` in the folder that is returned."""
        options = {"learning_rate": self.learning_rate, "holdout": 2, **options}

        def fit(out: Path) -> Result:
            file = f"{data}/train.jsonl"
            labels = tuple(sorted(describe(self.data / file).label_counts))
            source = self.source(start)
            if start == self.model:
                source, task = dataclasses.replace(source, labels=labels), Task(labels)
            else:
                task = source.load().task
            shutil.rmtree(out / "model", ignore_errors=True)  # of a run that was killed at its very end
            with progress_bar() as progress:
                figures = finetune(
                    source,
                    self.examples(file, task, rows=rows),
                    out / "model",
                    recipe=WeightsRecipe(**options),
                    checkpoints=out / "checkpoints",
                    checkpoint_every_s=max(60, 6 * self.minutes),
                    progress=progress,
                    clock=self._clock,
                )
            return figures["training"] | {"minutes": options.get("minutes")}

        return self.once(name, [self.name(start), data, rows, options], fit)

    def once(self, name: str, spec: list[Any], work: Callable[[Path], Result]) -> tuple[Path, Result]:
        spec = [*spec, self.words, self.precision, self.seed]
        folder = self.results / f"{name}-{digest(spec)[:8]}"
        if not (file := folder / "result.json").exists():
            if self.tables:
                raise NotRunError(name)
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(file, json.dumps({"settings": spec, "result": work(folder)}).encode())
            shutil.rmtree(folder / "checkpoints", ignore_errors=True)
        return folder, json.loads(file.read_bytes())["result"]

    def examples(self, file: str, task: Task, *, rows: int = 0) -> list[Example]:
        """A seeded sample of `rows`, or all, each text cut to its first `words`."""
        examples = list(read_examples(self.data / file, task))
        if 0 < rows < len(examples):
            examples = Random(self.seed).sample(examples, rows)
        return [
            dataclasses.replace(e, text=self._cut(e.text), text_pair=e.text_pair and self._cut(e.text_pair))
            for e in examples
        ]

    def source(self, model: str | Path) -> ModelSource:
        return ModelSource(str(model), device=self.device, precision=self.precision)

    def name(self, model: str | Path) -> str:
        """A model that the lab made goes by its own folder's name, so that the results can be moved."""
        return model.parent.name if isinstance(model, Path) else model

    def _cut(self, text: str) -> str:
        return "".join(re.findall(r"\s*\S+", text)[: self.words or None])

    @cached_property
    def _clock(self) -> Callable[[], float]:
        """Processor time is the same on a busy machine, but does not count a GPU's work."""
        return time.process_time if choose_device(self.device).type == "cpu" else time.monotonic


@lru_cache(maxsize=2)
def _undefended(source: ModelSource) -> Victim:
    """It remembers its answers, so attacking it again beside each defense costs little."""
    return served(source.load())


def _label(run: Run | None) -> str:
    return "-".join(filter(None, [run.kind, run.options.get("method")])) if run else "base"
