"""Data sets and jobs through the routes. Each job runs in its own real process."""

import dataclasses
import json
from importlib import metadata

import psutil
import pytest

from plugat import Classifier, Plugin
from plugat_attacks.edits.synonyms import Synonyms
from plugat_attacks.settings import FILTER_ATTACKS, Settings
from plugat_service.config import Protection
from plugat_trainer.recipe import Recipe
from tests.service.harness import BRIEF, free_port, hosted, is_dead, ok, refused, until
from tests.tiny import SYNONYMS, build_model, review_rows

ROWS = review_rows(60)
POSITIVE = [row for row in ROWS if row["label"] == "POSITIVE"]
EVASIONS = [
    {"text": f"{thing} {word}", "label": label}
    for word, label in (("lousy", "NEGATIVE"), ("splendid", "POSITIVE"))
    for thing in ("the film was", "what a story , so", "music is really", "we thought acting", "ending today")
]
CSV = "Review;Stars;Shop\n" + "".join(
    f"{r['text']};{r['label'].lower()};s{n % 3}\n" for n, r in enumerate(ROWS)
)
COLUMNS = {"text_column": "review", "label_column": "stars"}


@pytest.fixture(scope="module")
def idle(model_dir, tmp_path_factory):
    """A service whose jobs stay queued: they are left to workers, and there are none."""
    nobody = f"redis://127.0.0.1:{free_port()}"
    with hosted(model_dir, store=tmp_path_factory.mktemp("store"), redis_url=nobody) as api:
        yield api


def test_an_upload_shows_its_columns_and_label_counts(idle):
    form = {"file": ("../<b>.csv", CSV.encode("utf-8-sig"))}

    dataset = ok(idle.post("/datasets", files=form, params=COLUMNS), 201)

    assert (dataset["filename"], dataset["rows"]) == ("../<b>.csv", 60)
    assert dataset["columns"] == ["Review", "Stars", "Shop"]
    assert dataset["label_counts"] == {"negative": 30, "positive": 30}
    assert ok(idle.get("/datasets"))["datasets"][0] == dataset
    route = f"/datasets/{dataset['dataset_id']}"
    assert ok(idle.get(route)) == dataset
    ok(idle.delete(route), 204)
    refused(idle.get(route), 404)


@pytest.mark.parametrize(
    ("content", "kind", "cause"),
    [
        (CSV, "examples", "no column 'text'"),
        ("", "examples", "empty"),
        (b"PAR1 cut short", "examples", "Parquet"),
        ('{"good": "fine"}', "synonyms", "not a list"),
    ],
)
def test_a_bad_upload_is_refused_with_its_cause_and_no_server_path(idle, content, kind, cause):
    detail = refused(idle.post("/datasets", content=content, params={"kind": kind}), 422)

    assert cause in detail
    assert str(idle.service.store.location) not in detail


@pytest.mark.parametrize(
    ("route", "fields", "status", "cause"),
    [
        ("/train-plugin", {"examples": [*ROWS, {"text": "a", "label": "SPAM"}]}, 422, "61"),
        ("/train-plugin", {"evasions": [{"text": "a", "label": "SPAM"}]}, 422, "evasions"),
        ("/train-plugin", {"evasions": [{"text": "a"}]}, 422, "the one to watch"),
        ("/train-plugin", {"evasions": EVASIONS * 2001}, 422, "20,000 evasions"),
        ("/train-plugin", {"false_alarms": POSITIVE}, 422, "no label is harmful"),
        ("/train-plugin", {"false_alarms": ROWS, "watch": "negative"}, 422, "row 1 has a harmful label"),
        ("/train-plugin", {"false_alarms": POSITIVE * 200, "watch": "negative"}, 422, "5,000 false alarms"),
        ("/train-plugin", {"false_alarms": POSITIVE, "watch": "negative", "method": "none"}, 422, "module"),
        ("/train-plugin", {"examples": ROWS[:9]}, 422, "at least 10 different texts, but the data has 9"),
        ("/train-plugin", {"target_fpr": 0.14, "watch": "positive"}, 422, "needs 7 held-out texts"),
        ("/train-plugin", {"examples": None, "method": "edit"}, 422, "needs data"),
        ("/train-plugin", {"examples": None, "watch": "negative", "target_fpr": 0.1}, 422, "there are 0"),
        ("/train-plugin", {"method": "magic"}, 422, "frat"),
        ("/train-plugin", {"method": "infobert"}, 422, "makes no plugin"),
        ("/train-plugin", {"weights": "all"}, 422, "weights: Extra"),
        ("/train-plugin", {"epsilon": 0.5}, 422, "edit does not read epsilon"),
        ("/train-plugin", {"watch": ["negative", "spam"]}, 422, "NEGATIVE, POSITIVE"),
        ("/train-plugin", {"epochs": -1}, 422, "epochs"),
        ("/train-plugin", {"epoch": 1}, 422, "epoch: Extra"),
        ("/train-plugin", {"seed": True}, 422, "seed"),
        ("/train-plugin", {"watch": "SPAM"}, 422, "NEGATIVE, POSITIVE"),
        ("/train-plugin", {"name": "base"}, 422, "another name"),
        ("/train-plugin", {"name": "../up"}, 422, "name"),
        ("/train-plugin", {"synonyms": "synonyms.json"}, 422, "wordnet"),
        ("/train-plugin", {"synonyms_id": "../store.json"}, 422, "synonyms_id"),
        ("/train-plugin", {"start_from": "absent"}, 404, "absent"),
        ("/train-plugin", {"dataset_id": "0" * 24}, 422, "not both"),
        ("/evaluate", {"examples": None}, 422, "dataset_id"),
        ("/evaluate", {"examples": None, "dataset_id": "0" * 24}, 404, "no data set"),
        ("/evaluate", {"attacks": ["magic"]}, 422, "deepwordbug"),
        ("/evaluate", {"to_label": "SPAM"}, 422, "NEGATIVE, POSITIVE"),
        ("/evaluate", {"ablate": True}, 422, "no plugin"),
        ("/evaluate", {"transfer": True, "plugin_id": "base"}, 422, "no plugin"),
        ("/evaluate", {"examples": POSITIVE, "from_label": "negative"}, 422, "label to attack from"),
        ("/evaluate", {"examples": POSITIVE, "to_label": "positive"}, 422, "label to reach"),
        ("/evaluate", {"examples": POSITIVE, "from_label": "positive", "at_fpr": True}, 422, "not POSITIVE"),
        ("/evaluate", {"slice_by": ["shop"]}, 422, "shop"),
        ("/evaluate", {"plugin_id": "absent@1"}, 404, "absent@1"),
    ],
)
def test_a_mistake_is_refused_at_once_and_makes_no_job(idle, route, fields, status, cause):
    before = ok(idle.get("/jobs"))
    body = {"examples": ROWS, **({"name": "p"} if route == "/train-plugin" else {}), **fields}

    assert cause in refused(idle.post(route, json=body), status)
    assert ok(idle.get("/jobs")) == before


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        ("/train-plugin", {"name": "p", "examples": ROWS[:10]}),
        ("/train-plugin", {"name": "p", "target_fpr": 0.15, "watch": "positive"}),  # needs 6 of 30
        ("/train-plugin", {"name": "p", "evasions": [{"text": "a"}], "watch": "negative"}),
        ("/evaluate", {"examples": [*POSITIVE, {"text": "a", "label": None}], "from_label": "negative"}),
        ("/evaluate", {"examples": POSITIVE, "from_label": "negative", "attacks": ["none"]}),
    ],
)
def test_a_job_that_can_just_succeed_is_accepted(idle, route, fields):
    ok(idle.post(route, json={"examples": ROWS, **fields}), 202)


def test_a_recipe_is_checked_with_what_it_inherits(idle, name, plugins):
    body = {"name": name, "start_from": name, "examples": ROWS}
    idle.upload(name, plugins[0].replace(watch="NEGATIVE"))

    ok(idle.post("/train-plugin", json={**body, "evasions": [{"text": "a"}]}), 202)
    assert "not NEGATIVE" in refused(idle.post("/train-plugin", json={**body, "target_fpr": 0.01}), 422)


def test_a_name_whose_live_version_is_the_base_model_stands_for_no_plugin_in_a_job(idle, name, plugins):
    idle.roll_out(name, live="base")
    version = idle.upload(name, plugins[0])

    for route, body in (
        ("/train-plugin", {"name": name, "start_from": name}),
        ("/evaluate", {"plugin_id": name}),
    ):
        assert f"such as {version}" in refused(idle.post(route, json={"examples": ROWS, **body}), 409)
    assert idle.job(idle.submit("/evaluate", examples=ROWS, plugin_id=version))["plugin_id"] == version


def test_a_missing_textattack_is_refused_unless_workers_run_the_jobs(api, idle, monkeypatch):
    version = metadata.version
    monkeypatch.setattr(
        metadata, "version", lambda name: version(name.replace("textattack", "not-installed"))
    )
    body = {"examples": ROWS, "engine": "textattack"}

    assert "plugat[textattack]" in refused(api.post("/evaluate", json=body), 422)
    ok(idle.post("/evaluate", json=body), 202)


def test_a_lone_surrogate_in_a_heading_is_no_server_error(idle):
    response = idle.post("/datasets", content=r'{"text":"a","\ud800":"x"}')

    assert ok(response, 201)["columns"] == ["text", "?"]


def test_a_data_set_is_checked_against_the_model_and_used_only_as_its_kind(idle):
    dataset = idle.dataset(CSV + "fine;five;s1\n", **COLUMNS)

    assert "five" in refused(idle.post("/evaluate", json={"dataset_id": dataset}), 422)
    assert "as examples" in refused(
        idle.post("/evaluate", json={"examples": ROWS, "synonyms_id": dataset}), 422
    )


@pytest.mark.parametrize(("route", "options"), [("/train-plugin", Recipe), ("/evaluate", Settings)])
def test_every_option_of_the_library_is_a_field_of_the_request(idle, route, options):
    defaults = json.loads(json.dumps(dataclasses.asdict(options())))
    named = {"name": "p"} if options is Recipe else {}

    assert idle.job(idle.submit(route, examples=ROWS, **named, **defaults))["options"] == defaults


def test_an_idempotency_key_makes_a_retry_safe(idle):
    dataset = idle.dataset(CSV, **COLUMNS)

    def post(key, seed=1):
        body = {"name": "p", "dataset_id": dataset, "seed": seed}
        return idle.post("/train-plugin", json=body, headers={"Idempotency-Key": key})

    first = ok(post("a/../b"), 202)["job_id"]

    assert ok(post("other"), 202)["job_id"] != first
    assert first in refused(post("a/../b", seed=2), 422)
    ok(idle.delete(f"/datasets/{dataset}"), 204)
    assert ok(post("a/../b"), 202)["job_id"] == first


def test_a_queued_job_is_cancelled_at_once_and_can_then_be_deleted(idle):
    job = idle.submit("/evaluate", examples=ROWS)
    assert "Cancel it first" in refused(idle.delete(f"/jobs/{job}"), 409)
    assert "queued" in refused(idle.get(f"/jobs/{job}/report"), 409)

    for _ in range(2):
        assert ok(idle.post(f"/jobs/{job}/cancel"))["status"] == "cancelled"

    assert [j["job_id"] for j in ok(idle.get("/jobs", params={"status": "cancelled"}))["jobs"]] == [job]
    ok(idle.delete(f"/jobs/{job}"), 204)
    refused(idle.get(f"/jobs/{job}"), 404)


def test_train_go_on_training_and_evaluate_with_no_restart(api, name):
    dataset = api.dataset(CSV, **COLUMNS)
    synonyms = api.dataset(json.dumps(SYNONYMS), kind="synonyms")
    evasions = api.dataset("\n".join(map(json.dumps, EVASIONS)))
    recipe = {**BRIEF, "name": name, "method": "edit", "epochs": 2, "watch": "negative", "note": "<i>"}
    recipe |= {"review_rate": 0, "max_clean_drop": 100}
    job = api.submit(
        "/train-plugin", dataset_id=dataset, synonyms_id=synonyms, evasions_id=evasions, **recipe
    )
    ok(api.delete(f"/datasets/{synonyms}"), 204)  # the job has its own copy

    first = api.finished(job)

    assert first["plugin_id"] == api.answers(name) == f"{name}@1"
    assert (first["attempts"], first["error"], first["progress"]["fraction"]) == (1, None, 1)
    assert len(first["progress"]["losses"]) >= 4
    version, report = ok(api.get(f"/plugins/{name}@1")), ok(api.get(f"/jobs/{job}/report"))
    assert version["job_id"] == report["job_id"] == job
    assert version["manifest"]["metrics"] == report["metrics"] != {}
    assert (report["watch"], report["parts"], version["note"]) == (["NEGATIVE"], ["lexicon", "module"], "<i>")
    assert {"evasions", f"synonyms:{Synonyms.from_table(SYNONYMS).digest}"} <= set(report["attacks_seen"])
    assert "<polyline" in api.get(f"/jobs/{job}/report?format=html").text
    until(lambda: not any(api.service.store.keys.list(f"jobs/{job}/{part}") for part in ("in", "check")))

    unlabelled = [{"text": row["text"]} for row in ROWS]
    again = {**BRIEF, "name": name, "start_from": name, "learning_rate": 1e-9, "seed": 1}
    second = api.finished(api.submit("/train-plugin", examples=unlabelled, evasions=EVASIONS, **again))

    assert (second["start_from"], second["plugin_id"]) == (f"{name}@1", f"{name}@2")
    old, new = (Plugin.from_bytes(api.get(f"/plugins/{name}@{n}/file").content).module for n in (1, 2))
    assert (old.adapters - new.adapters).abs().max() < 1e-3
    assert api.answers(name) == f"{name}@1"

    settings = {"attacks": ["synonym", "homoglyph"], "samples": 10, "similarity": "off", "slice_by": ["shop"]}
    job = api.submit("/evaluate", plugin_id=name, dataset_id=dataset, synonyms=SYNONYMS, **settings)

    assert api.finished(job)["plugin_id"] == f"{name}@1"
    assert set(ok(api.get(f"/jobs/{job}/report"))["attacks"]) == {"synonym", "homoglyph"}
    page, attacks = (api.get(f"/jobs/{job}/report", params={"format": f}) for f in ("html", "jsonl"))
    assert page.headers["content-type"].startswith("text/html")
    assert page.headers["content-security-policy"].startswith("sandbox")
    assert {json.loads(line)["attack"] for line in attacks.text.splitlines()} <= {"synonym", "homoglyph"}
    assert attacks.text
    listed = ok(api.get("/jobs", params={"plugin_id": f"{name}@1"}))["jobs"]
    assert [each["kind"] for each in listed] == ["evaluate", "train"]


def test_a_filter_starts_with_no_data_and_an_evaluation_shows_the_live_version(api, name, plugins):
    api.upload(name, plugins[0].only("guard"))

    recipe = {"watch": "negative", "attack_samples": 2, "review_rate": 0}  # the console's test has every part
    job = api.finished(api.submit("/train-plugin", name=name, **recipe))

    manifest = ok(api.get(f"/plugins/{name}@2"))["manifest"]
    assert (job["dataset_id"], manifest["metrics"]["rows"]) == (None, 0)
    page = api.get(f"/jobs/{job['job_id']}/report?format=html").text
    assert all(words in page for words in ("% flagged + held", ">live<", "An export of"))

    job = api.submit("/evaluate", plugin_id=f"{name}@2", examples=ROWS, attacks=["none"])

    api.finished(job)
    assert list(ok(api.get(f"/jobs/{job}/report"))["victims"]) == ["base", "live", "plugin"]


@pytest.mark.parametrize(
    ("head", "label"),
    [
        (
            {"labels": ("bad", "long", "good"), "problem_type": "multi_label_classification"},
            {"POSITIVE": ["good", "long"], "NEGATIVE": ["bad"]},
        ),
        ({"labels": ("good",)}, {"POSITIVE": 1, "NEGATIVE": 0}),
    ],
    ids=["multi-label", "single-logit"],
)
def test_pairs_and_other_heads_train_and_evaluate(tmp_path, head, label):
    folder = build_model(tmp_path / "model", fit=True, **head)
    rows = [{"text": "the film", "text_pair": row["text"], "label": label[row["label"]]} for row in ROWS]

    with hosted(folder) as api:
        api.finished(api.submit("/train-plugin", name="p", examples=rows, synonyms="wordnet", **BRIEF))
        job = api.submit("/evaluate", plugin_id="p", examples=rows, attacks=["homoglyph"], samples=6)
        api.finished(job)
        report, answer = (
            ok(api.get(f"/jobs/{job}/report")),
            api.predict("the film", text_pair="was dull", plugin_id="p"),
        )
        plugin = Plugin.from_bytes(api.get("/plugins/p/file").content)

    model = Classifier.load(folder, device="cpu")
    assert report["harmful_labels" if model.task.multi_label else "labels"] == list(model.labels)
    [expected] = model.predict(["the film"], text_pairs=["was dull"], plugin=plugin)
    assert answer["predictions"][0]["scores"] == pytest.approx(expected.scores, abs=1e-4)


def test_a_running_job_shows_time_left_yields_the_cpu_and_can_be_cancelled(cluster):
    api = cluster.serve(timing=("--job-nice", 1))
    job = api.submit("/train-plugin", name="p", examples=ROWS, **{**BRIEF, "epochs": None, "minutes": 10})
    pid = api.process.logged("job started")["pid"]

    progress = until(lambda: (seen := api.job(job)["progress"]) and seen["losses"] and seen)
    assert 0 < progress["seconds_left"] <= 600
    assert psutil.Process(pid).nice() == min(psutil.Process(api.process.pid).nice() + 1, 19)
    api.predict()
    assert ok(api.post(f"/jobs/{job}/cancel"))["cancel_requested"]

    assert api.finished(job, "cancelled")["error"] is None
    assert is_dead(pid)
    refused(api.get("/plugins/p"), 404)


def test_an_evaluation_takes_the_labels_of_the_label_map_as_harmful(tmp_path):
    folder = build_model(tmp_path / "model", labels=("rude", "kind", "mean"))
    rows = [{"text": row["text"], "label": ("rude", "kind", "mean")[at % 3]} for at, row in enumerate(ROWS)]

    with hosted(folder, protection=Protection(label_map=("RUDE=toxicity", "mean"))) as api:
        job = api.submit("/evaluate", examples=rows, attacks=["none"])
        api.finished(job)

        assert ok(api.get(f"/jobs/{job}/report"))["harmful_labels"] == ["rude", "mean"]
        assert ok(api.get("/attacks"))["default"] == list(FILTER_ATTACKS)


@pytest.mark.parametrize(
    ("label_map", "body", "watch"),
    [(["NEGATIVE"], {"watch": "POSITIVE"}, ["POSITIVE"]), (["NEGATIVE", "POSITIVE=approved"], {}, None)],
    ids=["the request names its own", "it renames the harmless label too"],
)
def test_the_label_map_never_makes_every_evaluated_text_harmful(model_dir, label_map, body, watch):
    no_worker = f"redis://127.0.0.1:{free_port()}"
    with hosted(model_dir, protection=Protection(label_map=tuple(label_map)), redis_url=no_worker) as api:
        job = api.submit("/evaluate", examples=ROWS, **body)

        assert api.job(job)["options"]["watch"] == watch
