import pytest

from plugat.data import examples_from_rows
from plugat.errors import DataError
from plugat.task import Task

BINARY = Task(("ham", "spam"))
STARS = Task(("1", "2", "3"))
TAGS = Task(("toxic", "insult", "hate, violent"), "multi_label")
TWO_TAGS = Task(("toxic", "insult"), "multi_label")


def labels(task, **cells):
    [example] = examples_from_rows([{"text": "a", **cells}], task)
    return example.labels


@pytest.mark.parametrize(
    "cell", ["spam", " SPAM ", 1, "1", 1.0, "1.0", "1,0", "1.00e+00", True, "TRUE", ["spam"]]
)
def test_one_label_by_name_or_index(cell):
    assert labels(BINARY, label=cell) == (1,)


@pytest.mark.parametrize("cell", ["2", 2, 2.0])
def test_a_name_comes_before_an_index(cell):
    assert labels(STARS, label=cell) == (1,)


@pytest.mark.parametrize("cells", [{}, {"label": None}, {"label": " "}, {"label": float("nan")}])
def test_unlabelled(cells):
    assert labels(BINARY, **cells) is None


def test_with_no_task_labels_are_ignored():
    assert labels(None, label="anything") is None


@pytest.mark.parametrize("cell", ["eggs", 2, -1, 0.5, "1,000.5"])
def test_an_unknown_label_names_the_row_and_lists_the_models(cell):
    rows = [{"text": "a", "label": 0}, {"text": "b", "label": cell}]
    with pytest.raises(DataError, match=r"row 2: Unknown label .* are ham, spam"):
        list(examples_from_rows(rows, BINARY))


@pytest.mark.parametrize(
    "cell",
    [
        ["toxic", "Hate, violent"],
        [2, 0, 2],
        [1, 0, 1],
        [1.0, 0.0, 1.0],
        [True, False, True],
        "toxic, hate, violent",
        "TOXIC|2",
        "0;2",
        "['toxic', 'hate, violent']",
        "[1. 0. 1.]",
    ],
)
def test_many_labels_in_one_cell(cell):
    assert labels(TAGS, label=cell) == (0, 2)


@pytest.mark.parametrize("cell", ["", [], "[]", [0, 0, 0]])
def test_a_multi_label_row_may_have_none(cell):
    assert labels(TAGS, label=cell) == ()


def test_one_column_for_each_label():
    assert labels(TWO_TAGS, Toxic="", insult=1.0) == (1,)
    assert labels(TWO_TAGS, toxic="x", insult=False) == (0,)
    assert labels(TWO_TAGS) is None


def test_null_in_every_labels_column_is_unlabelled_and_not_harmless():
    assert labels(TWO_TAGS, toxic=None, insult=None) is None
    assert labels(TWO_TAGS, toxic="", insult="") == ()
    assert labels(TWO_TAGS, toxic=None, insult=1) == (1,)


@pytest.mark.parametrize(
    ("task", "cells", "cause"),
    [
        (BINARY, {"label": ["ham", "spam"]}, "one label a text"),
        (STARS, {"label": True}, "Unknown label 'True'"),
        (TAGS, {"label": "toxic;toxicity"}, "Unknown label 'toxicity'"),
        (TWO_TAGS, {"label": [0, 1]}, "could be indices"),
        (TWO_TAGS, {"toxic": 1}, "but not insult"),
        (TWO_TAGS, {"toxic": 1, "insult": 7}, "'insult' must hold a number from 0 to 1"),
        (TWO_TAGS, {"toxic": 1, "insult": -1}, "'insult' must hold a number from 0 to 1"),
    ],
)
def test_what_is_ambiguous_is_refused(task, cells, cause):
    with pytest.raises(DataError, match=f"row 1: .*{cause}"):
        labels(task, **cells)


def test_a_label_is_found_however_its_accents_are_stored():
    assert labels(Task(("poli", "d\u00e9plac\u00e9")), label="de\u0301place\u0301") == (1,)
