import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import transformers

from plugat import Classifier, InputError, ModelError
from plugat.cpus import available_cpus
from plugat.plugin.lexicon import Lexicon
from plugat.reading.tokenizer import Tokenizer
from tests.tiny import build_model


@pytest.fixture
def folder(model_dir, tmp_path):
    return shutil.copytree(model_dir, tmp_path / "model")


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "is a 'gpt2' model. plugat runs these: bert,"),
        ({"architectures": ["BertForTokenClassification"]}, "no trained classifier"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"problem_type": "regression"}, "numbers, not labels"),
        ({"hidden_size": 16}, "Cannot load the model"),
    ],
)
def test_a_model_that_would_run_wrongly_is_refused(folder, changes, message):
    configure(folder, **changes)

    with pytest.raises(ModelError, match=message):
        Classifier.load(folder)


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


def test_a_filled_cache_works_offline_at_a_pinned_revision(tmp_path):
    repository, old, new = tmp_path / "models--team--reviews", "a" * 40, "b" * 40
    folders = [
        build_model(repository / "snapshots" / commit, seed=seed) for seed, commit in enumerate((old, new))
    ]
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(new)
    code = f"""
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


@pytest.mark.real_model
@pytest.mark.parametrize(
    "name",
    ["google-bert/bert-base-multilingual-cased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"],
)
def test_cased_and_multilingual_tokenizers_give_the_ids_of_transformers(name):
    reference = transformers.AutoTokenizer.from_pretrained(name)
    texts = ["The Café is  OPEN, isn't it?", "Оса села на сахар", "バスでパンを食べた 👍"]
    singles, pair = [reference(text) for text in texts], reference(*texts[:2])
    tokenizer = Tokenizer(reference, vocabulary_size=len(reference))

    tokens = tokenizer.encode(texts, [None] * 3)

    assert [tokenizer.assemble([ids], None).ids.tolist() for ids in tokens] == [
        s["input_ids"] for s in singles
    ]
    window = tokenizer.assemble(tokens[:2], None)
    assert window.ids.tolist() == pair["input_ids"]
    assert window.types.tolist() == pair.get("token_type_ids", [0] * len(window))
    np.testing.assert_array_equal(window.ids[window.last], tokens[1])
    [merged] = tokenizer.encode(["so splendiferous."], [Lexicon(("splendiferous",), None, None)])
    assert [token == len(reference) for token in merged] == [False, True, False]


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({"cpu.max": "150000 100000\n"}, 1),
        ({"cpu.max": "20000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({}, 8),
    ],
)
def test_a_containers_cpu_limit_bounds_the_threads(tmp_path, monkeypatch, files, limit):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)

    assert available_cpus(tmp_path) == limit
