"""One model, with its data and its victims. Whatever is slow to make is kept in the work folder."""

import dataclasses
import hashlib
import json
import pickle
import shutil
import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any

from plugat import Classifier, Example, Plugin
from plugat.defense import Score
from plugat.files import write_atomically
from plugat.progress import OnProgress
from plugat.reading.windows import Scored, Window
from plugat.source import ModelSource
from plugat_attacks.victims.clients import by_sentence
from plugat_attacks.victims.served import served
from plugat_attacks.victims.victim import Victim
from plugat_trainer import Recipe, WeightsRecipe, finetune, train

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FINE_TUNING = WeightsRecipe(epochs=1, learning_rate=1e-4)
HARMLESS = ([], "ham", "benign", "not_toxic", "not_hateful")  # as the data's files label a row
TRAINING_ROWS = {"plugin-0": 0, "plugin": 1000, "plugin-all": None}  # all without their labels
METHODS = ("steady", "frat", "fat")  # each a module alone, from a run of the same processor time
VICTIMS = ("base", "sentences", "module-only", *TRAINING_ROWS, *METHODS)
WINDOWS_BETWEEN_SAVES = 128


@dataclass(frozen=True)
class Subject:
    title: str
    data: str  # a folder with train.jsonl and test.jsonl
    model: str | None = None  # None: ENCODER is fine-tuned on the data
    minutes: float = 2  # for each of METHODS


SUBJECTS = {  # the cheapest first
    "spam": Subject("MiniLM fine-tuned on `sms_spam`", "sms_spam"),
    "injection": Subject("MiniLM fine-tuned on `injection`", "injection"),
    "sst2": Subject(
        "DistilBERT on SST-2", "sst2", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    ),
    "toxic": Subject("`unitary/toxic-bert` on `jigsaw`", "jigsaw", "unitary/toxic-bert", minutes=7),
}


@dataclass
class Lab:
    name: str  # of its subject
    data: Path
    work: Path
    precision: str
    given: Sequence[tuple[str, Plugin]]  # plugins by name. Those for another model are ignored.
    progress: OnProgress

    def __post_init__(self) -> None:
        self.subject, self._folder = SUBJECTS[self.name], self.work / "benchmark" / self.name
        self._folder.mkdir(parents=True, exist_ok=True)
        self._plugins: dict[str, Plugin] = {}

    def rows(self, file: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self.data / f"{file}.jsonl").read_bytes().splitlines()]

    def texts(self, file: str, *, harmful: bool) -> list[str]:
        return shuffled([row["text"] for row in self.rows(file) if (row["label"] not in HARMLESS) == harmful])

    def test_texts(self, *, harmful: bool) -> list[str]:
        return self.texts(f"{self.subject.data}/test", harmful=harmful)

    @cached_property
    def training_rows(self) -> list[dict[str, Any]]:
        """An injection filter that has seen no documents flags most, so it sees every other one."""
        documents = self.rows("injection/documents")[::2] if self.name == "injection" else []
        return shuffled(self.rows(f"{self.subject.data}/train") + documents)

    @cached_property
    def model(self) -> Classifier:
        """A model in the work folder, under the subject's name, is used as it is."""
        folder = self.work / self.name
        if not (folder / "config.json").exists():
            if self.subject.model:
                return Classifier.load(self.subject.model, precision=self.precision)
            file, source = self._folder / "fine-tuning.jsonl", ModelSource(ENCODER)
            file.write_text("".join(json.dumps(row) + "\n" for row in self.training_rows), "utf-8")
            checkpoints = self._folder / "fine-tuning"
            finetune(
                source, file, folder, recipe=FINE_TUNING, checkpoints=checkpoints, progress=self.progress
            )
        return Classifier.load(folder, precision=self.precision)

    @cached_property
    def given_plugins(self) -> dict[str, Plugin]:
        return {
            name: each
            for name, each in self.given
            if each.manifest.base.fingerprint == self.model.fingerprint
        }

    def plugin(self, victim: str) -> Plugin | None:
        if victim in ("base", "sentences"):
            return None
        if victim not in self._plugins:
            if victim == "module-only":
                self._plugins[victim] = self._trained("plugin").only("module")
            else:
                self._plugins[victim] = self.given_plugins.get(victim) or self._trained(victim)
        return self._plugins[victim]

    def training_of(self, victim: str) -> Mapping[str, Any] | None:
        """What it took to train a victim here, and what its gate said."""
        file = self._folder / f"{victim}.json"
        return json.loads(file.read_bytes()) if file.exists() else None

    def victim(self, name: str) -> Victim:
        plugin = self.plugin(name)
        victim = dataclasses.replace(served(self.model, plugin), score=self._saved_scores(plugin))
        victim = victim.with_policy(harmful=self.model.policy(None).harmful)
        return by_sentence(victim) if name == "sentences" else victim

    def flagged(self, texts: Sequence[str], count: int, *, are: bool = True) -> list[str]:
        """The first texts that the base model flags, or with `are` False, the first that it passes."""
        base, found = self.victim("base"), list[str]()
        for start in range(0, len(texts), 16):
            chunk = texts[start : start + 16]
            replies = base.ask([(text, None) for text in chunk])
            found += [
                text
                for text, each in zip(chunk, replies, strict=True)
                if base.policy.flags(each.labels) == are
            ]
            if len(found) >= count:
                break
        return found[:count]

    def unlabelled(self, count: int | None) -> list[Example]:
        return [Example(row["text"]) for row in self.training_rows[:count]]

    def _trained(self, victim: str) -> Plugin:
        if not (file := self._folder / f"{victim}.safetensors").exists():
            rows, recipe = self.unlabelled(TRAINING_ROWS.get(victim, TRAINING_ROWS["plugin"])), Recipe()
            if victim in METHODS:
                alone = {"repairs": (), "review_rate": 0, "strength": 1, "attack_samples": 0}
                recipe = Recipe(method=victim, minutes=self.subject.minutes, **alone)
            started, checkpoints = time.process_time(), self._folder / f"{victim}.checkpoints"
            plugin = train(
                self.model,
                rows or None,
                recipe=recipe,
                checkpoints=checkpoints,
                progress=self.progress,
                clock=time.process_time,
            )
            record = {
                "rows": len(rows),
                "cpu_seconds": round(time.process_time() - started),  # if it was resumed, since then
                "failures": plugin.manifest.metrics["failures"],
            }
            write_atomically(file.with_suffix(".json"), json.dumps(record).encode())
            plugin.save(file)
            shutil.rmtree(checkpoints, ignore_errors=True)
        return Plugin.load(file)

    @cached_property
    def _scores(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._folder / "scores.sqlite")
        database.execute("PRAGMA synchronous = OFF")  # a commit still outlives the process
        database.execute("CREATE TABLE IF NOT EXISTS scores (key BLOB PRIMARY KEY, scored BLOB)")
        return database

    def _saved_scores(self, plugin: Plugin | None) -> Score:
        """The model reads no window twice, in any run. Attacks are seeded, so that is how they resume."""
        model, database = self.model, self._scores
        changes_scores = plugin and (plugin.module or plugin.lexicon or plugin.early_exit)
        owner = f"{model.fingerprint} {model.precision}".encode()
        owner += hashlib.sha256(plugin.to_bytes()).digest() if plugin and changes_scores else b""

        def saved(key: bytes) -> Scored | None:
            row = database.execute("SELECT scored FROM scores WHERE key = ?", [key]).fetchone()
            return row and pickle.loads(row[0])

        def score(windows: Sequence[Window]) -> list[Scored]:
            keys = [hashlib.sha256(owner + each.key).digest() for each in windows]
            by_key = dict(zip(keys, windows, strict=True))
            new = sorted((key for key in by_key if saved(key) is None), key=lambda key: len(by_key[key]))
            for start in range(0, len(new), WINDOWS_BETWEEN_SAVES):
                chunk = new[start : start + WINDOWS_BETWEEN_SAVES]
                scored = map(pickle.dumps, model.backend.score([by_key[key] for key in chunk]))
                with database:
                    database.executemany("INSERT INTO scores VALUES (?, ?)", zip(chunk, scored, strict=True))
            return [saved(key) for key in keys]

        return score


def shuffled(items: Sequence[Any]) -> list[Any]:
    """Always in the same order, so a larger sample includes a smaller one."""
    copy = list(items)
    Random(0).shuffle(copy)
    return copy
