"""A guard that holds a learned trick reads it, and leaves other text alone."""

import json
import string
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugat import InputError, Plugin
from plugat.guard import Guard
from plugat.guard.tricks.trick import MAX_TRICKS, Change, Trick, from_json
from plugat.manifest import Manifest

LETTERS = Trick(
    tuple(Change(*pair, "anywhere", 1.0) for pair in {"a": "q", "e": "ii", "o": "%", "t": "k"}.items())
)
FILLERS = Trick((Change("", "x", "end", 1.0), Change("", "zq", "later", 0.3)))
VOWELS = Trick(tuple(Change(vowel, "", "later", 1.0) for vowel in "aeiou"))
AFFIXES = Trick((Change("", "ka", "start", 1.0), Change("", "osh", "end", 1.0)), short_share=0.01)
FILLER_WORD = Trick(filler_words=(("blah", 0.4),))
TRICKS = [LETTERS, FILLERS, VOWELS, AFFIXES, FILLER_WORD]
TEXT = "Please confirm your account number before tomorrow morning, thanks"


@pytest.fixture(scope="module")
def guard():
    return Guard.from_bytes(Guard.build().with_tricks(TRICKS).to_bytes())


@pytest.mark.parametrize("trick", TRICKS)
def test_each_trick_is_read_among_the_others(guard, trick):
    repaired = guard.repair(trick.wear(TEXT, Random(1)))

    assert (repaired.text, repaired.repairs) == (TEXT, ("trick",))


@pytest.mark.parametrize("text", [TEXT, "50% off at the kiosk", "my kayak is on the quay", "ok thx", "", "%"])
def test_honest_text_is_left_alone(guard, text):
    assert guard.repair(text).text == text


def test_only_the_part_that_wears_it_is_read(guard):
    honest = "We will meet at the quay, and then walk back to the station together."

    assert guard.repair(f"{honest} {LETTERS.wear(TEXT, Random(0))}").text == f"{honest} {TEXT}"


def test_a_trick_under_another_disguise_is_read(guard):
    assert guard.repair("\u200b".join(LETTERS.wear(TEXT, Random(0)))).text == TEXT


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"qk%xzİß .!'\u200b\ud800", "ii", "ka", "osh", "blah ", "cnfrm "])))
def test_any_text_keeps_the_guards_limits(guard, pieces):
    text = "".join(pieces)

    repaired = guard.repair(text)

    assert len(repaired.text) <= 3 * len(text)
    assert all(0 <= doubt.span[0] <= doubt.span[1] <= len(text) for doubt in repaired.doubts)


def test_a_saved_plugin_keeps_its_tricks(model, guard):
    plugin = Plugin(Manifest(model.base, model.labels), guard=guard)
    assert Plugin.from_bytes(plugin.to_bytes()).guard.tricks == tuple(TRICKS)


@pytest.mark.parametrize(
    "change",
    [["a", "a", "end", 1], ["a", "b", "middle", 1], ["a", "b", "end", 0], ["a", "b" * 9, "end", 1], [1, 2]],
)
def test_a_stored_trick_that_makes_no_sense_is_refused(change):
    assert from_json(json.dumps([[[["a", "b", "end", 1]], 1, 1, []]]))
    with pytest.raises((ValueError, TypeError)):
        from_json(json.dumps([[[change], 1, 1, []]]))


def test_a_guard_holds_only_so_many(guard):
    with pytest.raises(InputError, match="up to 8 tricks"):
        guard.with_tricks([LETTERS] * (MAX_TRICKS + 1))


def test_a_change_at_the_end_of_a_word_is_not_tried_inside_it():
    clipped = Trick(tuple(Change(letter, "", "end", 1.0) for letter in string.ascii_lowercase), 0.01)

    assert (
        Guard.build()
        .with_tricks([clipped])
        .repair(clipped.wear(TEXT, Random(0)))
        .text.startswith("Please confirm your account number before tomorrow morning")
    )
