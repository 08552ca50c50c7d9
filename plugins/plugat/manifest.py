"""What a plugin file says about itself. Reading it needs no torch."""

import dataclasses
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import UnionType
from typing import Any, BinaryIO, get_args, get_origin

from plugat.errors import PluginError
from plugat.limits import MIN_WINDOW_TOKENS

FORMAT = 3  # the one that is written. Every earlier one is read.
METADATA_KEY = "plugat"
MAX_HEADER_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Base:
    """The model that a plugin was made for. `name` is only for messages."""

    name: str
    fingerprint: str  # of the weights and the tokenizer
    tokenizer: str  # the tokenizer's share of it
    architecture: str
    layers: int
    heads: int
    hidden_size: int
    embedding_size: int
    vocabulary_size: int

    def same_shape(self, other: "Base") -> bool:
        """Whether the two differ at most in their weights' values, as fine-tunes of one model do."""
        return dataclasses.replace(self, name=other.name, fingerprint=other.fingerprint) == other


@dataclass(frozen=True)
class ReviewSettings:
    """The numbers of a review rule. docs/how-it-works.md explains them."""

    rate: float  # the share of honest texts that it was fitted to send to review
    bar: (
        float  # for a filter, the margin from which a reading holds a text; else the slack that a label needs
    )
    # The rest are for a model with no harmful label, and for a filter's rule from before format 3.
    tamper_weight: float = 0.0
    odd_from: float = 0.0  # a word adds to the tamper score by how far its log₁₀-odds pass this
    reread_from: float = 0.0  # a text is read again if a word's threat reaches this
    usual_tamper: float = 0.0  # taken off every text's sum, so that most honest texts score 0
    watched_weight: float = 0.0  # of the words that speak for a watched label, which multiply the sum
    usual_words: float = 1e6  # a text gets no more allowance for its length than one of this many words
    word_chars: float = 1e6  # a word of over twice this length counts as several
    unreadable_cost: float = 1.0  # of supposing that a word hides any word at all, in powers of ten

    def slack(self, margin: Any, tamper: Any) -> Any:
        """What is left of a label's margin after the penalty for tampering. They may be arrays."""
        return margin - self.tamper_weight * tamper


@dataclass(frozen=True)
class Manifest:
    """`watch` and `thresholds` name labels as in `labels`, which are in the head's order."""

    base: Base
    labels: tuple[str, ...]
    parts: tuple[str, ...] = ()
    watch: tuple[str, ...] | None = None  # the harmful labels; None leaves them to the labels' names
    window_tokens: int | None = None  # before format 3, a filter read long texts in windows this small
    temperature: float = 1.0
    thresholds: Mapping[str, float] = field(default_factory=dict)
    recipe: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, Any] = field(default_factory=dict)
    attacks_seen: tuple[str, ...] = ()
    failed: bool = False  # it failed its gate; metrics["failures"] says why
    job_id: str | None = None
    transferred_from: str | None = None
    review: ReviewSettings | None = None
    control_tokens: tuple[str, ...] = ()  # that the training data uses, such as "[SEP]". Others are text.
    format: int = FORMAT  # of the file that it was read from

    def __post_init__(self) -> None:
        if isinstance(self.watch, str):
            object.__setattr__(self, "watch", (self.watch,))

    def moved_to(self, base: Base, labels: tuple[str, ...], *, dropped: tuple[str, ...] = ()) -> "Manifest":
        """For another model, without what was fitted to this one's scores or measured on it.

        `dropped` are the parts that the plugin loses. Harmful labels are found by their names. If all the
        labels have new names, they are found by their places.
        """
        names = {label.casefold(): label for label in labels}
        if len(labels) == len(self.labels) and not any(old.casefold() in names for old in self.labels):
            names = {old.casefold(): new for old, new in zip(self.labels, labels, strict=True)}
        found = {old: old if old in labels else names.get(old.casefold()) for old in self.watch or ()}
        lost = [
            *(["its thresholds"] if self.thresholds else []),
            *(f"its {part} part" for part in dropped),
            *(f"its harmful label {old}" for old, new in found.items() if new is None),
        ]
        failures = list(self.metrics.get("failures", ())) if self.failed else []
        if lost:
            failures.append(
                f"The transfer dropped {' and '.join(lost)}. Run `plugat refit` to fit them again."
            )
        return Manifest(
            base,
            labels,
            watch=(tuple(filter(None, found.values())) or None) if self.watch else self.watch,
            window_tokens=self.window_tokens,
            recipe=self.recipe,
            metrics={"failures": failures} if failures else {},
            attacks_seen=self.attacks_seen,
            failed=self.failed or bool(lost),
            transferred_from=self.base.name,
            control_tokens=self.control_tokens,
        )

    def to_dict(self) -> dict[str, Any]:
        """As plain JSON values."""
        plain: dict[str, Any] = json.loads(json.dumps(dataclasses.asdict(self)))
        return plain

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> "Manifest":
        version = _checked(document.get("format"), int, "format")
        if version < 1:
            raise PluginError(f"The plugin has format {version}, which does not exist.")
        if version > FORMAT:
            raise PluginError(
                f"The plugin has format {version}; this plugat reads up to {FORMAT}. Upgrade plugat."
            )
        if version < 3 and isinstance(watched := document.get("watch"), str):  # there could be only one
            document = {**document, "watch": [watched]}
        manifest: Manifest = _checked(document, cls, "manifest")
        manifest.check()
        return manifest

    def check(self) -> None:
        faults = {
            "a watched label that is not among its labels": not set(self.watch or ()) <= set(self.labels),
            "a threshold for an unknown label": not set(self.thresholds) <= set(self.labels),
            "a threshold outside 0 to 1": not all(0 < cut < 1 for cut in self.thresholds.values()),
            "a temperature that is not above 0": not 0 < self.temperature < math.inf,
            "a review rule without its settings, or the reverse": ("review" in self.parts)
            != bool(self.review),
            "a review rule for words of no length": bool(self.review and self.review.word_chars < 1),
            "a review rule without a guard": "review" in self.parts and "guard" not in self.parts,
            "too small a window": self.window_tokens is not None and self.window_tokens < MIN_WINDOW_TOKENS,
        }
        for fault, found in faults.items():
            if found:
                raise PluginError(f"The plugin's manifest has {fault}.")


def read_manifest(path: str | Path) -> Manifest:
    """Read only a plugin file's header. `Plugin.load` also verifies its checksum and tensors."""
    try:
        with Path(path).open("rb") as file:
            return Manifest.from_dict(read_document(file))
    except OSError as error:
        raise PluginError(f"Cannot read the plugin {path}: {error.strerror}.") from error


def read_document(file: BinaryIO) -> dict[str, Any]:
    """The JSON that plugat keeps in a safetensors header: the manifest, its format and its checksum."""
    size = int.from_bytes(file.read(8), "little")
    try:
        metadata = json.loads(file.read(min(size, MAX_HEADER_BYTES)))["__metadata__"]
        return dict(json.loads(metadata[METADATA_KEY], parse_float=_finite, parse_constant=_finite))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise PluginError("This is not a plugat plugin, or its header is damaged.") from error


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError(literal)
    return number


def _checked(value: Any, kind: Any, name: str) -> Any:
    """A JSON value as the annotated type. pydantic would do this, but a training machine need not have it."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any or type(value) is kind or (kind is float and type(value) is int):
        return value
    if origin is UnionType:
        return None if value is None else _checked(value, arguments[0], name)
    if origin is tuple and isinstance(value, list):
        return tuple(_checked(item, arguments[0], name) for item in value)
    if origin is Mapping and isinstance(value, dict):
        return {key: _checked(item, arguments[1], name) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        fields = [f for f in dataclasses.fields(kind) if f.name in value or not _has_default(f)]
        return kind(**{f.name: _checked(value.get(f.name), f.type, f.name) for f in fields})
    raise PluginError(f"The plugin's manifest has a missing or malformed {name!r}.")


def _has_default(declared: dataclasses.Field[Any]) -> bool:
    return declared.default is not dataclasses.MISSING or declared.default_factory is not dataclasses.MISSING
