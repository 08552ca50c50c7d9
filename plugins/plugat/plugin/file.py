"""A plugin and its file: one safetensors file, with a JSON manifest and nothing pickled."""

import dataclasses
import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray

from plugat.errors import InputError, PluginError
from plugat.files import write_atomically
from plugat.guard import Guard
from plugat.plugin.lexicon import Lexicon
from plugat.plugin.manifest import METADATA_KEY, PARTS, Manifest, read_document
from plugat.plugin.module import Module

Arrays = Mapping[str, NDArray[Any]]

MODULE_TENSORS = ("module.tokens", "module.prefixes", "module.adapters")
OPTIONAL_TENSORS = {"module.adapters", "module.blend"}  # the checksum notices if one goes missing


@dataclass(frozen=True, eq=False)
class Plugin:
    """A guard, a lexicon and a module, each optional, for one base model."""

    manifest: Manifest
    guard: Guard | None = None
    lexicon: Lexicon | None = None
    module: Module | None = None

    def __post_init__(self) -> None:
        requires = self.module.requires if self.module else ()
        manifest = dataclasses.replace(self.manifest, parts=self.parts, requires=requires)
        object.__setattr__(self, "manifest", manifest)
        self.manifest.check()

    def __repr__(self) -> str:
        return f"<Plugin for {self.manifest.base.name}: {', '.join(self.parts) or 'no parts'}>"

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for part in PARTS if getattr(self, part) is not None)

    def only(self, *parts: str) -> "Plugin":
        """This plugin with just the named parts, to see what each contributes."""
        if unknown := set(parts) - set(PARTS):
            raise InputError(f"Unknown part {min(unknown)!r}. A plugin's parts are {', '.join(PARTS)}.")
        kept = Plugin(self.manifest, **{part: getattr(self, part) for part in parts})
        if (kept.lexicon, kept.module) == (self.lexicon, self.module):
            return kept
        return kept.replace(temperature=1.0, thresholds={})  # they were fitted to the scores of what is gone

    def replace(self, **changes: Any) -> "Plugin":
        """This plugin with the given fields of its manifest changed."""
        return dataclasses.replace(self, manifest=dataclasses.replace(self.manifest, **changes))

    def save(self, path: str | Path) -> None:
        write_atomically(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        document, arrays = self.manifest.to_dict(), self._arrays()
        _check_arrays(arrays, self.manifest)
        document["checksum"] = _checksum(document, arrays)
        return safetensors.numpy.save(dict(arrays), {METADATA_KEY: json.dumps(document, allow_nan=False)})

    @classmethod
    def load(cls, path: str | Path) -> "Plugin":
        """Raises PluginError unless the file is whole and well-formed."""
        try:
            return cls.from_bytes(Path(path).read_bytes())
        except OSError as error:
            raise PluginError(f"Cannot read the plugin {path}: {error.strerror}.") from error
        except PluginError as error:
            raise PluginError(f"{path}: {error}") from error

    @classmethod
    def from_bytes(cls, data: bytes) -> "Plugin":
        document = read_document(io.BytesIO(data))
        manifest = Manifest.from_dict(document)
        try:
            arrays = safetensors.numpy.load(data)
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise PluginError("The plugin is cut short or damaged: its tensors cannot be read.") from error
        _check_arrays(arrays, manifest)
        if document.pop("checksum", None) != _checksum(document, arrays):
            raise PluginError("The plugin is damaged: its checksum does not match its contents.")
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        parts = manifest.parts
        return cls(
            manifest,
            Guard.from_bytes(arrays["guard"].tobytes()) if "guard" in parts else None,
            Lexicon(_words(arrays), tensors["lexicon.tokens"], tensors["lexicon.weights"])
            if "lexicon" in parts
            else None,
            _module(tensors) if "module" in parts else None,
        )

    def _arrays(self) -> Arrays:
        arrays: dict[str, NDArray[Any]] = {}
        tensors: dict[str, torch.Tensor] = {}
        if self.guard is not None:
            arrays["guard"] = np.frombuffer(self.guard.to_bytes(), np.uint8)
        if self.lexicon is not None:
            arrays["lexicon.words"] = np.frombuffer("\n".join(self.lexicon.words).encode(), np.uint8)
            tensors |= {"lexicon.tokens": self.lexicon.tokens, "lexicon.weights": self.lexicon.weights}
        if self.module is not None:
            tensors |= dict(zip(MODULE_TENSORS, self.module.tensors, strict=False))
            if self.module.blend != 1:
                tensors["module.blend"] = torch.tensor([self.module.blend], dtype=torch.float64)
        return arrays | {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}


def _check_arrays(arrays: Arrays, manifest: Manifest) -> None:
    base = manifest.base
    layout: dict[str, tuple[str, tuple[int | None, ...]]] = {  # None stands for any size
        "guard": ("uint8", (None,)),
        "lexicon.words": ("uint8", (None,)),
        "lexicon.tokens": ("int32", (None, None)),
        "lexicon.weights": ("float32", (None, None)),
        "module.tokens": ("float32", (None, base.embedding_size)),
        "module.prefixes": ("float32", (base.layers, None, 2, base.hidden_size)),
        "module.adapters": ("float32", (base.layers, 2, None, base.hidden_size)),
        "module.blend": ("float64", (1,)),
    }
    expected = {name for name in layout if name.split(".")[0] in manifest.parts}
    if missing := expected - OPTIONAL_TENSORS - set(arrays):
        raise PluginError(f"The plugin lacks the tensor {min(missing)!r}.")
    if extra := set(arrays) - expected:
        raise PluginError(f"The plugin has an unexpected tensor, {min(extra)[:80]!r}.")
    for name, array in arrays.items():
        dtype, shape = layout[name]
        fits = array.ndim == len(shape) and all(
            n in (None, size) for n, size in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits:
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise PluginError(
                f"The plugin's {name!r} is {array.dtype} {list(array.shape)}, not {dtype} [{wanted}]."
            )
        if not np.isfinite(array).all():
            raise PluginError(f"The plugin's {name!r} holds a value that is not finite.")
    if "lexicon" in manifest.parts:
        tokens = arrays["lexicon.tokens"]
        if (
            tokens.shape != arrays["lexicon.weights"].shape
            or len(tokens) != len(_words(arrays))
            or not tokens.size
        ):
            raise PluginError("The plugin's lexicon has words, tokens and weights of different sizes.")
        if tokens.min() < 0 or tokens.max() >= base.vocabulary_size:
            raise PluginError("The plugin's lexicon names a token outside its model's vocabulary.")


def _module(tensors: Mapping[str, torch.Tensor]) -> Module:
    tokens, prefixes, adapters = MODULE_TENSORS
    blend = float(tensors.get("module.blend", 1))
    return Module(tensors[tokens], tensors[prefixes], tensors.get(adapters), blend)


def _words(arrays: Arrays) -> tuple[str, ...]:
    return tuple(arrays["lexicon.words"].tobytes().decode(errors="replace").split("\n"))


def _checksum(document: Mapping[str, Any], arrays: Arrays) -> str:
    shapes = {name: [str(array.dtype), array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([document, shapes], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
