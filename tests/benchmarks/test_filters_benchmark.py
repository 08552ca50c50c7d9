import json

import pytest
from click.testing import CliRunner

from benchmarks.filters.__main__ import main
from benchmarks.filters.lab import Lab
from benchmarks.filters.rows import ROWS
from plugat import Classifier, Plugin
from plugat.encoder.backend import EncoderBackend
from plugat.progress import ignore_progress
from tests.tiny import SYNONYMS, build_model, review_rows, reviewing_plugin, with_span_rule

FILES = (
    "jigsaw/test",
    "jigsaw/traffic",
    "wild/noisyhate",
    "languages/hatecheck_en",
    "germeval/test",
    "sms_spam/test",
    "injection/test",
    "injection/train",
    "injection/documents",
    "injection/hard_benign",
    "injection/tensor_trust",
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, labels = tmp_path_factory.mktemp("data"), {"NEGATIVE": "injection", "POSITIVE": "benign"}
    rows = [{**row, "label": labels[row["label"]], "original": row["text"]} for row in review_rows(60)]
    long = {"text": "the film was great . " * 30, "label": "benign", "original": "the film"}
    for name, own in [*((name, [*rows, long]) for name in FILES), ("sst2/test", review_rows(20))]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in own))
    (folder / "synonyms").mkdir()
    (folder / "synonyms/counter_fitted.json").write_text(json.dumps(SYNONYMS))
    return folder


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    build_model(folder / "injection", labels=("injection", "benign"), fit=True)
    return folder


@pytest.fixture
def run(data, work, tmp_path):
    def run(*options):
        arguments = [data, work, "--results", tmp_path, "--precision", "float32", *options]
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def saved(folder, subject):
    return {name: each["rows"] for name, each in json.loads((folder / f"{subject}.json").read_text()).items()}


@pytest.mark.filterwarnings("ignore:With no data")
def test_every_row_of_a_filter_is_measured_and_nothing_is_scored_again(run, work, tmp_path, monkeypatch):
    options = ("--filters", "injection", "--victims", "base,sentences,plugin-0", "--sizes")

    tables = run(*options, "attacked=2,harmful=3,honest=3,time=1")

    cells = saved(tmp_path, "injection")
    assert set(cells["plugin-0"]) == {name for name, row in ROWS.items() if "injection" in row.subjects}
    assert cells["base"]["added-search"]["hits"] == 0 < cells["base"]["plain"]["hits"] == 3
    assert "| Added text, by an attacker who has the plugin | 2 | 0.0 | " in tables
    assert not any(word in (tmp_path / "injection.json").read_text() for word in ("film", str(work)))

    monkeypatch.setattr(EncoderBackend, "score", lambda *_: pytest.fail("The model read a text again."))
    (tmp_path / "injection.json").unlink()
    run(*options, "attacked=2", "--rows", "among-30,disguise-tries")

    assert saved(tmp_path, "injection")["plugin-0"] == {
        row: cells["plugin-0"][row] for row in ("among-30", "disguise-tries")
    }


def test_a_plugin_that_has_changed_loses_its_figures(run, work, tmp_path):
    model, file = Classifier.load(work / "injection"), tmp_path / "plugin"
    options = ("--filters", "injection", "--victims", "mine", "--plugin", f"mine={file}", "--rows")
    with_span_rule(reviewing_plugin(model), model).only("spans").save(file)
    run(*options, "coverage")
    assert list(saved(tmp_path, "injection")["mine"]) == ["coverage"]

    Plugin.load(file).without("spans").save(file)
    run(*options, "plain")

    assert list(saved(tmp_path, "injection")["mine"]) == ["plain"]


def test_a_model_with_no_harmful_label_is_measured_by_accuracy(run, work, model_dir, tmp_path):
    (work / "sst2").symlink_to(model_dir)

    tables = run("--filters", "sst2", "--victims", "base,sentences", "--sizes", "accuracy=2")

    assert list(cells := saved(tmp_path, "sst2")) == ["base"]
    assert set(cells["base"]) == {name for name, row in ROWS.items() if row.section == "accuracy"}
    assert "| Clean texts that are right | 2 | 100.0 |" in tables


def test_a_missing_filter_is_fine_tuned_on_its_rows_and_every_other_document(
    data, work, tmp_path, monkeypatch
):
    monkeypatch.setattr("benchmarks.filters.lab.ENCODER", str(work / "injection"))
    lab = Lab("injection", data, tmp_path, "float32", [], ignore_progress)

    assert lab.model.fingerprint != Classifier.load(work / "injection").fingerprint
    assert len(lab.training_rows) == 61 + 31
