"""A saved model's settings and weights, from which a family builds its encoder."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from plugat.encoder.linear import Dense

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "gelu": nn.GELU,
    "relu": nn.ReLU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


class UnusualFilesError(Exception):
    """A model's files are not as plugat reads them itself. `transformers` may still know how."""


class Checkpoint:
    """Hands out weights by their names in `transformers`, in float32, and checks their shapes."""

    def __init__(self, config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self.config, self._tensors = config, tensors
        self._used: dict[str, Tensor] = {}

    def __getitem__(self, setting: str) -> Any:
        """A value in config.json. We keep no defaults for those that `transformers` always saves."""
        if setting not in self.config:
            raise UnusualFilesError(f"config.json has no {setting}")
        return self.config[setting]

    def tensor(self, name: str, *shape: int) -> Tensor:
        if (found := self._tensors.get(name)) is None or not found.is_floating_point():
            raise UnusualFilesError(f"there are no floating-point weights named {name}")
        if found.shape != shape:
            raise UnusualFilesError(f"{name} has the shape {tuple(found.shape)}, not {shape}")
        self._used[name] = found.detach().to(torch.float32)
        return self._used[name]

    def dense(self, name: str, inputs: int, outputs: int, *, bias: bool = True) -> Dense:
        weight = self.tensor(f"{name}.weight", outputs, inputs)
        return Dense(weight, self.tensor(f"{name}.bias", outputs) if bias else None)

    def classifier(self, name: str, inputs: int) -> Dense:
        """The head's last layer, which has an output for each label."""
        return self.dense(name, inputs, len(label_names(self.config)))

    def norm(self, name: str, size: int, *, eps: float, bias: bool = True) -> nn.LayerNorm:
        norm = nn.LayerNorm(size, eps=eps, bias=bias)
        for kind, weight in norm.named_parameters():
            weight.data = self.tensor(f"{name}.{kind}", size)
        return norm.requires_grad_(False)

    def embedding(self, name: str, rows: int, size: int) -> nn.Embedding:
        table: nn.Embedding = nn.Embedding.from_pretrained(self.tensor(f"{name}.weight", rows, size))
        return table

    def use_all(self) -> None:
        """For a model that `transformers` runs, which takes its weights itself."""
        for name, tensor in self._tensors.items():
            self.tensor(name, *tensor.shape)

    def fingerprint(self, tokenizer_digest: str) -> str:
        """A hash of the weights that were handed out. Plugins are tied to it, so it must never change.

        It covers their saved names and float32 values, and nothing of how our encoder lays them out.
        """
        digest = hashlib.sha256(tokenizer_digest.encode())
        for name, weight in sorted(self._used.items()):
            digest.update(name.encode())
            digest.update(weight.contiguous().numpy().data)
        return digest.hexdigest()


def activation(name: str) -> nn.Module:
    if name in ACTIVATIONS:
        return ACTIVATIONS[name]()
    from transformers.activations import ACT2FN

    rare: nn.Module = ACT2FN[name]
    return rare


def label_names(config: Mapping[str, Any]) -> tuple[str, ...]:
    """`transformers` may leave `id2label` out of config.json when the labels have their default names."""
    names = {int(index): str(name) for index, name in (config.get("id2label") or {}).items()}
    if not names:
        return tuple(f"LABEL_{index}" for index in range(config.get("num_labels", 2)))
    if names.keys() != set(range(len(names))):
        raise UnusualFilesError(f"id2label in config.json does not number its labels 0 to {len(names) - 1}")
    return tuple(names[index] for index in range(len(names)))
