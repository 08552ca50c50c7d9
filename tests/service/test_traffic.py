"""A shadow's counts: their directions, and what they are compared with."""

from tests.service.harness import hosted, ok, review_if, until

TEXTS = ["the film was great", "the film was dull", "we thought the film was great"]


def shadow_counts(api, version):
    traffic = ok(api.get(f"/plugins/p@{version}"))["traffic"]
    return {key.removeprefix("shadow_"): n for key, n in traffic.items() if key.startswith("shadow_") and n}


def shadow(api, version):
    before = shadow_counts(api, version)
    ok(api.post("/predict", json={"texts": TEXTS, "plugin_id": "p"}))
    return until(lambda: (counts := shadow_counts(api, version)) != before and counts)


def test_a_shadow_is_compared_only_with_what_answers_now(api, guarded):
    for _ in range(2):
        api.upload("p", guarded.replace(thresholds={"NEGATIVE": 1e-9}))  # always NEGATIVE
    api.roll_out("p", live="base", shadow=2)
    against_base = shadow(api, 2)
    assert against_base == {
        "predictions": 3,
        "disagreements": 2,
        "labels_added": {"NEGATIVE": 2},
        "labels_removed": {"POSITIVE": 2},
    }

    api.roll_out("p", live=1, shadow=2)
    assert shadow_counts(api, 2) == {}
    assert shadow(api, 2) == {"predictions": 3}

    ok(api.post("/plugins/p/rollback"))
    assert shadow_counts(api, 2) == against_base
    for sample, count in {
        'predictions_total{plugin_id="p@2"}': 6,  # Prometheus's counters never go down
        'disagreements_total{plugin_id="p@2"}': 2,
        'dropped_total{plugin_id="p@2"}': 0,
        'compared_total{against="p@base",plugin_id="p@2"}': 3,
        'compared_total{against="p@1",plugin_id="p@2"}': 3,
        'label_changes_total{against="p@base",direction="added",label="NEGATIVE",plugin_id="p@2"}': 2,
    }.items():
        assert api.metric(f"plugat_shadow_{sample}") == count


def test_a_shadow_that_is_started_again_counts_from_nothing(api, guarded):
    api.upload("p", guarded)
    for _ in range(2):
        api.roll_out("p", live="base")
        api.roll_out("p", live="base", shadow=1)
        assert shadow_counts(api, 1) == {}
        assert shadow(api, 1)["predictions"] == 3

    assert api.metric('plugat_shadow_predictions_total{plugin_id="p@1"}') == 6
    assert api.metric('plugat_shadow_compared_total{against="p@base",plugin_id="p@1"}') == 6


def test_a_deleted_version_leaves_nothing_in_the_metrics(api, guarded):
    for _ in range(3):
        api.upload("p", guarded)
    for live, shadowing in ((2, 1), (1, 2), (3, 2)):
        api.roll_out("p", live=live, shadow=shadowing)
        shadow(api, shadowing)
    before = [line for line in api.get("/metrics").text.splitlines() if '"p@' in line]
    assert all(any(f'{label}="p@1"' in line for line in before) for label in ("plugin_id", "against"))

    ok(api.delete("/plugins/p@1"), 204)

    until(lambda: '"p@1"' not in api.get("/metrics").text)
    after = [line for line in api.get("/metrics").text.splitlines() if '"p@' in line]
    assert after == [line for line in before if '"p@1"' not in line]
    assert shadow_counts(api, 2)["predictions"] == 3


def test_reviews_that_a_shadow_would_add_and_remove_are_counted_apart(model_dir, guarded):
    with hosted(model_dir) as api:
        review_if(api, lambda plugin, tokens: tokens == (6 if plugin else 8))
        api.upload("p", guarded)
        api.roll_out("p", live="base", shadow=1)

        assert shadow(api, 1) == {"predictions": 3, "reviews": 2, "reviews_added": 2, "reviews_removed": 1}
        sample = 'plugat_shadow_review_changes_total{against="p@base",direction="removed",plugin_id="p@1"}'
        assert api.metric(sample) == 1
