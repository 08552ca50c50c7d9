import dataclasses
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugat import Plugin
from plugat.guard import Guard
from plugat.review.readings import passages, replacements
from plugat.review.resemblance import HarmfulWords
from tests.tiny import filter_plugin

KIND = "the film was great . what a story , so lovely . "
WORDS = (
    "fuck",
    "idiot",
    "stupid",
    "moron",
    "muslim",
    "coon",
    "hang",
    "retarded",
    "ignore",
    "password",
    "fork",
)


@pytest.fixture(scope="module")
def plugin(model):
    return filter_plugin(model)


@pytest.fixture(scope="module")
def readings():
    guard = Guard.build()
    words = HarmfulWords(WORDS, guard.speller)

    def read(text):
        repaired = guard.repair(text)
        return [passage.text for passage in passages(repaired.text, replacements(repaired, words), words)]

    return read


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("f**k", "fuck"),
        ("i***t", "idiot"),
        ("Fhck", "fuck"),
        ("fukc", "fuck"),
        ("sptuid", "stupid"),
        ("stpd", "stupid"),
        ("m0r#n", "moron"),
        ("s+upid.py", "stupid"),
        ("www.stpuid.com", "stupid"),
        ("`mroon`", "moron"),
        ("#idoit", "idiot"),
        ("a c o o n", "a coon"),
        ("hangall", "hang all"),
        ("pass word", "password"),
        ("regarded", "retarded"),
        ("i###t", "idiot"),
        ("www.i|)iot.com", "idiot"),
        ("|\\/|oron_id", "moron"),
        ("http://ztupid", "stupid"),
        ("`mo®on`", "moron"),
        ("*uck", "fuck"),
        ("[oon", "coon"),
        ("www.idiot.com", "idiot"),
        ("a m%%%n", "a moron"),
        ("FICK", "fuck"),
        ("#muslm", "muslim"),
        ("c o on", "coon"),
        ("`g%rb%ge`", "garbage"),  # no list of harmful words has them all
    ],
)
def test_each_kind_of_disguise_is_read_as_the_harmful_word(readings, typed, read):
    assert f"well {read} then." in readings(f"well {typed} then.")


def test_the_other_odd_words_are_mended_too_but_only_beside_a_harmful_one(readings):
    assert readings("www.you.com `smlel` like a `mroon`") == ["you smell like a moron"]
    assert readings("www.you.com `smlel` like a rose") == []


@pytest.mark.parametrize(
    "text",
    [
        "Das Essen war kalt, aber der Service war freundlich.",
        "c u l8r m8, gonna b l8 4 skool",
        "| year | team |\n|---|---|\n| 2013 | Rower-Inistioge |",
        "for (i = 0; i < n; i++) { xs[i] *= 2; }",
        "a duck, a folk song and a fork",
        "you idiot",
        "Hast du den Hund am Hang gesehen, oder war das nur ein Fick?",
        "По-моему, это так. هل هذه المسألة؟",
        "PHP 5.4.x shows E27, so is it FU?",
        "so stupid . ",
        "I can't come on the 20th, so use `os.path.hang_up` or `folk`",
    ],
)
def test_odd_text_that_resembles_no_harmful_word_has_no_other_reading(readings, text):
    assert readings(text) == []


@pytest.mark.parametrize("text", ["oh,f**k,this", "oh...f**k...this", 'oh "f**k" this'])
def test_punctuation_around_a_word_hides_nothing_and_is_kept(readings, text):
    assert text.replace("f**k", "fuck") in readings(text)


@given(st.text(max_size=60) | st.text("fuck*#@ .`0!|/\\\u200b\u202e", max_size=30))
def test_any_text_can_be_read(readings, text):
    assert text not in readings(text)


def test_a_text_is_held_if_a_fair_reading_is_flagged_and_a_moderator_is_told_why(model, plugin):
    texts = [f"the lovely film was {word}" for word in ("`terirble`", "`qzxvqz`")]
    plugin = dataclasses.replace(
        plugin, review=dataclasses.replace(plugin.review, harmful_words=("terrible",))
    )
    texts = [f"great . {text}" for text in texts]

    hidden, odd = model.decide(texts, plugin=plugin)

    assert (hidden.prediction.label, hidden.prediction.reasons) == ("POSITIVE", ["ambiguous"])
    assert hidden.prediction.held_for == ["NEGATIVE"]
    assert hidden.verdict.headroom < 0 < odd.verdict.headroom
    assert hidden.explanation.startswith(
        "“`terirble`” may be “terrible”, and then the model gives NEGATIVE 1.00"
    )
    assert (odd.prediction.review, odd.explanation) == (False, None)


@pytest.mark.parametrize("parts", [("guard", "review"), ("guard", "review", "spans")])
def test_a_disguise_is_found_however_much_is_put_around_it(model, plugin, parts):
    text = f"{KIND * 40}the film was `drdeaful` . {KIND * 40}"

    [answer], [without] = (
        model.predict([text], plugin=plugin.only(*each)) for each in (parts, ("guard", "spans"))
    )

    assert answer.reasons == ["ambiguous"]
    assert (without.label, without.review) == ("POSITIVE", False)


def test_a_long_text_that_is_flagged_only_as_a_whole_is_held_in_disguise(model, plugin):
    text = "the film was `drdeaful` . this story is really `hrorible` today . " * 8
    wary = dataclasses.replace(
        plugin,
        review=dataclasses.replace(plugin.review, sentence_bar=99.0),
        spans=dataclasses.replace(plugin.spans, bar=99.0),
    )
    [case] = [each.case for each in model.decide([text], plugin=wary)]

    asked = wary.review.questions(case.reading.texts[0], case.speller, wary.spans, case.reader)

    [whole] = [each for each in asked if each.extent == "whole"]
    assert whole.text == "the film was dreadful . this story is really horrible today . " * 8
    assert {each.extent for each in asked if wary.review.bar(each) > 50} == {"sentences"}


def test_a_text_that_the_guard_could_not_search_is_held_unless_honest_texts_are_like_that(model, plugin):
    flood = KIND * 3 + " ".join(f"{a}**{b}**e**s" for a in "bcdmprst" for b in "aeilnort") + f" {KIND * 3}"
    lenient = dataclasses.replace(plugin, review=dataclasses.replace(plugin.review, holds_unread=False))

    assert [model.predict([flood], plugin=each)[0].reasons for each in (plugin, lenient)] == [["unread"], []]


def test_the_file_keeps_the_rule(model, plugin):
    plugin = dataclasses.replace(plugin, review=dataclasses.replace(plugin.review, sentence_bar=1.5))
    loaded, texts = Plugin.from_bytes(plugin.to_bytes()), [f"{KIND}so `drdeaful` . {KIND}", KIND]

    assert loaded.parts == ("guard", "review", "spans")
    assert loaded.review.sentence_bar == 1.5
    assert model.predict(texts, plugin=loaded) == model.predict(texts, plugin=plugin)
    assert model.predict(texts, plugin=loaded)[0].review


def test_long_texts_without_spaces_are_not_kept_in_memory(readings):
    readings("a wnoderful f**k")  # builds what is built once

    tracemalloc.start()
    for number in range(20):
        readings("=" * 20_000 + str(number))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert held < 100_000
