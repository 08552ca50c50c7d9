"""Whole programs, each in a process of its own, since importing TextAttack changes a process."""

import json
import re
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import pytest

from plugat import InputError, Plugin
from plugat.manifest import Manifest
from plugat_attacks.textattack import Referee
from tests.service.harness import hosted
from tests.tiny import GOOD, random_plugin, review_rows, with_early_exit

ROOT = Path(__file__).parents[3]
needs_textattack = pytest.mark.skipif(not find_spec("textattack"), reason="needs plugat[textattack]")


def python(*arguments, cwd=None):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", absent)
    with pytest.raises(InputError, match=r"pip install 'plugat\[textattack\]'"):
        Referee()


@needs_textattack
def test_evaluate_writes_the_same_report_and_uses_the_users_nltk_data(
    model, model_dir, reviews, tmp_path, monkeypatch
):
    stopwords = tmp_path / "nltk_data/corpora/stopwords/english"
    stopwords.parent.mkdir(parents=True)
    stopwords.write_text("\n".join(GOOD))
    monkeypatch.setenv("NLTK_DATA", str(tmp_path / "nltk_data"))
    random_plugin(model, guard=False).save(tmp_path / "plugin.safetensors")

    table = python(
        *(
            "-m",
            "plugat_cli",
            "evaluate",
            "--engine",
            "textattack",
            "--attack",
            "deepwordbug",
            "--samples",
            20,
        ),
        *("--model", model_dir, "--plugin", tmp_path / "plugin.safetensors"),
        *("--data", reviews, "--out", tmp_path),
    )

    report = json.loads((tmp_path / "report.json").read_text())
    evasions = [json.loads(line) for line in (tmp_path / "adversarial.jsonl").read_text().splitlines()]
    evasions = [evasion for evasion in evasions if evasion["victim"] == "base"]
    assert "deepwordbug" in table
    assert list(report["victims"]) == ["base", "plugin"]
    assert "DeepWordBugGao2018 of TextAttack" in report["attacks"]["deepwordbug"]["about"]
    assert report["attacks"]["deepwordbug"]["stand_ins"] == []
    assert evasions
    for evasion in evasions:
        before, after = model.predict([evasion["original"], evasion["text"]])
        assert before.label != after.label
        assert set(GOOD) & set(evasion["original"].split()) <= set(evasion["text"].split())


@needs_textattack
def test_it_runs_as_a_job(model_dir):
    with hosted(model_dir) as api:
        job = api.submit("/evaluate", examples=review_rows(10), engine="textattack", attacks=["deepwordbug"])
        assert api.finished(job)["status"] == "succeeded"
        report = api.get(f"/jobs/{job}/report").json()
        evasions = api.get(f"/jobs/{job}/report", params={"format": "jsonl"}).text

    assert "TextAttack" in report["attacks"]["deepwordbug"]["about"]
    assert evasions


@needs_textattack
def test_the_wrapper_as_documented(model, model_dir, tmp_path):
    [example] = re.findall(r"```py\n(.*?)```", (ROOT / "docs/evaluating.md").read_text(), flags=re.DOTALL)
    text = "the film was wonderful"
    # A threshold above this text's score: the served answer is then not the label that scores highest.
    cut = (1 + model.predict([text])[0].scores["POSITIVE"]) / 2
    Plugin(Manifest(model.base, model.labels)).save(tmp_path / "reviews.safetensors")
    script = f"""
from plugat_attacks.textattack.offline import import_textattack
import_textattack(nltk_stopwords=False)
{re.sub(r'load[(]"distilbert.*"', f"load({str(model_dir)!r}", example)}
import json
strict = PlugatModelWrapper(model, plugin.replace(thresholds={{"POSITIVE": {cut}}}))
scores = victim([{text!r}, ("a", "b")]).tolist()
print(json.dumps([scores, int(strict([{text!r}]).argmax()), result.num_queries]))
"""

    scores, strict_answer, queries = json.loads(python("-c", script, cwd=tmp_path).splitlines()[-1])

    served = model.predict([text, "a"], text_pairs=[None, "b"])
    assert scores == [pytest.approx(list(prediction.scores.values()), abs=1e-5) for prediction in served]
    assert (served[0].label, strict_answer) == ("POSITIVE", 0)
    assert queries > 1


@needs_textattack
def test_the_wrapper_takes_the_early_exit_as_the_service_does(model, model_dir, tmp_path):
    bare = Plugin(Manifest(model.base, model.labels, watch=("NEGATIVE",)))
    (plugin := with_early_exit(bare, model, bar=1e9)).save(tmp_path / "eager.safetensors")
    script = f"""
from plugat_attacks.textattack.offline import import_textattack
import_textattack(nltk_stopwords=False)
from plugat import Classifier, Plugin
from plugat_attacks.textattack import PlugatModelWrapper
victim = PlugatModelWrapper(Classifier.load({str(model_dir)!r}), Plugin.load("eager.safetensors"))
print(victim(["the film was awful"]).tolist())
"""

    [scores] = json.loads(python("-c", script, cwd=tmp_path).splitlines()[-1])

    [served] = model.predict(["the film was awful"], plugin=plugin)
    assert served.stopped_early
    assert scores == pytest.approx(list(served.scores.values()), abs=1e-5)


@needs_textattack
def test_our_search_agrees_with_textattacks(model_dir, reviews, tmp_path):
    (tmp_path / "sst2").mkdir()
    (tmp_path / "sst2/dev.jsonl").write_bytes(reviews.read_bytes())
    table = python(ROOT / "benchmarks/textattack_agreement.py", tmp_path, "--model", model_dir, "--texts", 30)
    assert table.count("| 30 of 30 |") == 2
