"""Small Parquet files and workbooks that stand for huge ones."""

import io
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from plugat.data import describe, read_examples
from plugat.errors import DataError
from plugat.task import Task
from tests.plugins.data.test_files import workbook, zipped

MB = 2**20
SHEET, STYLES = "xl/worksheets/sheet1.xml", "xl/styles.xml"
TOO_MUCH = "unpacks to far more"


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, compression="zstd", store_schema=False, **options)
    return file.getvalue()


def repeated(value, times):
    return pa.DictionaryArray.from_arrays(np.zeros(times, np.int32), [value])


def one_list(values):
    return pa.ListArray.from_arrays([0, len(values)], values)


def edited_workbook(*edits):
    """A workbook with the one row `text`, and each (part, old, new) replaced."""
    with zipfile.ZipFile(io.BytesIO(workbook([["text"]]))) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for part, old, new in edits:
        assert old in parts.get(part, "")
        parts[part] = parts.get(part, "").replace(old, new, 1)
    return zipped(parts)


def rows(xml):
    return SHEET, "</sheetData>", xml + "</sheetData>"


def shared_string(text):
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    return (
        ("[Content_Types].xml", "<Override", f'<Override PartName="/s.xml" ContentType="{kind}"/><Override'),
        ("s.xml", "", f'<sst xmlns="{namespace}"><si><t>text</t></si><si><t>{text}</t></si></sst>'),
    )


def same_sheet_many_times():
    namespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    sheet = f'<sheet xmlns:r="{namespace}" name="s" sheetId="1" r:id="rId1"/>'
    return edited_workbook(("xl/workbook.xml", "<sheets>", "<sheets>" + sheet * 500), rows("<row/>" * 20_000))


POOLS = []  # a pool must outlive every buffer that it gave out
DELTAS = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
FILES = {
    "rows share a huge string": (
        lambda: parquet({"text": repeated("a" * 3_000_000, 256)}),
        "row 1: .* 3,000,000 characters",
    ),
    "rows share a huge string after empty rows": (
        lambda: parquet(
            {"text": pa.DictionaryArray.from_arrays([None] * 30_000 + [0] * 300, ["a" * 3_000_000])}
        ),
        "row 30001: .* 3,000,000 characters",
    ),
    "rows share a huge prefix": (
        lambda: parquet({"text": ["a" * 400_000] * 256}, **DELTAS),
        "row 1: .* 400,000 characters",
    ),
    "rows share a long string": (lambda: parquet({"text": repeated("a" * 99_000, 100_000)}), TOO_MUCH),
    "one huge string": (lambda: parquet({"text": ["a" * (40 * MB)]}), TOO_MUCH),
    "endless empty rows": (lambda: parquet({"text": pa.nulls(8_000_000)}, row_group_size=2**23), TOO_MUCH),
    "an endless list": (
        lambda: parquet({"text": ["a"], "label": one_list(np.zeros(8_000_000, np.int8))}),
        TOO_MUCH,
    ),
    "a list repeats a long string": (
        lambda: parquet({"text": ["a"], "label": one_list(repeated("a" * 100_000, 50_000))}),
        TOO_MUCH,
    ),
    "a list of prefixes": (lambda: parquet({"text": [["a", "a"]]}, **DELTAS), "DELTA_BYTE_ARRAY"),
    "wide rows": (lambda: edited_workbook(rows('<row><c r="XFD1"/></row>' * 20_000)), TOO_MUCH),
    "an endless row": (lambda: edited_workbook(rows("<row>" + "<c/>" * 3_000_000 + "</row>")), TOO_MUCH),
    "endless styles": (lambda: edited_workbook((STYLES, "<xf ", "<xf/>" * 2_000_000 + "<xf ")), TOO_MUCH),
    "one huge cell": (lambda: edited_workbook(*shared_string("a" * (60 * MB))), TOO_MUCH),
    "cells share a long string": (
        lambda: edited_workbook(
            *shared_string("a" * 99_000), rows('<row><c t="s"><v>1</v></c></row>' * 9000)
        ),
        TOO_MUCH,
    ),
    "one sheet many times": (same_sheet_many_times, TOO_MUCH),
    "entities": (
        lambda: edited_workbook((SHEET, "<worksheet", '<!DOCTYPE a [<!ENTITY a "b">]><worksheet')),
        "defines entities",
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_small_file_that_stands_for_a_huge_one_is_refused_in_little_memory(tmp_path, kind):
    make, cause = FILES[kind]
    (path := tmp_path / "upload").write_bytes(make())
    assert path.stat().st_size < 100_000
    usual, counted = pa.default_memory_pool(), pa.proxy_memory_pool(pa.default_memory_pool())
    POOLS.append(counted)

    pa.set_memory_pool(counted)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=cause):
            describe(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)

    assert peak + counted.max_memory() < 250 * MB


def test_a_sheet_ends_where_it_does_in_excel(tmp_path):
    cells = "".join(f'<row r="{row}"><c><v>1</v></c></row>' for row in (1_048_576, 2_000_000_000))
    (path := tmp_path / "upload").write_bytes(edited_workbook(rows(cells)))
    examples = read_examples(path, None)

    assert next(examples).row == 1_048_576
    with pytest.raises(DataError, match="below row 1,048,576"):
        next(examples)


def test_lists_and_shared_strings_are_read_across_row_groups(tmp_path):
    labels = [["b", "a"], [], None, ["b"]] * 200
    (path := tmp_path / "upload").write_bytes(
        parquet({"text": repeated("hello", 800), "label": labels}, row_group_size=300)
    )

    examples = list(read_examples(path, Task(("a", "b"), "multi_label")))

    assert [each.labels for each in examples] == [(0, 1), (), None, (1,)] * 200
    assert [each.row for each in examples] == list(range(1, 801))
