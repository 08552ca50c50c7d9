import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugat import Classifier, Pipeline, Plugin, Prediction
from plugat.harmful import harmful_by_default
from plugat.manifest import Manifest
from plugat.policy import HELD_SCORE, Policy
from plugat.task import Task
from tests.tiny import build_model, reviewing_plugin

PADDED = "the film was great . " * 60 + "the film was awful . " * 13
TASKS = [
    Task(("ham", "spam")),
    Task(("ham", "spam"), thresholds={1: 0.1}, temperature=2.0),
    Task(("ham", "spam"), thresholds={1: 0.9}),
    Task(("benign", "injection", "jailbreak")),
    Task(("benign", "injection", "jailbreak"), thresholds={1: 0.2}),
    Task(("NOT_toxic", "toxic"), "single_logit", thresholds={1: 0.3}),
    Task(("toxic", "insult", "threat"), "multi_label", thresholds={0: 0.2, 2: 0.8}),
]
LOGITS = st.lists(st.floats(-9, 9).map(lambda z: round(z, 2)), min_size=3, max_size=3)


@pytest.fixture(scope="module")
def spam_filter(model_dir):
    return Classifier.load(model_dir, labels=["spam", "ham"], device="cpu")


def answer(task, logits, *reasons):
    z = np.array([logits[: task.outputs]])
    labels = [task.labels[label] for label in task.decide(z)[0]]
    scores = dict(zip(task.labels, task.scores(z)[0].tolist(), strict=True))
    label = labels[0] if labels else None
    score = scores[label] if label else max(scores.values())
    return Prediction(
        label, score, scores, z[0].tolist(), labels, 1, [], False, bool(reasons), 0, list(reasons)
    )


@pytest.mark.parametrize(
    ("labels", "kind", "harmful"),
    [
        ("ham spam", "single_label", "spam"),
        ("SAFE INJECTION", "single_label", "INJECTION"),
        ("BENIGN INJECTION JAILBREAK", "single_label", "INJECTION JAILBREAK"),
        ("non-toxic toxic", "single_label", "toxic"),
        ("neutral toxic", "single_label", "toxic"),
        ("NOT_toxic toxic", "single_logit", "toxic"),
        ("toxic insult threat", "multi_label", "toxic insult threat"),
        ("toxicity insult female muslim clean", "multi_label", "toxicity insult"),
        ("negative neutral positive", "single_label", ""),
        ("entailment not_entailment", "single_label", ""),
        ("NOT_LABEL_0 LABEL_0", "single_logit", ""),
        ("LABEL_0 LABEL_1", "single_label", ""),
    ],
)
def test_harmful_labels_are_found_where_their_names_are_plain(labels, kind, harmful):
    task = Task(tuple(labels.split()), kind)

    assert [task.labels[label] for label in harmful_by_default(task)] == harmful.split()


@given(st.sampled_from(TASKS), LOGITS, st.sampled_from([(), ("uncertain",), ("tampered",), ("probing",)]))
def test_for_two_answers_a_score_passes_a_half_exactly_when_its_label_is_given(task, logits, reasons):
    policy, own = Policy.of(task), answer(task, logits, *reasons)
    was_flagged = bool(set(own.labels) & set(policy.harmful_names))

    shown = policy.for_two_answers(own)

    for each in (shown, policy.without_scores(shown)):
        assert {label for label, score in each.scores.items() if score > 0.5} == set(shown.labels)
    assert task.scores(np.array([shown.logits]))[0] == pytest.approx(list(shown.scores.values()))
    flagged = set(shown.labels) & set(policy.harmful_names)
    assert bool(flagged) == (was_flagged or own.held_on_evidence)
    if flagged and not was_flagged:
        assert shown.score == pytest.approx(HELD_SCORE)
        assert shown.score >= HELD_SCORE
    assert dataclasses.replace(policy, review_passes=True).for_two_answers(own).labels == own.labels


@pytest.mark.parametrize(
    ("score", "band"), [(0.51, 0.6), (0.64, 0.6), (0.79, 0.75), (0.81, 0.85), (0.99, 0.95)]
)
def test_a_hidden_score_stays_on_its_side_of_the_usual_bars(score, band):
    task = Task(("toxic", "insult"), "multi_label")

    hidden = Policy.of(task).without_scores(answer(task, [np.log(score / (1 - score)), -0.1]))

    assert hidden.scores == {"toxic": band, "insult": 0.0}


@given(st.lists(LOGITS, min_size=2, max_size=5), st.sampled_from(["a", "b", "c"]))
def test_a_request_can_add_a_watched_label_and_never_displace_a_harmful_one(windows, watch):
    task, logits = Task(("a", "b", "c")), np.array(windows) + np.array([0, 0.001, 0.002])
    own, added = Policy.of(task, harmful="b"), Policy.of(task, harmful="b", watch=watch)

    [label] = task.decide(added.worst_of(logits)[None])[0]

    given_somewhere = {labels[0] for labels in task.decide(logits)}
    assert added.harmful == own.harmful
    if 1 in given_somewhere:
        assert label == 1
    elif task.index(watch) in given_somewhere:
        assert label == task.index(watch)


def test_a_filter_is_not_talked_out_of_reading_a_padded_text(spam_filter):
    plugin = Plugin(Manifest(spam_filter.base, spam_filter.labels))
    [plain] = spam_filter.predict([PADDED], plugin=plugin)

    assert plain.label == "spam"
    assert spam_filter.predict([PADDED], plugin=plugin, watch="ham", truncate=True) == [plain]
    assert Pipeline(spam_filter, plugin=plugin, truncation=True)(PADDED)[0]["label"] == "spam"
    assert spam_filter.predict([PADDED], plugin=plugin.replace(watch=()))[0].label == "ham"


def test_each_label_of_a_multi_label_filter_takes_its_own_worst_window(tmp_path):
    model = Classifier.load(build_model(tmp_path, labels="abc", problem_type="multi_label_classification"))
    watching_one = Plugin(Manifest(model.base, model.labels, watch=("b",)))

    for plugin in (None, watching_one):
        [decision] = model.decide([PADDED], plugin=plugin)
        windows = np.array([each.logits for each in decision.case.scored])
        assert len(set(windows.argmax(axis=0))) > 1
        np.testing.assert_array_equal(decision.prediction.logits, windows.max(axis=0))


def test_no_label_is_named_when_none_applies(tmp_path):
    model = Classifier.load(build_model(tmp_path, labels="abc", problem_type="multi_label_classification"))
    strict = Plugin(Manifest(model.base, model.labels, thresholds=dict.fromkeys("abc", 1 - 1e-9)))

    [prediction] = model.predict(["the film"], plugin=strict)

    assert (prediction.label, prediction.labels) == (None, [])


def test_the_pipeline_flags_what_is_held_on_evidence_whatever_function_it_applies(spam_filter):
    plugin = reviewing_plugin(spam_filter, tamper_weight=99, reread_from=99)
    disguised = "the film was gr\u200beat"

    for function in (None, "softmax"):
        [held] = Pipeline(spam_filter, plugin=plugin, function_to_apply=function)(disguised)
        assert held == {"label": "spam", "score": pytest.approx(HELD_SCORE), "review": True}
    assert Pipeline(spam_filter, plugin=plugin, review_passes=True)(disguised)[0]["label"] == "ham"
    [unsure] = Pipeline(spam_filter, plugin=reviewing_plugin(spam_filter, bar=99))("the film was great")
    assert (unsure["label"], unsure["review"]) == ("ham", True)


@pytest.mark.parametrize("fitted", [{"thresholds": {"spam": 0.2}}, {}])
def test_a_transfer_that_drops_protection_fails_its_gate(spam_filter, tmp_path, fitted):
    other = Classifier.load(build_model(tmp_path, labels=("spam", "ham"), seed=1))
    bare = Plugin(Manifest(spam_filter.base, spam_filter.labels))

    moved = other.transfer(bare.replace(**fitted) if fitted else reviewing_plugin(spam_filter))

    assert moved.manifest.failed
    assert "plugat refit" in moved.manifest.metrics["failures"][0]
    assert not other.transfer(bare).manifest.failed
