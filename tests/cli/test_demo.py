import json
from pathlib import Path

import pytest

from tests.tiny import BAD, build_model


@pytest.fixture(autouse=True)
def any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLUGAT_PREDICT_KEY", "meant-for-another-service")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))


def test_the_demo_protects_a_filter_with_no_data_and_leaves_no_store(plugat, tmp_path, monkeypatch):
    folder = build_model(tmp_path / "model", labels=("toxic", "not_toxic"), fit=True)
    monkeypatch.setattr("plugat_cli.demo.MODEL", str(folder))
    monkeypatch.setattr("plugat_cli.demo.INSULTS", [f"the film was {word}" for word in BAD])

    code, out, _ = plugat("demo", "--minutes", 0.2, "--samples", 2)

    report = json.loads(Path("plugat-demo/report/report.json").read_text())
    assert (code, report["kind"], list(report["victims"])) == (0, "filter", ["base", "plugin"])
    for words in ("Misspelt: ", "Padded: ", "base: passes", "Of 100 harmful"):
        assert words in out
    assert "plugin: held for review. “" in out or "plugin: flagged as toxic" in out
    assert out.index("plugin_id null") < out.index('plugin_id "toxicity@1"')
    assert not (tmp_path / "user-data").exists()


def test_a_model_that_cannot_be_had_is_one_line(plugat, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr("plugat_cli.demo.MODEL", str(tmp_path / "empty"))

    code, _, errors = plugat("demo")

    assert (code, len(errors.splitlines())) == (2, 1)
