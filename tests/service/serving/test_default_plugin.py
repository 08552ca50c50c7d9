"""Which plugin answers a request that names none, and which store is used when none is given."""

import pytest

from tests.service.harness import Api, hosted, ok, refused, until
from tests.tiny import build_model


def default_of(api):
    """As /info says, and the version that /predict and /explain then use."""
    api.service.registry.follow()
    assert ok(api.post("/explain", json={"text": "a"}))["plugin_id"] == api.answers(None)
    return ok(api.get("/info"))["default_plugin"], api.answers(None)


def test_the_first_name_to_go_live_stays_the_default_on_every_replica(model_dir, tmp_path, plugins):
    with hosted(model_dir, store=tmp_path) as api, hosted(model_dir, store=tmp_path) as other:
        api.upload("a", plugins[0].replace(failed=True))
        assert default_of(api) == (None, None)

        api.upload("m", plugins[0])
        other.upload("b", plugins[1])
        api.roll_out("a", live=1, force=True)
        api.upload("m", plugins[2])
        api.roll_out("m", live=2)
        ok(api.delete("/plugins/m@1"), 204)

        assert default_of(api) == default_of(other) == ("m", "m@2")
    with hosted(model_dir, store=tmp_path) as restarted:
        assert default_of(restarted) == ("m", "m@2")


def test_a_rollback_keeps_the_default_and_deleting_its_last_version_ends_it(model_dir, plugins):
    with hosted(model_dir) as api:
        api.upload("trial", plugins[0])
        api.upload("real", plugins[1])

        ok(api.post("/plugins/trial/rollback"))
        assert default_of(api) == ("trial", None)

        ok(api.delete("/plugins/trial@1"), 204)
        assert default_of(api) == ("real", "real@1")
        api.upload("trial", plugins[0])
        api.roll_out("trial", live=2)
        assert default_of(api) == ("real", "real@1")


def test_a_first_plugin_that_is_only_shadowed_reads_the_requests_that_name_none(model_dir, plugins):
    with hosted(model_dir) as api:
        api.roll_out("p", live="base")
        api.upload("p", plugins[0])
        api.roll_out("p", live="base", shadow=1)

        assert api.answers(None) is None
        until(lambda: ok(api.get("/plugins/p@1"))["traffic"]["shadow_predictions"] == 1)


def test_a_default_that_does_not_exist_yet_is_awaited_and_never_replaced(model_dir, tmp_path, plugins):
    with hosted(model_dir, store=tmp_path, default_plugin="p") as api:
        api.upload("other", plugins[0])
        ok(api.get("/ready"))
        assert "no plugin named p" in refused(api.post("/predict", json={"text": "a"}), 503)
        ok(api.post("/v1/moderations", json={"input": "a"}), 503)
        with hosted(model_dir, store=tmp_path, default_plugin="misspelt") as updated:
            refused(updated.get("/ready"), 503)  # so a rolling update keeps the old replicas

        api.upload("p", plugins[1])

        assert default_of(api) == ("p", "p@1")


@pytest.mark.parametrize("fault", ["another base model", "not known which plugin"])
def test_a_default_that_cannot_be_served_is_not_replaced(model_dir, tmp_path, plugins, fault):
    store = tmp_path / "store"
    with hosted(model_dir, store=store) as api:
        api.upload("first", plugins[0])
        api.upload("second", plugins[1])
    if fault == "another base model":
        model_dir = build_model(tmp_path / "retrained", seed=5)
    else:
        (store / "plugins/first/revisions/1.json").write_text("damaged")

    with hosted(model_dir, store=store) as api, Api(api.url, None) as caller:
        assert fault in refused(caller.post("/predict", json={"text": "a"}), 503)
        ok(api.get("/info"))


def test_with_no_store_each_base_model_has_a_lasting_one(model_dir, tmp_path, plugins, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    with hosted(model_dir, store=None) as api:
        api.upload("p", plugins[0])

    with hosted(model_dir, store=None) as api:
        assert default_of(api) == ("p", "p@1")
        assert api.service.store.location.startswith(str(tmp_path / "data/plugat/stores"))
    with hosted(build_model(tmp_path / "retrained", seed=5), store=None) as api:
        assert default_of(api) == (None, None)


def test_with_no_store_the_file_on_the_command_line_answers(model_dir, tmp_path, plugins, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))

    for name, number, expected in (
        ("old", 0, "old@1"),
        ("new", 1, "new@1"),
        ("new", 2, "new@2"),
        ("new", 1, "new@1"),
    ):
        plugins[number].save(file := tmp_path / f"{name}.safetensors")
        with hosted(model_dir, store=None, plugins=(file,)) as api:
            assert default_of(api) == (name, expected)


def test_the_file_of_a_deleted_version_does_not_stop_the_start(model_dir, tmp_path, plugins, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    with hosted(model_dir, store=None) as api:
        api.roll_out("p", live="base")
        ok(api.delete(f"/plugins/{api.upload('p', plugins[0])}"), 204)

    for plugin in (plugins[1], plugins[0]):
        plugin.save(file := tmp_path / "p.safetensors")
        with hosted(model_dir, store=None, plugins=(file,)) as api:
            assert default_of(api) == ("p", "p@2")
