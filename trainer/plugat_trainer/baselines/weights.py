"""A classifier with every weight trainable. Our own encoder is frozen, so `transformers` runs this one."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from plugat.classifier import Classifier
from plugat.encoder.families import FAMILIES
from plugat.encoder.precision import gradient_precision
from plugat.errors import ModelError
from plugat.pretrained.fallback import load_network, load_tokenizer, quietly, read_config
from plugat.reading.windows import Window
from plugat.source import ModelSource
from plugat_trainer.methods.network import Network, Trainable


@dataclass(frozen=True)
class States:
    logits: Tensor  # [texts, outputs]
    tokens: Tensor  # the first layer's input, [tokens, hidden]
    texts: Tensor  # the last layer's output for each text's first token, [texts, hidden]


class AllWeights(Trainable):
    """`frozen` is the same model as it started. It reads the texts, so that they are read as when served."""

    pads = True

    def __init__(self, source: ModelSource, *, dropout: float) -> None:
        super().__init__()
        self.frozen: Classifier = source.load()
        self.transformer, self._tokenizer, _ = _load(source)
        self.transformer.to(self.frozen.device).train()
        self._embedded: list[tuple[Tensor, Tensor]] = []  # in this step: each lookup, and its detached copy
        self._autocast = gradient_precision(self.frozen.precision, self.frozen.device) == "bfloat16"
        for layer in self.transformer.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = dropout
            elif hasattr(layer, "dropout_prob"):  # attention in transformers 4 keeps a number of its own
                layer.dropout_prob = dropout

    @classmethod
    def with_new_head(
        cls, source: ModelSource, labels: Sequence[str], *, dropout: float, seed: int
    ) -> "AllWeights":
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            transformer, tokenizer, missing = _load(
                source, **_names(labels), problem_type="single_label_classification"
            )
        if lost := [
            key for key in missing if key.startswith(transformer.base_model_prefix) and "pooler" not in key
        ]:
            raise ModelError(f"{source.model} has no weights for {min(lost)}.")
        with tempfile.TemporaryDirectory() as folder:
            _save(transformer, tokenizer, Path(folder))
            return cls(replace(source, model=folder, revision=None, labels=None), dropout=dropout)

    @contextmanager
    def one_step(self) -> Iterator[Network]:
        """A method's several passes share one lookup in the embedding table, and go back through it once."""
        self._embedded = []
        yield self
        for lookup, copy in self._embedded:
            lookup.backward(copy.grad)

    @property
    def trained(self) -> list[Tensor]:
        return list(self.parameters())

    def embed(self, windows: Sequence[Window]) -> Tensor:
        ids = torch.from_numpy(np.concatenate([window.ids for window in windows]))
        lookup: Tensor = self.transformer.get_input_embeddings()(ids.to(self.frozen.device))
        self._embedded.append((lookup, copy := lookup.detach().requires_grad_()))
        return copy

    def logits(self, windows: Sequence[Window], x: Tensor) -> Tensor:
        return self.forward(windows, x).logits

    def forward(self, windows: Sequence[Window], x: Tensor) -> States:
        """x is [tokens, dim]. Padding is added here, and is gone from the result."""
        lengths = [len(window) for window in windows]
        real = torch.arange(max(lengths), device=x.device) < torch.tensor(lengths, device=x.device)[:, None]
        inputs = {"inputs_embeds": pad_sequence(list(x.split(lengths)), batch_first=True)}
        if getattr(self.transformer.config, "type_vocab_size", 0):
            types = pad_sequence([torch.from_numpy(window.types) for window in windows], batch_first=True)
            inputs["token_type_ids"] = types.to(x.device)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self._autocast):
            output = self.transformer(**inputs, attention_mask=real.long(), output_hidden_states=True)
        first, last = output.hidden_states[0], output.hidden_states[-1]
        return States(output.logits.float(), first[real].float(), last[:, 0].float())

    def save(self, folder: Path) -> None:
        task = self.frozen.task
        self.transformer.config.update(_names(task.labels[-task.outputs :]))
        _save(self.transformer, self._tokenizer, folder)


def has_head(source: ModelSource) -> bool:
    """Whether it is a text classifier and not a bare encoder, from config.json alone."""
    config = read_config(source.model, source.revision)
    if config.get("model_type") not in FAMILIES or config.get("is_decoder"):
        return True  # to be refused with the reason, as any classifier of that kind is
    if classes := config.get("architectures"):
        return any(kind.endswith("ForSequenceClassification") for kind in classes)
    return "id2label" in config


def _names(labels: Sequence[str]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(labels)), "label2id": {name: i for i, name in enumerate(labels)}}


def _load(source: ModelSource, **config: Any) -> tuple[Any, Any, Sequence[str]]:
    """The model, its tokenizer, and the names of the weights that it had to make up."""
    transformer, missing = load_network(source.model, source.revision, **config)
    return transformer, load_tokenizer(source.model, source.revision), missing


def _save(transformer: Any, tokenizer: Any, folder: Path) -> None:
    with quietly():
        transformer.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
