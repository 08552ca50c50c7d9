"""A plugin and its file: one safetensors file, with a JSON manifest and nothing pickled."""

import dataclasses
import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import numpy as np
import safetensors.numpy

from plugat.case import Suspecting
from plugat.errors import InputError, PluginError
from plugat.files import write_atomically
from plugat.guard import Guard
from plugat.manifest import FORMAT, METADATA_KEY, Manifest, read_document
from plugat.part import Arrays, Part, Stored
from plugat.parts.early_exit import EarlyExit
from plugat.parts.lexicon import Lexicon
from plugat.parts.module import Module
from plugat.review.filter_rule import FilterReview
from plugat.review.rule import ReviewRule
from plugat.spans.rule import SpanRule


@dataclass(frozen=True, eq=False)
class Plugin:
    """What hardens one base model. Every field but the manifest is a `Part`, and each is optional."""

    manifest: Manifest
    guard: Guard | None = None
    lexicon: Lexicon | None = None
    module: Module | None = None
    review: ReviewRule | FilterReview | None = None
    spans: SpanRule | None = None
    early_exit: EarlyExit | None = None

    def __post_init__(self) -> None:
        settings = self.review.settings if self.review else None
        manifest = dataclasses.replace(self.manifest, parts=self.parts, review=settings)
        object.__setattr__(self, "manifest", manifest)
        self.manifest.check()
        if self.early_exit and isinstance(self.review, ReviewRule):
            raise PluginError("The plugin has an early exit, but its review rule needs the model's scores.")

    def __repr__(self) -> str:
        return f"<Plugin for {self.manifest.base.name}: {', '.join(self.parts) or 'no parts'}>"

    @cached_property
    def by_name(self) -> dict[str, Part]:
        return {name: part for name in PARTS if (part := getattr(self, name)) is not None}

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.by_name)

    @cached_property
    def suspecting(self) -> dict[str, Suspecting]:
        """The parts that can hold a text for review. They are fitted to the model's scores."""
        return {name: part for name, part in self.by_name.items() if isinstance(part, Suspecting)}

    def only(self, *parts: str) -> "Plugin":
        """This plugin with just the named parts, to see what each contributes.

        The review rule is fitted to what the model reads, so it is kept only with the parts that decide that.
        """
        if unknown := set(parts) - set(PARTS):
            raise InputError(f"Unknown part {min(unknown)!r}. A plugin's parts are {', '.join(PARTS)}.")
        dropped = set(self.parts) - set(parts)
        if dropped - {*self.suspecting, "early_exit"}:
            dropped.add("review")
        kept = self.without(*dropped)
        if (kept.lexicon, kept.module) == (self.lexicon, self.module):
            return kept
        return kept.replace(temperature=1.0, thresholds={})  # they were fitted to the scores of what is gone

    def without(self, *parts: str) -> "Plugin":
        """An early exit goes with any other part, since it was fitted and checked with all of them."""
        if set(parts).isdisjoint(self.parts):
            return self
        gone: dict[str, Any] = dict.fromkeys([*parts, "early_exit"])
        return dataclasses.replace(self, **gone)

    def replace(self, **changes: Any) -> "Plugin":
        """This plugin with the given fields of its manifest changed."""
        return dataclasses.replace(self, manifest=dataclasses.replace(self.manifest, **changes))

    def save(self, path: str | Path) -> None:
        write_atomically(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        document = dataclasses.replace(self.manifest, format=FORMAT).to_dict()
        arrays = {
            name: np.ascontiguousarray(array)
            for part in self.by_name.values()
            for name, array in part.to_arrays().items()
        }
        _read_parts(arrays, self.manifest)  # a file that could not be loaded is never written
        document["checksum"] = _checksum(document, arrays)
        return safetensors.numpy.save(arrays, {METADATA_KEY: json.dumps(document, allow_nan=False)})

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
        parts = _read_parts(arrays, manifest)
        if document.pop("checksum", None) != _checksum(document, arrays):
            raise PluginError("The plugin is damaged: its checksum does not match its contents.")
        return cls(manifest, **parts)


# Each part's class, by its name.
PARTS: dict[str, type[Part]] = {each.name: get_args(each.type)[0] for each in dataclasses.fields(Plugin)[1:]}


def _read_parts(arrays: Arrays, manifest: Manifest) -> dict[str, Any]:
    if unknown := set(manifest.parts) - set(PARTS):
        raise PluginError(f"The plugin has an unknown part, {min(unknown)[:40]!r}. Upgrade plugat.")
    stored = Stored(arrays)
    kinds = PARTS | {"review": FilterReview} if "review.harmful_words" in stored else PARTS
    parts = {name: kinds[name].from_arrays(stored, manifest) for name in manifest.parts}
    if stored.left:
        raise PluginError(f"The plugin has an unexpected tensor, {min(stored.left)[:80]!r}.")
    return parts


def _checksum(document: Mapping[str, Any], arrays: Arrays) -> str:
    shapes = {name: [str(array.dtype), array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([document, shapes], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
