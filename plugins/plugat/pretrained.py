"""Loading a base model through `transformers`, and refusing any that we would run wrongly."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import logging

from plugat.encoder.families import FAMILIES
from plugat.encoder.model import Encoder
from plugat.errors import InputError, ModelError, PlugatError
from plugat.plugin.manifest import Base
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
    folder = Path(name)
    if folder.is_dir() and not (folder / "config.json").is_file():
        raise ModelError(f"The folder {name} has no config.json, so it is not a saved model.")
    if not folder.is_dir() and (folder.is_absolute() or folder.exists() or name.startswith(".")):
        raise ModelError(f"There is no model folder at {name}.")
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    with loading(name):
        _check_config(name, transformers.PretrainedConfig.get_config_dict(name, revision=revision)[0])
        model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **options
        )
        pretrained = transformers.AutoTokenizer.from_pretrained(name, **options)
    if missing := sorted(report["missing_keys"]):
        raise ModelError(
            f"{name} has no trained classifier: {missing[0]} would be random. Fine-tune it first."
        )
    if not pretrained.is_fast or len(pretrained) <= len(pretrained.all_special_ids):
        raise ModelError(f"{name} has no tokenizer.json. Save its tokenizer beside it with save_pretrained.")

    config = model.config
    encoder = FAMILIES[config.model_type](model.requires_grad_(False))
    vocabulary_size, embedding_size = encoder.words.weight.shape
    if len(pretrained) > vocabulary_size:
        raise ModelError(
            f"{name}'s tokenizer has {len(pretrained)} tokens, but its weights {vocabulary_size}."
        )
    tokenizer = Tokenizer(pretrained, vocabulary_size=vocabulary_size)
    tokenizer_digest = tokenizer.digest()
    base = Base(
        name=folder.resolve().name if folder.is_dir() else name,  # a plugin should not reveal a path
        fingerprint=_fingerprint(model, tokenizer_digest),
        tokenizer=tokenizer_digest,
        architecture=config.model_type,
        layers=config.num_hidden_layers,
        heads=config.num_attention_heads,
        hidden_size=config.hidden_size,
        embedding_size=embedding_size,
        vocabulary_size=vocabulary_size,
    )
    positions = config.max_position_embeddings - (
        0 if encoder.pad_position is None else encoder.pad_position + 1
    )
    max_tokens = int(min(positions, pretrained.model_max_length))
    return Pretrained(
        encoder, tokenizer, task_of(config, labels), base, max_tokens, config.problem_type == "regression"
    )


def _check_config(name: str, config: dict[str, Any]) -> None:
    """Refuse from config.json alone, before any weights are downloaded."""
    if (family := config.get("model_type")) not in FAMILIES:
        raise ModelError(f"{name} is a {family!r} model. plugat runs these: {', '.join(FAMILIES)}.")
    if "AutoModelForSequenceClassification" in (config.get("auto_map") or {}):
        raise ModelError(f"{name} needs code from its own repository, which plugat never runs.")
    classes = config.get("architectures")
    if classes and not any(kind.endswith("ForSequenceClassification") for kind in classes):
        raise ModelError(
            f"{name} has no trained classifier for texts: it is a {classes[0]}. Fine-tune it first."
        )
    if config.get("is_decoder") or config.get("position_embedding_type", "absolute") != "absolute":
        raise ModelError(f"{name} sets is_decoder or position_embedding_type, which plugat does not run.")


def task_of(config: Any, names: Sequence[str] | None) -> Task:
    labels = tuple(str(config.id2label[index]) for index in range(config.num_labels))
    kind: Kind = "multi_label" if config.problem_type == "multi_label_classification" else "single_label"
    if len(labels) == 1:
        kind, labels = "single_logit", (f"NOT_{labels[0]}", labels[0])
    elif config.problem_type == "regression":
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


def _fingerprint(model: torch.nn.Module, tokenizer_digest: str) -> str:
    """Over the checkpoint's own names and float32 values, so it outlasts changes to our encoder."""
    digest = hashlib.sha256(tokenizer_digest.encode())
    for name, weight in sorted(model.named_parameters()):
        digest.update(name.encode())
        digest.update(weight.detach().contiguous().numpy().data)
    return digest.hexdigest()


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Silence `transformers`' reports, which we check ourselves, and make its errors one line."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except PlugatError:
        raise
    except Exception as error:  # the hub, safetensors and tokenizers share no base class
        raise ModelError(f"Cannot load the model {name}: {' '.join(str(error).split())[:400]}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
