import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugat import InputError
from plugat.task import Task

LOGITS = st.lists(st.floats(-20, 20), min_size=3, max_size=3).map(lambda row: np.array([row]))


def test_labels_match_by_name_in_any_case_before_index():
    assert [Task(("Ham", "Spam")).index(label) for label in ("SPAM", " ham ", 1, "0")] == [1, 0, 1, 0]
    assert Task(("1", "2", "3")).index("1") == 0


@given(LOGITS, st.floats(0.2, 5))
def test_scores_are_a_softmax_at_the_temperature(logits, temperature):
    powers = np.exp(logits / temperature)

    np.testing.assert_allclose(
        Task(tuple("abc"), temperature=temperature).scores(logits), powers / powers.sum()
    )


@given(LOGITS, st.floats(0.01, 0.99))
def test_a_threshold_gives_its_label_from_that_score_and_else_the_best_other(logits, threshold):
    task = Task(tuple("abc"), thresholds={1: threshold})
    score = task.scores(logits)[0, 1]
    other = 0 if logits[0, 0] >= logits[0, 2] else 2

    if abs(score - threshold) > 1e-9:
        assert task.decide(logits) == [(1 if score > threshold else other,)]
    assert (task.margins(logits) > 0).sum() <= 1


def test_margins_do_not_saturate():
    assert Task(("a", "b")).margins(np.array([[900.0, -100.0]])).tolist() == [[1000, -1000]]


def test_each_of_many_labels_has_its_own_threshold():
    task = Task(tuple("abc"), "multi_label", thresholds={2: 0.9})

    assert task.decide(np.array([[1.0, 1.0, 1.0], [-1, -1, 3], [-1, -1, -1]])) == [(0, 1), (2,), ()]


def test_a_single_logit_speaks_for_the_second_label():
    np.testing.assert_allclose(
        Task(("ok", "bad"), "single_logit").scores(np.array([[math.log(3)]])), [[0.25, 0.75]]
    )


def test_one_label_a_text_allows_one_threshold():
    with pytest.raises(InputError, match="only one label"):
        Task(("a", "b"), thresholds={0: 0.5, 1: 0.5})
