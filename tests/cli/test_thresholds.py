import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugat_cli.thresholds import threshold_for
from tests.tiny import review_rows

TEXTS = sorted({row["text"] for row in review_rows(60)})


@given(st.lists(st.floats(1e-9, 1), min_size=1, max_size=20), st.integers(1, 20))
def test_no_other_threshold_comes_closer_to_the_count(scores, count):
    def miss(cut):
        return abs(sum(score >= cut for score in scores) - count)

    assert miss(threshold_for(scores, count=count)) == min(map(miss, scores))


def test_the_new_thresholds_remove_and_hold_as_many_texts(plugat, model, model_dir, tmp_path):
    old = ["0,9"] * 5 + ["60%"] * 7 + [""] + ["0.1"] * (len(TEXTS) - 13)
    file = tmp_path / "old.csv"
    file.write_text(
        "text;Score\n" + "".join(f"{text};{score}\n" for text, score in zip(TEXTS, old, strict=True))
    )
    command = ["thresholds", "--model", model_dir, "--data", file, "--remove-at", 0.8, "--hold-at", 0.5]

    code, out, _ = plugat(*command, "--label", "negative")

    scores = [each.scores["NEGATIVE"] for each in model.predict(TEXTS[:12] + TEXTS[13:])]
    cuts = map(float, re.findall(r"from (\S+), in place", out))
    assert code == 0
    # Some of the toy model's scores are equal.
    assert [sum(score >= cut for score in scores) for cut in cuts] == pytest.approx([5, 12], abs=1)
    assert "1 texts have no old score" in out
    assert "Give --label" in plugat(*command)[2]


@pytest.mark.parametrize(
    ("score", "cause"), [("85", "Row 2 has '85'"), ("nan", "Row 2"), ("0.1", "No text has")]
)
def test_old_scores_that_cannot_be_used_are_named(plugat, model_dir, tmp_path, score, cause):
    (tmp_path / "old.csv").write_text(f"text,score\nthe film,{score}\n")

    code, _, errors = plugat(
        "thresholds", "--model", model_dir, "--data", tmp_path / "old.csv", "--hold-at", 0.5
    )

    assert (code, cause in errors) == (2, True)
