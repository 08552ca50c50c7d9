"""What a release stored opens whole, and gives the answers that it gave."""

import json
import shutil

import pytest

from plugat import Classifier, Plugin
from tests.promises.record import MODEL, STORED
from tests.service.harness import hosted, ok


def each_release_with(name):
    folders = [path.parent for path in sorted(STORED.glob(f"*/{name}"))]
    return pytest.mark.parametrize("release", folders, ids=lambda folder: folder.name)


def assert_holds(found, expected, where=""):
    """All that was expected is there. An answer may have gained fields, and processors round differently."""
    if isinstance(expected, dict):
        for key, inner in expected.items():
            if key == "requires":
                continue  # it only told older releases to refuse the file
            if where.endswith(("/manifest", "/report")) and key == "watch" and isinstance(inner, str):
                inner = [inner]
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


@each_release_with("plugin.safetensors")
def test_a_stored_plugin_gives_the_answers_that_it_gave(release):
    expected = json.loads((release / "answers.json").read_text())
    model, plugin = Classifier.load(MODEL, device="cpu"), Plugin.load(release / "plugin.safetensors")

    later_parts = {"format-1": [], "format-3": ["review", "spans"]}.get(release.name, ["review"])
    assert plugin.parts == ("guard", "lexicon", "module", *later_parts)
    assert [plugin.guard.repair(text).text for text in expected["texts"]] == expected["repaired"]
    assert_holds(
        [p.to_dict() for p in model.predict(expected["texts"], plugin=plugin)], expected["predictions"]
    )


@each_release_with("store")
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
