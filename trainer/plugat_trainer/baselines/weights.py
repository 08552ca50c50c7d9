"""A classifier with every weight trainable. Our own encoder is frozen, so `transformers` runs this one."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from plugat.classifier import Classifier
from plugat.encoder.families import FAMILIES
from plugat.encoder.precision import gradient_precision
from plugat.errors import ModelError
from plugat.pretrained import loading
from plugat.reading.windows import Window
from plugat.source import ModelSource


@dataclass(frozen=True)
class States:
    logits: Tensor  # [texts, outputs]
    tokens: Tensor  # the first layer's input, [tokens, hidden]
    texts: Tensor  # the last layer's output for each text's first token, [texts, hidden]


class Weights(nn.Module):
    """`frozen` is the same model as it started. It reads the texts, so that they are read as when served."""

    def __init__(self, source: ModelSource, *, dropout: float) -> None:
        super().__init__()
        self.frozen: Classifier = source.load()
        self.network, self._tokenizer, _ = _load(source)
        self.network.to(self.frozen.device).train()
        self._autocast = gradient_precision(self.frozen.precision, self.frozen.device) == "bfloat16"
        for layer in self.network.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = dropout
            elif hasattr(layer, "dropout_prob"):  # attention in transformers 4 keeps a number of its own
                layer.dropout_prob = dropout

    @classmethod
    def with_new_head(
        cls, source: ModelSource, labels: Sequence[str], *, dropout: float, seed: int
    ) -> "Weights":
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            network, tokenizer, missing = _load(
                source, **_names(labels), problem_type="single_label_classification"
            )
        if lost := [
            key for key in missing if key.startswith(network.base_model_prefix) and "pooler" not in key
        ]:
            raise ModelError(f"{source.model} has no weights for {min(lost)}.")
        with tempfile.TemporaryDirectory() as folder:
            _save(network, tokenizer, Path(folder))
            return cls(replace(source, model=folder, revision=None, labels=None), dropout=dropout)

    def embed(self, windows: Sequence[Window]) -> Tensor:
        """The windows' word embeddings, end to end: [tokens, dim]."""
        ids = torch.from_numpy(np.concatenate([window.ids for window in windows]))
        embeddings: Tensor = self.network.get_input_embeddings()(ids.to(self.frozen.device))
        return embeddings

    def forward(self, windows: Sequence[Window], x: Tensor) -> States:
        """x is [tokens, dim]. Padding is added here, and is gone from the result."""
        lengths = [len(window) for window in windows]
        real = torch.arange(max(lengths), device=x.device) < torch.tensor(lengths, device=x.device)[:, None]
        inputs = {"inputs_embeds": pad_sequence(list(x.split(lengths)), batch_first=True)}
        if getattr(self.network.config, "type_vocab_size", 0):
            types = pad_sequence([torch.from_numpy(window.types) for window in windows], batch_first=True)
            inputs["token_type_ids"] = types.to(x.device)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self._autocast):
            output = self.network(**inputs, attention_mask=real.long(), output_hidden_states=True)
        first, last = output.hidden_states[0], output.hidden_states[-1]
        return States(output.logits.float(), first[real].float(), last[:, 0].float())

    def save(self, folder: Path) -> None:
        task = self.frozen.task
        self.network.config.update(_names(task.labels[-task.outputs :]))
        _save(self.network, self._tokenizer, folder)


def has_head(source: ModelSource) -> bool:
    """Whether it is a text classifier and not a bare encoder, from config.json alone."""
    with loading(source.model):
        config = transformers.PretrainedConfig.get_config_dict(source.model, revision=source.revision)[0]
    if config.get("model_type") not in FAMILIES or config.get("is_decoder"):
        return True  # to be refused with the reason, as any classifier of that kind is
    if classes := config.get("architectures"):
        return any(kind.endswith("ForSequenceClassification") for kind in classes)
    return "id2label" in config


def _names(labels: Sequence[str]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(labels)), "label2id": {name: i for i, name in enumerate(labels)}}


def _load(source: ModelSource, **config: Any) -> tuple[Any, Any, Sequence[str]]:
    """The network, its tokenizer, and the names of the weights that it had to make up."""
    options: dict[str, Any] = {"revision": source.revision, "trust_remote_code": False}
    with loading(source.model):
        network, report = transformers.AutoModelForSequenceClassification.from_pretrained(
            source.model, dtype=torch.float32, output_loading_info=True, **options, **config
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(source.model, **options)
    return network, tokenizer, report["missing_keys"]


def _save(network: Any, tokenizer: Any, folder: Path) -> None:
    bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    finally:
        if bars:
            transformers.logging.enable_progress_bar()
