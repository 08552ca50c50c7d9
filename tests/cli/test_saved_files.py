"""However a file was saved, every way in reads the same rows from it."""

import json

import pytest

from tests.plugins.data.test_files import delimited, jsonl, workbook
from tests.service.harness import hosted, ok
from tests.tiny import review_rows

ROWS = [(row["text"], row["label"]) for row in review_rows(30)]
FORMS = {
    "jsonl": jsonl(ROWS).encode(),
    "windows csv": ("\ufeffsep=;\n" + delimited(ROWS, delimiter=";", header=("Text", "LABEL")))
    .replace("\n", "\r\n")
    .encode(),
    "titled tsv": (
        "Caught this week\n\n" + delimited([(t, n.lower()) for t, n in ROWS], delimiter="\t") + "\t\n"
    ).encode(),
    "xlsx": workbook([["Reviews"], [], [None, "Text", "Label"], *[(None, *row) for row in ROWS]]),
}


@pytest.fixture(scope="module")
def api(model_dir):
    with hosted(model_dir) as api:
        yield api


def test_every_form_gives_the_same_results_at_every_entrance(plugat, api, model_dir, tmp_path):
    results = {}
    for form, content in FORMS.items():
        (folder := tmp_path / form).mkdir()
        (file := folder / "data").write_bytes(content)
        given = ("--model", model_dir, "--data", file)
        quick = ("--epochs", 1, "--repairs", "none", "--attack-samples", 0, "--max-clean-drop", 100)

        runs = [
            plugat("train", *given, *quick, "--out", folder / "plugin"),
            plugat("evaluate", *given, "--attack", "none", "--out", folder),
            plugat("predict", *given),
        ]
        uploaded = ok(api.post("/datasets", content=content), 201)

        assert [code for code, _, _ in runs] == [0, 0, 0], runs
        assert (uploaded["rows"], list(uploaded["label_counts"].values())) == (30, [15, 15])
        assert [json.loads(line)["label"] for line in runs[2][1].splitlines()] == [label for _, label in ROWS]
        results[form] = ((folder / "plugin").read_bytes(), (folder / "report.json").read_text())

    assert len(set(results.values())) == 1


def test_a_file_in_another_encoding_is_refused_by_name_at_every_entrance(plugat, api, model_dir, tmp_path):
    (file := tmp_path / "data.csv").write_bytes(
        content := delimited([*ROWS, ("café", "POSITIVE")]).encode("cp1252")
    )
    given = ("--model", model_dir, "--data", file)

    for command in (("train", "--out", tmp_path / "p"), ("evaluate", "--out", tmp_path / "r"), ("predict",)):
        code, _, error = plugat(*command, *given)
        assert (code, "UTF-8" in error.splitlines()[-1]) == (2, True)
    assert "UTF-8" in api.post("/datasets", content=content).json()["detail"]
