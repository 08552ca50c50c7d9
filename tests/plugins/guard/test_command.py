import json

import pytest
from click.testing import CliRunner

from plugat import Plugin
from plugat.errors import InputError
from plugat.guard import Guard
from plugat.manifest import Manifest
from plugat_cli.main import cli


def run(*arguments):
    result = CliRunner().invoke(cli, ["guard", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert result.stdout.isascii()
    return [json.loads(line) for line in result.stdout.splitlines()]


def save(model, path, guard):
    Plugin(Manifest(model.base, model.labels), guard=guard).save(path)
    return path


def test_it_uses_the_plugins_own_switches(model, tmp_path):
    plugin = save(model, tmp_path / "p.safetensors", Guard.build(repairs=["leetspeak"]))

    assert run("--plugin", plugin, "a gr3at flim", "café") == [
        {"text": "a great flim", "repairs": ["leetspeak"]},
        {"text": "café", "repairs": []},
    ]


def test_it_lists_the_changed_rows_of_a_file_with_both_texts_of_a_pair(tmp_path):
    data = tmp_path / "pairs.csv"
    data.write_text("text,text_pair\nfine,also fine\nso b4d,so goooood\n")

    assert run("--data", data, "--changed") == [
        {
            "row": 3,
            "text": "so bad",
            "text_pair": "so good",
            "repairs": ["leetspeak", "repeats"],
            "original_text": "so b4d",
            "original_text_pair": "so goooood",
        }
    ]


def test_a_plugin_with_no_guard_is_named(model, tmp_path):
    with pytest.raises(InputError, match=r"bare\.safetensors has no guard"):
        run("--plugin", save(model, tmp_path / "bare.safetensors", None), "text")


def test_it_needs_texts_or_a_file():
    result = CliRunner().invoke(cli, ["guard"])

    assert result.exit_code == 2
    assert "TEXT or --data" in result.output
