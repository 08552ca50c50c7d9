"""The one path that serving, attacks and training share:

text → guard → tokens → windows → encoder(frozen weights, plugin) → logits → label
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from plugat.encoder.precision import choose_device, choose_precision
from plugat.errors import IncompatiblePluginError, InputError
from plugat.manifest import Manifest
from plugat.module import Module
from plugat.plugin import Plugin
from plugat.prediction import Prediction
from plugat.pretrained import Pretrained, load_pretrained
from plugat.task import Floats, Task
from plugat.window import Window, cover, share

Plugins = Plugin | Sequence[Plugin | None] | None
Pairs = Sequence[str | None] | None

# Tokens in one forward pass. On a CPU, more only pushes the activations out of the cache.
BATCH_TOKENS = {"cpu": 1024, "cuda": 32768}


@dataclass(frozen=True, eq=False)
class Reading:
    """A text made ready for the encoder, and what is needed to turn its windows' logits into an answer."""

    windows: list[Window]
    task: Task
    watch: int | None
    repairs: tuple[str, ...]
    truncated: bool

    def combine(self, logits: Floats) -> Floats:
        """[windows, outputs] → [outputs]: the mean, unless a label is watched."""
        mean: Floats = logits.mean(axis=0)
        if self.watch is None:
            return mean
        highest: Floats = logits[self.task.log_odds(logits)[:, self.watch].argmax()]
        if not self.task.multi_label:
            return highest
        mean[self.watch] = highest[self.watch]  # the other labels are independent of it
        return mean


class Classifier:
    """A frozen text classifier on which each text can run with its own plugin. Threads can share one."""

    def __init__(self, pretrained: Pretrained, *, device: torch.device, precision: str) -> None:
        self.encoder, self.tokenizer = pretrained.encoder, pretrained.tokenizer
        self.task, self.labels = pretrained.task, pretrained.task.labels
        self.base, self.name, self.fingerprint = (
            pretrained.base,
            pretrained.base.name,
            pretrained.base.fingerprint,
        )
        self.max_tokens, self.regression = pretrained.max_tokens, pretrained.regression
        self.device, self.precision = device, precision
        self.encoder.prepare(device, precision)

    @classmethod
    def load(
        cls,
        model: str | Path,
        *,
        revision: str | None = None,
        labels: Sequence[str] | None = None,
        device: str = "auto",
        precision: str = "float32",
    ) -> "Classifier":
        """Load a hub name or a folder. `labels` renames the model's labels, in their order."""
        place = choose_device(device)
        precision = choose_precision(precision, place)
        return cls(
            load_pretrained(str(model), revision=revision, labels=labels), device=place, precision=precision
        )

    def predict(
        self,
        texts: Sequence[str],
        *,
        plugin: Plugins = None,
        text_pairs: Pairs = None,
        watch: str | None = None,
        truncate: bool = False,
    ) -> list[Prediction]:
        """Classify each text, with one plugin for all or a list with one (or None) for each.

        A long text is read in overlapping windows whose logits are averaged. With `watch`, or a plugin
        that names one, the window that scores that label highest decides. With `truncate`, only
        the start is read.
        """
        readings = self.read(texts, plugin=plugin, text_pairs=text_pairs, watch=watch, truncate=truncate)
        return [self.conclude(reading, logits) for reading, logits in self._score_each(readings)]

    def logits(
        self,
        texts: Sequence[str],
        *,
        plugin: Plugins = None,
        text_pairs: Pairs = None,
        watch: str | None = None,
        truncate: bool = False,
    ) -> Floats:
        """The logits that `predict` decides on, [texts, outputs]."""
        readings = self.read(texts, plugin=plugin, text_pairs=text_pairs, watch=watch, truncate=truncate)
        rows = [reading.combine(logits) for reading, logits in self._score_each(readings)]
        return np.array(rows, dtype=np.float32).reshape(len(rows), self.task.outputs)

    def check(self, plugin: Plugin) -> None:
        """Raise IncompatiblePluginError unless the plugin was made for this model."""
        theirs = plugin.manifest.base
        if theirs.fingerprint != self.fingerprint or not theirs.same_shape(self.base):
            hint = "ask for a transfer" if theirs.same_shape(self.base) else "train a plugin for this one"
            raise IncompatiblePluginError(
                f"The plugin was made for {theirs.name!r} ({theirs.fingerprint[:12]!r}), but {self.name!r} "
                f"({self.fingerprint[:12]!r}) is loaded. Load that model, or {hint}."
            )
        if len(plugin.manifest.labels) != len(self.labels):
            raise IncompatiblePluginError(
                f"The plugin does not have the {len(self.labels)} labels of {self.name!r}."
            )

    def transfer(self, plugin: Plugin) -> Plugin:
        """Put a plugin on this other fine-tune of its base. What was fitted or measured is dropped."""
        old = plugin.manifest
        if not old.base.same_shape(self.base):
            raise IncompatiblePluginError(
                f"The plugin cannot move from {old.base.name!r} to {self.name!r}: "
                "their architectures or vocabularies differ."
            )
        if old.base.fingerprint == self.fingerprint:
            return plugin
        manifest = Manifest(
            self.base,
            self.labels,
            recipe=old.recipe,
            attacks_seen=old.attacks_seen,
            failed=old.failed,
            transferred_from=old.base.name,
        )
        return dataclasses.replace(plugin, manifest=manifest)

    def task_for(self, plugin: Plugin | None) -> Task:
        """The decision rule under a plugin. Labels keep this model's names, not the plugin's."""
        if plugin is None:
            return self.task
        self.check(plugin)
        manifest = plugin.manifest
        thresholds = {manifest.labels.index(label): cut for label, cut in manifest.thresholds.items()}
        return dataclasses.replace(self.task, temperature=manifest.temperature, thresholds=thresholds)

    # `predict` in three steps, for a batcher that mixes the windows of many requests.

    def read(
        self,
        texts: Sequence[str],
        *,
        plugin: Plugins = None,
        text_pairs: Pairs = None,
        watch: str | None = None,
        truncate: bool = False,
    ) -> list[Reading]:
        """Guard, tokenise and cut into windows."""
        plugins = list(plugin) if isinstance(plugin, Sequence) else [plugin] * len(texts)
        inputs = _inputs(texts, text_pairs)
        if len(plugins) != len(inputs):
            raise InputError(f"There are {len(inputs)} texts but {len(plugins)} plugins.")
        rules = {each: (self.task_for(each), self._watched(each, watch)) for each in set(plugins)}

        versions, repairs = [], []
        for raw, each in zip(inputs, plugins, strict=True):
            guarded = [each.guard.repair(text) for text in raw] if each and each.guard else []
            repaired = tuple(result.text for result in guarded) or raw
            repairs.append(tuple(dict.fromkeys(kind for result in guarded for kind in result.repairs)))
            # A repair can erase evidence, so a watched label is also looked for in the text as it came.
            versions.append([repaired, raw] if repaired != raw and rules[each][1] is not None else [repaired])

        lexicons = [each.lexicon if each else None for each in plugins]
        flat = [(text, row) for row, own in enumerate(versions) for pair in own for text in pair]
        tokens = iter(self.tokenizer.encode([text for text, _ in flat], [lexicons[row] for _, row in flat]))
        readings = []
        for own, each, kinds in zip(versions, plugins, repairs, strict=True):
            cuts = [self._cut([next(tokens) for _ in pair], each, truncate=truncate) for pair in own]
            windows = [window for part, _ in cuts for window in part]
            readings.append(Reading(windows, *rules[each], kinds, any(lost for _, lost in cuts)))
        return readings

    def score(self, windows: Sequence[Window]) -> Floats:
        """The logits of any windows, [windows, outputs], run in batches of similar length."""
        logits = np.empty((len(windows), self.task.outputs), dtype=np.float32)
        with torch.no_grad():
            for rows in _batches([len(window) for window in windows], BATCH_TOKENS[self.device.type]):
                batch = [windows[row] for row in rows]
                logits[rows] = self.forward(batch, self.embed(batch)).cpu().numpy()
        return logits

    def conclude(self, reading: Reading, logits: Floats) -> Prediction:
        """The answer for a text, from its windows' logits."""
        task, combined = reading.task, reading.combine(logits)[None]
        scores = dict(zip(task.labels, task.scores(combined)[0].tolist(), strict=True))
        label = task.labels[task.margins(combined)[0].argmax()]
        return Prediction(
            label=label,
            score=scores[label],
            scores=scores,
            logits=combined[0].tolist(),
            labels=[task.labels[given] for given in task.decide(combined)[0]]
            if task.multi_label
            else [label],
            windows=len(reading.windows),
            repairs=list(reading.repairs),
            truncated=reading.truncated,
        )

    # `score` in two steps, with gradients, for training and white-box attacks.

    def embed(self, windows: Sequence[Window]) -> Tensor:
        """The windows' word embeddings, end to end: [tokens, embedding size]."""
        table = self.encoder.words.weight
        ids = torch.from_numpy(np.concatenate([window.ids for window in windows]))
        embeddings = table[ids.clamp_max(len(table) - 1).to(self.device)]
        lexicons = [window.plugin.lexicon if window.plugin else None for window in windows]
        for lexicon in filter(None, set(lexicons)):
            own = np.repeat([each is lexicon for each in lexicons], [len(window) for window in windows])
            [rows] = torch.where(torch.from_numpy(own) & (ids >= len(table)))
            embeddings[rows.to(self.device)] = lexicon.embed(ids[rows] - len(table), table)
        return embeddings

    def forward(
        self,
        windows: Sequence[Window],
        embeddings: Tensor,
        *,
        modules: Sequence[Module | None] | None = None,
        dropout: float = 0,
    ) -> Tensor:
        """Logits, [windows, outputs]. `modules` stand in for those of the windows' plugins."""
        if modules is None:
            modules = [window.plugin.module if window.plugin else None for window in windows]
        logits: Tensor = self.encoder(windows, embeddings, modules, dropout=dropout)
        return logits

    def _watched(self, plugin: Plugin | None, watch: str | None) -> int | None:
        if watch is not None:
            return self.task.index(watch)
        if plugin is not None and plugin.manifest.watch is not None:
            return plugin.manifest.labels.index(plugin.manifest.watch)
        return None

    def _cut(
        self, tokens: list[np.ndarray], plugin: Plugin | None, *, truncate: bool
    ) -> tuple[list[Window], bool]:
        """One text's tokens, or a pair's → its windows, and whether any token was left out."""
        size = self.max_tokens
        if plugin is not None and plugin.manifest.window_tokens is not None and not truncate:
            size = min(size, plugin.manifest.window_tokens)
        room = size - self.tokenizer.special_count(pair=len(tokens) == 2)
        first, second = len(tokens[0]), sum(map(len, tokens[1:]))
        spans = (
            [tuple(map(slice, share(first, second, room=room)))]
            if truncate
            else cover(first, second, room=room)
        )
        windows = [
            self.tokenizer.assemble([ids[part] for ids, part in zip(tokens, span, strict=False)], plugin)
            for span in spans
        ]
        return windows, truncate and first + second > room

    def _score_each(self, readings: list[Reading]) -> Iterator[tuple[Reading, Floats]]:
        logits = self.score([window for reading in readings for window in reading.windows])
        start = 0
        for reading in readings:
            yield reading, logits[start : (start := start + len(reading.windows))]


def _inputs(texts: Sequence[str], text_pairs: Pairs) -> list[tuple[str, ...]]:
    """Each input as (text,) or (text, pair)."""
    if isinstance(texts, str) or isinstance(text_pairs, str):
        raise InputError("Pass a list of texts, even for one: predict([text]).")
    pairs = [None] * len(texts) if text_pairs is None else text_pairs
    if len(pairs) != len(texts):
        raise InputError(f"There are {len(texts)} texts but {len(pairs)} second texts.")
    inputs: list[tuple[str, ...]] = [
        (text,) if pair is None else (text, pair) for text, pair in zip(texts, pairs, strict=True)
    ]
    for number, each in enumerate(inputs):
        for text in each:
            if not isinstance(text, str):
                raise InputError(f"Text {number} is a {type(text).__name__}, not a string.")
    return inputs


def _batches(lengths: list[int], budget: int) -> Iterator[list[int]]:
    """Indices, shortest first, in groups that stay within `budget` tokens even when padded."""
    batch: list[int] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[row] > budget:
            yield batch
            batch = []
        batch.append(row)
    if batch:
        yield batch
