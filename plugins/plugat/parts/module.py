"""The module as it is served: PlugAT's two parts (Zheng et al., COLING 2022), and low-rank adapters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from plugat.manifest import Manifest
from plugat.part import Arrays, Stored

if TYPE_CHECKING:
    import torch
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Module:
    """Virtual tokens, which pass through every layer, and prefixes, which are only attended to.

    Neither has a position, so a module takes none of the model's window. Either may be empty.
    An adapter changes each token's state on its way into a layer (see `encoder/adapters.py`).

    No values make tokens or prefixes harmless, since even zeros take a share of the attention. So `blend`
    says how far they count: at 0 the text attends only to itself, and at 1 they count in full, as in PlugAT.
    """

    tokens: Tensor  # [tokens, embedding size]
    prefixes: Tensor  # [layers, prefixes, 2, hidden size]: a key and a value
    adapters: Tensor | None = None  # [layers, 2, rank, hidden size]: down, and up
    blend: float = 1.0
    _copies: dict[torch.device, Module] = field(default_factory=dict, init=False, repr=False)

    @property
    def tensors(self) -> list[Tensor]:
        return [self.tokens, self.prefixes, *([] if self.adapters is None else [self.adapters])]

    @property
    def rank(self) -> int:
        return 0 if self.adapters is None else self.adapters.shape[2]

    @property
    def shape(self) -> dict[str, int]:
        return {"tokens": len(self.tokens), "prefixes": self.prefixes.shape[1], "rank": self.rank}

    def adapter(self, depth: int) -> Tensor | None:
        """One layer's, [2, rank, hidden size]. None if it would change nothing."""
        if self.adapters is None or not self._adapted_layers[depth]:
            return None
        return self.adapters[depth]

    @cached_property
    def _adapted_layers(self) -> list[bool]:
        """Those with a value that is not zero, which can also learn. Asking a GPU would mean waiting."""
        assert self.adapters is not None
        if not self.adapters.is_cpu:
            return [True] * len(self.adapters)
        adapted: list[bool] = self.adapters.flatten(1).any(dim=1).tolist()
        return adapted

    def map(self, function: Callable[[Tensor], Tensor]) -> Module:
        adapters = None if self.adapters is None else function(self.adapters)
        return Module(function(self.tokens), function(self.prefixes), adapters, self.blend)

    def on(self, device: torch.device) -> Module:
        """This module on `device`, copied there once."""
        if self.tokens.device == device:
            return self
        if device not in self._copies:
            self._copies[device] = self.map(lambda tensor: tensor.to(device))
        return self._copies[device]

    def to_arrays(self) -> Arrays:
        names = ("module.tokens", "module.prefixes", "module.adapters")
        arrays = {name: tensor.numpy(force=True) for name, tensor in zip(names, self.tensors, strict=False)}
        return arrays | {"module.blend": np.array([self.blend], np.float64)}

    @classmethod
    def from_arrays(cls, stored: Stored, manifest: Manifest) -> Self:
        import torch  # here, so that a plugin without this part loads quickly

        def take(name: str, *shape: int | None) -> Tensor:
            return torch.from_numpy(stored.take(f"module.{name}", "float32", *shape))

        layers, hidden = manifest.base.layers, manifest.base.hidden_size
        return cls(
            take("tokens", None, manifest.base.embedding_size),
            take("prefixes", layers, None, 2, hidden),
            take("adapters", layers, 2, None, hidden) if "module.adapters" in stored else None,
            stored.take("module.blend", "float64", 1).item() if "module.blend" in stored else 1.0,
        )

    def summary(self) -> dict[str, int]:
        return self.shape
