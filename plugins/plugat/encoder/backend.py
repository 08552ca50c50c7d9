"""Our encoder as a backend. It is the only one that can run a plugin's module."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from plugat.backend import Backend, ModelFacts, Observer
from plugat.encoder import int8_check
from plugat.encoder.model import Encoder
from plugat.encoder.precision import choose_precisions
from plugat.reading.windows import Window
from plugat.task import Floats


class EncoderBackend(Backend):
    def __init__(self, encoder: Encoder, facts: ModelFacts, *, device: torch.device, precision: str) -> None:
        encoder.place(device)
        self.encoder, self.facts, self.device = encoder, facts, device
        self.words, self.pads = encoder.words.weight, encoder.attend_at_once
        options = choose_precisions(precision, device) if precision == "auto" else (precision,)
        self.precision = options[0] if len(options) == 1 or self._try_int8() else options[1]
        encoder.prepare(self.precision)

    def run(self, windows: Sequence[Window], *, observe: Observer | None = None) -> Tensor:
        modules = [window.module for window in windows]
        logits: Tensor = self.encoder(windows, self.embed(windows), modules, observe=observe)
        return logits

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
