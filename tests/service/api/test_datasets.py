"""Checking and correcting an upload."""

from tests.plugins.data.test_files import delimited, workbook
from tests.service.harness import ok, refused

CSV = "review,stars\nfine,positive\ngood,POSITIVE\nhm,\ndull,negativ\n"


def test_a_draft_shows_its_headings_and_can_be_given_its_columns(api):
    assert "no column 'text'" in refused(api.post("/datasets", content=CSV), 422)
    draft = ok(api.post("/datasets", content=CSV, params={"draft": True, "filename": "a.csv"}), 201)
    path = f"/datasets/{draft['dataset_id']}"
    assert "no column 'text'" in draft["problem"]
    assert "no column 'text'" in refused(api.post("/evaluate", json={"dataset_id": draft["dataset_id"]}), 422)
    preview = ok(api.get(f"{path}/preview"))
    assert (preview["columns"], preview["rows"]["2"]) == (["review", "stars"], ["fine", "positive"])

    ok(api.patch(path, json={"text_column": "review"}))
    assert "no column 'y'" in refused(api.patch(path, json={"label_column": "y"}), 422)
    corrected = ok(api.patch(path, json={"label_column": "stars"}))
    assert 'method="PATCH"' in api.get("/metrics").text

    assert corrected == ok(api.get(path))
    assert (corrected["problem"], corrected["rows"], corrected["filename"]) == (None, 4, "a.csv")
    assert corrected["labels"] == {
        "known": {"NEGATIVE": 0, "POSITIVE": 2},
        "blank": {"count": 1, "first": [4]},
        "unknown": {"negativ": {"count": 1, "first": [5]}},
    }
    ok(api.delete(path), 204)
    refused(api.patch(path, json={}), 404)


def test_what_is_no_table_is_refused_even_as_a_draft(api):
    picture = api.post("/datasets", content=b"\x89PNG\r\n\x1a\n", params={"draft": True})

    assert "It is a picture" in refused(picture, 422)


def test_a_table_below_a_dated_title_or_behind_a_summary_sheet_can_be_used(api):
    rows = [["review", "verdict"], ["a fine, warm film", "POSITIVE"], ["dull from start to end", "NEGATIVE"]]
    titled = delimited(rows, header=["Generated", "2024-05-02"]).encode()

    for content in (titled, workbook([["Metric", "Value"], ["Rows", 2]], rows)):
        draft = ok(api.post("/datasets?draft=true", content=content), 201)
        chosen = {"text_column": "review", "label_column": "verdict"}
        read = ok(api.patch(f"/datasets/{draft['dataset_id']}", json=chosen))

        assert draft["columns"] == ["review", "verdict"]
        assert read["labels"]["known"] == {"NEGATIVE": 1, "POSITIVE": 1}
