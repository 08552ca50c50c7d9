"""Reading a model through `transformers`, for the files that we do not read ourselves.

`transformers` knows every older format and default. Importing it takes seconds, so only these functions do.
"""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from plugat.encoder.checkpoint import Checkpoint
from plugat.errors import ModelError, PlugatError
from plugat.pretrained.files import ModelFiles
from plugat.pretrained.tokenizer import SavedTokenizer

SENTENCEPIECE_FILES = ("sentencepiece.bpe.model", "spm.model", "spiece.model")


def read_config(files: ModelFiles) -> dict[str, Any]:
    import transformers

    with loading(files.name):
        return transformers.PretrainedConfig.get_config_dict(files.name, revision=files.revision)[0]


def read_checkpoint(files: ModelFiles) -> Checkpoint:
    import transformers

    with loading(files.name):
        model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
            files.name,
            revision=files.revision,
            trust_remote_code=False,
            dtype=torch.float32,
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        raise ModelError(
            f"{files.name} has no trained classifier: {missing[0]} would be random. Fine-tune it first."
        )
    return Checkpoint(model.config.to_dict(), dict(model.named_parameters()))


def read_tokenizer(files: ModelFiles) -> SavedTokenizer:
    import transformers

    with loading(files.name):
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                files.name, revision=files.revision, trust_remote_code=False
            )
        except Exception:
            _explain_sentencepiece(files)
            raise
    if not tokenizer.is_fast:
        raise ModelError(
            f"{files.name} uses {type(tokenizer).__name__}, which exists only in Python. plugat needs a "
            "tokenizer that the `tokenizers` library runs. `plugat evaluate --with-transformers` can still "
            "attack this model."
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ModelError(f"{files.name} has no tokenizer. Save its tokenizer beside it with save_pretrained.")
    return SavedTokenizer(
        tokenizer.backend_tokenizer,
        token_types="token_type_ids" in tokenizer.model_input_names,
        max_tokens=tokenizer.model_max_length,
    )


def _explain_sentencepiece(files: ModelFiles) -> None:
    """When `transformers` cannot convert a SentencePiece file, it asks for tiktoken, which would not help."""
    if files.find("tokenizer.json") or not (file := next(filter(files.find, SENTENCEPIECE_FILES), None)):
        return
    if all(map(_is_installed, ("sentencepiece", "google.protobuf"))):
        raise ModelError(f"Cannot load the model {files.name}: {file} is not a SentencePiece model.")
    raise ModelError(
        f"{files.name} has its tokenizer only as {file}. To read it, run: pip install sentencepiece protobuf"
    )


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package is missing too
        return False


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Silence `transformers`' reports, which we check ourselves, and make its errors one line."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with one_line_errors(name):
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
