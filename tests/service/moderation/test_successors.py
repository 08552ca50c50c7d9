"""The jobs that go on from an earlier version: what they inherit, and what verdicts become."""

import json

import pytest

from plugat import Plugin
from plugat_service.jobs.verdict_rows import FILE
from tests.service.harness import BRIEF, free_port, hosted, ok, refused, until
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


def roles(api, job_id):
    rows = json.loads(api.service.store.keys.get(f"jobs/{job_id}/inputs/{FILE}"))
    return {row["text"]: (row["role"], row["labels"]) for row in rows}


def test_verdicts_become_evasions_must_pass_rows_and_examples(idle, guarded):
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
        "the film was awful": ("must_pass", [1]),
        "the story was dull": ("examples", [0]),
        "the story was superb": ("examples", [1]),
        "the music was lovely": ("must_pass", [1]),
    }
    assert job["files"]["verdicts"] == "5 (evasions: 1, must pass: 2, other examples: 2)"
    assert (job["start_from"], job["dataset_id"], job["options"]["minutes"]) == ("p@1", dataset, None)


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


def test_a_refit_makes_a_new_base_ready_and_failing_rows_are_shown_while_they_are_kept(model_dir, tmp_path):
    store, new_dir = tmp_path / "store", build_model(tmp_path / "new", fit=True, seed=1)
    recipe = BRIEF | {"method": "none", "watch": "NEGATIVE", "window_tokens": 20}
    with hosted(model_dir, store=store) as old, hosted(new_dir, store=store) as new:
        dataset = old.dataset(lines(review_rows(100)))
        old.finished(old.submit("/train-plugin", name="p", dataset_id=dataset, **recipe))
        until(lambda: new.get("/ready").status_code == 503)

        job = new.finished(new.submit("/refit", name="p"))

        assert (job["kind"], job["start_from"], job["plugin_id"]) == ("refit", "p@1", "p@2")
        manifest = ok(new.get("/plugins/p@2"))["manifest"]
        assert (manifest["watch"], manifest["window_tokens"]) == ("NEGATIVE", 20)
        assert manifest["metrics"]["refit"]["figures"]["clean"] == {"old": 1, "new": 1}
        until(lambda: new.get("/ready").status_code == 200)
        assert (old.answers("p"), new.answers("p")) == ("p@1", "p@2")

        verdict = feed(new, "the secret was awful", "POSITIVE", caller="u")
        right = {"text": "the film was great", "label": "POSITIVE"}
        job_id = new.submit("/train-from-verdicts", name="p", must_pass=[right, WRONG])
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
        assert not [
            path for path in store.rglob("*") if path.is_file() and b"secret was" in path.read_bytes()
        ]
