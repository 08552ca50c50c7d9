import json
import signal
import subprocess
import sys
import time

import pytest

from plugat import Plugin
from tests.tiny import build_model, random_plugin, review_rows

SMALL = ["--tokens", 2, "--prefixes", 3, "--attack-samples", 0, "--precision", "float32"]


def lines(out):
    return [json.loads(line) for line in out.splitlines()]


def test_train_then_inspect_then_predict(plugat, model_dir, reviews, tmp_path):
    out = tmp_path / "new" / "reviews.safetensors"

    code, table, _ = plugat(
        "train", "--model", model_dir, "--data", reviews, "--out", out, "--epochs", 0.5,
        "--attack-samples", 4, "--repairs", "Homoglyph, invisible",
    )  # fmt: skip
    manifest = json.loads(plugat("inspect", out)[1])
    [answer] = lines(plugat("predict", "--model", model_dir, "--plugin", out, "the film was grеat")[1])

    assert code == 0
    assert "deepwordbug" in table
    assert [path.name for path in out.parent.iterdir()] == [out.name]
    assert manifest["contents"]["module"] == {"tokens": 0, "prefixes": 0, "rank": 32}
    assert manifest["contents"]["guard"]["repairs"] == ["invisible", "homoglyph"]
    assert str(model_dir.parent) not in json.dumps(manifest)
    assert (answer["label"], answer["repairs"]) == ("POSITIVE", ["homoglyph"])


def test_predict_keeps_a_files_order_and_its_texts(plugat, model, model_dir, tmp_path, monkeypatch):
    monkeypatch.setattr("plugat_cli.predict.CHUNK_CHARS", 100)
    monkeypatch.setenv("PLUGAT_MODEL", str(model_dir))
    texts = ["the film was awful today", "NA", "007", "great", "null"]
    (tmp_path / "d.csv").write_text("\n".join(["Review", *texts]))

    answers = lines(plugat("predict", "--data", tmp_path / "d.csv", "--text-column", "review")[1])

    assert [answer["row"] for answer in answers] == [2, 3, 4, 5, 6]
    for answer, expected in zip(answers, model.predict(texts), strict=True):
        assert answer["logits"] == pytest.approx(expected.logits, abs=1e-4)


def test_predict_takes_pairs_names_truncation_and_a_transfer(plugat, model, tmp_path):
    other = build_model(tmp_path / "other", labels=("LABEL_0", "LABEL_1"))
    random_plugin(model, guard=False).save(tmp_path / "p")
    command = [
        "predict",
        "--model",
        other,
        "--labels",
        "bad,good",
        "--plugin",
        tmp_path / "p",
        "a",
        "--truncate",
    ]

    refused = plugat(*command)
    [answer] = lines(plugat(*command, "--transfer", "--text-pair", "film " * 99)[1])

    assert refused[0] == 2
    assert "made for 'tiny-reviews'" in refused[2]
    assert (list(answer["scores"]), answer["truncated"]) == (["bad", "good"], True)


def test_a_failed_plugin_is_loud_and_written_beside_a_good_one(plugat, model, model_dir, reviews, tmp_path):
    out = tmp_path / "p.safetensors"
    random_plugin(model, guard=False).save(out)

    code, _, errors = plugat(
        "train", "--model", model_dir, "--data", reviews, "--out", out, *SMALL, "--repairs", "none",
        "--method", "fat", "--epsilon", 50, "--epochs", 10, "--learning-rate", 0.3, "--strength", 1,
    )  # fmt: skip

    assert code == 1
    assert "FAILED: It loses more than 1.5 points" in errors
    assert Plugin.load(tmp_path / "p.failed.safetensors").manifest.failed
    assert not Plugin.load(out).manifest.failed


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict --model {model}", "either TEXT or --data"),
        ("predict --model {tmp}/nothing a", "no model folder"),
        ("predict --model {model} --plugin {data} a", "not a plugat plugin"),
        ("predict --model {model} --precision int3 a", "int3"),
        ("inspect {tmp}/nothing", "does not exist"),
        ("train --model {model} --data {data} --out {data}", "would overwrite"),
        ("train --model {model} --data {data} --out {model}/model.safetensors", "would overwrite"),
        ("train --model {model} --data {data} --out {data}/p", "reviews.jsonl"),
        ("train --model {model} --data {data} --out {tmp}/p --method magic", "no method 'magic'"),
        ("train --model {model} --data {tmp}/bad.csv --out {tmp}/p", "NEGATIVE, POSITIVE"),
        ("train --model {model} --data {data} --out {tmp}/p --epsilon 0.1", "edit does not read epsilon"),
        ("trian", "No such command"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_code_2(plugat, model_dir, reviews, tmp_path, command, cause):
    (tmp_path / "bad.csv").write_text("text,label\nfine,positive\nodd,\x1b[2Jmaybe\n")

    code, out, errors = plugat(*command.format(model=model_dir, data=reviews, tmp=tmp_path).split())

    [line] = [line for line in errors.splitlines() if not line.startswith("reading the data")]
    assert (code, out) == (2, "")
    assert cause in line
    assert line.isprintable()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes_after_ctrl_c_or_a_kill(plugat, model_dir, reviews, tmp_path, stop):
    def command(out):
        return ["train", "--model", model_dir, "--data", reviews, "--out", out, *SMALL, "--repairs", "none",
                "--method", "fat", "--epochs", 5, "--checkpoint-seconds", 0.05]  # fmt: skip

    with subprocess.Popen(
        [sys.executable, "-m", "plugat_cli", *map(str, command(tmp_path / "a"))],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a shell ignores it in background jobs
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("a.checkpoints/*.safetensors")):
            time.sleep(0.01)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]

    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert "resumed at step" in plugat(*command(tmp_path / "a"))[2]
    plugat(*command(tmp_path / "b"))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_model_that_runs_in_transformers_gets_a_guard_and_review(plugat, tmp_path):
    llama = build_model(tmp_path / "llama", family="llama", labels=("spam", "ham"), fit=True)
    rows = [{"text": row["text"], "label": int(row["label"] == "POSITIVE")} for row in review_rows(300)]
    (tmp_path / "rows").write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = ["train", "--model", llama, "--data", tmp_path / "rows", "--out", tmp_path / "p"]

    with pytest.warns(UserWarning, match="Only the module needs"):
        code, out, _ = plugat(*command, "--attack-samples", 2, "--max-clean-drop", 100)
    [answer] = lines(plugat("predict", "--model", llama, "--plugin", tmp_path / "p", "the film was аwful")[1])

    assert (code, Plugin.load(tmp_path / "p").parts) == (0, ("guard", "review", "spans"))
    assert "Harmful labels (--watch changes them): spam." in out
    assert (answer["label"], answer["repairs"]) == ("spam", ["homoglyph"])
    assert "needs plugat's own encoder" in plugat(*command, "--method", "edit")[2]


def test_a_transfer_that_loses_a_threshold_fails_and_names_refit(plugat, model, tmp_path):
    random_plugin(model, guard=False).replace(thresholds={"NEGATIVE": 0.1}).save(tmp_path / "p")
    other = build_model(tmp_path / "other", seed=1)

    code, out, errors = plugat("predict", "--model", other, "--plugin", tmp_path / "p", "--transfer", "a")

    assert (code, len(lines(out))) == (1, 1)
    assert "plugat refit" in errors


def test_predict_can_watch_several_labels_or_none(plugat, model_dir):
    padded = "the film was great . " * 60 + "the film was awful and dull . " * 12

    def label(labels, *watch):
        return lines(plugat("predict", "--model", model_dir, "--labels", labels, *watch, padded)[1])[0][
            "label"
        ]

    assert (label("spam,ham"), label("spam,ham", "--watch", "none")) == ("spam", "ham")
    assert (label("a,b"), label("a,b", "--watch", "A,0")) == ("b", "a")
