"""Trains and attacks what an experiment asks for, and keeps every result, so that nothing is done twice.

A result's folder is named by a digest of the settings that made it: changed settings get a new one.
"""

import dataclasses
import importlib.util
import json
import math
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from plugat import Classifier, Example, Plugin
from plugat.data import describe, read_examples
from plugat.files import write_atomically
from plugat.source import ModelSource
from plugat.task import Task
from plugat_attacks import Settings, evaluate_accuracy, load_synonyms
from plugat_attacks.victims.served import served
from plugat_attacks.victims.victim import Victim, digest, logits_of, query
from plugat_cli.progress import progress_bar
from plugat_trainer import Recipe, WeightsRecipe, finetune, train

Result = dict[str, Any]

ALL = 100_000  # texts: more than any test file has
SATURATED = 16.6  # past this margin, a float32 probability is exactly 1


class NotRunError(Exception):
    """A result is missing, and cannot be made: the lab was asked only to read, or TextAttack is absent."""


@dataclass(frozen=True)
class Data:
    name: str
    words: int | None = None  # each text is cut to this many


@dataclass(frozen=True)
class ModelRun:
    """All weights, trained from the pretrained encoder."""

    data: Data
    options: Mapping[str, Any]


@dataclass(frozen=True)
class PluginRun:
    victim: ModelRun
    options: Mapping[str, Any]
    precision: str = "float32"


Run = ModelRun | PluginRun


@dataclass(frozen=True)
class Test:
    """An attack on the test file, or with none, clean accuracy."""

    attack: str | None = None
    samples: int = ALL
    synonyms: str = "wordnet"  # or "table"
    engine: str = "plugat"


@dataclass(frozen=True, eq=False, kw_only=True)
class Lab:
    """The fields are the command's options."""

    data: Path
    results: Path
    model: str
    synonyms: str
    scale: float
    device: str
    precision: str
    tables: bool

    def measure(self, base: ModelRun, run: Run, test: Test) -> Result:
        """What `run` made under `test`, with the difference from `base` on the same texts."""
        return self.attacked(base, run, test)[1]

    def settings(self, test: Test) -> Settings:
        return Settings(
            attacks=(test.attack or "none",),
            samples=math.ceil(self.scale * test.samples) if test.samples < ALL else ALL,
            clean_samples=1 if test.attack else ALL,
            similarity="off",
            engine=test.engine,
        )

    def attacked(self, base: ModelRun, run: Run, test: Test) -> tuple[Path, Result]:
        """The folder with the report, and the result."""
        settings, label = self.settings(test), f"{base.data.name}-{test.attack or 'clean'}"

        def attack(folder: Path) -> Result:
            if test.engine == "textattack" and importlib.util.find_spec("textattack") is None:
                raise NotRunError(label)
            victims = {"base": self.victim(base, base)}
            victims |= {} if run == base else {"defended": self.victim(base, run)}
            examples = self.examples(base.data, "test", victims["base"].task)
            with progress_bar() as progress:
                report = evaluate_accuracy(
                    victims,
                    examples,
                    settings=settings,
                    synonyms=load_synonyms(self.synonyms if test.synonyms == "table" else test.synonyms),
                    out=self.results / "journals" / label,  # shared, so that the base is attacked once
                    progress=progress,
                )
            report.save(folder)
            found = report.victims[report.subject]
            result = dataclasses.asdict(found.tests[test.attack or "clean"])
            if test.attack is None:
                result |= {"collapsed": found.collapsed, **_margins(victims[report.subject], examples)}
            return result

        names = [self.trained(each)[0].name for each in (base, run)]
        spec = [*names, dataclasses.astuple(test), settings.samples, Path(self.synonyms).name, self.precision]
        return self.once(f"attack-{label}", spec, attack)

    def victim(self, base: ModelRun, run: Run) -> Victim:
        """What `run` made. A plugin goes on the model of `base`, even if it was trained on another."""
        if isinstance(run, ModelRun):
            return _undefended(self.source(run))
        folder, _ = self.trained(run)
        model = self.classifier(base)
        return served(model, model.transfer(Plugin.load(folder / "plugin.safetensors")))

    def classifier(self, run: ModelRun, precision: str | None = None) -> Classifier:
        return _undefended(self.source(run, precision)).model

    def source(self, run: ModelRun, precision: str | None = None) -> ModelSource:
        folder = self.trained(run)[0] / "model"
        return ModelSource(str(folder), device=self.device, precision=precision or self.precision)

    def trained(self, run: Run) -> tuple[Path, Result]:
        """The run's folder, and what training reported."""
        options = {**run.options}
        if self.scale != 1:
            options["epochs"] = self.scale * options.get("epochs", 1)
        if isinstance(run, ModelRun):
            name = f"model-{run.data.name}-{options.get('method', 'plain')}"
            spec = [self.model, run.data.words, options]
            return self.once(name, spec, lambda out: self._finetune(run.data, options, out))
        data, victim = run.victim.data, self.trained(run.victim)[0].name
        name = f"plugin-{data.name}-{options.get('method', 'edit')}"
        return self.once(name, [victim, run.precision, options], lambda out: self._train(run, options, out))

    def once(self, name: str, spec: list[Any], work: Callable[[Path], Result]) -> tuple[Path, Result]:
        folder = self.results / f"{name}-{digest(spec)[:8]}"
        if not (file := folder / "result.json").exists():
            if self.tables:
                raise NotRunError(folder.name)
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(file, json.dumps({"settings": spec, "result": work(folder)}).encode())
        return folder, json.loads(file.read_bytes())["result"]

    def examples(self, data: Data, split: str, task: Task) -> list[Example]:
        def cut(text: str) -> str:
            return "".join(re.findall(r"\s*\S+", text)[: data.words])

        return [
            dataclasses.replace(e, text=cut(e.text), text_pair=e.text_pair and cut(e.text_pair))
            for e in read_examples(self.data / data.name / f"{split}.jsonl", task)
        ]

    def _finetune(self, data: Data, options: Mapping[str, Any], out: Path) -> Result:
        labels = tuple(sorted(describe(self.data / data.name / "train.jsonl").label_counts))
        shutil.rmtree(out / "model", ignore_errors=True)  # of a run that was killed at its very end
        with progress_bar() as progress:
            figures = finetune(
                ModelSource(self.model, labels=labels, device=self.device),
                self.examples(data, "train", Task(labels)),
                out / "model",
                recipe=WeightsRecipe(holdout=2, **options),
                checkpoints=out / "checkpoints",
                progress=progress,
            )
        shutil.rmtree(out / "checkpoints")
        return figures

    def _train(self, run: PluginRun, options: Mapping[str, Any], out: Path) -> Result:
        model = self.classifier(run.victim, run.precision)
        with progress_bar() as progress:
            plugin = train(
                model,
                self.examples(run.victim.data, "train", model.task),
                recipe=Recipe(**options),
                checkpoints=out / "checkpoints",
                checkpoint_every_s=120,
                progress=progress,
            )
        plugin.save(out / "plugin.safetensors")
        return dict(plugin.manifest.metrics)


@lru_cache(maxsize=2)
def _undefended(source: ModelSource) -> Victim:
    return served(source.load())


def _margins(victim: Victim, examples: list[Example]) -> Result:
    """Margins that saturate stall an attack that follows probabilities. Flat ones stall any greedy search."""
    margins = victim.task.margins(logits_of(victim.ask([query(example) for example in examples]))).max(axis=1)
    return {
        "low_margin": float(np.quantile(margins, 0.1)),
        "largest_margin": float(margins.max()),
        "saturated": float((margins > SATURATED).mean()),
    }
