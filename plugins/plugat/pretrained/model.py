"""Loading a base model onto a backend, and refusing any that we would run wrongly.

The usual files are read directly. Anything else is read by `transformers`, with the same result.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import safetensors.torch
from torch import Tensor

from plugat.backend import Backend, ModelFacts
from plugat.device import choose_device
from plugat.encoder.backend import EncoderBackend
from plugat.encoder.checkpoint import Checkpoint, UnusualFilesError, label_names
from plugat.encoder.families import FAMILIES, LIKE_BERT
from plugat.encoder.model import Encoder
from plugat.encoder.precision import choose_precisions
from plugat.errors import InputError, ModelError
from plugat.manifest import Base
from plugat.pretrained import fallback
from plugat.pretrained.files import ModelFiles
from plugat.pretrained.tokenizer import SavedTokenizer, read_tokenizer
from plugat.reading.tokenizer import Tokenizer
from plugat.task import Kind, Task
from plugat.transformers_backend import TransformersBackend

LONGEST_WINDOW = 8192  # tokens. A decoder may allow far more, but attention's cost grows with their square.


@dataclass(frozen=True)
class _Sizes:
    words: Tensor  # the embeddings, [vocabulary, embedding size]
    layers: int
    heads: int
    hidden: int
    positions: int
    token_types: int | None  # None if the model has no table of them


def load_backend(
    name: str,
    revision: str | None,
    labels: Sequence[str] | None,
    *,
    device: str,
    precision: str,
    with_transformers: bool = False,
) -> Backend:
    place = choose_device(device)
    choose_precisions(precision, place)  # a wrong name is refused before the download
    files = ModelFiles(name, revision)
    with fallback.one_line_errors(name):
        try:
            config = files.read_json("config.json")
        except UnusualFilesError:
            config = fallback.read_config(name, revision)
        _check_config(name, config)
        try:
            saved = read_tokenizer(files, config)
        except UnusualFilesError:
            saved = fallback.read_tokenizer(files)
        if with_transformers or not _fits_our_encoder(config):
            network, checkpoint = fallback.read_classifier(files)
            checkpoint.use_all()
            facts = _facts(files, checkpoint, saved, _sizes_of_network(network), labels)
            return TransformersBackend(network, facts, device=place, precision=precision)
        checkpoint, encoder = _read_encoder(files, config)
    facts = _facts(files, checkpoint, saved, _sizes_of_encoder(encoder), labels)
    return EncoderBackend(encoder, facts, device=place, precision=precision)


def _fits_our_encoder(config: Mapping[str, Any]) -> bool:
    family = FAMILIES.get(config["model_type"])
    # The other families ignore this key, though some checkpoints of theirs have it.
    has_other_positions = (
        family in LIKE_BERT and config.get("position_embedding_type", "absolute") != "absolute"
    )
    return family is not None and not has_other_positions and not config.get("is_decoder")


def _sizes_of_encoder(encoder: Encoder) -> _Sizes:
    first_layer: Any = encoder.layers[0]
    return _Sizes(
        encoder.words.weight,
        layers=len(encoder.layers),
        heads=first_layer.attention.heads,
        hidden=first_layer.qkv.weight.shape[1],
        positions=encoder.max_positions - (0 if encoder.pad_position is None else encoder.pad_position + 1),
        token_types=None if encoder.types is None else encoder.types.num_embeddings,
    )


def _sizes_of_network(network: Any) -> _Sizes:
    config = network.config.get_text_config()
    positions = getattr(config, "max_position_embeddings", -1)  # some have no limit, and say so with -1
    # Models like RoBERTa count positions from their padding id.
    table = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    unused = 0 if padding is None else padding + 1
    return _Sizes(
        network.get_input_embeddings().weight,
        layers=config.num_hidden_layers,
        heads=getattr(config, "num_attention_heads", 0),
        hidden=config.hidden_size,
        positions=min(positions - unused, LONGEST_WINDOW) if positions > 0 else 512,
        token_types=getattr(config, "type_vocab_size", None) or None,
    )


def _facts(
    files: ModelFiles,
    checkpoint: Checkpoint,
    saved: SavedTokenizer,
    sizes: _Sizes,
    labels: Sequence[str] | None,
) -> ModelFacts:
    config, (vocabulary_size, embedding_size) = checkpoint.config, sizes.words.shape
    # Some models with a single token type were saved with BERT's tokenizer, which gives two.
    has_types = saved.token_types and sizes.token_types != 1
    tokenizer = Tokenizer(saved.backend, vocabulary_size=vocabulary_size, token_types=has_types)
    _check_tokenizer(files.name, tokenizer, sizes)
    tokenizer_digest = tokenizer.digest()
    base = Base(
        name=files.folder.resolve().name if files.folder else files.name,  # a plugin should not reveal a path
        fingerprint=checkpoint.fingerprint(tokenizer_digest),
        tokenizer=tokenizer_digest,
        architecture=config["model_type"],
        layers=sizes.layers,
        heads=sizes.heads,
        hidden_size=sizes.hidden,
        embedding_size=embedding_size,
        vocabulary_size=vocabulary_size,
    )
    max_tokens = int(min(sizes.positions, saved.max_tokens))
    return ModelFacts(
        base, _task(config, labels), tokenizer, max_tokens, config.get("problem_type") == "regression"
    )


def _read_encoder(files: ModelFiles, config: dict[str, Any]) -> tuple[Checkpoint, Encoder]:
    family = FAMILIES[config["model_type"]]
    try:
        if "transformers_weights" in config:
            raise UnusualFilesError("config.json names another file of weights")
        checkpoint = Checkpoint(config, safetensors.torch.load_file(files.require("model.safetensors")))
        return checkpoint, family(checkpoint)
    except UnusualFilesError:
        _, checkpoint = fallback.read_classifier(files)
        return checkpoint, family(checkpoint)


def _check_config(name: str, config: dict[str, Any]) -> None:
    """Refuse from config.json alone, before any weights are downloaded."""
    if not config.get("model_type"):
        raise ModelError(f"{name} does not say what architecture it is: its config.json has no model_type.")
    if "AutoModelForSequenceClassification" in (config.get("auto_map") or {}):
        raise ModelError(f"{name} needs code from its own repository, which plugat never runs.")
    classes = config.get("architectures")
    if classes and not any(kind.endswith("ForSequenceClassification") for kind in classes):
        raise ModelError(
            f"{name} has no trained classifier for texts: it is a {classes[0]}. Fine-tune it first."
        )
    if config.get("quantization_config"):
        raise ModelError(f"{name} was saved quantised. Load the original, with --precision int8 for speed.")


def _check_tokenizer(name: str, tokenizer: Tokenizer, sizes: _Sizes) -> None:
    """No text may index past an embedding table. On CUDA, that would break every later request too."""
    pair = tokenizer.assemble(tokenizer.encode(["a", "b"]), None)
    largest = max(*tokenizer.backend.get_vocab(with_added_tokens=True).values(), pair.ids.max())
    if largest >= (rows := tokenizer.vocabulary_size):
        raise ModelError(f"{name}'s tokenizer has {largest + 1} tokens, but its weights have {rows}.")
    if sizes.token_types and pair.types.max() >= (rows := sizes.token_types):
        raise ModelError(
            f"{name}'s tokenizer has {pair.types.max() + 1} token types, but its weights have {rows}."
        )


def _task(config: Mapping[str, Any], names: Sequence[str] | None) -> Task:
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
