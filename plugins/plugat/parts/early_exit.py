"""The early exit: a small head that lets a plainly harmless text stop after a few of the model's layers.

It is fitted to stop only texts that the whole model would score below `ceiling`. Every text that stops gets
the same logits, those of a typical such text. So its scores say "harmless" and no more, and they give an
attacker nothing to climb.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from plugat.errors import PluginError
from plugat.manifest import Manifest
from plugat.part import Arrays, Stored
from plugat.task import Floats, Labels, Task

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from plugat.policy import Policy


@dataclass(frozen=True, eq=False)
class ExitHead:
    """A network from each token's state to an alarm. A window's alarm is that of its most alarming token.

    Under a mean, harmless padding would outvote a payload.
    """

    hidden: Tensor  # [hidden size + 1, units], whose last row is a bias
    output: Tensor  # [units + 1], likewise
    _copies: dict[torch.device, tuple[Tensor, Tensor]] = field(default_factory=dict, init=False, repr=False)

    def alarms(self, states: Sequence[Tensor]) -> Tensor:
        """Each window's states, [tokens, hidden size] → its alarm, [windows]."""
        import torch

        from plugat.device import to_device

        # A product's last bit depends on its height. In float64 that is too little to stop another text.
        x = torch.cat(list(states)).double()
        if x.device not in self._copies:
            self._copies[x.device] = self.hidden.to(x), self.output.to(x)
        hidden, output = self._copies[x.device]
        by_token = torch.addmm(hidden[-1], x, hidden[:-1]).relu() @ output[:-1] + output[-1]
        owners = to_device(np.repeat(np.arange(len(states)), [len(each) for each in states]), x.device)
        return x.new_empty(len(states)).scatter_reduce(0, owners, by_token, "amax", include_self=False)


@dataclass(frozen=True, eq=False)
class EarlyExit:
    layers: int  # that run before the head
    head: ExitHead
    bar: float  # a window stops if its alarm is below this
    ceiling: float  # the score that a text which stops is expected to stay below, for each label it lacks
    logits: Floats  # [outputs]: those that a text is given if it stops

    def suits(self, policy: Policy) -> bool:
        """Whether nothing that the policy acts on can hide below the ceiling.

        A threshold may have been lowered since the exit was fitted, or a request may watch another label.
        """
        [given] = policy.task.decide(self.logits[None])
        is_watched = not set(given).isdisjoint(policy.harmful + policy.also_watched)
        return bool(policy.harmful) and not is_watched and room_for_error(policy.task, given) >= self.ceiling

    def to_arrays(self) -> Arrays:
        return {
            "early_exit.layers": np.array([self.layers], np.int64),
            "early_exit.hidden": self.head.hidden.numpy(force=True),
            "early_exit.output": self.head.output.numpy(force=True),
            "early_exit.bars": np.array([self.bar, self.ceiling], np.float64),
            "early_exit.logits": self.logits,
        }

    @classmethod
    def from_arrays(cls, stored: Stored, manifest: Manifest) -> Self:
        import torch  # here, so that a plugin without this part loads quickly

        layers = stored.take("early_exit.layers", "int64", 1).item()
        hidden = stored.take("early_exit.hidden", "float32", manifest.base.hidden_size + 1, None)
        output = stored.take("early_exit.output", "float32", hidden.shape[1] + 1)
        bar, ceiling = stored.take("early_exit.bars", "float64", 2).tolist()
        logits = stored.take("early_exit.logits", "float32", None)
        if not 0 < layers < manifest.base.layers:
            raise PluginError(f"The plugin's early exit is after layer {layers} of {manifest.base.layers}.")
        is_single_logit = (len(logits), len(manifest.labels)) == (1, 2)
        if not 0 < ceiling < 0.5 or not (len(logits) == len(manifest.labels) or is_single_logit):
            raise PluginError("The plugin's early exit has a malformed ceiling or logits.")
        return cls(layers, ExitHead(torch.from_numpy(hidden), torch.from_numpy(output)), bar, ceiling, logits)

    def summary(self) -> dict[str, float]:
        return {"layers": self.layers, "ceiling": self.ceiling}


def room_for_error(task: Task, given: Labels) -> float:
    """How far a text's scores can be from certainty of these labels before they cross a threshold."""
    return min((1 - cut if label in given else cut for label, cut in task.thresholds.items()), default=1.0)
