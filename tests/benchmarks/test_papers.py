"""The papers' experiments, on a tiny model and with next to no time."""

import json
import re

import numpy as np
import pytest
import torch
import transformers
from click.testing import CliRunner

from benchmarks.papers.__main__ import main
from benchmarks.papers.experiments import EXPERIMENTS
from benchmarks.papers.lab import ModelRun, PluginRun
from benchmarks.papers.pooling import holds
from benchmarks.papers.similarity import summarise
from plugat import Example
from plugat.task import Task
from plugat_trainer import Recipe, WeightsRecipe
from tests.attacks.toys import scoring
from tests.tiny import SYNONYMS, build_tokenizer, review_rows


@pytest.fixture
def papers(model_dir, tmp_path):
    """Run the command, and return its tables' rows by name."""
    for file in (f"sst2/{split}.jsonl" for split in ("train", "dev", "test")):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text("".join(json.dumps(row) + "\n" for row in review_rows(30)))
    (tmp_path / "synonyms.json").write_text(json.dumps(SYNONYMS))
    transformers.AutoModel.from_pretrained(model_dir).save_pretrained(tmp_path / "encoder")
    build_tokenizer().save_pretrained(tmp_path / "encoder")

    def run(*arguments):
        arguments = [
            tmp_path, tmp_path / "results", "--model", tmp_path / "encoder", "--scale", 0.004,
            "--synonyms", tmp_path / "synonyms.json", *arguments,
        ]  # fmt: skip
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        rows = [line[2:-2].split(" | ") for line in result.stdout.splitlines() if line.startswith("| ")]
        return {name: cells for name, *cells in rows if name}

    return run


def test_each_kind_of_experiment_runs_once_and_is_then_read_back(papers, tmp_path):
    names = ("sst2", "similarity", "default-sst2")
    assert papers(*names, "--tables")["FAT"][0] == "not run"

    rows = papers(*names)

    assert {"PlugAT", "FAT", "Epoch 1 against 2", "Default plugin"} < set(rows)
    assert re.fullmatch(r"[\d.]+: [+−][\d.]+ \(.+ to .+\)", rows["PlugAT"][1])
    alone, pooled = (
        float(rows[name][column].split(":")[0]) for name, column in (("FAT", 1), ("FAT, pooled", 0))
    )
    assert pooled <= alone
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "results").rglob("*")}
    assert papers(*names) == papers(*names, "--tables") == rows
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "results").rglob("*")} == written
    assert papers("sst2", "--tables", "--scale", 0.5)["FAT"][0] == "not run"


def test_the_library_takes_every_experiments_options():
    recipes = {ModelRun: WeightsRecipe, PluginRun: Recipe}

    for run in (run for each in EXPERIMENTS.values() for run in (each.base, *each.rows.values())):
        if type(run) in recipes:
            assert vars(recipes[type(run)](**run.options)).items() >= run.options.items()


def test_a_pooled_text_holds_only_if_no_search_found_an_edit_that_beats_this_victim():
    def run(queries):
        return np.array([[0.0, -1.0 if "bad" in text else 1.0] for text, _ in queries])

    victim = scoring(run, Task(("negative", "positive")))
    texts = ["beaten by its own", "beaten by another's", "another's fails", "never beaten", "bad as it came"]
    sample = [Example(text, (1,), row=row) for row, text in enumerate(texts)]
    own, others = {0: "bad"}, {1: "bad too", 2: "harmless", 4: "right once edited"}

    assert holds(victim, sample, own=own, everyones=[own, others]) == [False, False, True, True, False]


def test_similarity_is_the_share_of_equal_signs_and_the_cosine():
    a, b = torch.tensor([[1.0, 1], [1, 1]]), torch.tensor([[1.0, 1], [1, -1]])

    assert summarise([a, a], [b, b]) == {"texts": 2, "signs": [0.75, 0], "cosine": [0.5, 0]}
