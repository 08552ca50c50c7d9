"""The one path that serving, attacks and training share:

text → guard → tokens → windows → encoder(frozen weights, plugin) → logits → label → review?
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from plugat.encoder import int8_check
from plugat.encoder.device import choose_device, to_device
from plugat.encoder.linear import BLOCK_ROWS
from plugat.encoder.precision import choose_precisions
from plugat.encoder.threads import MIN_TOKENS, side_by_side, worker_count
from plugat.errors import IncompatiblePluginError, InputError
from plugat.limits import MIN_WINDOW_TOKENS
from plugat.plugin.file import Plugin
from plugat.plugin.lexicon import Lexicon
from plugat.plugin.module import Module
from plugat.prediction import Prediction
from plugat.pretrained import Pretrained, load_pretrained
from plugat.reading.texts import Pairs, Reading, Rule, as_inputs, by_text, read
from plugat.reading.windows import Window
from plugat.review.detection import detect
from plugat.review.verdict import Verdict, judge
from plugat.task import Floats, Task

Plugins = Plugin | Sequence[Plugin | None] | None

# Tokens in one forward pass. On a CPU, more only pushes the activations out of the cache.
BATCH_TOKENS = {"cpu": BLOCK_ROWS, "cuda": 32768}


class Classifier:
    """A frozen text classifier on which each text can run with its own plugin. Threads can share one."""

    def __init__(self, pretrained: Pretrained, *, device: torch.device, precision: str) -> None:
        self.encoder, self.tokenizer = pretrained.encoder, pretrained.tokenizer
        self.task, self.labels = pretrained.task, pretrained.task.labels
        self.base = pretrained.base
        self.name, self.fingerprint = self.base.name, self.base.fingerprint
        self.max_tokens, self.regression = pretrained.max_tokens, pretrained.regression
        self.device = device
        self.encoder.place(device)
        options = choose_precisions(precision, device) if precision == "auto" else (precision,)
        self.precision = options[0] if len(options) == 1 or self._try_int8() else options[1]
        self.encoder.prepare(self.precision)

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
        choose_precisions(precision, place)  # a wrong name is refused before the download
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
        max_tokens: int | None = None,
        review_as_watched: bool = False,
    ) -> list[Prediction]:
        """Classify each text, with one plugin for all or a list with one (or None) for each.

        A long text is read in overlapping windows whose logits are averaged. With `watch`, or a plugin
        that names one, the window that scores that label highest decides. With `truncate`, only
        the start is read. `max_tokens` makes the window smaller than the model's.
        With `review_as_watched`, a text that is sent to review is given the watched label.
        """
        readings = self.read(
            texts, plugin=plugin, text_pairs=text_pairs, watch=watch, truncate=truncate, max_tokens=max_tokens
        )
        if review_as_watched and any(reading.watch is None for reading in readings):
            raise InputError("review_as_watched needs a watched label: give watch, or a plugin that has one.")
        predictions = self.conclude_all(list(self._score_each(readings)))
        if not review_as_watched:
            return predictions
        return [
            prediction.counted_as(self.labels[reading.watch or 0], multi_label=self.task.multi_label)
            for prediction, reading in zip(predictions, readings, strict=True)
        ]

    def verdicts(
        self, texts: Sequence[str], *, plugin: Plugins, text_pairs: Pairs = None, watch: str | None = None
    ) -> list[Verdict]:
        """Why each text is sent to review or not: its doubtful words, and its least favourable reading."""
        readings = self.read(texts, plugin=plugin, text_pairs=text_pairs, watch=watch)
        return judge(list(self._score_each(readings)), self.tokenizer, self.score)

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
        return dataclasses.replace(plugin, manifest=old.moved_to(self.base, self.labels), review=None)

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
        max_tokens: int | None = None,
    ) -> list[Reading]:
        """Guard, tokenise and cut into windows, of at most `max_tokens` if that is less than the model's."""
        inputs = as_inputs(texts, text_pairs)
        plugins = list(plugin) if isinstance(plugin, Sequence) else [plugin] * len(inputs)
        if not all(each is None or isinstance(each, Plugin) for each in plugins):
            raise InputError("A plugin must be a Plugin, such as Plugin.load(path), or None.")
        if len(plugins) != len(inputs):
            raise InputError(f"There are {len(inputs)} texts but {len(plugins)} plugins.")
        if max_tokens is not None and max_tokens < MIN_WINDOW_TOKENS:
            raise InputError(f"A window needs at least {MIN_WINDOW_TOKENS} tokens, not {max_tokens}.")
        size = min(self.max_tokens, max_tokens or self.max_tokens)
        rules = {each: Rule(each, self.task_for(each), self._watched(each, watch)) for each in set(plugins)}
        return read(self.tokenizer, inputs, [rules[each] for each in plugins], size=size, truncate=truncate)

    def score(self, windows: Sequence[Window]) -> Floats:
        """The logits of any windows, [windows, outputs], run in batches of similar length."""
        logits = np.empty((len(windows), self.task.outputs), dtype=np.float32)
        workers = worker_count(self.device)
        if len(windows) < workers or sum(map(len, windows)) < workers * MIN_TOKENS:
            workers = 1
        budget = BATCH_TOKENS[self.device.type]
        batches = list(_batches(windows, budget, padded=self.encoder.attend_at_once, workers=workers))

        @torch.no_grad()
        def run(rows: list[int]) -> Tensor:
            batch = [windows[row] for row in rows]
            has_rule = any(window.plugin and window.plugin.review for window in batch)
            return self.forward(
                batch, self.embed(batch), observe=partial(detect, batch) if has_rule else None
            )

        if results := side_by_side(run, batches, workers=workers):
            # The only wait for a GPU: it runs one batch while the host lays out the next.
            logits[np.concatenate(batches)] = torch.cat(results).cpu().numpy()
        return logits

    def conclude(self, reading: Reading, logits: Floats) -> Prediction:
        """The answer for a text, from its windows' logits."""
        return self.conclude_all([(reading, logits)])[0]

    def conclude_all(
        self, scored: Sequence[tuple[Reading, Floats]], *, verdicts: Sequence[Verdict] | None = None
    ) -> list[Prediction]:
        """`conclude` for many texts.

        Unless it is given their verdicts, it runs the model again for those that a review rule reads twice.
        """
        if verdicts is None:
            verdicts = judge(scored, self.tokenizer, self.score)
        rows_by_task = defaultdict(list)  # texts under one temperature and thresholds are decided at once
        for row, (reading, _) in enumerate(scored):
            rows_by_task[reading.task.temperature, *reading.task.thresholds.items()].append(row)
        predictions: dict[int, Prediction] = {}
        for rows in rows_by_task.values():
            readings = [scored[row][0] for row in rows]
            logits = np.stack([scored[row][0].combine(scored[row][1]) for row in rows])
            predictions.update(
                zip(rows, _predictions(readings, logits, [verdicts[row] for row in rows]), strict=True)
            )
        return [predictions[row] for row in range(len(scored))]

    # `score` in two steps, with gradients, for training and white-box attacks.

    def embed(self, windows: Sequence[Window]) -> Tensor:
        """The windows' word embeddings, end to end: [tokens, embedding size]."""
        table = self.encoder.words.weight
        ids = np.concatenate([window.ids for window in windows])
        embeddings = table.index_select(0, to_device(ids.clip(max=len(table) - 1), self.device))
        words = np.flatnonzero(ids >= len(table))
        owners = np.repeat(np.arange(len(windows)), [len(window) for window in windows])[words]
        rows: dict[Lexicon, list[int]] = defaultdict(list)
        for row, owner in zip(words.tolist(), owners.tolist(), strict=True):
            if (plugin := windows[owner].plugin) and plugin.lexicon:
                rows[plugin.lexicon].append(row)
        if rows:
            vectors = [each.embed(torch.from_numpy(ids[at] - len(table)), table) for each, at in rows.items()]
            embeddings[to_device(np.concatenate(list(rows.values())), self.device)] = torch.cat(vectors)
        return embeddings

    def forward(
        self,
        windows: Sequence[Window],
        embeddings: Tensor,
        *,
        modules: Sequence[Module | None] | None = None,
        dropout: float = 0,
        observe: Callable[[Tensor], object] | None = None,
    ) -> Tensor:
        """Logits, [windows, outputs]. `modules` stand in for those of the windows' plugins."""
        if modules is None:
            modules = [window.plugin.module if window.plugin else None for window in windows]
        logits: Tensor = self.encoder(windows, embeddings, modules, dropout=dropout, observe=observe)
        return logits

    def _try_int8(self) -> bool:
        """Leaves the encoder in int8 if it got as far as trying it."""
        if self.base.hidden_size < int8_check.MIN_HIDDEN_SIZE:
            return False
        exact = self.logits(int8_check.TEXTS)
        self.encoder.prepare("int8")
        return int8_check.agrees(self.logits(int8_check.TEXTS), exact, self.task)

    def _watched(self, plugin: Plugin | None, watch: str | None) -> int | None:
        if watch is not None:
            return self.task.index(watch)
        if plugin is not None and plugin.manifest.watch is not None:
            return plugin.manifest.labels.index(plugin.manifest.watch)
        return None

    def _score_each(self, readings: list[Reading]) -> Iterator[tuple[Reading, Floats]]:
        logits = self.score([window for reading in readings for window in reading.windows])
        return by_text(readings, logits)


def _predictions(readings: list[Reading], logits: Floats, verdicts: list[Verdict]) -> Iterator[Prediction]:
    """For texts under one temperature and thresholds, from their combined logits, [texts, outputs]."""
    task = readings[0].task
    bests, scores = task.margins(logits).argmax(axis=1).tolist(), task.scores(logits).tolist()
    given = task.decide(logits) if task.multi_label else [(best,) for best in bests]
    for row, (reading, best) in enumerate(zip(readings, bests, strict=True)):
        yield Prediction(
            label=task.labels[best],
            score=scores[row][best],
            scores=dict(zip(task.labels, scores[row], strict=True)),
            logits=logits[row].tolist(),
            labels=[task.labels[each] for each in given[row]],
            windows=len(reading.windows),
            repairs=list(reading.repairs),
            truncated=reading.truncated,
            review=verdicts[row].review,
            tamper=round(verdicts[row].tamper, 3),
            reasons=list(verdicts[row].reasons),
        )


def _batches(windows: Sequence[Window], budget: int, *, padded: bool, workers: int) -> Iterator[list[int]]:
    """Indices, in groups within `budget` tokens. Windows of one shape are neighbours, to attend at once.

    The longest come first, and the last groups are cut to one size, so that the workers finish together.
    """

    def shape(window: Window) -> tuple[int, int]:
        module = window.plugin.module if window.plugin else None
        return (len(window) + len(module.tokens), module.prefixes.shape[1]) if module else (len(window), 0)

    waiting = sorted((shape(window), row) for row, window in enumerate(windows))
    left, started = sum(size for (size, _), _ in waiting), 0
    while waiting:
        if (turn := started % workers) == 0:
            share = left / workers
        batch: list[int] = []
        (longest, _), total = waiting[-1][0], 0
        while waiting:
            (size, _), row = waiting[-1]
            is_full = ((len(batch) + 1) * longest if padded else total + size) > budget
            if batch and (is_full or (turn < workers - 1 and total + size / 2 > share)):
                break
            batch.append(row)
            total += size
            waiting.pop()
        yield batch
        left, started = left - total, started + 1
