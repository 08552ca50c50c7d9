"""A plugin and its file: one safetensors file, with a JSON manifest and nothing pickled."""

import dataclasses
import hashlib
import io
import json
from collections.abc import Iterable, Mapping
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
from plugat.plugin.manifest import METADATA_KEY, PARTS, Manifest, ReviewSettings, read_document
from plugat.plugin.module import Module
from plugat.plugin.review import CLUES, Detector, ReviewRule

Arrays = Mapping[str, NDArray[Any]]

MODULE_TENSORS = ("module.tokens", "module.prefixes", "module.adapters")
# The checksum notices if one of these goes missing.
OPTIONAL_TENSORS = {"module.adapters", "module.blend", "review.shapes"}


@dataclass(frozen=True, eq=False)
class Plugin:
    """A guard, a lexicon, a module and a review rule, each optional, for one base model."""

    manifest: Manifest
    guard: Guard | None = None
    lexicon: Lexicon | None = None
    module: Module | None = None
    review: ReviewRule | None = None

    def __post_init__(self) -> None:
        if self.review and self.guard and self.guard.version == 1:
            raise PluginError("A review rule needs the doubts of a guard of version 2.")
        requires = (
            *(self.module.requires if self.module else ()),
            *([f"guard-{self.guard.version}"] if self.guard and self.guard.version > 1 else ()),
            *(["tricks"] if self.guard and self.guard.tricks else ()),
            *(["review"] if self.review else ()),
        )
        manifest = dataclasses.replace(
            self.manifest,
            parts=self.parts,
            requires=requires,
            review=self.review.settings if self.review else None,
        )
        object.__setattr__(self, "manifest", manifest)
        self.manifest.check()

    def __repr__(self) -> str:
        return f"<Plugin for {self.manifest.base.name}: {', '.join(self.parts) or 'no parts'}>"

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for part in PARTS if getattr(self, part) is not None)

    def only(self, *parts: str) -> "Plugin":
        """This plugin with just the named parts, to see what each contributes.

        The review rule is fitted to all the others, and so is kept only with them.
        """
        if unknown := set(parts) - set(PARTS):
            raise InputError(f"Unknown part {min(unknown)!r}. A plugin's parts are {', '.join(PARTS)}.")
        kept = Plugin(self.manifest, **{part: getattr(self, part) for part in parts if part != "review"})
        if "review" in parts and set(self.parts) - {"review"} <= set(parts):
            return self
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
            Lexicon(_words(arrays["lexicon.words"]), tensors["lexicon.tokens"], tensors["lexicon.weights"])
            if "lexicon" in parts
            else None,
            _module(tensors) if "module" in parts else None,
            _review_rule(manifest.review, arrays) if manifest.review else None,
        )

    def _arrays(self) -> Arrays:
        arrays: dict[str, NDArray[Any]] = {}
        tensors: dict[str, torch.Tensor] = {}
        if self.guard is not None:
            arrays["guard"] = np.frombuffer(self.guard.to_bytes(), np.uint8)
        if self.lexicon is not None:
            arrays["lexicon.words"] = _word_array(self.lexicon.words)
            tensors |= {"lexicon.tokens": self.lexicon.tokens, "lexicon.weights": self.lexicon.weights}
        if self.module is not None:
            tensors |= dict(zip(MODULE_TENSORS, self.module.tensors, strict=False))
            if self.module.blend != 1:
                tensors["module.blend"] = torch.tensor([self.module.blend], dtype=torch.float64)
        if rule := self.review:
            tensors |= {
                "review.detector.hidden": rule.detector.hidden,
                "review.detector.output": rule.detector.output,
            }
            numbers = {
                "review.clues": rule.clue_weights,
                "review.shares": rule.shares,
                "review.leans": rule.leans,
            }
            arrays |= {name: np.ascontiguousarray(array) for name, array in numbers.items()}
            arrays["review.words"] = _word_array(rule.words)
            if rule.shapes is not None:
                arrays["review.shapes"] = _word_array(sorted(rule.shapes))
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
        "review.detector.hidden": ("float32", (None, base.hidden_size + 1)),
        "review.detector.output": ("float32", (1, None)),
        "review.clues": ("float32", (None, len(CLUES) + 1)),
        "review.words": ("uint8", (None,)),
        "review.shapes": ("uint8", (None,)),
        "review.shares": ("float32", (None,)),
        "review.leans": ("float32", (None, len(manifest.labels))),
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
    if "review" in manifest.parts:
        sizes = {
            len(_words(arrays["review.words"])),
            len(arrays["review.shares"]),
            len(arrays["review.leans"]),
        }
        is_joined = len(arrays["review.detector.hidden"]) + 1 == arrays["review.detector.output"].shape[1]
        if (
            len(sizes) > 1
            or not is_joined
            or not len(arrays["review.clues"])
            or arrays["review.shares"].min() < 0
        ):
            raise PluginError("The plugin's review rule has tables that do not fit together.")
    if "lexicon" in manifest.parts:
        tokens = arrays["lexicon.tokens"]
        if (
            tokens.shape != arrays["lexicon.weights"].shape
            or len(tokens) != len(_words(arrays["lexicon.words"]))
            or not tokens.size
        ):
            raise PluginError("The plugin's lexicon has words, tokens and weights of different sizes.")
        if tokens.min() < 0 or tokens.max() >= base.vocabulary_size:
            raise PluginError("The plugin's lexicon names a token outside its model's vocabulary.")


def _module(tensors: Mapping[str, torch.Tensor]) -> Module:
    tokens, prefixes, adapters = MODULE_TENSORS
    blend = float(tensors.get("module.blend", 1))
    return Module(tensors[tokens], tensors[prefixes], tensors.get(adapters), blend)


def _review_rule(settings: ReviewSettings, arrays: Arrays) -> ReviewRule:
    detector = Detector(
        *(torch.from_numpy(arrays[f"review.detector.{name}"]) for name in ("hidden", "output"))
    )
    shares, leans = arrays["review.shares"], arrays["review.leans"]
    words = _words(arrays["review.words"])
    shapes = frozenset(_words(arrays["review.shapes"])) if "review.shapes" in arrays else None
    return ReviewRule(settings, detector, arrays["review.clues"], words, shares, leans, shapes)


def _words(array: NDArray[Any]) -> tuple[str, ...]:
    return tuple(array.tobytes().decode(errors="replace").split("\n"))


def _word_array(words: Iterable[str]) -> NDArray[Any]:
    return np.frombuffer("\n".join(words).encode(), np.uint8)


def _checksum(document: Mapping[str, Any], arrays: Arrays) -> str:
    shapes = {name: [str(array.dtype), array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([document, shapes], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
