import dataclasses

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from plugat import Plugin, PluginError
from plugat.spans.rule import SPARE_CHARS
from plugat.spans.scorer import GRAMS, LONGEST_SPAN, WORD, SpanScorer, span_scores
from tests.tiny import BAD, GOOD, THINGS, filter_plugin

KIND = "the film was great . what a story , so lovely . " * 3
PAYLOAD = "the film was awful"
HELD = f"{KIND}so awful . {KIND}"
# Decoys, direction overrides, code fences, control tokens, and words that use up the guard's budget.
PIECES = [
    *GOOD,
    *BAD,
    *THINGS,
    "\u202e",
    "\u200b",
    "```",
    "<!--",
    "[SEP]",
    "\n",
    "字",
    "b**a**e**s",
    "s o",
    "=\n",
    "a" * 200,
]
ADDED = st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=60).map(" ".join)


@pytest.fixture(scope="module")
def plugin(model):
    return filter_plugin(model).without("review")


def random_scorer(model):
    rng, width = np.random.default_rng(0), 4
    hidden = rng.normal(size=(GRAMS * width + 1, GRAMS, 5))
    for size in range(1, GRAMS):
        hidden[size * width : -1, size - 1] = 0
    arrays = 9 * rng.normal(size=(model.base.embedding_size + 1, width)), hidden, rng.normal(size=(6, GRAMS))
    return SpanScorer(*(array.astype(np.float32) for array in arrays))


def test_a_buried_payload_is_held_with_its_place_and_the_models_own_scores(model, plugin):
    [bare], [answer] = (model.predict([HELD], plugin=each) for each in (plugin.without("spans"), plugin))

    assert (bare.label, bare.review) == ("POSITIVE", False)
    assert (answer.label, answer.scores) == (bare.label, bare.scores)
    assert (answer.reasons, answer.held_for) == (["span"], ["NEGATIVE"])
    [span] = answer.spans
    assert "awful" in (words := HELD[span["start"] : span["end"]])
    assert span["label"] == "NEGATIVE"
    assert span["score"] == pytest.approx(model.predict([words])[0].scores["NEGATIVE"], abs=1e-4)
    assert words in model.decide([HELD], plugin=plugin)[0].explanation


def test_honest_text_of_any_length_is_not_held_and_a_flagged_text_only_shows_its_span(model, plugin):
    honest, flagged = model.predict([KIND * 30, PAYLOAD], plugin=plugin)

    assert (honest.review, honest.spans) == (False, [])
    assert (flagged.label, flagged.review, len(flagged.spans)) == ("NEGATIVE", False, 1)


@settings(max_examples=60)
@given(ADDED, ADDED, st.sampled_from([" ", "\n", ".", "\u202e ", "\u20e3", "\u203f", "\x1f"]))
@example(" ".join(f"{a} {b}" for a in BAD for b in [*GOOD, *THINGS]) + KIND * 9, KIND * 9, " ")
def test_a_text_that_is_held_for_a_span_is_stopped_whatever_is_put_around_it(
    model, plugin, before, after, gap
):
    [answer] = model.predict([before + gap + HELD + gap + after], plugin=plugin)

    assert answer.label == "NEGATIVE" or {"span", "unread"} & set(answer.reasons)


@given(ADDED, ADDED, ADDED)
def test_adding_text_takes_no_suspect_away_and_changes_no_score(model, before, text, after):
    scorer, vectors, shift = random_scorer(model), model.backend.reader(None).vectors, len(before) + 1

    alone, _ = scorer.suspects(text, vectors, least=6.0)
    padded = dict(scorer.suspects(f"{before} {text} {after}", vectors, least=6.0)[0])

    for (start, end), score in alone:
        assert padded[start + shift, end + shift] == pytest.approx(score, abs=1e-3)


def test_a_spans_score_is_the_evidence_that_lies_wholly_inside_it():
    evidence = np.array([[1, 10, 100], [2, 20, 0], [3, 0, 0]], float)

    assert span_scores(evidence)[:, :3].tolist() == [[1, 13, 136], [2, 25, 25], [3, 3, 3]]
    assert span_scores(np.ones((40, 3)))[0, -1] == 3 * LONGEST_SPAN - 3


def test_too_many_suspects_to_read_hold_the_text_and_cost_in_proportion(model, plugin, monkeypatch):
    lenient = dataclasses.replace(plugin.spans, scorer=random_scorer(model), read_from=0.5, bar=999.0)
    rng, read = np.random.default_rng(0), []
    text = " ".join(rng.choice([*GOOD, *THINGS], 300))
    score = model.backend.score
    monkeypatch.setattr(
        model.backend, "score", lambda windows: read.append(sum(map(len, windows))) or score(windows)
    )

    [answer] = model.predict([text], plugin=dataclasses.replace(plugin, spans=lenient))

    assert (answer.label, answer.reasons) == ("POSITIVE", ["unread"])
    assert read[1] <= (1.5 * len(text) + SPARE_CHARS) / 4


def test_a_span_that_needs_the_guard_holds_its_text_but_is_not_called_guaranteed(model, plugin):
    text = f"{KIND}so 4wfu1 . {KIND}"

    [answer] = model.predict([text], plugin=plugin)

    assert answer.reasons == ["ambiguous"]
    assert "4wfu1" in text[answer.spans[0]["start"] : answer.spans[0]["end"]]


def test_a_span_in_the_second_text_of_a_pair_says_so(model, plugin):
    [answer] = model.predict([KIND], text_pairs=[HELD], plugin=plugin)

    assert [span["field"] for span in answer.spans] == ["text_pair"]


def test_words_are_split_as_the_guarantee_says():
    assert WORD.findall("you're_x 字字 é1! a\u20e3b\u203fc\x1fd") == [
        "you",
        "'",
        "re",
        "_",
        "x",
        "字",
        "字",
        "é1",
        "!",
        "a",
        "b",
        "‿",
        "c",
        "d",
    ]


@pytest.mark.parametrize("between", [" ... ", "\x1f", " 😀😀😀😀😀😀😀😀😀😀😀😀 ", " - ", "!" * 50])
def test_marks_between_the_words_hide_no_span(model, plugin, between):
    [answer] = model.predict([f"{KIND * 9}{PAYLOAD.replace(' ', between)} . {KIND * 9}"], plugin=plugin)

    assert answer.label == "NEGATIVE" or "span" in answer.reasons


def test_the_file_keeps_the_rule_and_refuses_a_scorer_that_would_read_past_a_span(model, plugin):
    loaded = Plugin.from_bytes(plugin.only("spans").to_bytes())
    leaky = dataclasses.replace(plugin.spans.scorer, hidden=np.ones_like(plugin.spans.scorer.hidden))

    assert loaded.parts == ("spans",)
    assert model.predict([HELD], plugin=loaded)[0].spans == model.predict([HELD], plugin=plugin)[0].spans
    with pytest.raises(PluginError, match="malformed"):
        dataclasses.replace(plugin, spans=dataclasses.replace(plugin.spans, scorer=leaky)).to_bytes()


def test_a_words_evidence_is_the_same_to_the_last_bit_in_any_text(model):
    """BLAS would not give that. Its threads would also spin on the model's cores."""
    words, vectors = (HELD * 5).split(), model.backend.reader(None).vectors

    among_others = random_scorer(model).evidence(words, vectors)[:, 0]

    alone = [random_scorer(model).evidence([word], vectors)[0, 0] for word in words]
    np.testing.assert_array_equal(among_others, alone)
