"""Loading a base model, and refusing any that we would run wrongly.

The usual files are read directly. Anything else is read by `transformers`, with the same result.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import safetensors.torch

from plugat.encoder.checkpoint import Checkpoint, UnusualFilesError, label_names
from plugat.encoder.families import FAMILIES, LIKE_BERT
from plugat.encoder.model import Encoder
from plugat.errors import InputError, ModelError
from plugat.plugin.manifest import Base
from plugat.pretrained import fallback
from plugat.pretrained.files import ModelFiles
from plugat.pretrained.tokenizer import read_tokenizer
from plugat.reading.tokenizer import Tokenizer
from plugat.task import Kind, Task


@dataclass(frozen=True)
class Pretrained:
    encoder: Encoder
    tokenizer: Tokenizer
    task: Task
    base: Base
    max_tokens: int
    regression: bool  # `transformers` reports such a head's logit as its score


def load_pretrained(name: str, *, revision: str | None, labels: Sequence[str] | None) -> Pretrained:
    files = ModelFiles(name, revision)
    with fallback.one_line_errors(name):
        try:
            config = files.read_json("config.json")
        except UnusualFilesError:
            config = fallback.read_config(files)
        _check_config(name, config)
        try:
            saved = read_tokenizer(files, config)
        except UnusualFilesError:
            saved = fallback.read_tokenizer(files)
        checkpoint, encoder = _read_encoder(files, config)

    vocabulary_size, embedding_size = encoder.words.weight.shape
    # Some models with a single token type were saved with BERT's tokenizer, which gives two.
    has_types = encoder.types is None or encoder.types.num_embeddings > 1
    tokenizer = Tokenizer(
        saved.backend, vocabulary_size=vocabulary_size, token_types=saved.token_types and has_types
    )
    _check_tokenizer(name, tokenizer, encoder)
    tokenizer_digest = tokenizer.digest()
    first_layer: Any = encoder.layers[0]
    base = Base(
        name=files.folder.resolve().name if files.folder else name,  # a plugin should not reveal a path
        fingerprint=checkpoint.fingerprint(tokenizer_digest),
        tokenizer=tokenizer_digest,
        architecture=config["model_type"],
        layers=len(encoder.layers),
        heads=first_layer.attention.heads,
        hidden_size=first_layer.qkv.weight.shape[1],
        embedding_size=embedding_size,
        vocabulary_size=vocabulary_size,
    )
    unused_positions = 0 if encoder.pad_position is None else encoder.pad_position + 1
    max_tokens = int(min(encoder.max_positions - unused_positions, saved.max_tokens))
    task = task_of(checkpoint.config, labels)
    return Pretrained(encoder, tokenizer, task, base, max_tokens, config.get("problem_type") == "regression")


def _read_encoder(files: ModelFiles, config: dict[str, Any]) -> tuple[Checkpoint, Encoder]:
    family = FAMILIES[config["model_type"]]
    try:
        if "transformers_weights" in config:
            raise UnusualFilesError("config.json names another file of weights")
        checkpoint = Checkpoint(config, safetensors.torch.load_file(files.require("model.safetensors")))
        return checkpoint, family(checkpoint)
    except UnusualFilesError:
        checkpoint = fallback.read_checkpoint(files)
        return checkpoint, family(checkpoint)


def _check_config(name: str, config: dict[str, Any]) -> None:
    """Refuse from config.json alone, before any weights are downloaded."""
    if not (family := config.get("model_type")):
        raise ModelError(
            f"{name} does not say what architecture it is: it has no config.json with a model_type. "
            f"plugat runs these: {', '.join(FAMILIES)}."
        )
    if family not in FAMILIES:
        raise ModelError(f"{name} is a {family!r} model. plugat runs these: {', '.join(FAMILIES)}.")
    if "AutoModelForSequenceClassification" in (config.get("auto_map") or {}):
        raise ModelError(f"{name} needs code from its own repository, which plugat never runs.")
    classes = config.get("architectures")
    if classes and not any(kind.endswith("ForSequenceClassification") for kind in classes):
        raise ModelError(
            f"{name} has no trained classifier for texts: it is a {classes[0]}. Fine-tune it first."
        )
    if config.get("is_decoder"):
        raise ModelError(f"{name} sets is_decoder. plugat runs only encoders.")
    # The other families ignore this key, though some checkpoints of theirs have it.
    positions = config.get("position_embedding_type", "absolute")
    if FAMILIES[family] in LIKE_BERT and positions != "absolute":
        raise ModelError(
            f"{name} has the position_embedding_type {positions!r}. plugat runs only 'absolute'."
        )
    if config.get("quantization_config"):
        raise ModelError(f"{name} was saved quantised. Load the original, with --precision int8 for speed.")


def _check_tokenizer(name: str, tokenizer: Tokenizer, encoder: Encoder) -> None:
    """No text may index past an embedding table. On CUDA, that would break every later request too."""
    pair = tokenizer.assemble(tokenizer.encode(["a", "b"], [None, None]), None)
    largest = max(*tokenizer.backend.get_vocab(with_added_tokens=True).values(), pair.ids.max())
    if largest >= (rows := tokenizer.vocabulary_size):
        raise ModelError(f"{name}'s tokenizer has {largest + 1} tokens, but its weights have {rows}.")
    if encoder.types is not None and pair.types.max() >= (rows := encoder.types.num_embeddings):
        raise ModelError(
            f"{name}'s tokenizer has {pair.types.max() + 1} token types, but its weights have {rows}."
        )


def task_of(config: Mapping[str, Any], names: Sequence[str] | None) -> Task:
    """The task of a model with this config.json. `names` replace the names of its labels."""
    labels, problem = label_names(config), config.get("problem_type")
    kind: Kind = "multi_label" if problem == "multi_label_classification" else "single_label"
    if len(labels) == 1:
        kind, labels = "single_logit", (f"NOT_{labels[0]}", labels[0])
    elif problem == "regression":
        raise ModelError("This model predicts several numbers, not labels.")
    if names is not None:
        if len(names) != len(labels) or not all(names):
            raise InputError(
                f"The model needs {len(labels)} label names, in the order of {', '.join(labels)}."
            )
        labels = tuple(names)
    if len(set(labels)) < len(labels):
        raise InputError(
            f"Two labels have the same name ({', '.join(labels)}). Give each its own with --labels."
        )
    return Task(labels, kind)
