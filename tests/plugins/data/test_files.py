"""Files as people, Windows and spreadsheets save them."""

import csv
import datetime
import gzip
import io
import json
import tracemalloc
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from plugat.data import Columns, Summary, describe, read_examples
from plugat.errors import DataError
from plugat.task import Task

TASK = Task(("NEGATIVE", "POSITIVE"))
ROWS = [
    ("a fine, warm film", 1),
    ('he said "no"\nand left; why\tnot', 0),
    ("NA", 0),
    ("007", 1),
    (" café ", 1),
]


def delimited(rows=ROWS, *, header=("text", "label"), **style):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **style}).writerows([header, *rows])
    return file.getvalue()


def jsonl(rows=ROWS):
    return "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in rows)


def parquet(columns, metadata=None):
    file = io.BytesIO()
    pq.write_table(pa.table(columns, metadata=metadata), file)
    return file.getvalue()


def workbook(*sheets, edit=lambda book: None):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet() if number else book.active
        for row in rows:
            sheet.append(row)
    edit(book)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "upload"  # no suffix: the content tells the format

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def read(path, **options):
    return [(e.text, e.labels and e.labels[0]) for e in read_examples(path, TASK, **options)]


PARQUET = parquet({"id": range(5), "text": [t for t, _ in ROWS], "label": [float(n) for _, n in ROWS]})
WORKBOOK = workbook(
    [["Read me"]], [["Reviews"], [], [None, "Text ", "LABEL"], *[(None, *row) for row in ROWS]]
)
SAME = {
    "csv": delimited(),
    "tsv": delimited(delimiter="\t"),
    "semicolons": "sep=;\n" + delimited(delimiter=";"),
    "bars": delimited(delimiter="|"),
    "windows": "\ufeff" + delimited().replace("\n", "\r\n"),
    "old mac": delimited().replace("\n", "\r"),
    "all quoted": delimited(quoting=csv.QUOTE_ALL),
    "header case and spaces": delimited(header=(" Text", "LABEL ")),
    "labels": delimited(header=("text", "labels")),
    "title": "Reviews, text, and more\nText\n,\n" + delimited(),
    "empty rows": delimited([ROWS[0], (), ("", ""), (" ",), *ROWS[1:], ()]),
    "joined files": delimited(ROWS[:2]) + "\ufeff" + delimited(ROWS[2:]),
    "pandas index": delimited([(i, *row) for i, row in enumerate(ROWS)], header=("", "text", "label")),
    "trailing separators": delimited([(*row, "") for row in ROWS]),
    "last column left out": delimited(header=("text", "label", "notes")),
    "spaces after commas": "label, text\n"
    + "".join(f"{n}, " + delimited([], header=[t], quoting=csv.QUOTE_ALL) for t, n in ROWS),
    "jsonl": jsonl(),
    "windows jsonl": "\ufeff\r\n" + jsonl().replace("\n", "\r\n\r\n").replace('"text"', '"Text"'),
    "json array": json.dumps([{"text": text, "label": label} for text, label in ROWS], indent=2),
    "parquet": PARQUET,
    "xlsx": WORKBOOK,
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_examples(save, form):
    assert read(save(SAME[form])) == ROWS


@given(
    rows=st.lists(st.tuples(st.text("ab ,;|\t\n\"'\\é\u2028"), st.integers(0, 1)), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_a_csv_writer_wrote_is_read_back(save, rows, delimiter, quoting):
    # The one form that is also a sound file without quoting is among the refusals below.
    assume(any(text.strip() for text, _ in rows))
    assume(delimiter != "\t" or not any("\t" in text and "\n" in text for text, _ in rows))
    assert read(save(delimited(rows, delimiter=delimiter, quoting=quoting))) == rows


@pytest.mark.parametrize(
    "texts",
    [
        ['"never closed', "plain"],
        ['"opens here', 'closes here"', 'a 5" disk'],
        ['"opens', '"opens again', 'size 5"'],
        ['"great" film', '"quoted whole"', 'a 5" disk'],
    ],
)
def test_quotes_in_unquoted_tsv_are_text(save, texts):
    assert read(save("text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts))) == [(t, 1) for t in texts]


def test_a_single_column_is_never_split(save):
    assert read(save('text\none, two; three\n"four, five"\n')) == [
        ("one, two; three", None),
        ("four, five", None),
    ]


def test_numbers_stay_as_typed(save):
    assert read(save('{"text": 1.50, "label": 1}')) == [("1.50", 1)]
    assert read(save(workbook([["text"], [42], ["a_x000D_\nb"]]))) == [("42", None), ("a\nb", None)]


def test_pairs_renamed_and_kept_columns_and_row_numbers(save):
    path = save('Title\nQuestion,The Answer,y,Source\n"two\nlines",yes,1,web\n\nwhy,,,\n')
    columns = Columns(text="question", label="y", text_pair="the_answer")

    examples = list(read_examples(path, TASK, columns=columns, keep=["source"]))

    assert [(e.row, e.text_pair, e.labels, e.columns) for e in examples] == [
        (3, "yes", (1,), {"source": "web"}),
        (5, None, None, {"source": ""}),
    ]


def test_a_hidden_sheet_is_left_out(save):
    def hide(book):
        book.worksheets[1].sheet_state = "hidden"

    assert read(save(workbook([["text"], ["new"]], [["text"], ["old"]], edit=hide))) == [("new", None)]


def class_labelled(names, labels):
    features = {"label": {"_type": "ClassLabel", "names": names}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return parquet({"text": ["a"] * len(labels), "label": labels}, metadata)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["positive", "negative"], [1, 0, None]),
        (["pos", "neg"], [1, 0, None]),
        (["bad", "good"], [0, 1, None]),
    ],
)
def test_parquet_class_labels_match_by_name_and_else_by_index(save, names, expected):
    assert [label for _, label in read(save(class_labelled(names, [0, 1, -1])))] == expected


def zipped(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def zero_padded(book):
    book.active["A2"].number_format = "000"


REFUSED = {
    "unquoted comma": (
        "text,label\nok,1\nsecret, words,1\n",
        "row 3: The header has 2 cells and this row has 3",
    ),
    "unquoted comma, no label": ("text,label\nok,\nsecret, words,\n", "row 3: .* holds a comma"),
    "unquoted line break": ("text,label\nsecret\nwords,1\n", "row 2: .* line break"),
    "unquoted line break, no labels": ("id,text,from\n1,secret\nwords,web\n", "row 2: .* line break"),
    "shifted into the label": ("text,label,notes\nmy,secret words here,1\n", "row 2: Unknown label of 17"),
    "open quote": ('text,label\n"a\nb",1\n"secret,1\nwords,0\n', r"row 3 \(line 4\): A quoted cell"),
    "two rows or one": ('text\tlabel\n"secret\t1\nwords"\t0\n', "row 2: Its quote may be part of the text"),
    "backslash escapes": ('text,label\n"a \\"secret\\" b",1\n', "row 2: A quoted cell"),
    "no header": ("secret,1\nwords,0\n", "no column 'text'"),
    "other header": ("sentence;label\nsecret;1\n", r"found sentence, label\).*--text-column"),
    "two text columns": ("text,text\nsecret,words\n", "2 columns are named 'text'"),
    "empty": ("\n", "is empty"),
    "header only": ("text,label\n", "no rows"),
    "cp1252": (delimited().encode("cp1252"), "Save it as UTF-8"),
    "cp1252 far down": (b"text\n" + b"ok\n" * 9000 + b"caf\xe9 secret\n", "Save it as UTF-8"),
    "utf-16": (delimited().encode("utf-16"), "Save it as UTF-8"),
    "utf-16, no mark": ("text\nsecret\n".encode("utf-16-le"), "Save it as UTF-8"),
    "gzip": (gzip.compress(b"text\nsecret\n"), "Unpack it"),
    "xls": (b"\xd0\xcf\x11\xe0" + bytes(99), "Save it as .xlsx"),
    "png": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "It is a picture"),
    "jpeg": (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "It is a picture"),
    "pdf": (b"%PDF-1.7\n%\xe2\xe3", "It is a PDF"),
    "program": (b"\x7fELF\x02\x01\x01" + bytes(99), "It is not text"),
    "zip": (zipped({"rows.csv": "text\nsecret\n"}), "It is a zip archive"),
    "empty workbook": (workbook([], [[None, ""]]), "It is empty"),
    "broken array": ('[\n  {"text": "secret"},\n', "not a valid JSON array .*line 3"),
    "array of lists": ('[["secret", 1]]', "row 1: It is not a JSON object"),
    "deep array": ("[" * 100_000, "not a valid JSON array"),
    "only empty texts": ("text,label\n,1\n ,0\n", "Every text in its column 'text' is empty"),
    "arrow": (b"\xff\xff\xff\xff\xb0\0\0\0", "Arrow file.*to_parquet"),
    "broken json": ('{"text": "a"}\n\n{"text": "secret\n', "row 3: It is not valid JSON"),
    "json comment": ('# export\n{"text": "secret"}\n', "row 1: It is not valid JSON"),
    "json that is no object": ('{"text": "a"}\n"secret"\n', "row 2: It is not a JSON object"),
    "deep json": ('{"text": ' + "[" * 100_000, "row 1: .* nested"),
    "null text": ('{"text": null}', "row 1: Its 'text' is empty"),
    "list as text": ('{"text": ["secret"]}', "row 1: .* not stored as text"),
    "half an emoji": ('{"text": "secret \\ud83d"}', "row 1: .* surrogate"),
    "long text": ("text\n" + "a" * 140_000, "row 2: .* 140,000 characters; the limit is 100,000"),
    "endless row": ('text,label\n"' + "secret\n" * 500_000, "row 2: .* closing quote"),
    "cut parquet": (PARQUET[:-20], "damaged"),
    "unknown class": (class_labelled(["negative", "neutral"], [1]), "row 1: Unknown label 'neutral'"),
    "cut workbook": (WORKBOOK[:-200], "damaged"),
    "two sheets": (workbook([["text"], ["a"]], [["text"], ["b"]]), "'Sheet', 'Sheet1'"),
    "text became a date": (workbook([["text"], [datetime.date(2024, 1, 2)]]), "row 2: .* format it as Text"),
    "text became an error": (workbook([["text"], ["#NAME?"]]), "row 2: .* format it as Text"),
    "007 became 7": (workbook([["text"], [7]], edit=zero_padded), "row 2: .* format it as Text"),
    "formula with no value": (workbook([["text", "label"], ["=C1", 1]]), "row 2: Its 'text' is empty"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_refusal_names_the_cause_and_quotes_no_text(save, form):
    content, cause = REFUSED[form]
    with pytest.raises(DataError, match=f"^upload.*{cause}") as refusal:
        read(save(content))
    assert "secret" not in str(refusal.value)
    assert "\n" not in str(refusal.value)


@given(form=st.sampled_from(list(SAME)), at=st.floats(0, 1), junk=st.binary(max_size=4))
def test_damage_never_gives_a_traceback(save, form, at, junk):
    content = SAME[form].encode() if isinstance(SAME[form], str) else SAME[form]
    cut = int(at * len(content))
    try:
        rows = read(save(content[:cut] + junk + content[cut + 4 :]))
    except DataError:
        return
    assert all(isinstance(text, str) and label in (0, 1, None) for text, label in rows)


@pytest.mark.parametrize("options", [{"columns": Columns(label="y")}, {"keep": ["y"]}])
@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "xlsx"])
def test_a_column_asked_for_by_name_must_exist(save, form, options):
    with pytest.raises(DataError, match="no column 'y'"):
        read(save(SAME[form]), **options)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"absent\.csv: No such file"):
        read(tmp_path / "absent.csv")


def test_the_text_limit_can_be_set(save):
    assert read(save("text\n" + "a" * 200_000), max_text_chars=200_000) == [("a" * 200_000, None)]
    with pytest.raises(DataError, match="the limit is 3"):
        read(save("text\nfour"), max_text_chars=3)


def test_a_workbook_that_unpacks_too_far_is_refused(save):
    file = io.BytesIO(WORKBOOK)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("xl/sharedStrings2.xml", "")
        archive.getinfo("xl/sharedStrings2.xml").file_size = 2**30
    with pytest.raises(DataError, match="over 512 MB"):
        read(save(file.getvalue()))


@pytest.mark.parametrize("write", [delimited, jsonl])
def test_a_file_is_never_held_in_memory(save, write):
    path = save(write([("word " * 1000, 1)] * 2000))  # 10 MB
    tracemalloc.start()
    rows = describe(path).rows
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows == 2000
    assert peak < 2_000_000


@pytest.mark.parametrize(
    ("form", "columns"),
    [
        ("csv", ("text", "label")),
        ("tsv", ("text", "label")),
        ("jsonl", ("text", "label")),
        ("parquet", ("id", "text", "label")),
        ("xlsx", ("Text", "LABEL")),
    ],
)
def test_describe(save, form, columns):
    assert describe(save(SAME[form])) == Summary(form, columns, 5, {"1": 3, "0": 2})


def test_describe_counts_class_labels_by_name(save):
    assert describe(save(class_labelled(["ham", "spam"], [1, 1, 0, -1]))).label_counts == {
        "spam": 2,
        "ham": 1,
    }
