"""Programs written against a release keep working, and what it stored opens whole."""

import dataclasses
import json
import shutil

import pytest

from plugat import Classifier, Plugin
from plugat.guard import Guard
from plugat.guard.tricks.trick import Trick
from plugat.plugin.manifest import FEATURES
from tests.promises.interface import breaks, interface
from tests.promises.record import INTERFACE, MODEL, STORED
from tests.promises.released import run_released
from tests.service.harness import hosted, ok
from tests.tiny import random_plugin, reviewing_plugin

RELEASES = sorted(STORED.iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def assert_holds(found, expected, where=""):
    """All that was expected is there. An answer may have gained fields, and processors round differently."""
    if isinstance(expected, dict):
        for key, inner in expected.items():
            assert key in found, f"{where}/{key}"
            assert_holds(found[key], inner, f"{where}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, inner in enumerate(expected):
            assert_holds(found[index], inner, f"{where}/{index}")
    elif isinstance(expected, float):
        # The tamper score is given to three decimals, so its last one can differ.
        assert found == pytest.approx(expected, abs=2e-3 if where.endswith("/tamper") else 1e-4), where
    else:
        assert found == expected, where


def test_the_interface_has_only_grown_and_is_written_down():
    released = json.loads(INTERFACE.read_text())
    with hosted(MODEL) as api:
        current = interface(ok(api.get("/openapi.json")))

    assert list(breaks(released, current)) == []
    assert current == released, "Run: python -m tests.promises.record interface"


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (None, "f is gone"),
        ({"accepts": ["a"], "order": ["a", "b"], "returns": ["r"]}, "f no longer accepts b"),
        ({"accepts": ["a", "b"], "order": ["a", "b"]}, "f no longer returns r"),
        (
            {"accepts": ["a", "b"], "order": ["b", "a"], "returns": ["r"]},
            "f takes its arguments in another order",
        ),
        (
            {"accepts": ["a", "b"], "order": ["a", "b"], "returns": ["r"], "requires": ["b"]},
            "f now requires b",
        ),
    ],
)
def test_each_kind_of_break_is_noticed(new, message):
    old = {"accepts": ["a", "b"], "order": ["a", "b"], "returns": ["r"]}

    assert list(breaks({"f": old}, {"f": new})) == [message]


@each_release
def test_a_stored_plugin_gives_the_answers_that_it_gave(release):
    expected = json.loads((release / "answers.json").read_text())
    model, plugin = Classifier.load(MODEL, device="cpu"), Plugin.load(release / "plugin.safetensors")

    assert plugin.parts == ("guard", "lexicon", "module", *["review"] * (release.name != "format-1"))
    assert [plugin.guard.repair(text).text for text in expected["texts"]] == expected["repaired"]
    assert_holds(
        [p.to_dict() for p in model.predict(expected["texts"], plugin=plugin)], expected["predictions"]
    )


def test_the_first_release_refuses_a_plugin_with_a_newer_feature_and_opens_one_without(model, tmp_path):
    plain = random_plugin(model, guard=False)
    plugins = {
        "plain": plain,
        "blend": dataclasses.replace(plain, module=dataclasses.replace(plain.module, blend=0.5)),
        "guard": random_plugin(model),
        "review": reviewing_plugin(model),
        "tricks": dataclasses.replace(plain, guard=Guard.build().with_tricks([Trick()])),
    }
    for name, plugin in plugins.items():
        plugin.save(tmp_path / name)
    script = """
import sys, plugat
for name in sys.stdin.read().split():
    try:
        print(name, *plugat.Plugin.load(name).parts)
    except plugat.PluginError as error:
        print(error)
"""

    lines = run_released(script, " ".join(plugins), tmp_path).splitlines()

    assert lines[0] == "plain module"
    assert all(line.endswith("Upgrade plugat.") for line in lines[1:])
    assert {feature for each in plugins.values() for feature in each.manifest.requires} == set(FEATURES)


@each_release
def test_a_stored_store_opens_whole_and_goes_on(release, tmp_path):
    expected = json.loads((release / "answers.json").read_text())

    with hosted(MODEL, store=shutil.copytree(release / "store", tmp_path / "store")) as api:
        for route, answer in expected["routes"].items():
            assert_holds(ok(api.get(route)), answer, route)
        for plugin_id, answer in expected["served"].items():
            assert_holds(
                ok(api.post("/predict", json={"texts": expected["texts"], "plugin_id": plugin_id})), answer
            )
        ok(api.post("/plugins/reviews/rollback"))
        assert api.answers("reviews") == "reviews@1"
        assert api.upload("reviews", Plugin.load(release / "plugin.safetensors")) == "reviews@5"
