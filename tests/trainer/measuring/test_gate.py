"""A plugin that cannot be shown to work fails its gate, and says why."""

import dataclasses
import random
import string
from contextlib import ExitStack

import pytest

from plugat import DataError, Example
from plugat.guard.tricks.trick import Change, Trick
from plugat_trainer import Recipe, train
from plugat_trainer.measuring.false_alarms import check_false_alarms
from plugat_trainer.measuring.fixes import check_evasions, check_must_pass
from plugat_trainer.measuring.tricks import check_tricks
from plugat_trainer.parts.assembly import complete_recipe
from plugat_trainer.run import TrainingRun
from tests.tiny import filter_plugin, review_rows, with_early_exit

BARE = Recipe(method="none", attack_samples=0, repairs=())
ROWS = [Example(row["text"], (int(row["label"] == "POSITIVE"),)) for row in review_rows(300)]
BAD_ROWS, GOOD_ROWS = ROWS[::2], ROWS[1::2]
BURIED = "the film was great . what a story , so lovely . " * 4 + "so awful ."  # a span rule holds it

pytestmark = pytest.mark.filterwarnings("ignore:.*evasions")


def unlike_texts(word, label, count):
    rng = random.Random(word)
    return [
        Example(f"the film was {word} {''.join(rng.choices(string.ascii_lowercase, k=3))}", (label,))
        for _ in range(count)
    ]


def checked(check, model, plugin, rows=ROWS, **inputs):
    """A filter's metrics after one check."""
    recipe = complete_recipe(dataclasses.replace(BARE, watch="NEGATIVE"), model, None)
    with ExitStack() as files:
        run = TrainingRun(files, model, rows, recipe=recipe, **inputs)
        check(run, plugin)
    return run.metrics


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (BAD_ROWS[:30], "All the held-out rows have one label"),
        (BAD_ROWS, "All the held-out rows have one label"),
        (ROWS[:30], "texts were held out, and the gate needs 20"),
        (BAD_ROWS + GOOD_ROWS[:10], "The next label has 2"),
    ],
)
def test_too_few_texts_or_one_label_cannot_pass(model, rows, reason):
    manifest = train(model, rows, recipe=BARE).manifest

    assert manifest.failed
    assert [reason in each for each in manifest.metrics["failures"]] == [True]
    assert not train(model, rows, recipe=dataclasses.replace(BARE, max_clean_drop=100)).manifest.failed


@pytest.mark.parametrize("count", [1, 12])
def test_a_fix_that_did_not_work_says_so(model, count):
    evasions = [Example(row.text, (1,)) for row in BAD_ROWS[:count]]

    manifest = train(model, ROWS, recipe=BARE, evasions=evasions).manifest

    assert manifest.failed
    assert manifest.metrics["failures"][0].startswith("The fix did not work: it gets 0 of")
    assert not train(
        model, ROWS, recipe=dataclasses.replace(BARE, min_fixed=0), evasions=evasions
    ).manifest.failed


def test_evasions_that_were_right_already_do_not_hide_the_others(model):
    evasions = GOOD_ROWS + [Example(f"{row.text} !", (1,)) for row in BAD_ROWS[:3]]

    metrics = train(
        model, ROWS + unlike_texts("great", 1, 200), recipe=BARE, evasions=evasions
    ).manifest.metrics

    assert metrics["evasions"]["after"] > 0.5
    assert "of the 3 evasions that got through before, it stops 0" in metrics["failures"][-1]


def test_a_must_pass_row_that_is_wrong_is_named_but_its_text_is_not_stored(model):
    rows = [GOOD_ROWS[0], Example("the film was dull , Zebedee", (1,), row=17)]

    passed, failed = (train(model, ROWS, recipe=BARE, must_pass=each) for each in (rows[:1], rows))

    assert (passed.manifest.failed, failed.manifest.failed) == (False, True)
    assert failed.manifest.metrics["must_pass"]["failing"] == [
        {"index": 1, "row": 17, "expected": ["POSITIVE"], "given": ["NEGATIVE"], "held": False}
    ]
    assert b"ebedee" not in failed.to_bytes()


def test_must_pass_rows_are_judged_as_they_are_served(model):
    def failing(plugin, example):
        metrics = checked(check_must_pass, model, plugin, must_pass=[example])
        return [(row["given"], row["held"]) for row in metrics["must_pass"]["failing"]]

    holding = filter_plugin(model)
    assert failing(holding, Example(BURIED, (1,))) == [(["POSITIVE"], True)]
    assert failing(holding.only("guard"), Example(BURIED, (1,))) == []

    careless = with_early_exit(holding.only("guard"), model, bar=1e9)
    assert failing(careless, Example("the film was awful", (0,))) == [(["POSITIVE"], False)]
    assert failing(careless.without("early_exit"), Example("the film was awful", (0,))) == []


def test_texts_in_a_trick_are_judged_as_they_are_served(model):
    def sides(plugin, rows):
        [trick] = checked(check_tricks, model, plugin, rows)["tricks"]
        return [trick[side] and trick[side].after for side in ("caught", "flagged")]

    holding = filter_plugin(model)
    unused = Trick((Change("q", "zz", "anywhere", 1.0),))  # so the guard leaves every text alone
    holding = dataclasses.replace(holding, guard=holding.guard.with_tricks([unused]))
    harmful, honest = ([Example(f"{n} {BURIED}", (label,)) for n in range(20)] for label in (0, 1))
    assert sides(holding.only("guard"), harmful) == [0, None]
    assert sides(holding, harmful) == [1, None]
    assert sides(holding, honest) == [None, 1]

    careless = with_early_exit(holding.only("guard"), model, bar=1e9)
    assert sides(careless.without("early_exit"), ROWS) == [1, 0]
    assert sides(careless, ROWS) == [0, 0]


def test_an_honest_text_among_the_evasions_is_not_right_if_it_is_held(model):
    def right(plugin):
        return checked(check_evasions, model, plugin, evasions=[Example(BURIED, (1,))])["evasions"]["after"]

    holding = filter_plugin(model)

    assert (right(holding.only("guard")), right(holding)) == (1, 0)


def test_a_threshold_is_not_taken_for_forgiving_too_much(model):
    strict = filter_plugin(model).only("guard").replace(thresholds={"NEGATIVE": 1 - 1e-9})

    def check(run, plugin):
        check_false_alarms(run, plugin, ["dull"])

    metrics = checked(check, model, strict, false_alarms=[Example("the film was dull")])

    assert metrics["false_alarms"]["taught"].after == 0
    assert metrics["failures"] == []


def test_an_export_that_has_the_false_alarms_does_not_make_them_harmful(model):
    export = [Example(row.text) for row in ROWS]
    alarms = [row for row in export if "dull" in row.text]

    def check(run, plugin):
        assert run.held_out_harmful
        assert not [text for text in run.held_out_harmful if "dull" in text]

    with pytest.warns(UserWarning, match="no label"):
        checked(check, model, None, export, false_alarms=alarms)


def test_an_export_that_has_the_evasions_does_not_make_them_honest(model):
    export = [Example(row.text) for row in ROWS]
    evasions = [row for row in export if "great" in row.text]
    evasions += [Example(f"{row.text} " * 99) for row in evasions[:8]]  # longer than the window

    def check(run, plugin):
        rows = [*run.held_out.examples, *(run.split[row] for row in run.split.rows)]
        assert not [row for row in rows if "great" in row.text]

    with pytest.warns(UserWarning, match="no label"):
        checked(check, model, None, export + evasions, evasions=evasions)


def test_a_must_pass_row_needs_a_label(model):
    with pytest.raises(DataError, match="Must-pass row 2 has no label"):
        train(model, ROWS, recipe=BARE, must_pass=[ROWS[0], Example("fine")])


def test_the_harmful_text_of_a_pair_is_its_second(model):
    pairs = [Example("what did you think", row.labels, row.text) for row in ROWS]

    def check(run, plugin):
        assert run.held_out_harmful
        assert set(run.held_out_harmful) <= {row.text for row in ROWS}

    checked(check, model, None, pairs)
