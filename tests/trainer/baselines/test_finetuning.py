"""Training all weights, from Python and from the command line."""

import itertools
import json

import numpy as np
import pytest
import transformers

from plugat import Classifier, DataError, Example, InputError
from plugat.source import ModelSource
from plugat_trainer import Recipe, WeightsRecipe, finetune, train
from plugat_trainer.data.split import DataSplit
from plugat_trainer.recipe import WEIGHTS_METHODS
from tests.cli.conftest import plugat  # noqa: F401 (a fixture)
from tests.tiny import build_model, build_tokenizer, review_rows

QUICK = WeightsRecipe(epochs=0.1)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory, model_dir):
    """The tiny model with no head, and with its weights as initialised."""
    folder = tmp_path_factory.mktemp("encoder")
    transformers.set_seed(0)
    transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(model_dir)).save_pretrained(
        folder
    )
    build_tokenizer().save_pretrained(folder)
    return folder


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_bare_encoder_becomes_a_classifier_that_both_libraries_load(plugat, encoder, tmp_path):  # noqa: F811
    pairs = [row | {"text": "film", "text_pair": row["text"]} for row in review_rows(400)]
    out, before = tmp_path / "new" / "model", contents(encoder)

    code, table, _ = plugat(
        "finetune", "--model", encoder, "--data", write(tmp_path / "d", pairs),
        "--out", out, "--learning-rate", 3e-3, "--epochs", 12,
    )  # fmt: skip

    theirs = transformers.pipeline("text-classification", str(out), device="cpu")
    [ours] = Classifier.load(out).predict(["film"], text_pairs=["the story was superb"])
    assert theirs({"text": "film", "text_pair": "the story was superb"}) == {
        "label": "POSITIVE",
        "score": pytest.approx(ours.score, abs=1e-4),
    }
    assert code == 0
    assert float(table.splitlines()[1].split()[-1]) > 90
    assert list(out.parent.iterdir()) == [out]
    assert contents(encoder) == before


@pytest.mark.parametrize(
    ("written", "given", "labels"),
    [
        ([10, 2, "1.0"], None, ["1", "2", "10"]),
        (["spam", "Spam", "spam", "Ham"], None, ["Ham", "spam"]),
        ([0, 1], ("ham", "spam"), ["ham", "spam"]),
    ],
)
def test_a_new_heads_labels_come_from_the_data(encoder, tmp_path, written, given, labels):
    rows = [{"text": f"text {n}", "label": written[n % len(written)]} for n in range(24)]

    finetune(
        ModelSource(str(encoder), labels=given), write(tmp_path / "d", rows), tmp_path / "m", recipe=QUICK
    )

    assert list(Classifier.load(tmp_path / "m").labels) == labels


@pytest.mark.parametrize(
    ("labels", "message"), [(["a"], "at least two labels"), (["a", "b", None], "8 rows have none")]
)
def test_data_that_cannot_train_a_head_is_refused(encoder, tmp_path, labels, message):
    rows = [{"text": f"text {n}", "label": labels[n % len(labels)]} for n in range(24)]

    with pytest.raises(DataError, match=message):
        finetune(encoder, write(tmp_path / "d", rows), tmp_path / "m", recipe=QUICK)


@pytest.mark.parametrize(
    "head", [{"labels": "abc", "problem_type": "multi_label_classification"}, {"labels": ["good"]}]
)
def test_a_classifier_keeps_its_kind_of_head(tmp_path, head):
    base = build_model(tmp_path / "base", **head)

    finetune(base, [Example(f"text {n}", (n % 2,)) for n in range(24)], tmp_path / "m", recipe=QUICK)

    assert Classifier.load(tmp_path / "m").task == Classifier.load(base).task


@pytest.mark.parametrize("method", WEIGHTS_METHODS)
def test_a_resumed_run_writes_the_weights_of_an_unbroken_one(
    model_dir, reviews, tmp_path, method, monkeypatch
):
    monkeypatch.setattr("plugat_trainer.baselines.flooding.JUDGE_EVERY_STEPS", 3)
    monkeypatch.setattr("plugat_trainer.baselines.flooding.accordance", lambda *_: 1)
    recipe, stages = WeightsRecipe(method=method, epochs=2, batch_size=32), []
    options = {"recipe": recipe, "checkpoints": tmp_path / "c", "checkpoint_every_s": 0}

    def interrupt(progress):
        if progress.loss and progress.fraction > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        finetune(model_dir, reviews, tmp_path / "a", **options, progress=interrupt)
    resumed = finetune(
        model_dir, reviews, tmp_path / "a", **options, progress=lambda p: stages.append(p.stage)
    )

    assert any("resumed at step" in stage for stage in stages)
    assert resumed == finetune(model_dir, reviews, tmp_path / "b", recipe=recipe)
    a, b, base = (
        contents(folder)["model.safetensors"] for folder in (tmp_path / "a", tmp_path / "b", model_dir)
    )
    assert a == b != base


def test_minutes_are_counted_on_the_clock_that_is_given(model_dir, reviews, tmp_path):
    ticks = itertools.count()

    figures = finetune(
        model_dir, reviews, tmp_path, recipe=WeightsRecipe(minutes=1), clock=lambda: next(ticks)
    )

    assert 30 < figures["training"]["steps"] < 55  # a tick each, and some are left for measuring


def test_a_model_that_loses_its_accuracy_is_marked_failed(model_dir, reviews, tmp_path):
    figures = finetune(model_dir, reviews, tmp_path, recipe=WeightsRecipe(epochs=1, learning_rate=1))

    assert figures["failed"]
    assert figures["failures"][0].endswith("Try a lower --learning-rate.")


def test_a_model_cannot_pass_its_gate_on_one_label(model_dir, tmp_path):
    rows = [Example(row["text"], (0,)) for row in review_rows(200)[::2]]

    figures = finetune(model_dir, rows, tmp_path, recipe=QUICK)

    assert figures["failed"]
    assert "All the held-out rows have one label" in figures["failures"][0]


def test_files_that_appear_in_the_folder_meanwhile_are_kept(model_dir, reviews, tmp_path):
    with pytest.raises(OSError, match="not empty"):
        finetune(model_dir, reviews, tmp_path, recipe=QUICK, progress=lambda _: (tmp_path / "mine").touch())

    assert contents(tmp_path) == {"mine": b""}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("finetune --out {model}", "would overwrite"),
        ("finetune --out {data}", "would overwrite"),
        ("finetune --out {data.parent}", "would overwrite"),
        ("finetune --out {tmp}/m --method frat", "no fine-tuning method 'frat'"),
        ("finetune --out {tmp}/m --watch negative", "No such option"),
        ("train --weights all --out {model}", "would overwrite"),
        ("train --weights all --out {tmp}/m --watch negative", "watch is for a plugin"),
        ("train --weights all --out {tmp}/m --synonyms wordnet", "are for a plugin"),
        ("train --out {tmp}/m --method infobert", "plugat finetune"),
        ("train --out {tmp}", "is a directory"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(plugat, model_dir, reviews, tmp_path, options, cause):  # noqa: F811
    before, options = contents(model_dir), options.format(model=model_dir, data=reviews, tmp=tmp_path)

    code, _, errors = plugat(*options.split(), "--model", model_dir, "--data", reviews)

    assert code == 2
    assert cause in errors
    assert (contents(model_dir), contents(tmp_path)) == (before, {})


def test_each_function_refuses_the_others_recipe(model, model_dir, reviews, tmp_path):
    with pytest.raises(InputError, match="Give a WeightsRecipe"):
        finetune(model_dir, reviews, tmp_path, recipe=Recipe(method="fat"))
    with pytest.raises(InputError, match="is for finetune"):
        train(model, reviews, recipe=QUICK)


def test_batches_of_like_length_cover_each_epoch_and_resume_anywhere():
    data = DataSplit([Example(f"{n} " + "a" * (n % 97), (n % 2,)) for n in range(301)], holdout=2, seed=0)

    def steps(start, by_length=True):
        return [
            b.tolist()
            for b in itertools.islice(data.batches(4, start=start, by_length=by_length), 150 - start)
        ]

    def padding(batches):
        return np.sum(
            [np.max(sizes) - size for b in batches for sizes in [[r % 97 for r in b]] for size in sizes]
        )

    assert sorted(itertools.chain(*steps(0)[:75])) == data.rows.tolist()
    assert all(steps(start) == steps(0)[start:] for start in (1, 32, 70, 75, 110))
    assert padding(steps(0)) < padding(steps(0, by_length=False)) / 3
