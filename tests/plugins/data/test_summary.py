import pytest

from plugat.data import describe
from plugat.data.summary import LabelCheck, Preview, Rows, preview
from plugat.errors import DataError
from plugat.task import Task
from tests.plugins.data.test_files import parquet, workbook

SPAM = Task(("ham", "spam"))
TOXIC = Task(("toxic", "insult"), "multi_label")


@pytest.fixture
def save(tmp_path):
    def save(content):
        (path := tmp_path / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def test_labels_are_counted_as_the_model_reads_them_and_the_rest_are_listed_by_row(save):
    labels = ["ham", "HAM", "0", "spam", "", "spma", "Spma", *[""] * 11, "2"]

    summary = describe(save("text,label\n" + "".join(f"a,{label}\n" for label in labels)), task=SPAM)

    assert summary.label_counts == {"ham": 2, "spma": 2, "0": 1, "spam": 1, "2": 1}
    assert summary.labels == LabelCheck(
        known={"ham": 3, "spam": 1},
        blank=Rows(12, [6, *range(9, 18)]),
        unknown={"spma": Rows(2, [7, 8]), "2": Rows(1, [20])},
    )


def test_a_column_of_ids_named_as_the_labels_gives_a_short_list(save):
    unknown = describe(
        save("text,label\n" + "".join(f"a,id{n}\n" for n in range(99))), task=SPAM
    ).labels.unknown

    assert (len(unknown), unknown["(other)"].count) == (21, 79)


def test_a_column_for_each_label_is_checked_without_refusing_the_file(save):
    whole = describe(save(parquet({"text": ["a", "b"], "toxic": [1, 1], "insult": [1, 7]})), task=TOXIC)
    partial = describe(save("text,toxic\na,1\n"), task=TOXIC)

    assert whole.labels.known == {"toxic": 1, "insult": 1}
    assert whole.labels.unknown == {"The column 'insult' must hold 0 or 1.": Rows(1, [2])}
    assert list(partial.labels.unknown) == ["Some of the model's labels have a column, but not insult."]


@pytest.mark.parametrize(
    ("content", "kind", "first"),
    [
        ('review,stars\n"fine, warm",5\ndull,1\n', "csv", 2),
        ("Our reviews\n\nreview;stars\nfine, warm;5\ndull;1\n", "csv", 4),
        ("review\tstars\nfine, warm\t5\ndull\t1\n", "tsv", 2),
        ('{"review": "fine, warm", "stars": 5}\n{"stars": 1, "review": "dull"}\n', "jsonl", 1),
        (parquet({"review": ["fine, warm", "dull"], "stars": [5, 1]}), "parquet", 1),
        (workbook([], [["Our reviews"], ["review", "stars"], ["fine, warm", 5], ["dull", 1]]), "xlsx", 3),
    ],
    ids=["csv", "title", "tsv", "jsonl", "parquet", "xlsx"],
)
def test_a_preview_finds_the_headings_of_a_file_that_has_no_text_column(save, content, kind, first):
    rows = {first: ["fine, warm", "5"], first + 1: ["dull", "1"]}

    assert preview(save(content)) == Preview(kind, ("review", "stars"), rows)
    with pytest.raises(DataError, match=r"no column 'text' \(found review, stars\)"):
        describe(save(content))


def test_a_preview_is_short_and_stops_at_a_row_that_cannot_be_read(save):
    assert preview(save("review\nfine, warm\ndull\nslow\n")).columns == ("review",)
    assert len(preview(save("text\n" + "a\n" * 99)).rows) == 5
    assert preview(save(f'text,label\n{"a" * 200},1\n"open,1\n')).rows == {2: ["a" * 79 + "…", "1"]}
