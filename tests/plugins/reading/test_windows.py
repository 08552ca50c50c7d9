import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugat import InputError, Plugin
from plugat.guard import Guard
from plugat.manifest import Manifest
from plugat.reading.windows import cover
from tests.tiny import random_plugin

PADDED = "the film was great . " * 60 + "the film was awful . " * 13


def plain(model, **settings):
    return Plugin(Manifest(model.base, model.labels, **settings))


@given(st.integers(0, 3000), st.integers(0, 3000) | st.just(0), st.integers(8, 200))
def test_windows_fit_read_every_token_and_are_linear_in_number(first, second, room):
    windows = cover(first, second, room=room)

    assert all(a.stop - a.start + b.stop - b.start <= room for a, b in windows)
    for length, parts in zip((first, second), zip(*windows, strict=True), strict=True):
        assert {i for part in parts for i in range(part.start, part.stop)} == set(range(length))
    assert (len(windows) == 1) == (first + second <= room)
    assert len(windows) <= 1 + 3 * (first + second) / (room - 1)


@given(st.integers(101, 3000), st.data())
def test_a_phrase_of_a_quarter_window_is_whole_in_some_window(length, data):
    start = data.draw(st.integers(0, length - 25))

    assert any(part.start <= start and start + 25 <= part.stop for part, _ in cover(length, 0, room=100))


def test_a_long_text_gets_the_mean_of_its_windows(model):
    words = ["great"] * 62 + ["awful"] * 40

    [answer] = model.predict([" ".join(words)])

    assert (answer.windows, answer.truncated) == (2, False)
    np.testing.assert_allclose(
        answer.logits, model.logits([" ".join(words[:62]), " ".join(words[40:])]).mean(axis=0), atol=1e-5
    )


def test_truncation_is_on_request_and_says_so(model):
    long, short = model.predict([PADDED, "great"], truncate=True)

    assert (long.windows, long.truncated, short.truncated) == (1, True, False)


def test_watching_a_label_defeats_padding(model):
    labels = [
        model.predict([PADDED], **options)[0].label
        for options in ({}, {"watch": "negative"}, {"plugin": plain(model, watch="NEGATIVE")})
    ]

    assert labels == ["POSITIVE", "NEGATIVE", "NEGATIVE"]


def test_a_plugins_smaller_window_finds_what_a_full_one_drowns(model):
    text = "great superb lovely " * 14 + "awful dull boring " * 6

    labels = [
        model.predict([text], plugin=plain(model, watch="NEGATIVE", window_tokens=size))[0].label
        for size in (None, 16)
    ]

    assert labels == ["POSITIVE", "NEGATIVE"]


def test_with_watch_a_repair_cannot_erase_evidence(model):
    guarded, raw = Plugin(Manifest(model.base, model.labels), guard=Guard.build()), "the film was terriblе"
    as_it_came, repaired = model.predict([raw, "the film was terrible"])

    for label in model.labels:
        [answer] = model.predict([raw], plugin=guarded, watch=label)
        assert answer.scores[label] == pytest.approx(
            max(as_it_came.scores[label], repaired.scores[label]), abs=1e-5
        )
    assert as_it_came.logits != repaired.logits


@pytest.mark.parametrize("text", ["", " ", "\0", "a \ud800 b", "👩‍🔬" * 200])
def test_any_string_gets_an_answer(model, text):
    [answer] = model.predict([text], text_pairs=[text])

    assert sum(answer.scores.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("great", {}, "list of texts"),
        (["a", None], {}, "Text 1 is a NoneType"),
        (["a"], {"text_pairs": ["b", "c"]}, "1 texts but 2 second texts"),
        (["a"], {"plugin": [None, None]}, "1 texts but 2 plugins"),
        (["a"], {"plugin": "p.safetensors"}, "Plugin.load"),
        (["a"], {"max_tokens": 2}, "at least 16"),
        (["a"], {"watch": "spam"}, "labels are NEGATIVE, POSITIVE"),
    ],
)
def test_a_wrong_argument_is_named(model, texts, options, message):
    with pytest.raises(InputError, match=message):
        model.predict(texts, **options)


def test_no_texts_no_answers(model):
    assert model.predict([]) == []


def test_texts_under_different_decision_rules_are_judged_each_by_its_own(model):
    plain = random_plugin(model, guard=False)
    strict, cool = plain.replace(thresholds={"POSITIVE": 1 - 1e-9}), plain.replace(temperature=5.0)
    plugins, text = [strict, None, cool, plain, strict], "the film was great"

    together = model.predict([text] * 5, plugin=plugins)

    for answer, plugin in zip(together, plugins, strict=True):
        [alone] = model.predict([text], plugin=plugin)
        assert (answer.label, answer.score) == (alone.label, pytest.approx(alone.score, abs=1e-4))
    assert [answer.label for answer in together[:2]] == ["NEGATIVE", "POSITIVE"]
    assert together[2].scores["POSITIVE"] != pytest.approx(together[3].scores["POSITIVE"], abs=0.01)
