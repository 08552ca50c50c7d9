import json
import socket
import sys
from contextlib import nullcontext

import httpx
import pytest

from plugat import Classifier, InputError, PlugatError, Plugin
from plugat.manifest import Manifest
from plugat_attacks.victims.connection import Connection, RefusedError
from plugat_attacks.victims.remote import remote_victims
from plugat_attacks.victims.victim import Sender, logits_of
from plugat_cli.main import main
from plugat_service.config import Protection, Retention
from tests.service.harness import KEY, hosted, until
from tests.tiny import build_model, filter_plugin, random_plugin, reviewing_plugin

QUICK = ("--attack", "deepwordbug", "--samples", 6, "--clean-samples", 10)


@pytest.fixture
def run(monkeypatch, capsys, reviews, tmp_path):
    """The exit code, stdout and stderr of `plugat evaluate`, and its report.json if there is one."""

    def run(*arguments):
        command = ["plugat", "evaluate", "--data", reviews, "--out", tmp_path / "out", *arguments]
        monkeypatch.setattr(sys, "argv", [str(part) for part in command])
        with pytest.raises(SystemExit) as stopped:
            main()
        saved = tmp_path / "out/report.json"
        return stopped.value.code or 0, *capsys.readouterr(), saved.exists() and json.loads(saved.read_text())

    return run


@pytest.fixture(scope="module")
def api(model_dir):
    with hosted(model_dir, hide_scores=True) as api:
        yield api


def test_it_prints_base_and_plugin_side_by_side_and_gates(run, model_dir, guarded, tmp_path):
    guarded.save(tmp_path / "guard.safetensors")
    common = (
        "--model",
        model_dir,
        "--samples",
        6,
        "--attack",
        "bidi,invisible",
        "--fail-under",
        "90%",
    )

    code, out, _, report = run(*common, "--plugin", tmp_path / "guard.safetensors", "--slice-by", "label")
    assert code == 0
    assert ["base", "plugin"] in [line.split() for line in out.splitlines()]
    assert "The change from base" in out
    assert report["victims"]["plugin"]["tests"]["worst"]["by_column"]["label"]["NEGATIVE"]["hits"] == 3

    code, _, err, _ = run(*common)
    assert (code, "base is under 90%" in err) == (1, True)


@pytest.mark.usefixtures("short_slices")
def test_a_filter_is_reported_by_what_passes_and_what_honest_texts_pay(
    run, model_dir, model, guarded, tmp_path
):
    reviewing_plugin(model, bar=99).save(new := tmp_path / "new.safetensors")
    guarded.save(live := tmp_path / "live.safetensors")
    common = (
        "--model",
        model_dir,
        "--watch",
        "negative",
        "--attack",
        "bidi",
        "--samples",
        4,
        "--clean-samples",
        4,
    )

    code, out, _, report = run(*common, "--plugin", new, "--live", live, "--fail-under", 90)

    assert [each["passing"]["bidi"]["rate"]["hits"] > 0 for each in report["victims"].values()] == [
        True,
        False,
        False,
    ]
    assert list(report["victims"]) == ["base", "live", "plugin"]
    assert out.startswith("new.safetensors")
    assert "Do not deploy it yet: it flags or holds clearly more honest texts than the live version" in out
    assert code == 1  # it holds every text


def test_synonyms_can_come_from_a_masked_lm(run, model_dir, lm_dir):
    options = ("--synonyms", "masked-lm", "--masked-lm", lm_dir)
    *_, report = run("--model", model_dir, "--samples", 4, "--attack", "synonym", *options)

    assert report["attacks"]["synonym"]["stand_ins"] == [f"synonyms: {lm_dir}"]
    assert report["victims"]["base"]["tests"]["synonym"]["effort"]["queries"] > 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--attack", "textfool"), "no attack 'textfool'"),
        (("--from", "spam"), "NEGATIVE, POSITIVE"),
        (("--threshold", "0.9"), "spam=0.9"),
        (("--threshold", "POSITIVE=high"), "not a valid float"),
        (("--fail-under", "0.8"), "percentage"),
        (("--slice-by", "country"), "country"),
        (("--synonyms", "absent.json"), "absent.json"),
        (("--ablate",), "no plugin"),
        (("--plugin-id", "reviews"), "--url"),
    ],
)
def test_a_mistake_gets_one_line(run, model_dir, arguments, cause):
    code, out, err, report = run("--model", model_dir, *arguments)

    assert (code, out, report) == (2, "", False)
    assert cause in err.splitlines()[-1]


def test_a_saved_hugging_face_folder_is_named_with_what_to_do(run, model_dir, tmp_path):
    (tmp_path / "state.json").write_text("{}")

    code, _, err, _ = run("--model", model_dir, "--data", tmp_path)

    assert (code, "to_parquet" in err) == (2, True)


def test_transformers_and_a_server_give_the_results_of_our_encoder(run, model_dir, api):
    ours = run("--model", model_dir, *QUICK)[-1]["victims"]["base"]["tests"]

    assert ours["deepwordbug"]["effort"]["fooled"]
    for victim in (("--model", model_dir, "--with-transformers"), ("--url", api.url, "--key", KEY)):
        code, _, _, report = run(*victim, *QUICK)
        assert (code, report["victims"]["base"]["tests"]) == (0, ours)


def test_a_url_in_the_environment_is_never_attacked(run, api, monkeypatch):
    monkeypatch.setenv("PLUGAT_URL", api.url)
    code, _, err, _ = run(*QUICK)

    assert (code, "Give either --model or --url" in err) == (2, True)


def test_a_plugin_is_attacked_on_an_architecture_that_runs_in_transformers(run, guarded, tmp_path):
    folder = build_model(tmp_path / "llama", family="llama")
    model = Classifier.load(folder)
    Plugin(Manifest(model.base, model.labels), guard=guarded.guard).save(tmp_path / "guard.safetensors")

    code, _, _, report = run(
        "--model",
        folder,
        "--plugin",
        tmp_path / "guard.safetensors",
        "--attack",
        "bidi",
        "--samples",
        8,
        "--clean-samples",
        8,
    )

    base, plugin = (report["victims"][name]["tests"]["bidi"]["effort"] for name in ("base", "plugin"))
    assert code == 0
    assert base["fooled"] > plugin["fooled"] == 0


def test_the_short_help_has_at_most_15_options(run):
    _, out, _, _ = run("--help")

    assert 10 < sum(line.startswith("  -") for line in out.splitlines()) <= 15


def test_a_served_plugin_is_pinned_and_brings_its_thresholds(api, model):
    plugin = random_plugin(model, guard=False).replace(temperature=2.0, thresholds={"POSITIVE": 0.8})
    api.upload("pinned", plugin)
    victim = remote_victims(api.url, plugin_id="pinned", key=KEY)["plugin"]
    api.upload("pinned", random_plugin(model, seed=1, guard=False))
    api.roll_out("pinned", live=2)

    assert victim.task == model.task_for(plugin)
    assert logits_of(victim.ask([("a great film", None)])) == pytest.approx(
        model.logits(["a great film"], plugin=plugin), abs=1e-4
    )


def test_a_name_means_its_live_version_and_never_the_base_or_a_canary(run, api, model):
    for seed in range(2):
        api.upload("staged", random_plugin(model, seed=seed, guard=False))
    common = (
        "--url",
        api.url,
        "--key",
        KEY,
        "--plugin-id",
        "staged",
        "--attack",
        "guard-aware",
        "--samples",
        1,
    )

    api.roll_out("staged", live=1, canary={"version": 2, "percent": 99})
    report = run(*common, "--clean-samples", 2)[-1]
    assert "staged@1" in report["victims"]["plugin"]["description"]
    assert any("without the plugin's guard" in warning for warning in report["warnings"])

    api.roll_out("staged", live="base")
    code, _, err, _ = run(*common)
    assert (code, "such as staged@1" in err) == (2, True)


def test_an_outsider_attacks_a_server_that_hides_its_scores(run, api, model, model_dir, guarded):
    api.upload("guarded", guarded)
    outsider = ("--url", api.url, "--plugin-id", "guarded", "--samples", 4, "--clean-samples", 6)

    code, out, _, report = run(*outsider, "--attack", "label-only,transfer", "--model", model_dir)

    assert code == 0
    assert list(report["ladder"]["victims"]) == ["base", "plugin"]
    assert report["victims"]["base"]["tests"]["transfer"]["effort"]["fooled"]
    assert report["victims"]["plugin"]["tests"]["label-only"]["effort"]["fooled"]
    assert report["victims"]["plugin"]["calibration"] is None
    assert "100 tries" in out
    for more, cause in (
        (("--attack", "deepwordbug"), "hides its scores, which deepwordbug needs"),
        (("--attack", "label-only", "--threshold", "POSITIVE=0.9"), "which a threshold needs"),
        (("--attack", "transfer"), "Give it with --model"),
        (("--attack", "label-only", "--model", model_dir), "Only --attack transfer can use both"),
    ):
        code, _, err, _ = run(*outsider, *more)
        assert (code, cause in err) == (2, True), err


def test_a_served_filter_is_set_beside_its_live_version(run, api, guarded, monkeypatch):
    monkeypatch.setattr("plugat_attacks.evaluation.filters.shipped_slices", dict)
    for window in (None, 32):
        api.upload("filter", guarded.replace(watch=("NEGATIVE",), window_tokens=window))
    api.roll_out("filter", live=1)
    common = ("--url", api.url, "--samples", 2, "--clean-samples", 2)

    owner = run(*common, "--key", KEY, "--plugin-id", "filter@2", "--attack", "disguise-once")[-1]
    outsider = run(*common, "--plugin-id", "filter", "--watch", "NEGATIVE")[-1]

    assert (list(owner["victims"]), owner["plugin_name"]) == (["base", "live", "plugin"], "filter@2")
    assert outsider["attacks"] == [
        "added-once",
        "added-tries",
        "disguise-once",
        "disguise-tries",
        "both-tries",
    ]
    assert outsider["victims"]["base"]["passing"]["any"]["rate"]["hits"]


@pytest.mark.usefixtures("short_slices")
def test_searches_on_a_server_are_called_weaker_and_are_not_resumed_with_the_plugins_file(
    run, api, model, model_dir, tmp_path
):
    (plugin := filter_plugin(model)).save(tmp_path / "holding.safetensors")
    api.upload("holding", plugin)
    common = (
        "--attack",
        "added-search,review-aware",
        "--samples",
        1,
        "--clean-samples",
        1,
        "--query-budget",
        20,
    )
    journal = tmp_path / "out/journal.jsonl"

    report = run("--url", api.url, "--key", KEY, "--plugin-id", "holding", *common)[-1]
    on_the_server = len(journal.read_text().split("\n")[1:])
    run("--model", model_dir, "--plugin", tmp_path / "holding.safetensors", *common)

    assert len(journal.read_text().split("\n")[1:]) == 2 * on_the_server > 0
    assert any(warning.startswith("added-search ran without") for warning in report["warnings"])


@pytest.mark.usefixtures("short_slices")
@pytest.mark.parametrize("named", [(), ("--plugin-id", "filter")])
def test_an_outsider_is_told_of_a_live_filter_alone_if_the_base_model_is_refused(
    run, model_dir, model, named
):
    with hosted(model_dir) as api:
        api.upload("filter", filter_plugin(model))
        common = ("--watch", "NEGATIVE", "--attack", "disguise-once", "--samples", 1, "--clean-samples", 1)
        code, _, err, report = run("--url", api.url, *named, *common)

    assert code == 0, err
    assert list(report["victims"]) == ["plugin"]
    assert report["advice"].startswith("The plugin was measured alone")


def test_an_outsider_is_told_which_side_of_a_canary_answers(api, model):
    for seed in range(2):
        api.upload("split", random_plugin(model, seed=seed, guard=False))
    api.roll_out("split", live=1, canary={"version": 2, "percent": 99})

    victim = remote_victims(api.url, plugin_id="split")["plugin"]

    assert victim.description.endswith(api.answers("split", routing_key="plugat-evaluate"))


def test_a_base_model_that_answers_by_default_is_not_called_a_plugin(model_dir):
    with hosted(model_dir, hide_scores=True, default_plugin="base") as api:
        assert list(remote_victims(api.url)) == ["base"]


@pytest.mark.parametrize("key", [KEY, None])
def test_a_server_keeps_no_text_of_an_evaluation_for_its_moderators(model_dir, model, key):
    with hosted(model_dir, retention=Retention(capture_days=1)) as api:
        api.upload("holding", reviewing_plugin(model, bar=99))
        victim = remote_victims(api.url, plugin_id="holding", key=key)["plugin"]

        assert victim.ask([("a text that is held out", None)])[0].is_held
        api.predict("the film was great")  # texts are kept in the order in which they came

        waiting = until(lambda: "the film was great" in (listed := api.get("/reviews").text) and listed)
    assert "held out" not in waiting


def test_an_outsider_meets_the_pinned_plugin_and_its_probing_defense(model_dir, model):
    tries = [(f"we thought the acting was {word} .", None) for word in ("dull", "awful", "great", "great")]
    protection = Protection(probing=True, probing_mb=1, pin_plugin=True)

    with hosted(model_dir, hide_scores=True, protection=protection) as api:
        api.upload("pinned", random_plugin(model, guard=False).only().replace(watch=("NEGATIVE",)))
        victims = remote_victims(api.url, plugin_id="pinned")
        replies = victims["plugin"].ask(tries, map(Sender, ["mallory", "mallory", "mallory", "alice"]))

    assert list(victims) == ["plugin"]  # the server refuses its base model
    assert [reply.is_held for reply in replies] == [False, False, True, False]


def test_a_server_that_cannot_be_attacked_says_why(api):
    with pytest.raises(PlugatError, match="hides its scores"):
        logits_of(remote_victims(api.url)["base"].ask([("a", None)]))
    with pytest.raises(PlugatError, match="no plugin named absent"):
        remote_victims(api.url, plugin_id="absent", key=KEY)
    with pytest.raises(PlugatError, match="http://"):
        remote_victims("reviews")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and not listening
        with pytest.raises(PlugatError, match="Cannot reach") as error:
            remote_victims(f"http://user:secret@127.0.0.1:{ours.getsockname()[1]}")
    assert "secret" not in str(error.value)


def test_a_mistyped_admin_key_does_not_give_an_outsiders_weaker_attack(api, model_dir):
    with pytest.raises(InputError, match="not this server's admin key"):
        remote_victims(api.url, key=KEY[:-1])

    with hosted(model_dir, predict_key="a key for the callers") as closed:
        assert list(remote_victims(closed.url, key="a key for the callers")) == ["base"]
        with pytest.raises(PlugatError, match="predict key"):
            remote_victims(closed.url, key=KEY[:-1])


def test_a_local_server_is_never_reached_through_the_environments_proxy(api, monkeypatch):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # held, and not listening
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")

        [reply] = remote_victims(api.url, key=KEY)["base"].ask([("the film was great", None)])

    assert reply.labels == (1,)


@pytest.mark.parametrize(("refusals", "is_answered"), [(2, True), (99, False)])
def test_a_busy_server_is_waited_for_but_not_for_ever(api, monkeypatch, refusals, is_answered):
    victim, send, left = remote_victims(api.url, key=KEY)["base"], Connection.send, list(range(refusals))

    def busy(*arguments, **parts):
        if not left:
            return send(*arguments, **parts)
        left.pop()
        raise RefusedError("Too many requests.", httpx.Response(429, headers={"Retry-After": "0"}))

    monkeypatch.setattr(Connection, "send", busy)

    with nullcontext() if is_answered else pytest.raises(PlugatError, match="Too many"):
        assert victim.ask([("the film was great", None)])[0].labels == (1,)
