import pytest
from hypothesis import given

from tests.plugins.guard.test_properties import texts


def doubts(guard, text):
    repaired = guard.repair(text)
    return {
        text[slice(*doubt.span)]: (repaired.text[slice(*doubt.repaired_span)], doubt)
        for doubt in repaired.doubts
    }


def test_ordinary_text_has_no_doubts(guard):
    assert guard.repair("The director's new film isn't long, and it cost $5 in 2019.").doubts == ()
    assert guard.repair("Fish & chips — cheap / good • come early").doubts == ()
    assert guard.repair("it is on www. example. org").doubts == ()


def test_a_repair_keeps_where_it_was_typed_and_what_it_became(guard):
    found = doubts(guard, "\ufeff\u200bso b\u200bad and s t u p i d , &#97;nd dull, w0rse too")

    # The hidden characters at the start are in no word, and so are no evidence.
    assert {typed: new for typed, (new, _) in found.items()} == {
        "b\u200bad": "bad",
        "s t u p i d": "stupid",
        "&#97;nd": "and",
        "w0rse": "worse",
    }
    assert found["w0rse"][1].repairs == ("leetspeak",)


@pytest.mark.parametrize("typed", ["#borng", "`borng`", "www.borng.com", "/borng/", "Mr Borng", "<borng>"])
def test_a_dressed_word_is_left_and_doubted(guard, typed):
    text = f"It was {typed} today"

    [(_, doubt)] = doubts(guard, text).values()

    assert guard.repair(text).text == text
    assert "boring" in map(str.lower, doubt.readings)
    assert doubt.dressed == (typed != "Mr Borng")


def test_a_masked_word_that_is_not_guessed_has_its_readings(guard):
    assert {"duck", "deck"} <= set(doubts(guard, "you d*ck")["d*ck"][1].readings)


@pytest.mark.parametrize("typed", ["x%%r%l", "e n q z x g", "🇹🇴🇸🇸"])
def test_what_cannot_be_read_at_all_is_doubted(guard, typed):
    assert doubts(guard, f"it was {typed} today")[typed][1].surprise >= 9


def test_a_disguise_is_more_surprising_than_a_rare_word(guard):
    found = doubts(guard, "the chaat was qz7x#k")

    assert 6 < found["chaat"][1].surprise < found["qz7x#k"][1].surprise


@given(text=texts)
def test_doubts_are_in_order_and_inside_both_texts(guard, text):
    repaired = guard.repair(text)

    visible = [d for d in repaired.doubts if d.repaired_span[0] <= len(repaired.visible)]
    for own, spans in (
        (text, [d.span for d in visible]),
        (repaired.text, [d.repaired_span for d in repaired.doubts]),
    ):
        edges = [0, *(at for span in spans for at in span), len(own)]
        assert edges == sorted(edges)
    assert repaired.doubts or not repaired.repairs or text.split() != repaired.text.split()
