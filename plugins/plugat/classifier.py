"""The library's front door: a frozen model, on which each text can run with its own plugin."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import Tensor

from plugat.backend import Backend
from plugat.case import Verdict
from plugat.defense import Decision, Steps, defend, drive, read_once
from plugat.encoder.backend import EncoderBackend
from plugat.encoder.model import Encoder
from plugat.errors import IncompatiblePluginError, InputError
from plugat.limits import MIN_WINDOW_TOKENS
from plugat.parts.module import Module
from plugat.plugin import Plugin
from plugat.policy import Names, Policy
from plugat.prediction import Prediction
from plugat.pretrained import load_backend
from plugat.reading.texts import Input, Pairs, Reader, Reading, as_inputs
from plugat.reading.windows import Window
from plugat.task import Floats, Task

T = TypeVar("T")
Plugins = Plugin | Sequence[Plugin | None] | None


class Classifier:
    """A frozen text classifier. Threads can share one."""

    def __init__(self, backend: Backend) -> None:
        facts = backend.facts
        self.backend, self.device, self.precision = backend, backend.device, backend.precision
        self.task, self.labels, self.tokenizer = facts.task, facts.task.labels, facts.tokenizer
        self.base, self.name, self.fingerprint = facts.base, facts.base.name, facts.base.fingerprint
        self.max_tokens, self.regression = facts.max_tokens, facts.regression

    @classmethod
    def load(
        cls,
        model: str | Path,
        *,
        revision: str | None = None,
        labels: Sequence[str] | None = None,
        device: str = "auto",
        precision: str = "float32",
        with_transformers: bool = False,
    ) -> "Classifier":
        """Load a hub name or a folder. `labels` renames the model's labels, in their order.

        An architecture that our encoder does not know runs in `transformers`, as any does if asked to.
        """
        options = {"device": device, "precision": precision}
        return cls(load_backend(str(model), revision, labels, with_transformers=with_transformers, **options))

    def predict(
        self,
        texts: Sequence[str],
        *,
        plugin: Plugins = None,
        text_pairs: Pairs = None,
        watch: Names = None,
        truncate: bool = False,
        max_tokens: int | None = None,
        review_as_watched: bool = False,
    ) -> list[Prediction]:
        """Classify each text, with one plugin for all or a list with one (or None) for each.

        A long text is read in overlapping windows. Each harmful label takes its worst window, and so does
        each that `watch` adds. If there are none, the windows' logits are averaged. With `truncate`, only
        the start is read, but a filter's plugin always reads the whole text. `max_tokens` makes the window
        smaller than the model's. With `review_as_watched`, a text that is held is given a harmful label.
        """
        decisions = self.decide(
            texts, plugin=plugin, text_pairs=text_pairs, watch=watch, truncate=truncate, max_tokens=max_tokens
        )
        if not review_as_watched:
            return [each.prediction for each in decisions]
        policies = (dataclasses.replace(each.case.policy, review_as_watched=True) for each in decisions)
        return [own.for_our_clients(each.prediction) for own, each in zip(policies, decisions, strict=True)]

    def decide(
        self,
        texts: Sequence[str],
        *,
        plugin: Plugins = None,
        text_pairs: Pairs = None,
        watch: Names = None,
        truncate: bool = False,
        max_tokens: int | None = None,
    ) -> list[Decision]:
        """`predict`, with the evidence for each answer."""
        return self._drive(defend, as_inputs(texts, text_pairs), plugin, watch, truncate, max_tokens)

    def verdicts(
        self, texts: Sequence[str], *, plugin: Plugins, text_pairs: Pairs = None, watch: Names = None
    ) -> list[Verdict]:
        """Why each text is held or not: its doubtful words, and its least favourable reading."""
        return [
            each.verdict for each in self.decide(texts, plugin=plugin, text_pairs=text_pairs, watch=watch)
        ]

    def logits(
        self,
        texts: Sequence[str],
        *,
        plugin: Plugins = None,
        text_pairs: Pairs = None,
        watch: Names = None,
        truncate: bool = False,
    ) -> Floats:
        """The logits that `predict` decides on, [texts, outputs]. Here no text stops early."""
        cases = self._drive(read_once, as_inputs(texts, text_pairs), plugin, watch, truncate, None)
        return np.array([case.logits for case in cases], np.float32).reshape(len(cases), self.task.outputs)

    def check(self, plugin: Plugin) -> None:
        """Raise IncompatiblePluginError unless the plugin was made for this model."""
        theirs = plugin.manifest.base
        if theirs.fingerprint != self.fingerprint or not theirs.same_shape(self.base):
            hint = "refit the plugin" if theirs.same_shape(self.base) else "train a plugin for this one"
            raise IncompatiblePluginError(
                f"The plugin was made for {theirs.name!r} ({theirs.fingerprint[:12]!r}), but {self.name!r} "
                f"({self.fingerprint[:12]!r}) is loaded. Load that model, or {hint}."
            )
        if len(plugin.manifest.labels) != len(self.labels):
            raise IncompatiblePluginError(
                f"The plugin does not have the {len(self.labels)} labels of {self.name!r}."
            )
        if plugin.module and not self.runs_modules:
            raise IncompatiblePluginError(
                f"The plugin has a module, which needs plugat's own encoder. "
                f"{self.name!r} runs in transformers."
            )

    def transfer(self, plugin: Plugin) -> Plugin:
        """Put a plugin on this other fine-tune of its base. What was fitted or measured is dropped.

        If it loses any protection by that, it is marked as having failed its gate.
        """
        old = plugin.manifest
        if not old.base.same_shape(self.base):
            raise IncompatiblePluginError(
                f"The plugin cannot move from {old.base.name!r} to {self.name!r}: "
                "their architectures or vocabularies differ."
            )
        if old.base.fingerprint == self.fingerprint:
            return plugin
        manifest = old.moved_to(self.base, self.labels, dropped=tuple(plugin.suspecting))
        return dataclasses.replace(plugin.without(*plugin.suspecting, "early_exit"), manifest=manifest)

    # What `defend` needs, for callers that drive it themselves.

    def policy(self, plugin: Plugin | None, *, harmful: Names = None, watch: Names = None) -> Policy:
        """See `Policy.of`. Labels keep this model's names, not the plugin's."""
        if plugin is not None:
            self.check(plugin)
        return Policy.of(self.task, plugin.manifest if plugin else None, harmful=harmful, watch=watch)

    def task_for(self, plugin: Plugin | None) -> Task:
        """The decision rule under a plugin."""
        return self.policy(plugin).task

    def reader(
        self, plugin: Plugin | None, policy: Policy, *, truncate: bool = False, max_tokens: int | None = None
    ) -> Reader:
        if max_tokens is not None and max_tokens < MIN_WINDOW_TOKENS:
            raise InputError(f"A window needs at least {MIN_WINDOW_TOKENS} tokens, not {max_tokens}.")
        # Ported code asks for truncation by habit, and padding would then hide any payload.
        truncate &= not (plugin and policy.harmful)
        own = plugin.manifest.window_tokens if plugin and not truncate else None
        return self.backend.reader(
            plugin, min(filter(None, (max_tokens, own)), default=None), truncate=truncate
        )

    # For training and white-box attacks.

    @property
    def runs_modules(self) -> bool:
        return isinstance(self.backend, EncoderBackend)

    @property
    def encoder(self) -> Encoder:
        if not isinstance(self.backend, EncoderBackend):
            raise InputError(f"That needs plugat's own encoder, and {self.name!r} runs in transformers.")
        return self.backend.encoder

    def first_windows(
        self,
        texts: Sequence[str],
        *,
        plugin: Plugin | None = None,
        text_pairs: Pairs = None,
        max_tokens: int | None = None,
    ) -> list[Reading]:
        """Each text as the guard repairs it, cut to one window."""
        return self.backend.reader(plugin, max_tokens, truncate=True).read(as_inputs(texts, text_pairs))

    def embed(self, windows: Sequence[Window]) -> Tensor:
        """The windows' word embeddings, end to end: [tokens, embedding size]."""
        return self.backend.embed(windows)

    def forward(
        self,
        windows: Sequence[Window],
        embeddings: Tensor,
        *,
        modules: Sequence[Module | None] | None = None,
        dropout: float = 0,
    ) -> Tensor:
        """Logits with gradients, [windows, outputs]. `modules` stand in for those of the windows' plugins."""
        modules = [window.module for window in windows] if modules is None else modules
        logits: Tensor = self.encoder(windows, embeddings, modules, dropout=dropout)
        return logits

    def _drive(
        self,
        path: Callable[[Sequence[Input], Reader, Policy], Steps[T]],
        inputs: list[Input],
        plugin: Plugins,
        watch: Names,
        truncate: bool,
        max_tokens: int | None,
    ) -> list[T]:
        """Take the inputs of each plugin along the path, all in the same batches."""
        rows: dict[Plugin | None, list[int]] = defaultdict(list)
        for row, each in enumerate(_one_for_each(plugin, len(inputs))):
            rows[each].append(row)
        generators = []
        for each, own in rows.items():
            policy = self.policy(each, watch=watch)
            reader = self.reader(each, policy, truncate=truncate, max_tokens=max_tokens)
            generators.append(path([inputs[row] for row in own], reader, policy))
        results = drive(generators, self.backend.score)
        return [results[at] for at in np.argsort([row for own in rows.values() for row in own])]


def _one_for_each(plugin: Plugins, count: int) -> list[Plugin | None]:
    plugins = list(plugin) if isinstance(plugin, Sequence) else [plugin] * count
    if not all(each is None or isinstance(each, Plugin) for each in plugins):
        raise InputError("A plugin must be a Plugin, such as Plugin.load(path), or None.")
    if len(plugins) != count:
        raise InputError(f"There are {count} texts but {len(plugins)} plugins.")
    return plugins
