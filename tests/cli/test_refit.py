import pytest

from plugat import Classifier, Plugin
from tests.tiny import build_model, random_plugin


def test_a_refit_is_compared_and_its_failing_rows_are_shown(plugat, model_dir, reviews, tmp_path):
    old, new, rows = tmp_path / "old", tmp_path / "new", tmp_path / "rows.csv"
    retrained = build_model(tmp_path / "retrained", seed=1, fit=True)
    rows.write_text("text,label\nthe film was great,positive\nthe film was dull \x1b,positive\n")
    quick = ("--method", "none", "--repairs", "none", "--attack-samples", 0, "--watch", "negative")
    assert plugat("train", "--model", model_dir, "--data", reviews, "--out", old, *quick)[0] == 0
    command = ("refit", "--model", retrained, "--plugin", old, "--data", reviews)

    code, out, errors = plugat(*command, "--out", new, "--old-model", model_dir, "--must-pass", rows)

    assert code == 1
    assert "Each on its base" in out
    assert r"Must-pass row 3 is POSITIVE, but gets NEGATIVE: 'the film was dull \x1b'" in out
    assert "FAILED: It gets 1 of the 2 must-pass rows wrong." in errors
    Classifier.load(retrained).check(Plugin.load(new))
    assert "would overwrite --plugin" in plugat(*command, "--out", old)[2]


@pytest.mark.parametrize(("command", "option"), [("train", "--start-from"), ("refit", "--plugin")])
def test_false_alarms_that_are_not_given_again_are_asked_for(plugat, model, tmp_path, command, option):
    random_plugin(model, guard=False).replace(metrics={"false_alarms": {}}).save(old := tmp_path / "old")
    (no_model := tmp_path / "empty").mkdir()  # so the command ends after its warning

    with pytest.warns(UserWarning, match="again as --false-alarms"):
        plugat(command, "--model", no_model, option, old, "--out", tmp_path / "new")
