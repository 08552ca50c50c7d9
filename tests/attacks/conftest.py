import pytest
import torch
import transformers

from plugat import Plugin
from plugat.guard import Guard
from plugat.manifest import Manifest
from plugat_attacks.edits.masked_lm import MaskedLM
from plugat_attacks.edits.similarity import SentenceEncoder
from plugat_attacks.honest import SLICES, honest_texts
from tests.attacks.toys import TABLE
from tests.tiny import SHAPE, build_tokenizer


@pytest.fixture(scope="session")
def lm_dir(tmp_path_factory):
    """A random masked LM with the tiny classifiers' vocabulary. Its body is also a sentence encoder."""
    folder, tokenizer = tmp_path_factory.mktemp("lm"), build_tokenizer()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.BertConfig(vocab_size=len(tokenizer), max_position_embeddings=64, **SHAPE)
        transformers.BertForMaskedLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def sources(lm_dir):
    """Arguments of `evaluate` with which nothing is downloaded."""
    return {"synonyms": TABLE, "masked_lm": MaskedLM(lm_dir), "encoder": SentenceEncoder(lm_dir)}


@pytest.fixture
def short_slices(monkeypatch):
    """An evaluation of a filter reads only the first texts of each slice that ships with plugat."""
    slices = {name: honest_texts(name)[: 2 if name == "long" else 10] for name in SLICES}
    monkeypatch.setattr("plugat_attacks.evaluation.filters.shipped_slices", lambda: slices)


@pytest.fixture(scope="session")
def guarded(model):
    return Plugin(Manifest(model.base, model.labels), guard=Guard.build())
