import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

from plugat import Classifier, InputError, ModelError
from tests.tiny import build_model, fingerprint_through_transformers

TEXTS = ["the film was great", "what a story , so awful"]


@pytest.fixture
def folder(model_dir, tmp_path):
    return shutil.copytree(model_dir, tmp_path / "model")


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "no trained classifier"),
        ({"model_type": None}, "does not say what architecture"),
        ({"quantization_config": {"load_in_8bit": True}}, "saved quantised"),
        ({"architectures": ["BertForTokenClassification"]}, "no trained classifier"),
        ({"problem_type": "regression"}, "numbers, not labels"),
        ({"hidden_size": 16}, "Cannot load the model"),
    ],
)
def test_a_model_that_would_run_wrongly_is_refused(folder, changes, message):
    configure(folder, **changes)

    with pytest.raises(ModelError, match=message):
        Classifier.load(folder)


@pytest.mark.parametrize("changes", [{"position_embedding_type": "relative_key_query"}, {"is_decoder": True}])
def test_a_variant_that_our_encoder_would_run_wrongly_is_left_to_transformers(changes, tmp_path):
    assert not Classifier.load(build_model(tmp_path, **changes)).runs_modules


def test_a_checkpoint_with_no_head_is_refused_whatever_its_config_claims(folder):
    transformers.AutoModel.from_pretrained(folder).save_pretrained(folder)
    configure(folder, architectures=["BertForSequenceClassification"])

    with pytest.raises(ModelError, match=r"classifier\.bias would be random"):
        Classifier.load(folder)


def test_remote_code_is_never_run(folder, tmp_path):
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    configure(
        folder, auto_map={"AutoModelForSequenceClassification": "custom.Model", "AutoConfig": "custom.Config"}
    )

    with pytest.raises(ModelError, match="never runs"):
        Classifier.load(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("lost", ["config.json", "model.safetensors", "tokenizer*"])
def test_an_incomplete_folder_is_refused(folder, lost):
    for path in folder.glob(lost):
        path.unlink()

    with pytest.raises(ModelError):
        Classifier.load(folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "Unknown device"),
        ({"device": "cuda:99"}, "CUDA devices"),
        ({"precision": "int4"}, "Unknown precision"),
        ({"labels": ["one"]}, "needs 2 label names"),
        ({"labels": ["a", "a"]}, "same name"),
    ],
)
def test_a_wrong_option_is_named(model_dir, options, message):
    with pytest.raises(InputError, match=message):
        Classifier.load(model_dir, **options)


def test_labels_can_be_given_names(tmp_path):
    folder = build_model(tmp_path, labels=("LABEL_0", "LABEL_1"))

    assert list(Classifier.load(folder, labels=["ham", "spam"]).predict(["a"])[0].scores) == ["ham", "spam"]


def test_a_filled_cache_works_offline_at_a_pinned_revision_and_without_importing_transformers(tmp_path):
    repository, old, new = tmp_path / "models--team--reviews", "a" * 40, "b" * 40
    folders = [
        build_model(repository / "snapshots" / commit, seed=seed) for seed, commit in enumerate((old, new))
    ]
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(new)
    code = f"""
import sys
sys.modules["transformers"] = None
import plugat
for revision in ({old!r}, None):
    print(plugat.Classifier.load("team/reviews", revision=revision).fingerprint)
"""

    printed = subprocess.check_output(
        [sys.executable, "-c", code],
        env=os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"},
        text=True,
    )

    assert printed.split() == [Classifier.load(folder).fingerprint for folder in folders]


def legacy_names(folder):
    tensors = load_file(folder / "model.safetensors")
    renamed = {re.sub("Norm.weight", "Norm.gamma", name): each.clone() for name, each in tensors.items()}
    save_file(renamed, folder / "model.safetensors", metadata={"format": "pt"})


def pickled(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def sharded(folder):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    (folder / "model.safetensors").unlink()
    network.save_pretrained(folder, max_shard_size="50KB")


def without_defaults(folder):
    config = json.loads((folder / "config.json").read_text())
    del config["layer_norm_eps"], config["type_vocab_size"]
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("resave", [legacy_names, pickled, sharded, without_defaults])
def test_files_that_only_transformers_reads_give_the_same_model(model, folder, resave):
    resave(folder)

    same = Classifier.load(folder, device="cpu")

    assert same.fingerprint == model.fingerprint
    np.testing.assert_allclose(same.logits(TEXTS), model.logits(TEXTS), atol=1e-6)


def test_half_precision_and_spare_tensors_give_the_fingerprint_that_transformers_would(folder):
    tensors = {name: each.half() for name, each in load_file(folder / "model.safetensors").items()}
    spare = {"bert.embeddings.position_ids": torch.arange(64)[None], "cls.predictions.bias": torch.ones(3)}
    save_file(tensors | spare, folder / "model.safetensors", metadata={"format": "pt"})

    model = Classifier.load(folder)

    assert model.fingerprint == fingerprint_through_transformers(folder, model)


def test_labels_that_config_json_leaves_out_have_their_default_names(folder):
    configure(folder, id2label=None, label2id=None)

    assert Classifier.load(folder).labels == ("LABEL_0", "LABEL_1")


def test_a_family_that_ignores_position_embedding_type_may_have_any(tmp_path):
    """mmBERT's is "sans_pos"."""
    folder = build_model(tmp_path, family="modernbert", position_embedding_type="sans_pos")

    assert Classifier.load(folder).base.architecture == "modernbert"


def test_a_pair_gets_one_token_type_from_a_model_that_has_only_one(tmp_path):
    folder = build_model(tmp_path, type_vocab_size=1)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    inputs = transformers.AutoTokenizer.from_pretrained(folder)("the film", "was great", return_tensors="pt")
    assert inputs.pop("token_type_ids").max() == 1

    logits = Classifier.load(folder, device="cpu").logits(["the film"], text_pairs=["was great"])

    np.testing.assert_allclose(logits, network(**inputs).logits.detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("special", "pair", "message"),
    [(500, "[CLS] $A $B:1", "has 501 tokens"), (2, "[CLS] $A $B:2", "has 3 token types")],
)
def test_a_tokenizer_that_would_index_past_a_table_is_refused(folder, special, pair, message):
    backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    backend.post_processor = tokenizers.processors.TemplateProcessing("[CLS] $A", pair, [("[CLS]", special)])
    backend.save(str(folder / "tokenizer.json"))

    with pytest.raises(ModelError, match=message):
        Classifier.load(folder)
