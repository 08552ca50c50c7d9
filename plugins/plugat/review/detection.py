"""Running each window's own detector on a batch's states."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from plugat.plugin.review import Detector
from plugat.reading.windows import Window


def detect(windows: Sequence[Window], states: Tensor) -> None:
    """Set the `suspicion` of each window whose plugin has a review rule. `states` is [tokens, hidden]."""
    by_detector: dict[Detector, list[tuple[Window, Tensor]]] = defaultdict(list)
    for window, own in zip(windows, states.split([len(window) for window in windows]), strict=True):
        if window.plugin and window.plugin.review:
            by_detector[window.plugin.review.detector].append((window, own))
    for detector, members in by_detector.items():
        rows = states if len(members) == len(windows) else torch.cat([own for _, own in members])
        logits, start = detector(rows).cpu().numpy(), 0
        for window, _ in members:
            window.suspicion = logits[start : (start := start + len(window))]
