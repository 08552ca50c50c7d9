"""The commands that start a service, and those that manage a running one."""

import csv
import json
import socket

import pytest
from click.testing import CliRunner

from plugat.data import read_examples
from plugat.errors import PlugatError
from plugat_cli.main import cli
from tests.service.harness import KEY, free_port, ok


@pytest.fixture
def plugat(api):
    def run(*arguments, **variables):
        env = {"PLUGAT_URL": api.url, "PLUGAT_ADMIN_KEY": KEY, "no_proxy": "*", **variables}
        result = CliRunner().invoke(cli, list(map(str, arguments)), env=env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert result.stdout.isascii()
        return json.loads(result.stdout or "null")

    return run


def test_a_plugin_goes_from_a_file_to_live_and_back(plugat, api, name, plugins, tmp_path):
    file = tmp_path / f"{name}.safetensors"
    for number in (1, 2):
        plugins[number].save(file)
        assert plugat("plugins", "upload", file)["plugin_id"] == f"{name}@{number}"

    assert plugat("plugins", "rollout", name, "--shadow", 2) == {"live": 1, "canary": None, "shadow": 2}
    canary = plugat("plugins", "rollout", name, "--canary", f"{name}@2", "--percent", 5)
    assert canary == {"live": 1, "canary": {"version": 2, "percent": 5}, "shadow": None}
    plugat("plugins", "rollout", name, "--live", 2, "--note", "\x9b2J")
    assert api.answers(name) == f"{name}@2"
    plugat("plugins", "download", name, "--out", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == file.read_bytes()
    assert plugat("plugins", "rollback", name) == canary
    assert plugat("plugins", "history", name)["revisions"][-2]["note"] == "\x9b2J"

    plugat("plugins", "rollout", name, "--live", "base")
    plugat("plugins", "delete", f"{name}@1")
    assert [version["version"] for version in plugat("plugins", "show", name)["versions"]] == [2]
    assert plugat("plugins", "show", name) in plugat("plugins", "list")["plugins"]


def test_a_job_goes_from_a_file_to_its_report(plugat, reviews, name, tmp_path):
    dataset = plugat("datasets", "upload", reviews)
    assert (dataset["filename"], dataset["rows"]) == ("reviews.jsonl", 200)
    given = ("--dataset", dataset["dataset_id"])

    train = ("jobs", "train", name, *given, "--idempotency-key", name)
    train += ("--set", "method=fat", "--set", "seed=3")
    queued = plugat(*train)
    assert (queued["options"]["method"], queued["options"]["seed"]) == ("fat", 3)
    assert plugat(*train)["job_id"] == queued["job_id"]
    assert plugat("jobs", "cancel", queued["job_id"])["cancel_requested"]

    with pytest.raises(PlugatError, match="false alarm in row 1 has a harmful label"):
        plugat("jobs", "train", name, "--false-alarms", dataset["dataset_id"], "--set", "watch=negative")

    job = plugat("jobs", "evaluate", *given, "--set", 'attacks=["homoglyph"]', "--set", "samples=4", "--wait")
    assert job == plugat("jobs", "show", job["job_id"])
    assert list(plugat("jobs", "report", job["job_id"])["attacks"]) == ["homoglyph"]
    plugat("jobs", "report", job["job_id"], "--out", tmp_path / "report.HTML")
    assert "<html" in (tmp_path / "report.HTML").read_text()

    plugat("jobs", "delete", job["job_id"])
    plugat("datasets", "delete", dataset["dataset_id"])
    assert [each["status"] for each in plugat("jobs", "list")["jobs"]] == ["cancelled"]
    assert plugat("datasets", "list") == {"datasets": []}


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        ("plugins show absent", {}, "There is no plugin named absent"),
        ("plugins show ..", {}, "pattern"),
        pytest.param(f"plugins delete p@1 --note {'n' * 70_000}", {}, "too long", id="long note"),
        ("plugins rollout p --canary 2", {}, "go together"),
        ("plugins rollout p --live two", {}, "a number or base"),
        ("plugins list", {"PLUGAT_ADMIN_KEY": "wrong"}, "admin key"),
        ("plugins list", {"PLUGAT_ADMIN_KEY": ""}, "Set PLUGAT_ADMIN_KEY"),
        ("plugins list", {"PLUGAT_URL": "127.0.0.1:{port}"}, "Cannot reach"),
        ("jobs evaluate --dataset x --set seed", {}, "FIELD=VALUE"),
        ("jobs evaluate --dataset x --set seed=1e999", {}, "too large"),
        # How Python hands over the byte 0xff.
        ("plugins show a\udcff", {}, "UTF-8"),
        ("plugins rollout p --live 1 --note \udcff", {}, "UTF-8"),
        ("plugins delete p@1 --note \udcff", {}, "UTF-8"),
        ("jobs train p --dataset x --set watch=\udcff", {}, "UTF-8"),
        ("jobs train p --dataset x --set \udcff=1", {}, "UTF-8"),
        ('jobs train p --dataset x --set protect=["\\ud800"]', {}, "UTF-8"),
        ("jobs train p --dataset x --idempotency-key \udcff", {}, "UTF-8"),
        ("plugins list", {"PLUGAT_ADMIN_KEY": "\udcff"}, "UTF-8"),
        ("plugins list --url http://127.0.0.1/\udcff", {}, "UTF-8"),
        ("plugins list --store gs://bucket", {"PLUGAT_ADMIN_KEY": ""}, "does not know gs://"),
    ],
)
def test_a_refusal_is_one_line_with_its_cause(plugat, arguments, variables, cause):
    with pytest.raises(PlugatError, match=cause):
        plugat(
            *arguments.split(), **{name: value.format(port=free_port()) for name, value in variables.items()}
        )


@pytest.mark.parametrize("percent", ["nan", "inf", "101"])
def test_a_share_must_be_a_number_of_percent(percent):
    result = CliRunner().invoke(cli, ["plugins", "rollout", "p", "--canary", "2", "--percent", percent])

    assert (result.exit_code, "--percent" in result.stderr) == (2, True)


def test_a_rollback_warns_of_a_failed_version_and_can_be_tried_first(plugat, api, name, plugins):
    api.upload(name, plugins[0].replace(failed=True))
    api.roll_out(name, live=1, force=True)
    api.upload(name, plugins[1])
    api.roll_out(name, live=2, shadow=1)

    with pytest.warns(UserWarning, match=f"{name}@1, which failed its gate"):
        assert plugat("plugins", "rollback", name, "--dry-run")["live"] == 1
    assert plugat("plugins", "rollback", name, "--without", 1) == {"live": 2, "canary": None, "shadow": None}
    assert plugat("plugins", "rollback", name)["live"] == "base"


def test_exported_verdicts_are_private_and_hold_no_formula(plugat, api, name, plugins, model, tmp_path):
    api.upload(name, plugins[0])
    texts = ["=1+1", " @SUM(A1)", "a;-2+3", 'un café, "très"\nbon']
    for text in texts:
        ok(api.post("/feedback", json={"text": text, "label": "POSITIVE", "plugin_id": name}), 201)
    escaped = ["'=1+1", "' @SUM(A1)", "a;'-2+3", texts[3]]

    for file, expected in (("v.jsonl", texts), ("v.CSV", escaped), ("v.tsv", escaped)):
        plugat("reviews", "export", name, "--out", out := tmp_path / file)

        assert out.stat().st_mode & 0o777 == 0o600
        assert [(row.text, row.labels) for row in read_examples(out, model.task)] == [
            (t, (1,)) for t in expected
        ]
    with (tmp_path / "v.CSV").open(encoding="utf-8-sig", newline="") as table:
        assert [row["text"] for row in csv.DictReader(table)] == escaped
    with pytest.raises(PlugatError, match="must end in"):
        plugat("reviews", "export", "--out", tmp_path / "v.xlsx")


def test_serve_shows_few_options_until_it_is_asked_for_all():
    common, everything = (
        CliRunner().invoke(cli, ["serve", flag]).output for flag in ("--help", "--help-all")
    )

    assert common.count("\n  --") <= 15
    assert ("--review-passes" in common, "--stall-s" in common, "--stall-s" in everything) == (
        True,
        False,
        True,
    )


def test_a_start_that_cannot_work_ends_with_one_line(cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, cause in (
            (("serve", "--port", taken.getsockname()[1]), "Cannot listen on 127.0.0.1"),
            (("worker", "--redis-url", "hunter2@localhost"), "The Redis URL must look like"),
        ):
            process = cluster.plugat(*flags)

            assert process.ended() == 2
            [line] = process.lines
            assert line.startswith(f"plugat: {cause}")
            assert "hunter2" not in line
