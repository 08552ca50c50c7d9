"""Our encoder as a backend. It is the only one that can run a plugin's module, or stop early."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from plugat.backend import Backend, ModelFacts, in_batches
from plugat.device import to_device
from plugat.encoder import int8_check
from plugat.encoder.model import Encoder
from plugat.encoder.precision import choose_precisions
from plugat.parts.early_exit import EarlyExit
from plugat.reading.windows import Scored, Window
from plugat.task import Floats

PAUSED_TOKENS = 32768  # whose states wait at an early exit at one time: 100 MB for BERT-base


class EncoderBackend(Backend):
    def __init__(self, encoder: Encoder, facts: ModelFacts, *, device: torch.device, precision: str) -> None:
        encoder.place(device)
        self.encoder, self.facts, self.device = encoder, facts, device
        self.words, self.pads = encoder.words.weight, encoder.attend_at_once
        options = choose_precisions(precision, device) if precision == "auto" else (precision,)
        self.precision = options[0] if len(options) == 1 or self._try_int8() else options[1]
        encoder.prepare(self.precision)

    def run(self, windows: Sequence[Window]) -> Tensor:
        modules = [window.module for window in windows]
        logits: Tensor = self.encoder(windows, self.embed(windows), modules)
        return logits

    def score(self, windows: Sequence[Window]) -> list[Scored]:
        # Windows that cannot stop also pause at their plugin's exit, so that both kinds share every batch.
        exits = {_exit_of(window).layers for window in windows if window.may_stop}
        by_layers: dict[int, list[Window]] = defaultdict(list)
        for window in windows:
            early_exit = window.plugin.early_exit if window.plugin else None
            by_layers[early_exit.layers if early_exit and early_exit.layers in exits else 0].append(window)
        whole = by_layers.pop(0, [])
        scored = dict(zip(whole, super().score(whole), strict=True))
        for layers, own in by_layers.items():
            for group in in_batches(own, PAUSED_TOKENS):
                scored |= self._score_with_exit(group, layers)
        return [scored[window] for window in windows]

    def _score_with_exit(self, windows: list[Window], layers: int) -> dict[Window, Scored]:
        """All run as far as the exit. Those that do not stop there are packed into new batches."""
        states: dict[Window, Tensor] = {}

        def begin(batch: list[Window]) -> Tensor:
            states.update(
                zip(batch, self.encoder.begin(batch, self.embed(batch), layers=layers), strict=True)
            )
            return _stopping(batch, states)

        def finish(batch: list[Window]) -> Tensor:
            return self.encoder.finish(batch, [states[window] for window in batch], after=layers)

        stops = self._rows(begin, windows)
        logits = self._rows(finish, [window for window in windows if not stops[window]])
        return {
            window: Scored(_exit_of(window).logits, stopped=True) if stops[window] else Scored(logits[window])
            for window in windows
        }

    def _try_int8(self) -> bool:
        """Leaves the encoder in int8 if it got as far as trying it."""
        if self.facts.base.hidden_size < int8_check.MIN_HIDDEN_SIZE:
            return False
        reader = self.reader(None)
        windows = [reading.windows[0] for reading in reader.read([(text,) for text in int8_check.TEXTS])]

        def logits() -> Floats:
            return np.stack([each.logits for each in self.score(windows)])

        exact = logits()
        self.encoder.prepare("int8")
        return int8_check.agrees(logits(), exact, self.facts.task)


def _exit_of(window: Window) -> EarlyExit:
    assert window.plugin is not None
    assert window.plugin.early_exit is not None
    return window.plugin.early_exit


def _stopping(batch: list[Window], states: dict[Window, Tensor]) -> Tensor:
    """Whether each window stops, [windows]. One whose alarm is not a number goes on."""
    rows: dict[EarlyExit, list[int]] = defaultdict(list)
    for row, window in enumerate(batch):
        if window.may_stop:
            rows[_exit_of(window)].append(row)
    stops = states[batch[0]].new_zeros(len(batch), dtype=torch.bool)
    for early_exit, own in rows.items():
        alarms = early_exit.head.alarms([states[batch[row]][: len(batch[row])] for row in own])
        stops[to_device(np.array(own), stops.device)] = alarms < early_exit.bar
    return stops
