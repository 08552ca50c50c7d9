"""What a release stored opens whole, and gives the answers that it gave."""

import json
import shutil

import pytest

from plugat import Classifier, Plugin
from plugat_trainer.tables import tables
from tests.promises.record import MODEL, STORED
from tests.service.harness import hosted, ok
from tests.tiny import review_rows

# These have a review rule that is migrated. With each is the share of `review_rows(400)` that it held before,
# of the rows that are not flagged.
HELD_BY_TEN_CLUES = {"format-2": 0.045, "review-watched": 0.065, "review-unwatched": 0.1425}
# Their data has so few words that they held honest rows by what the detector saw, which no clue can replace.
HELD_ONCE_MIGRATED = {"format-2": 0.0, "review-watched": 0.0, "review-unwatched": 0.1125}
LATER_PARTS = {"format-1": [], "format-3": ["review", "spans"], "guard-4": ["review", "spans", "early_exit"]}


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

    later_parts = LATER_PARTS.get(release.name, ["review"])
    assert plugin.parts == ("guard", "lexicon", "module", *later_parts)
    assert [plugin.guard.repair(text).text for text in expected["texts"]] == expected["repaired"]
    migrated = ("review", "tamper", "reasons") if release.name in HELD_BY_TEN_CLUES else ()
    assert_holds(
        [p.to_dict() for p in model.predict(expected["texts"], plugin=plugin)],
        [{key: each[key] for key in each if key not in migrated} for each in expected["predictions"]],
    )


@pytest.mark.parametrize("name", HELD_BY_TEN_CLUES)
def test_a_migrated_review_rule_holds_the_same_disguises_and_no_more_honest_texts(name):
    expected = json.loads((STORED / name / "answers.json").read_text())
    model, plugin = Classifier.load(MODEL, device="cpu"), Plugin.load(STORED / name / "plugin.safetensors")

    answers = model.predict(expected["texts"], plugin=plugin)
    honest = model.predict([row["text"] for row in review_rows(400)], plugin=plugin)

    disguised = [row for row, each in enumerate(expected["predictions"]) if each["tamper"] > 1]
    assert len(disguised) > 10
    assert [answers[row].review for row in disguised] == [
        expected["predictions"][row]["review"] for row in disguised
    ]
    held = [each.review for each in honest if each.label not in (plugin.manifest.watch or ())]
    assert sum(held) / len(held) <= HELD_BY_TEN_CLUES[name] + 0.01
    assert sum(held) / len(held) >= HELD_ONCE_MIGRATED[name] - 0.01
    assert model.predict(expected["texts"], plugin=Plugin.from_bytes(plugin.to_bytes())) == answers


def test_the_tables_of_a_stored_filter_show_what_it_caught_and_flagged():
    metrics = Plugin.load(STORED / "format-2" / "plugin.safetensors").manifest.metrics

    rows = [row for table in tables(metrics) for row in table]

    assert ["harmful caught", "14", "100.0", "100.0"] in rows
    assert ["honest flagged", "15", "0.0", "0.0"] in rows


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
