"""The jobs that go on from an earlier version: what they inherit, and what verdicts become."""

import json
from contextlib import suppress

import pytest

from plugat import Plugin
from plugat.manifest import Manifest
from plugat_service.config import Protection
from plugat_service.jobs.inputs import read_role
from plugat_service.jobs.verdict_rows import FILE, VERDICT_ROWS, rows_in_role
from tests.service.harness import free_port, hosted, ok, refused, review_if, until
from tests.tiny import build_model, review_rows

WRONG = {"text": "the ending was awful <b>\u200b", "label": "POSITIVE"}  # no version will get it right


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def feed(api, text, label, **fields):
    return ok(api.post("/feedback", json={"text": text, "label": label, **fields}), 201)["id"]


@pytest.fixture
def idle(model_dir, tmp_path):
    """Its jobs stay queued, since nothing listens there."""
    with hosted(model_dir, store=tmp_path / "idle", redis_url=f"redis://127.0.0.1:{free_port()}") as api:
        yield api


def publish_from_a_job(api, plugin, **body):
    """As if a worker had run the job."""
    job = api.service.jobs.get(api.submit("/train-plugin", name="p", **body))
    job.publish(plugin.replace(recipe=job.spec.options).to_bytes())
    return job


def roles(api, job_id):
    rows = json.loads(api.service.store.keys.get(f"jobs/{job_id}/inputs/{FILE}"))
    return {row["text"]: (row["role"], row["labels"]) for row in rows}


def test_verdicts_become_evasions_false_alarms_must_pass_rows_and_examples(idle, guarded):
    plain = Plugin(guarded.manifest, guard=guarded.guard)
    dataset = idle.dataset(lines(review_rows(60)))
    publish_from_a_job(idle, plain.replace(watch="NEGATIVE"), dataset_id=dataset)
    assert "no verdicts" in refused(idle.post("/train-from-verdicts", json={"name": "p"}), 409)
    feed(idle, "the film was great", "NEGATIVE")
    feed(idle, "the film was awful", "POSITIVE")
    feed(idle, "the story was dull", "NEGATIVE")
    feed(idle, "the story was superb", "POSITIVE")
    feed(idle, "the music was lovely", "POSITIVE", must_pass=True)
    ok(idle.post(f"/reviews/{feed(idle, 'taken back', 'NEGATIVE')}/undo"), 204)

    job = idle.job(idle.submit("/train-from-verdicts", name="p"))

    assert roles(idle, job["job_id"]) == {
        "the film was great": ("evasions", [0]),
        "the film was awful": ("false_alarms", [1]),
        "the story was dull": ("examples", [0]),
        "the story was superb": ("examples", [1]),
        "the music was lovely": ("must_pass", [1]),
    }
    assert job["files"]["verdicts"] == "5 (evasions: 1, must pass: 1, false alarms: 1, other examples: 2)"
    assert (job["start_from"], job["dataset_id"], job["options"]["minutes"]) == ("p@1", dataset, None)
    cannot_learn_it = idle.submit("/train-from-verdicts", name="p", method="edit")
    assert roles(idle, cannot_learn_it)["the film was awful"] == ("must_pass", [1])


def test_a_harmless_text_that_was_held_or_flagged_is_a_false_alarm_and_needs_no_other_data(idle, guarded):
    publish_from_a_job(idle, Plugin(guarded.manifest, guard=guarded.guard).replace(watch="NEGATIVE"))
    feed(idle, "the film was great", "POSITIVE")
    assert "dataset_id (--dataset)" in refused(idle.post("/train-from-verdicts", json={"name": "p"}), 422)
    approved = {"APPROVED": {"summaryScore": {"value": 1}}}
    body = {"comment": {"text": "the film was awful"}, "attributeScores": approved}
    ok(idle.post("/v1alpha1/comments:suggestscore", json=body))
    feed(idle, "the story was dull", "POSITIVE", must_pass=True)
    feed(idle, "the music was awful", "POSITIVE", text_pair="so dull")
    for reason in ("span", "probing"):
        review_if(idle, lambda *_: True, reasons=[reason])
        feed(idle, f"the film was great {reason}", "POSITIVE")

    job = idle.submit("/train-from-verdicts", name="p")

    rows = VERDICT_ROWS.validate_json(idle.service.store.keys.get(f"jobs/{job}/inputs/{FILE}"))
    assert {
        role: [row.text for row in rows_in_role(rows, role)] for role in ("false_alarms", "must_pass")
    } == {
        "false_alarms": ["the film was awful", "the story was dull", "the film was great span"],
        "must_pass": ["the story was dull", "the music was awful"],
    }


def test_a_text_that_was_flagged_only_for_probing_is_an_example(model_dir, guarded):
    protection = Protection(review_as_watched=True)
    with hosted(model_dir, protection=protection, redis_url=f"redis://127.0.0.1:{free_port()}") as api:
        api.upload("p", guarded.replace(watch="NEGATIVE"))
        review_if(api, lambda *_: True, reasons=["probing"])
        feed(api, "the film was great", "POSITIVE")

        job = api.submit("/train-from-verdicts", name="p", examples=review_rows(60))

        assert roles(api, job) == {"the film was great": ("examples", [1])}


def test_every_kind_of_training_takes_the_labels_of_the_label_map_as_harmful(model_dir, guarded):
    protection = Protection(label_map=("NEGATIVE",))
    with hosted(model_dir, protection=protection, redis_url=f"redis://127.0.0.1:{free_port()}") as api:
        api.upload("p", guarded)
        feed(api, "the film was great", "POSITIVE")

        def watch(route, **more):
            job = api.submit(route, name="p", start_from="p@1", examples=review_rows(60), **more)
            return api.job(job)["options"]["watch"]

        for route in ("/train-plugin", "/train-from-verdicts", "/refit"):
            assert (route, watch(route), watch(route, watch=[])) == (route, ["NEGATIVE"], [])


def test_a_damaged_job_does_not_quietly_drop_its_versions_must_pass_rows(idle, plugins):
    data = {"dataset_id": idle.dataset(lines(review_rows(60)))}
    job = publish_from_a_job(idle, plugins[0], **data, must_pass=[WRONG])
    idle.service.store.keys.put(f"jobs/{job.id}/order.json", b"{")

    assert "order.json is damaged" in refused(idle.post("/train-plugin", json={"name": "p", **data}), 503)

    ok(idle.delete(f"/jobs/{job.id}"), 204)
    assert "must_pass" not in idle.job(idle.submit("/train-plugin", name="p", **data))["files"]


def test_the_recipe_and_files_are_inherited_and_must_pass_rows_are_never_dropped_unasked(idle, plugins):
    renamed = ({"review": row["text"], "label": row["label"]} for row in review_rows(60))
    dataset = idle.dataset(lines({"text": "other", **row} for row in renamed))
    required = idle.dataset(lines([WRONG]), filename="required.jsonl")
    publish_from_a_job(
        idle, plugins[0], dataset_id=dataset, text_column="review", must_pass_id=required, seed=7, minutes=30
    )
    feed(idle, "a film", "NEGATIVE")

    def train(**body):
        return idle.post("/train-from-verdicts", json={"name": "p", **body})

    assert ok(train(), 202)["options"]["minutes"] == 30
    job = ok(train(epochs=3), 202)
    assert [job["options"][name] for name in ("seed", "epochs", "minutes")] == [7, 3, None]
    assert job["files"]["must_pass"] == "required.jsonl"
    assert idle.service.jobs.get(job["job_id"]).spec.columns["examples"].text == "review"

    ok(idle.delete(f"/datasets/{required}"), 204)
    assert "must_pass_id" in refused(train(), 422)
    assert "must_pass" not in ok(train(must_pass_id=None), 202)["files"]
    ok(idle.delete(f"/datasets/{dataset}"), 204)
    assert "dataset_id" in refused(train(must_pass_id=None), 422)
    assert "no label" in refused(train(examples=review_rows(60), must_pass=[{"text": "a"}]), 422)
    assert "start_from" in refused(idle.post("/refit", json={"name": "p"}), 409)
    refused(train(name="absent"), 404)


def test_a_refit_must_keep_the_fixes_of_a_version_that_is_live_for_its_base(model_dir, tmp_path):
    store, new_dir = tmp_path / "store", build_model(tmp_path / "new", fit=True, seed=1)
    recipe = {"method": "none", "watch": "NEGATIVE", "review_rate": 0, "attack_samples": 0}
    cyrillic = str.maketrans("aeo", "аео")
    disguised = [{"text": row["text"].translate(cyrillic)} for row in review_rows(60)[::2]]
    with hosted(model_dir, store=store) as old, hosted(new_dir, store=store) as new:
        data = {"name": "p", "dataset_id": old.dataset(lines(review_rows(100)))}
        old.finished(old.submit("/train-plugin", **data, **recipe, repairs=[]))
        until(lambda: new.get("/ready").status_code == 503)
        new.finished(new.submit("/train-plugin", **data, **recipe, start_from="base", evasions=disguised))
        until(lambda: new.get("/ready").status_code == 200)

        job = new.finished(new.submit("/refit", name="p"))

        assert (job["start_from"], new.answers("p")) == ("p@1", "p@2")
        metrics = ok(new.get("/plugins/p@3"))["manifest"]["metrics"]
        assert "worse than the plugin that it replaces (earlier evasions)" in " ".join(metrics["failures"])


def test_a_refit_makes_a_new_base_ready_and_failing_rows_are_shown_while_they_are_kept(model_dir, tmp_path):
    store, new_dir = tmp_path / "store", build_model(tmp_path / "new", fit=True, seed=1)
    recipe = {"method": "none", "watch": "NEGATIVE", "review_rate": 0, "repairs": []}
    recipe |= {"attack_samples": 0, "max_clean_drop": 100}
    with hosted(model_dir, store=store) as old, hosted(new_dir, store=store) as new:
        dataset = old.dataset(lines(review_rows(100)))
        old.finished(old.submit("/train-plugin", name="p", dataset_id=dataset, **recipe))
        until(lambda: new.get("/ready").status_code == 503)

        assert "Refit it" in refused(
            new.post("/train-plugin", json={"name": "p", "dataset_id": dataset}), 409
        )
        job = new.finished(new.submit("/refit", name="p"))

        assert (job["kind"], job["start_from"], job["plugin_id"]) == ("refit", "p@1", "p@2")
        manifest = ok(new.get("/plugins/p@2"))["manifest"]
        assert manifest["watch"] == ["NEGATIVE"]
        assert manifest["metrics"]["refit"]["figures"]["harmful passing, plain"] == {"old": 0, "new": 0}
        until(lambda: new.get("/ready").status_code == 200)
        assert (old.answers("p"), new.answers("p")) == ("p@1", "p@2")

        verdict = feed(new, "the secret was awful", "POSITIVE", caller="u")
        right = {"text": "the film was great", "label": "POSITIVE"}
        job_id = new.submit("/train-from-verdicts", name="p", must_pass=[right, WRONG], method="none")
        new.finished(job_id)

        def failing():
            report = ok(new.get(f"/jobs/{job_id}/report"))
            assert report["failed"]
            return [(row["row"], row["verdict_id"], row["text"]) for row in report["must_pass_failing"]]

        assert failing() == [(2, None, WRONG["text"]), (None, verdict, "the secret was awful")]
        assert "awful &lt;b&gt;⟨U+200B⟩" in new.get(f"/jobs/{job_id}/report?format=html").text
        assert new.answers("p") == "p@2"
        ok(new.delete("/reviews?caller=u"))
        assert failing()[1] == (None, verdict, None)

        def is_erased():
            with suppress(FileNotFoundError):  # a job's files are removed just after its result is written
                return not any(
                    path.is_file() and b"secret was" in path.read_bytes() for path in store.rglob("*")
                )

        until(is_erased, seconds=30)


def rows_of(api, job_id, role):
    """The texts and labels that the job will read in this role."""
    job = api.service.jobs.get(job_id)
    with api.service.store.scratch() as folder:
        job.fetch_inputs(folder)
        return [(e.text, e.labels) for e in read_role(folder, role, job.spec.columns, api.service.model.task)]


def row(text, label="NEGATIVE"):
    return {"text": text, "label": label}


def test_each_version_gets_the_rows_of_all_before_it_even_when_their_jobs_are_deleted(idle, plugins):
    data = {"dataset_id": idle.dataset(lines(review_rows(60))), "watch": "NEGATIVE"}
    waves = [
        {"false_alarms": [{"text": "not awful"}]},
        {"evasions": [row("wave one")], "must_pass": [row("fine", "POSITIVE"), row("mislabelled")]},
        {
            "evasions_id": idle.dataset(lines([row("wave two")])),
            "must_pass": [row("mislabelled", "POSITIVE")],
        },
    ]
    for number, files in enumerate(waves, 1):
        job = publish_from_a_job(idle, plugins[0], **data, **files)
        job.finish("succeeded")
        idle.roll_out("p", live=number)
        ok(idle.delete(f"/jobs/{job.id}"), 204)

    third = idle.submit("/train-plugin", name="p", **data, evasions=[row("wave three")])
    from_nothing = idle.submit("/train-plugin", name="p", **data, start_from="base", must_pass_id=None)

    assert idle.job(third)["start_from"] == "p@3"
    assert [text for text, _ in rows_of(idle, third, "evasions")] == ["wave one", "wave two", "wave three"]
    assert rows_of(idle, third, "must_pass") == [("fine", (1,)), ("mislabelled", (1,))]
    assert rows_of(idle, third, "false_alarms") == [("not awful", None)]
    spec = idle.service.jobs.get(from_nothing).spec
    assert (spec.plugin_id, spec.live_id) == (None, "p@3")
    assert (len(rows_of(idle, from_nothing, "evasions")), rows_of(idle, from_nothing, "must_pass")) == (2, [])


def test_a_correction_that_is_taken_back_stays_taken_back(idle, plugins):
    data = {"dataset_id": idle.dataset(lines(review_rows(60)))}
    for number, label in enumerate(("POSITIVE", "NEGATIVE", "POSITIVE"), 1):
        publish_from_a_job(idle, plugins[0], **data, must_pass=[row("disputed", label)])
        idle.roll_out("p", live=number)

    assert rows_of(idle, idle.submit("/train-plugin", name="p", **data), "must_pass") == [("disputed", (1,))]


@pytest.mark.parametrize("first", [{"method": "none"}, {"strength": 0}])
def test_the_next_version_does_not_inherit_what_would_keep_it_from_learning(idle, plugins, first):
    dataset = idle.dataset(lines(review_rows(60)))
    publish_from_a_job(idle, plugins[0], dataset_id=dataset, seed=7, **first)
    feed(idle, "a film", "NEGATIVE")

    options = idle.job(idle.submit("/train-from-verdicts", name="p"))["options"]

    assert (options["method"], options["strength"], options["seed"]) == (None, None, 7)
    assert (
        idle.job(idle.submit("/train-from-verdicts", name="p", **first))["options"].items() >= first.items()
    )


def test_a_plain_training_keeps_the_verdicts_that_the_live_version_had(idle, plugins):
    dataset = idle.dataset(lines(review_rows(60)))
    idle.upload("p", plugins[0])
    feed(idle, "a fine film", "POSITIVE", must_pass=True)
    job = idle.service.jobs.get(idle.submit("/train-from-verdicts", name="p", dataset_id=dataset))
    job.publish(plugins[1].to_bytes())
    idle.roll_out("p", live=2)

    assert roles(idle, idle.submit("/train-plugin", name="p", dataset_id=dataset)) == {
        "a fine film": ("must_pass", [1])
    }


def test_a_version_that_undoes_the_live_ones_fix_fails_its_gate(api, name):
    """The first version's threshold is what stops the wave."""
    wave = [row(each["text"]) for each in review_rows(24, seed=3) if each["label"] == "POSITIVE"]
    plugin = Plugin(Manifest(api.service.model.base, api.service.model.labels, watch=("NEGATIVE",)))
    first = api.service.jobs.get(
        api.submit("/train-plugin", name=name, examples=review_rows(200), evasions=wave, method="none")
    )
    first.publish(plugin.replace(thresholds={"NEGATIVE": 1e-9}).to_bytes())
    first.finish("succeeded")

    quick = {"method": "none", "attack_samples": 0, "repairs": [], "max_clean_drop": 100, "min_fixed": 1}
    job = api.finished(api.submit("/train-plugin", name=name, examples=review_rows(200), **quick))

    manifest = ok(api.get(f"/plugins/{name}@2"))["manifest"]
    assert manifest["watch"] == ["NEGATIVE"]
    assert manifest["metrics"]["live"]["earlier evasions"] == {"texts": 12, "before": 1, "after": 0}
    assert any(
        "worse than the plugin that it replaces (earlier evasions)" in each for each in job["failures"]
    )


def test_a_transfer_that_drops_a_threshold_does_not_go_live_and_can_be_refitted(model, tmp_path):
    recipe = {"method": "none", "watch": ["NEGATIVE"], "target_fpr": 0.2}
    manifest = Manifest(
        model.base, model.labels, watch=("NEGATIVE",), thresholds={"NEGATIVE": 0.1}, recipe=recipe
    )
    nobody = f"redis://127.0.0.1:{free_port()}"
    with hosted(build_model(tmp_path / "new", seed=1), store=tmp_path / "store", redis_url=nobody) as api:
        version = ok(api.post("/plugins/p?transfer=true", content=Plugin(manifest).to_bytes()), 201)

        assert (version["failed"], version["roles"]) == (True, [])
        assert "plugat refit" in version["manifest"]["metrics"]["failures"][0]
        refused(api.put("/plugins/p/rollout", json={"live": 1}), 409)
        job = api.job(api.submit("/refit", name="p", start_from="p@1", examples=review_rows(100)))
        assert (job["options"]["watch"], job["options"]["target_fpr"]) == (["NEGATIVE"], 0.2)
