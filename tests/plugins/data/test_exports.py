"""Files in the shapes that labelling tools and public data sets have."""

import json

import pytest

from plugat.data import describe, read_examples, text_files
from plugat.errors import DataError
from plugat.task import Task
from tests.plugins.data.test_files import delimited, parquet

SPAM = Task(("ham", "spam"))
TOPICS = Task(("sport", "travel", "food"))
TAGS = Task(("rude", "insult", "threat"), "multi_label")


def rows_of(columns):
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


WRITERS = {
    "jsonl": lambda columns: "\n".join(map(json.dumps, rows_of(columns))).encode(),
    "json": lambda columns: json.dumps(rows_of(columns), indent=1).encode(),
    "csv": lambda columns: delimited(zip(*columns.values(), strict=True), header=list(columns)).encode(),
    "parquet": parquet,
}


@pytest.fixture(params=WRITERS)
def export(request, tmp_path):
    def export(columns):
        texts = [f"text {n}" for n, _ in enumerate(rows_of(columns))]
        (path := tmp_path / "export").write_bytes(WRITERS[request.param]({"text": texts, **columns}))
        return path

    return export


def names(path, task):
    found = [example.labels for example in read_examples(path, task)]
    return [None if labels is None else " ".join(task.labels[i] for i in labels) for labels in found]


READ = {
    "Prodigy, yes or no": (
        SPAM,
        {"label": ["SPAM", "SPAM", "HAM", "SPAM"], "answer": ["accept", "reject", "reject", "ignore"]},
        ["spam", "ham", "spam", None],
    ),
    "Prodigy, one sigmoid": (
        Task(("rude",), "multi_label"),
        {"label": ["RUDE", "RUDE"], "answer": ["accept", "reject"]},
        ["rude", ""],
    ),
    "Prodigy, choices": (
        TAGS,
        {"accept": [["rude", "threat"], [], ["rude"]], "answer": ["accept", "accept", "reject"]},
        ["rude threat", "", None],
    ),
    "an answer that is not Prodigy's": (SPAM, {"label": ["spam"], "answer": ["No thanks"]}, ["spam"]),
    "Argilla": (
        SPAM,
        {
            "label.responses": [["ham", "ham"], ["ham", "spam"], ["spam"]],
            "label.responses.status": [["submitted", "submitted"], ["Discarded", "Submitted"], ["draft"]],
        },
        ["ham", "spam", None],
    ),
    "Argilla, many labels": (
        TAGS,
        {"label.responses": [[["rude", "insult"], ["insult", "rude"]], [[]], []]},
        ["rude insult", "", None],
    ),
    "Doccano": (TAGS, {"label": ["insult#threat", "", "rude"]}, ["insult threat", "", "rude"]),
    "Label Studio": (TAGS, {"label": [{"choices": ["rude", "threat"]}]}, ["rude threat"]),
    "Label Studio, JSON in a cell": (
        TAGS,
        {"label": ['{"choices": ["insult"]}', "rude"]},
        ["insult", "rude"],
    ),
    "Jigsaw": (
        TAGS,
        {"rude": [0.5, 0.49, -1.0], "insult": [1.0, 0.0, -1.0], "threat": [1e-05, 0.2, -1.0]},
        ["rude insult", "", None],
    ),
    "decimal commas": (TAGS, {"rude": ["0,7"], "insult": ["0,1"], "threat": ["1,0"]}, ["rude threat"]),
}


@pytest.mark.parametrize("shape", READ)
def test_an_export_gives_what_its_annotators_said(export, shape):
    task, columns, expected = READ[shape]
    assert names(export(columns), task) == expected


@pytest.mark.parametrize(
    ("task", "columns", "cause"),
    [
        (TOPICS, {"label": ["food"], "answer": ["reject"]}, "'answer' is Prodigy's"),
        (TAGS, {"label": ["rude"], "answer": ["accept"]}, "'answer' is Prodigy's"),
        (SPAM, {"label.responses": [["ham", "spam"]]}, "annotators in Argilla disagree"),
        (TAGS, {"label.responses": [[["rude"], ["threat"]]]}, "annotators in Argilla disagree"),
        (SPAM, {"label": [0.8]}, "write 1 for 0.5 or more"),
        (SPAM, {"label": [-1]}, "nothing for -1"),
        (TAGS, {"label": [[{"taxonomy": [["rude"]]}]]}, "nested JSON"),
    ],
)
def test_an_export_that_leaves_the_label_open_is_refused(export, task, columns, cause):
    with pytest.raises(DataError, match=cause):
        names(export(columns), task)


def test_a_summary_does_not_count_a_rejected_label(export):
    task, columns, _ = READ["Prodigy, yes or no"]

    summary = describe(export(columns), task=task)

    assert summary.label_counts == {"SPAM": 1, "not SPAM": 1, "not HAM": 1}
    assert (summary.labels.known, summary.labels.blank.count) == ({"ham": 1, "spam": 2}, 1)


def test_a_summary_says_why_a_known_label_cannot_be_used(export):
    [cause] = describe(export({"label": ["rude"], "answer": ["accept"]}), task=TAGS).labels.unknown

    assert cause.endswith("remove 'answer'.")


def test_fasttext_labels_may_come_before_or_after_the_text(tmp_path):
    (path := tmp_path / "train.txt").write_text(
        '__label__rude __label__threat Go, "now"\n\nHm __label__insult\n'
    )

    found = [(example.row, example.text, example.labels) for example in read_examples(path, TAGS)]

    assert found == [(1, 'Go, "now"', (0, 2)), (3, "Hm", (1,))]


@pytest.mark.parametrize(
    ("record", "advice"),
    [
        ({"data": {"text": "a"}, "annotations": []}, "Label Studio.*JSON-MIN"),
        ({"fields": {"text": "a"}, "responses": {}}, "Argilla.*flatten=True"),
    ],
)
def test_a_nested_export_is_named(tmp_path, record, advice):
    (path := tmp_path / "export.json").write_text(json.dumps([record]))
    with pytest.raises(DataError, match=advice):
        describe(path)


def test_a_json_array_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_ARRAY_CHARS", 10)
    (path := tmp_path / "export.json").write_text('[{"text": "a"}]')
    with pytest.raises(DataError, match="Save it as JSON Lines"):
        describe(path)


def test_a_folder_is_named_with_what_to_do(tmp_path):
    with pytest.raises(DataError, match=r"It is a folder\. Use a CSV"):
        describe(tmp_path)
    (tmp_path / "state.json").write_text("{}")
    with pytest.raises(DataError, match=r"Hugging Face.*to_parquet"):
        describe(tmp_path)
