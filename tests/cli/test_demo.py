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
    monkeypatch.setattr("plugat_cli.demo.toxicity.MODEL", str(folder))
    monkeypatch.setattr("plugat_cli.demo.toxicity.INSULTS", [f"the film was {word}" for word in BAD])

    code, out, _ = plugat("demo", "--minutes", 0.2, "--samples", 2)

    report = json.loads(Path("plugat-demo/report/report.json").read_text())
    assert (code, report["kind"], list(report["victims"])) == (0, "filter", ["base", "plugin"])
    for words in ("Misspelt: ", "Padded: ", "base: passes", "Of 100 harmful"):
        assert words in out
    assert "plugin: held for review. “" in out or "plugin: flagged as toxic" in out
    assert out.index("plugin_id null") < out.index('plugin_id "toxicity@1"')
    assert not (tmp_path / "user-data").exists()


@pytest.mark.real_model
def test_a_sentiment_model_stands_in_for_a_filter_that_cannot_be_had(
    plugat, tmp_path, monkeypatch, brief_review
):
    monkeypatch.setattr("plugat_cli.demo.toxicity.MODEL", str(tmp_path / "absent"))
    monkeypatch.setattr("plugat_cli.demo.sentiment.CLEAN_TEXTS", 60)
    monkeypatch.setattr("plugat_cli.demo.sentiment.QUERIES", 40)

    code, out, _ = plugat("demo", "--minutes", 0.02, "--samples", 4)

    report = json.loads(Path("plugat-demo/report/report.json").read_text())
    assert code == 0
    assert set(report["victims"]) == {"base", "plugin", "no review", "base+confidence"}
    assert "in place of a toxicity filter" in " ".join(out.split())
    assert out.index("plugin_id null") < out.index('plugin_id "reviews@1"')
    assert "Against an attacker who has the guard" in out
