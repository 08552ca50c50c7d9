"""The promise to programs: the pages' examples run on a tiny filter, and print what the pages show."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
import transformers

from plugat.prediction import Prediction
from tests.docs.pages import ROOT, blocks, each_page, prose, steps
from tests.docs.terminal import Terminal
from tests.docs.tiny_filter import LABELS, build_filter, rows
from tests.tiny import review_rows

# Several pages start with this, and the others use its plugin. It is run once.
FIRST_COMMAND = "plugat train --model unitary/toxic-bert --out toxicity.safetensors"
# A page shows the real model's scores. These fields must be the same for the tiny one.
EXACT_FIELDS = "plugin_id|label|text|repairs|format|failed"


@pytest.fixture(scope="module")
def models(tmp_path_factory, model_dir):
    folder = tmp_path_factory.mktemp("hub")
    toxic = build_filter(folder / "toxic")
    retrained = shutil.copytree(toxic, folder / "retrained")
    network = transformers.AutoModelForSequenceClassification.from_pretrained(toxic)
    network.classifier.weight.data *= 1.1
    network.save_pretrained(retrained)
    encoder = shutil.copytree(model_dir, folder / "encoder")
    transformers.AutoModel.from_pretrained(model_dir).save_pretrained(encoder)
    return {
        "unitary/toxic-bert": toxic,
        "retrained-model": retrained,
        "sentence-transformers/all-MiniLM-L6-v2": encoder,
    }


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, models):
    """The plugin that FIRST_COMMAND writes, and what it prints."""
    folder = tmp_path_factory.mktemp("first")
    with Terminal(folder, models) as terminal:
        return folder / "toxicity.safetensors", terminal.run(FIRST_COMMAND)


@pytest.fixture
def terminal(tmp_path, models, first_run):
    """In a folder with the files that the pages say a reader has."""
    shutil.copy(first_run[0], tmp_path)
    tables = {"export": list(rows(200, 0)), "held-out": list(rows(200, 1)), "labelled": review_rows(200)}
    tables["old-scores"] = [{**row, "score": 0.9 if row["labels"] else 0.1} for row in rows(50, 2)]
    for name, table in tables.items():
        with (tmp_path / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(table[0]))
            writer.writeheader()
            writer.writerows(table)
    with Terminal(tmp_path, models) as opened:
        yield opened


def differences(shown, printed):
    """What a page shows that the command did not print. "…" stands for anything that the page leaves out."""
    if shown.startswith("{"):
        fields = rf'"(?:{EXACT_FIELDS})":(?:"[^"…]*"|\[[^]…]*]|\w+)'
        shown, printed = (re.sub(r"\s", "", text) for text in (shown, printed))
        return [
            each for each in re.findall(r'"\w+":', shown) + re.findall(fields, shown) if each not in printed
        ]
    # Of a table or a sentence, the first two words of each line that is not indented.
    starts = [re.findall("[A-Za-z]+", line)[:2] for line in printed.splitlines()]
    lines = [line for line in shown.splitlines() if line[:1].isalpha()]
    return [line for line in lines if re.findall("[A-Za-z]+", line)[:2] not in starts]


def test_a_page_that_shows_the_wrong_output_is_noticed():
    printed = '{"plugin_id": "a@1", "label": "toxic", "score": 0.9}'

    assert not differences('{"plugin_id":"a@1", … "score":0.8}', printed)
    assert differences('{"plugin_id":"a@1","label":"ham","scores":…}', printed) == [
        '"scores":',
        '"label":"ham"',
    ]
    assert differences("Wrote a (2 MB).\n  any\n…\nRead 5 rows", "Wrote a (1 MB).") == ["Read 5 rows"]


def run_page(page, terminal, first_run):
    """Each command's output, by the command."""
    printed = {}
    for command, shown in steps(page):
        printed[command] = first_run[1] if command == FIRST_COMMAND else terminal.run(command)
        assert not differences(shown, printed[command]), f"{command}\n{printed[command]}"
    return printed


@each_page(lambda page: any(steps(page)) and page.name != "tutorial.md")
def test_commands(page, terminal, first_run):
    printed = run_page(page, terminal, first_run)

    for command in printed:
        assert all(Path(name).exists() for name in re.findall(r"--out (\S+)", command)), command
        if command.startswith("plugat evaluate"):
            listed = re.findall(r"^\| `(\w+\.(?:html|jsonl?))` \|", prose(page), re.MULTILINE)
            assert sorted(listed) == sorted(file.name for file in Path("report").iterdir())


def test_the_tutorial_does_what_it_says(terminal, first_run):
    printed = run_page(ROOT / "docs/tutorial.md", terminal, first_run)

    def output_of(start):
        return [text for command, text in printed.items() if command.startswith(start)]

    def are_stopped(lines):
        return [bool(answer["labels"] or answer["review"]) for answer in map(json.loads, lines.splitlines())]

    alone, defended = map(are_stopped, output_of("plugat predict"))
    assert (alone[:2], defended) == ([True, False], [True, True, True])
    first, second = output_of("plugat train")
    assert ", ".join(LABELS) in first
    assert "'s' as 'z'" in second or "'s' is written as 'z'" in second
    [perspective] = output_of("curl localhost:8000/v1alpha1")
    assert json.loads(perspective)["attributeScores"]["TOXICITY"]["summaryScore"]["value"] > 0.5
    after_the_rollback = json.loads(terminal.run("plugat plugins show toxicity"))["rollout"]
    assert (after_the_rollback["live"], after_the_rollback["canary"]["version"]) == (1, 2)


@each_page(lambda page: blocks(page, "python"))
def test_python(page, terminal):
    names = {}
    for _, code in blocks(page, "python"):
        exec(terminal.with_tiny_models(code), names)


def test_the_reference_has_every_field_of_a_prediction(terminal):
    table = prose(ROOT / "docs/reference.md").split("## A prediction")[1].split("\n## ")[0]
    listed = {
        name for cell in re.findall(r"^\| (.*?) \|", table, re.M) for name in re.findall(r"`(\w+)`", cell)
    }

    printed = json.loads(terminal.run("plugat predict --model unitary/toxic-bert hello"))

    assert listed == set(Prediction.__dataclass_fields__) <= set(printed)


@pytest.mark.parametrize(
    ("code", "command"),
    [
        (1, "plugat evaluate --model unitary/toxic-bert --data held-out.csv --out report --fail-under 100"),
        (2, "plugat inspect export.csv"),
    ],
)
def test_exit_codes(terminal, code, command):
    terminal.run(command, exit_code=code)
