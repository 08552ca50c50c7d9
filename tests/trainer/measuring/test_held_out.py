"""The split, the gate and the calibration."""

from collections import Counter

import numpy as np
import pytest

from plugat import DataError, Example
from plugat.task import Task
from plugat_attacks.evaluation.figures import threshold_at_fpr
from plugat_trainer.data.evasions import near_duplicates, split_evasions
from plugat_trainer.data.split import DataSplit
from plugat_trainer.measuring.accuracy import clean_accuracies
from plugat_trainer.measuring.calibration import fit_temperature

TASK = Task(("ham", "spam"))
CAMPAIGN = [
    "URGENT! You have won a 1000 prize. Call 0900123 now to claim your reward",
    "urgent!! you have won a 2500 prize, call 0871999 now to claim your reward",
    "URGЕNT! You have w0n a 500 pr1ze. Call 0555 today to claim your reward",
]
OTHERS = ["Cheap loans with no credit check, reply YES", "Your parcel is held at customs, pay the fee here"]


def rows(ham, spam):
    return [Example(f"text {n}", (int(n < spam),)) for n in range(ham + spam)]


def test_no_copy_of_a_held_out_text_is_trained_on():
    examples = [Example(form.format(n), (n % 2,)) for n in range(50) for form in ("text {}", "TEXT {}!")]

    data = DataSplit(examples, holdout=10, seed=0)

    held = {example.text.lower().strip("!") for example in data.held_out}
    assert len(held) == 10
    assert len(data) == 80
    assert not held & {data[row].text.lower().strip("!") for row in data.order(0)}


def test_a_balanced_epoch_visits_each_row_once_in_a_new_order():
    data = DataSplit(rows(60, 40), holdout=10, seed=0)

    assert sorted(data.order(0)) == sorted(data.order(1)) == data.rows.tolist()
    assert data.order(0).tolist() != data.order(1).tolist()


def test_a_rare_class_is_held_out_and_trained_on_more_than_its_share():
    data = DataSplit(rows(4900, 100), holdout=200, seed=0)

    assert Counter(example.labels for example in data.held_out) == {(0,): 100, (1,): 20}
    assert np.average([e.labels[0] for e in data.held_out], weights=data.weights) == pytest.approx(0.02)
    assert 0.2 < np.mean([data[row].labels[0] for row in data.order(0)]) < 0.3


def test_too_little_data_is_refused():
    with pytest.raises(DataError, match="at least 10 different texts, but the data has 1"):
        DataSplit([Example("same", (0,))] * 50, holdout=10, seed=0)


@pytest.mark.parametrize(
    ("n", "lost", "fails"), [(50, 1, False), (50, 25, True), (10_000, 200, True), (10_000, 100, False)]
)
def test_the_gate_allows_for_sampling_error(n, lost, fails):
    examples = [Example("", (row % 2,)) for row in range(n)]

    after = [row >= lost for row in range(n)]

    clean, _ = clean_accuracies(examples, np.ones(n), before=[True] * n, after=after)

    assert clean.after == pytest.approx(1 - lost / n)
    assert (clean.least_drop > 0.015) == fails


def test_losing_a_rare_class_shows_though_accuracy_hardly_moves():
    examples = rows(990, 10)

    after = [example.labels == (0,) for example in examples]

    clean, balanced = clean_accuracies(examples, np.ones(1000), before=[True] * 1000, after=after)

    assert clean.least_drop < 0.015 < balanced.least_drop


@pytest.mark.parametrize("kind", ["single_label", "multi_label", "single_logit"])
def test_the_temperature_undoes_overconfidence(kind):
    rng, task = np.random.default_rng(0), Task(("a", "b"), kind)
    honest = rng.normal(0, 1.5, (5000, task.outputs))
    second = rng.random(5000) < task.scores(honest)[:, 1]
    first = rng.random(5000) < task.scores(honest)[:, 0] if task.multi_label else ~second

    assert fit_temperature(task, 3 * honest, np.stack([first, second], 1), np.ones(5000)) == pytest.approx(
        3, rel=0.08
    )


@pytest.mark.parametrize(("negatives", "fpr"), [(99, 0.01), (100, 0.01), (199, 0.02), (20, 0.1)])
def test_a_fitted_threshold_keeps_its_rate_on_new_texts(negatives, fpr):
    """The plain quantile of the sample would flag 2% of new texts in the second case."""
    rng = np.random.default_rng(0)
    new = TASK.scores(rng.normal(size=(50_000, 2)))[:, 1]
    samples = (TASK.log_odds(rng.normal(size=(negatives, 2)))[:, 1] for _ in range(1000))

    rate = np.mean([np.mean(new >= threshold_at_fpr(odds, fpr)) for odds in samples])

    assert 0.85 * fpr < rate < 1.1 * fpr


def test_a_threshold_weighs_negatives_as_they_occur():
    common, rare = np.linspace(0, 10, 1000), np.linspace(-20, -10, 1000)
    logits = np.stack([np.zeros(2000), np.concatenate([common, rare])], axis=1)

    threshold = threshold_at_fpr(TASK.log_odds(logits)[:, 1], 0.1, np.repeat([99.0, 1.0], 1000))

    assert np.mean(TASK.scores(logits[:1000])[:, 1] >= threshold) == pytest.approx(0.1, abs=0.002)


def test_a_grown_file_holds_out_nothing_that_was_trained_on():
    earlier, later = (DataSplit(rows(ham, 500), holdout=100, seed=ham) for ham in (500, 600))

    assert not {earlier[row].text for row in earlier.rows} & {example.text for example in later.held_out}


def test_an_evasion_that_is_trained_on_is_not_held_out_as_data():
    examples = rows(50, 50)

    data = DataSplit(examples, holdout=20, seed=0, evasions=examples[:40])

    assert not {example.text for example in examples[:40]} & {example.text for example in data.held_out}


def test_a_short_run_on_a_large_file_still_meets_its_evasions():
    data = DataSplit(
        rows(50_000, 14_000), holdout=20, seed=0, evasions=[Example(f"e{n}", (1,)) for n in range(75)]
    )

    assert len({row for row in data.order(0)[:3200] if row >= 64_000}) > 68


def test_variants_of_one_message_are_near_duplicates():
    groups = near_duplicates([CAMPAIGN[0], OTHERS[0], CAMPAIGN[1], OTHERS[1], CAMPAIGN[2]])

    assert groups[0] == groups[2] == groups[4]
    assert len(set(groups)) == 3


def test_many_evasions_are_grouped_and_with_no_repairs_no_guard_is_built(monkeypatch):
    monkeypatch.delattr("plugat.guard.Guard.build")
    rng = np.random.default_rng(0)
    messages = ["".join(rng.choice(list("abcdefghijklmnop "), 80)) for _ in range(300)]
    texts = [f"{message} {ending}" for ending in ("now", "today", "at once") for message in messages]

    groups = near_duplicates(texts, repair=False).reshape(3, -1)

    assert (groups == groups[0]).all()
    assert len(set(groups[0])) == len(messages)


@pytest.mark.parametrize("first", range(3))
def test_a_campaign_is_held_out_whole_or_not_at_all(first):
    trained, held = split_evasions(
        map(Example, CAMPAIGN[first:] + OTHERS + CAMPAIGN[:first]), default_label=1
    )

    assert trained
    assert held
    assert sum(example.text in CAMPAIGN for example in held) in (0, 3)
    assert {example.labels for example in trained + held} == {(1,)}


def test_an_evasion_needs_its_true_label():
    with pytest.raises(DataError, match="row 7 has no label"):
        split_evasions([Example("x", row=7)], default_label=None)
