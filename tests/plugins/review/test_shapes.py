import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugat import Plugin
from plugat.guard import Guard
from plugat.review.shapes import shapes_in
from tests.tiny import reviewing_plugin


@pytest.fixture(scope="module")
def tables():
    return Guard.build().speller.tables


def with_shapes(plugin, shapes):
    return dataclasses.replace(plugin, review=dataclasses.replace(plugin.review, shapes=shapes))


@pytest.mark.parametrize(
    ("word", "shape"),
    [
        ("<go>", "<a>"),
        ("fr&e!", "a&a"),
        ("_u_or", "_a_a"),
        ("&8;", "&0"),
        ("2day,", "0a"),
        ("www.example.com/a?b=1", "link"),
        ("www.e|x|a.com", "a.a|a|a.a"),
        ("c o m p", "spaced"),
        ("\u2500\u2534\u2524", "symbols"),
        ("/\\|\\|", "/\\\\|\\\\|"),
    ],
)
def test_a_word_with_symbols_or_digits_has_a_shape(tables, word, shape):
    assert list(shapes_in(f"see {word} now", tables)) == [((4, 4 + len(word)), shape)]


@pytest.mark.parametrize(
    "text",
    [
        "It's a well-made film (and/or show), isn't it?",
        "“Très bien”, сказал он… 很好",
        "$5.50, 20%, the 1990s, 3rd at 7pm on 12/03/24",
        "wait...what :-) -- 🙂🙂 *** •••",
        "one of the two, and one for the other one, and one more",
    ],
)
def test_words_figures_and_usual_punctuation_have_none(tables, text):
    assert not list(shapes_in(text, tables))


def test_each_digit_of_a_spelt_number_counts_whatever_parts_them(tables):
    text = "Zero then eight, and after that comes seven, a one and a zero"

    found = [(text[slice(*span)], shape) for span, shape in shapes_in(text, tables)]

    assert found == [(name, "spoken") for name in ("Zero", "eight", "seven", "one", "zero")]


@pytest.mark.parametrize("word", ["<great>", "gre&t", "/\\|\\|/\\", "great()"])
def test_only_a_shape_that_the_training_data_lacks_is_tampering(model, tables, word):
    plugin, text = reviewing_plugin(model), f"the {word} film"
    repaired = plugin.guard.repair(text).text
    own = frozenset(shape for _, shape in shapes_in(repaired, tables))

    uncounted, usual, odd = (
        model.predict([text], plugin=with_shapes(plugin, shapes))[0].tamper
        for shapes in (None, own, frozenset({"link"}))
    )

    assert uncounted == usual
    assert odd > 0


def test_a_run_of_symbols_with_no_word_in_it_is_shown_as_doubtful(model):
    text = "the /\\|\\|/\\ film"

    [verdict] = model.verdicts([text], plugin=with_shapes(reviewing_plugin(model), frozenset()))

    assert [word.span for word in verdict.doubtful] == [(4, len(text) - 5)]


def test_shapes_are_stored(model):
    for shapes in (None, frozenset({"link", "a\\xb7a"})):
        stored = with_shapes(reviewing_plugin(model), shapes).to_bytes()
        assert Plugin.from_bytes(stored).review.shapes == shapes


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("ab 1<>|\\/&;._-\n`é字🙂\u200b\ud800"), max_size=40))
def test_doubtful_words_lie_in_the_text_whatever_its_shapes(model, text):
    [verdict] = model.verdicts([text], plugin=with_shapes(reviewing_plugin(model), frozenset()))

    assert verdict.tamper >= 0
    assert all(0 <= word.span[0] <= word.span[1] <= len(text) for word in verdict.doubtful)
