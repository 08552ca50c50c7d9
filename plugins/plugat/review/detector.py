"""The review rule's detector, which says from the model's own states whether each token was put there."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from plugat.task import Floats

if TYPE_CHECKING:
    from plugat.reading.windows import Window


@dataclass(frozen=True, eq=False)
class Detector:
    """A small network from a token's state to log-odds. Each layer's last column is its bias."""

    hidden: Tensor  # [width, hidden size + 1]
    output: Tensor  # [1, width + 1]
    _copies: dict[torch.device, tuple[Tensor, Tensor]] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, states: Tensor) -> Tensor:
        """[tokens, hidden size] → [tokens]"""
        if states.device not in self._copies:
            self._copies[states.device] = self.hidden.to(states.device), self.output.to(states.device)
        hidden, output = self._copies[states.device]
        features = functional.gelu(functional.linear(states.float(), hidden[:, :-1], hidden[:, -1]))
        return functional.linear(features, output[:, :-1], output[:, -1])[:, 0]


def detect(windows: Sequence["Window"], states: Tensor) -> dict["Window", Floats]:
    """Each token's log-odds, for the windows whose plugin has a detector. `states` is [tokens, hidden]."""
    by_detector: dict[Detector, list[tuple[Window, Tensor]]] = defaultdict(list)
    for window, own in zip(windows, states.split([len(window) for window in windows]), strict=True):
        if window.detector:
            by_detector[window.detector].append((window, own))
    found = {}
    for detector, members in by_detector.items():
        rows = states if len(members) == len(windows) else torch.cat([own for _, own in members])
        logits, start = detector(rows).cpu().numpy(), 0
        for window, _ in members:
            found[window] = logits[start : (start := start + len(window))]
    return found
