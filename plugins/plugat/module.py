"""The PlugAT module (Zheng et al., COLING 2022) as it is served."""

from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Module:
    """Virtual tokens, which pass through every layer, and prefixes, which are only attended to.

    Neither has a position, so a module takes none of the model's window. Either may be empty.
    """

    tokens: Tensor  # [tokens, embedding size]
    prefixes: Tensor  # [layers, prefixes, 2, hidden size]: a key and a value
    _copies: dict[torch.device, "Module"] = field(default_factory=dict, init=False, repr=False)

    def on(self, device: torch.device) -> "Module":
        """This module on `device`, copied there once."""
        if self.tokens.device == device:
            return self
        if device not in self._copies:
            self._copies[device] = Module(self.tokens.to(device), self.prefixes.to(device))
        return self._copies[device]
