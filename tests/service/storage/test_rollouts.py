import weakref
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugat import Classifier, Plugin
from plugat.errors import PlugatError
from plugat_service.config import Limits
from plugat_service.rollout import Canary, Rollout
from plugat_service.serving.plugin_cache import PluginCache
from plugat_service.serving.readiness import Readiness
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import Store
from tests.service.harness import hosted, ok, refused, until
from tests.tiny import build_model, random_plugin


@pytest.fixture
def three(api, name, plugins):
    """A name with three versions, of which the first is live."""
    for plugin in plugins[:3]:
        api.upload(name, plugin)
    return name


def test_the_first_version_goes_live_and_later_ones_wait(api, three, plugins):
    assert api.answers(three) == f"{three}@1"
    assert api.get(f"/plugins/{three}@2/file").content == plugins[1].to_bytes()
    assert api.get(f"/plugins/{three}/file").content == plugins[0].to_bytes()
    listed = {plugin["name"]: plugin for plugin in ok(api.get("/plugins"))["plugins"]}
    assert [version["roles"] for version in listed[three]["versions"]] == [["live"], [], []]


def test_each_rollback_undoes_one_rollout_down_to_the_base_model(api, three):
    api.roll_out(three, live=2)
    api.roll_out(three, live=3)
    api.roll_out(three, live=3, note="a retried call is no extra step")

    seen = []
    for _ in range(3):
        ok(api.post(f"/plugins/{three}/rollback"))
        seen.append(api.answers(three))

    assert seen == [f"{three}@2", f"{three}@1", None]
    assert "no earlier rollout" in refused(api.post(f"/plugins/{three}/rollback"), 409)


def test_the_history_tells_what_changed_when_and_why(api, name, plugins):
    api.upload(name, plugins[0], note="first")
    api.upload(name, plugins[1])
    api.roll_out(name, live=2, note="<b>promote</b>")
    ok(api.post(f"/plugins/{name}/rollback", json={"note": "complaints"}))
    ok(api.delete(f"/plugins/{name}@2", params={"note": "tidy"}), 204)

    revisions = ok(api.get(f"/plugins/{name}/history"))["revisions"]

    assert [(r["revision"], r["action"], r["rollout"]["live"], r["note"]) for r in revisions] == [
        (1, "publish", 1, "first"),
        (2, "publish", 1, None),
        (3, "rollout", 2, "<b>promote</b>"),
        (4, "rollback", 1, "complaints"),
        (5, "delete", 1, "tidy"),
    ]
    assert [r["at"] for r in revisions] == sorted(r["at"] for r in revisions)


def test_a_canary_takes_its_share_and_keeps_its_callers(api, three):
    def on_canary():
        return {user for user in range(100) if api.answers(three, routing_key=f"u{user}") == f"{three}@2"}

    api.roll_out(three, live=1, canary={"version": 2, "percent": 30})
    users = on_canary()

    assert 10 < len(users) < 55
    assert on_canary() == users
    tei = api.post(f"/tei/{three}/predict", json={"inputs": "a"}, headers={"X-Routing-Key": f"u{min(users)}"})
    assert tei.headers["x-plugin-id"] == f"{three}@2"
    assert {api.answers(three) for _ in range(80)} == {f"{three}@1", f"{three}@2"}


@given(st.text(max_size=20), st.floats(0, 100), st.floats(0, 100))
def test_a_growing_canary_loses_no_caller(key, a, b):
    shares = (0, *sorted((a, b)), 100)
    chosen = [Rollout(live=1, canary=Canary(version=2, percent=p)).choose("n", key) for p in shares]

    assert chosen == sorted(chosen)
    assert (chosen[0], chosen[-1]) == (1, 2)


def test_the_very_first_plugin_can_be_shadowed_before_it_answers_anyone(api, name, guarded):
    api.roll_out(name, live="base")
    version = api.upload(name, guarded.replace(thresholds={"NEGATIVE": 1e-9}))  # always NEGATIVE
    api.roll_out(name, live="base", shadow=1)
    texts = ["the film was great", "the film was dull", "the music was lovely"]

    assert ok(api.post("/predict", json={"texts": texts, "plugin_id": name}))["plugin_id"] is None

    traffic = until(lambda: (t := ok(api.get(f"/plugins/{version}"))["traffic"])["shadow_predictions"] and t)
    assert (traffic["predictions"], traffic["shadow_predictions"], traffic["shadow_disagreements"]) == (
        0,
        3,
        2,
    )
    assert api.metric(f'plugat_shadow_disagreements_total{{plugin_id="{version}"}}') == 2
    assert ok(api.get(f"/plugins/{name}"))["base_traffic"]["predictions"] == 3


def test_a_plugin_that_failed_its_gate_answers_only_by_force(api, name, plugins):
    route, canary = f"/plugins/{name}/rollout", {"version": 1, "percent": 5}
    api.upload(name, plugins[0].replace(failed=True))
    assert "gate" in refused(api.post("/predict", json={"text": "a", "plugin_id": name}), 404)
    api.upload(name, plugins[1])
    assert api.answers(name) == f"{name}@2"

    assert "force" in refused(api.put(route, json={"live": 1}), 409)
    assert "force" in refused(api.put(route, json={"live": 2, "canary": canary}), 409)
    api.roll_out(name, live=2, shadow=1)
    api.roll_out(name, live=2, canary=canary, force=True)
    assert "force" in refused(api.put(route, json={"live": 1}), 409)
    api.roll_out(name, live=1, force=True)

    assert api.answers(name) == f"{name}@1"
    assert ok(api.get(f"/plugins/{name}/history"))["revisions"][-1]["forced"]


def test_a_failed_versions_share_grows_only_by_force(api, name, plugins):
    api.upload(name, plugins[0].replace(failed=True))
    api.upload(name, plugins[1])

    def status(live, canary, percent, force=False):
        body = {"live": live, "canary": {"version": canary, "percent": percent}, "force": force}
        return api.put(f"/plugins/{name}/rollout", json=body).status_code

    assert [status(2, 1, 0), status(2, 1, 0, force=True), status(2, 1, 100)] == [409, 200, 409]
    assert [status(2, 1, 20, force=True), status(2, 1, 20), status(2, 1, 10)] == [200, 200, 200]
    assert [status(2, 1, 20), status(1, 1, 5), status(1, 2, 95), status(1, 2, 90)] == [409, 409, 200, 409]


def test_a_version_that_another_replica_replaced_and_deleted_is_no_error(model_dir, plugins, monkeypatch):
    monkeypatch.setattr(Registry, "follow", lambda _: None)  # as between two looks at the store
    monkeypatch.setattr(Readiness, "reasons", lambda _: [])  # and before it has loaded the version
    with hosted(model_dir) as api:
        other = Registry(api.service.store, api.service.model.fingerprint)
        for name in ("p", "q"):
            api.upload(name, plugins[0])
            api.upload(name, plugins[1])
            other.change(name, lambda history: history.roll_out(Rollout(live=2), force=False, note=None))
            other.delete(name, 1)

        assert api.answers("p") == "p@2"
        assert "deleted" in refused(api.post("/predict", json={"text": "a", "plugin_id": "q@1"}), 404)


def test_a_version_that_becomes_live_leaves_its_other_roles(api, three):
    api.roll_out(three, live=1, canary={"version": 2, "percent": 5}, shadow=2)

    view = api.roll_out(three, live=2, canary={"version": 2, "percent": 5}, shadow=2)

    assert view["rollout"] == {"live": 2, "canary": None, "shadow": None}
    assert [version["roles"] for version in view["versions"]] == [[], ["live"], []]


def test_a_rollback_can_take_a_bad_version_out_for_good(api, three):
    api.roll_out(three, live=1, shadow=2)
    api.roll_out(three, live=1, canary={"version": 2, "percent": 5}, shadow=3)
    plans = {plan["without"]: plan["rollout"] for plan in api.roll_out(three, live=2)["rollbacks"]}
    assert plans[None]["canary"] == {"version": 2, "percent": 5}
    assert "not in the rollout" in refused(api.post(f"/plugins/{three}/rollback", json={"without": 3}), 409)

    view = ok(api.post(f"/plugins/{three}/rollback", json={"without": 2}))

    assert view["rollout"] == plans[2] == {"live": 1, "canary": None, "shadow": 3}
    later = [ok(api.post(f"/plugins/{three}/rollback"))["rollout"] for _ in range(2)]
    assert later == [{"live": live, "canary": None, "shadow": None} for live in (1, "base")]


def test_a_rollback_says_beforehand_that_it_would_reach_a_version_that_failed(api, name, plugins):
    api.upload(name, plugins[0].replace(failed=True))
    api.roll_out(name, live=1, force=True)
    api.upload(name, plugins[1])

    plans = api.roll_out(name, live=2, shadow=1)["rollbacks"]

    assert {plan["without"]: plan["failed_gate"] for plan in plans} == {None: [1], 1: [], 2: [1]}


def test_a_deleted_number_is_never_used_again(api, three, plugins):
    api.roll_out(three, live=1, shadow=2)
    api.answers(f"{three}@3")
    for number in (1, 2):
        assert "in the rollout" in refused(api.delete(f"/plugins/{three}@{number}"), 409)

    ok(api.delete(f"/plugins/{three}@3"), 204)

    assert "deleted" in refused(api.post("/predict", json={"text": "a", "plugin_id": f"{three}@3"}), 404)
    assert "deleted" in refused(api.put(f"/plugins/{three}/rollout", json={"live": 3}), 404)
    assert api.upload(three, plugins[3]) == f"{three}@4"
    assert api.versions(three) == [1, 2, 4]
    assert len(api.service.store.keys.list(f"plugins/{three}/files/")) == 3


def test_a_rollback_never_brings_back_a_deleted_version(api, three):
    api.roll_out(three, live=2, shadow=3)
    api.roll_out(three, live="base")
    for number in (1, 3):
        ok(api.delete(f"/plugins/{three}@{number}"), 204)

    assert ok(api.post(f"/plugins/{three}/rollback"))["rollout"] == {
        "live": 2,
        "canary": None,
        "shadow": None,
    }
    assert "deleted" in refused(api.post(f"/plugins/{three}/rollback"), 409)


def test_another_fine_tunes_plugin_is_taken_only_on_request(api, name, model, tmp_path):
    foreign = random_plugin(
        Classifier.load(build_model(tmp_path / "sister", seed=5), device="cpu"), guard=False
    )

    assert "made for 'sister'" in refused(api.post(f"/plugins/{name}", content=foreign.to_bytes()), 409)
    version = api.upload(name, foreign, transfer=True)

    assert ok(api.get(f"/plugins/{version}"))["manifest"]["transferred_from"] == "sister"
    [expected] = model.predict(["a film"], plugin=model.transfer(foreign))
    assert api.predict("a film", plugin_id=name)["predictions"][0]["logits"] == pytest.approx(expected.logits)
    model.check(Plugin.from_bytes(api.get(f"/plugins/{version}/file").content))


def test_a_plugin_can_come_as_a_form_and_shows_its_metrics(api, name, plugins):
    content = plugins[0].replace(metrics={"clean": 0.9}).to_bytes()

    version = ok(api.post(f"/plugins/{name}", files={"file": content}), 201)

    assert version["manifest"]["metrics"] == {"clean": 0.9}


def test_the_cache_keeps_within_its_bound(model_dir, model):
    large = random_plugin(model, prefixes=800, guard=False)  # 0.4 MB

    with hosted(model_dir, limits=Limits(plugin_cache_mb=1)) as api:
        ids = [api.upload("p", large) for _ in range(5)]
        until(lambda: api.metric("plugat_cached_plugins") == 1)  # only the live one is loaded unasked

        assert [api.answers(plugin_id) for plugin_id in ids * 2] == ids * 2
        assert api.metric("plugat_cached_plugins") == 2
        assert api.metric("plugat_cached_plugin_bytes") <= 2**20

        ok(api.delete(f"/plugins/{ids[-1]}"), 204)
        until(lambda: api.metric("plugat_cached_plugins") == 1)


def test_every_replica_lets_go_of_a_deleted_versions_manifest(tmp_path, model, plugins):
    replicas = [Registry(Store(tmp_path), model.fingerprint) for _ in range(2)]
    for plugin in plugins[:2]:
        replicas[0].publish("p", plugin.to_bytes())
    kept = [weakref.ref(each.manifest("p", each.read("p").version(2))) for each in replicas]
    assert all(each() for each in kept)

    replicas[0].delete("p", 2)
    replicas[1].follow()

    assert [each() for each in kept] == [None, None]


def test_a_version_that_is_live_for_only_a_moment_is_let_go_and_is_loaded_again_if_it_returns(
    tmp_path, model, plugins
):
    registry = Registry(Store(tmp_path), model.fingerprint)
    cache = PluginCache(model, registry, max_bytes=1)  # room for one
    readiness = Readiness(registry, cache)

    def make_live(number):
        registry.change("p", lambda history: history.roll_out(Rollout(live=number), force=False, note=None))
        assert readiness.reasons() == []

    for plugin in plugins[:3]:
        registry.publish("p", plugin.to_bytes())
    readiness.wait_for_loads()
    with mock.patch.object(cache, "load", wraps=cache.load) as load:
        make_live(2)
        second = weakref.ref(cache.get("p", registry.known("p").version(2)).result())
        for number in (3, 1):
            make_live(number)
            readiness.wait_for_loads()

    assert [call.args[1].number for call in load.call_args_list] == [2, 3, 1]
    until(lambda: second() is None, seconds=10)


def test_a_restart_takes_in_a_changed_file_but_undoes_no_rollback(model_dir, tmp_path, plugins):
    file = tmp_path / "reviews.safetensors"

    def start(**more):
        return hosted(model_dir, store=tmp_path / "store", plugins=(file,), **more)

    for plugin, expected in ((plugins[0], 1), (plugins[0], 1), (plugins[1], 2)):
        plugin.save(file)
        with start() as api:
            assert api.answers("reviews") == f"reviews@{expected}"
    with start() as api:
        ok(api.post("/plugins/reviews/rollback"))
    with start() as api:
        assert (api.answers("reviews"), api.versions("reviews")) == ("reviews@1", [1, 2])

    plugins[2].replace(failed=True).save(file)
    with pytest.raises(PlugatError, match="--force"), start():
        pass
    with start(force=True) as api:
        assert api.answers("reviews") == "reviews@3"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"default_plugin": "not a name"}, "A plugin id is"),
        ({"admin_key": "same", "predict_key": "same"}, "must differ"),
        ({"predict_key": " "}, "white space"),
        ({"redis_url": "redis://127.0.0.1:1", "store": None}, "needs a --store"),
    ],
)
def test_a_service_that_could_only_mislead_does_not_start(model_dir, settings, cause):
    with pytest.raises(PlugatError, match=cause), hosted(model_dir, **settings):
        pass
