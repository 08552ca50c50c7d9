"""Loading through `transformers`: files that we do not read ourselves, and models that we do not run.

`transformers` knows every older format and default. Importing it takes seconds, so only these functions do.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from unittest import mock

import tokenizers
import torch

from plugat.encoder.checkpoint import Checkpoint
from plugat.errors import ModelError, PlugatError
from plugat.pretrained.files import ModelFiles
from plugat.pretrained.python_tokenizer import PythonTokenizer
from plugat.pretrained.tokenizer import SavedTokenizer

SENTENCEPIECE_FILES = ("sentencepiece.bpe.model", "spm.model", "spiece.model")


def read_config(name: str, revision: str | None) -> dict[str, Any]:
    import transformers

    with quietly(), one_line_errors(name):
        return transformers.PretrainedConfig.get_config_dict(name, revision=revision)[0]


def load_network(
    name: str,
    revision: str | None,
    *,
    auto_class: str = "AutoModelForSequenceClassification",
    **settings: Any,
) -> tuple[Any, list[str]]:
    """A float32 model, and the names of the weights that it lacked. `settings` change its config.

    No code from the hub is ever run: neither the repository's own, nor a kernel.
    """
    import transformers

    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    # A few models fetch kernels as they are built, and only this variable stops them.
    with quietly(), one_line_errors(name), mock.patch.dict(os.environ, USE_HUB_KERNELS="NO"):
        config = transformers.AutoConfig.from_pretrained(name, **options, **settings)
        # A config.json can name a kernel on the hub as its implementation.
        config._attn_implementation = config._experts_implementation = None
        network, report = getattr(transformers, auto_class).from_pretrained(
            name, config=config, dtype=torch.float32, use_kernels=False, output_loading_info=True, **options
        )
    return network, sorted(report["missing_keys"])


def load_tokenizer(name: str, revision: str | None) -> Any:
    import transformers

    with quietly(), one_line_errors(name):
        return transformers.AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)


def read_classifier(files: ModelFiles) -> tuple[Any, Checkpoint]:
    network, missing = load_network(files.name, files.revision)
    if missing:
        raise ModelError(
            f"{files.name} has no trained classifier: {missing[0]} would be random. Fine-tune it first."
        )
    return network, Checkpoint(network.config.to_dict(), dict(network.named_parameters()))


def read_tokenizer(files: ModelFiles) -> SavedTokenizer:
    try:
        tokenizer = load_tokenizer(files.name, files.revision)
    except ModelError as error:
        # When `transformers` cannot convert a SentencePiece file, it asks for tiktoken, which would not help.
        if not files.find("tokenizer.json") and (file := next(filter(files.find, SENTENCEPIECE_FILES), None)):
            cause = f"{file} is not a SentencePiece model"
            raise ModelError(f"Cannot load the model {files.name}: {cause}.") from error
        raise
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ModelError(f"{files.name} has no tokenizer. Save its tokenizer beside it with save_pretrained.")
    backend = tokenizer.backend_tokenizer if tokenizer.is_fast else PythonTokenizer(tokenizer)
    return SavedTokenizer(
        cast(tokenizers.Tokenizer, backend),
        token_types="token_type_ids" in tokenizer.model_input_names,
        max_tokens=tokenizer.model_max_length,
    )


@contextmanager
def quietly() -> Iterator[None]:
    """Silence `transformers`' progress bars, and its reports, which we check ourselves."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def one_line_errors(name: str) -> Iterator[None]:
    try:
        yield
    except PlugatError:
        raise
    except Exception as error:  # the hub, safetensors and tokenizers share no base class
        raise ModelError(f"Cannot load the model {name}: {' '.join(str(error).split())[:400]}") from error
