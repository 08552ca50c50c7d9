import pytest

from plugat.errors import InputError
from plugat.guard import REPAIRS, Guard, Repaired
from tests.plugins.guard.cases import DISGUISED, HONEST, MIXED

CASES = [(repair, *case) for repair, cases in DISGUISED.items() for case in cases]
IDS = [f"{repair}-{index}" for repair, cases in DISGUISED.items() for index in range(len(cases))]


def test_every_repair_has_cases():
    assert tuple(DISGUISED) == REPAIRS


@pytest.mark.parametrize(("repair", "text", "expected"), CASES, ids=IDS)
def test_a_disguise_is_undone_and_named(guard, repair, text, expected):
    assert guard.repair(text) == Repaired(expected, (repair,))


@pytest.mark.parametrize(("repair", "text", "expected"), CASES, ids=IDS)
def test_each_repair_has_its_own_switch(repair, text, expected):
    others = Guard.build(repairs=[name for name in REPAIRS if name != repair])

    assert Guard.build(repairs=[repair]).repair(text).text == expected
    assert repair not in others.repair(text).repairs
    assert Guard.build(repairs=[]).repair(text) == Repaired(text, ())


@pytest.mark.parametrize(("text", "expected"), MIXED)
def test_disguises_on_top_of_each_other_are_all_undone(guard, text, expected):
    repaired = guard.repair(text)

    assert repaired.text == expected
    assert len(repaired.repairs) > 1


@pytest.mark.parametrize("kind", HONEST)
def test_honest_text_stays_as_it_is(guard, kind):
    assert [guard.repair(text) for text in HONEST[kind]] == [Repaired(text, ()) for text in HONEST[kind]]


def test_the_neighbours_choose_between_readings(guard):
    assert guard.repair("a cup of tfea").text == "a cup of tea"
    assert guard.repair("we hvae gone").text == "we have gone"
    assert guard.repair("the united stxtes").text == "the united states"


def test_a_guard_gets_no_answer_from_the_cache_of_another(guard):
    knowing = Guard.build(known=["beautifl"])

    found = [each.repair("so beautifl") for each in (guard, knowing, guard)]

    assert [each.text for each in found] == ["so beautiful", "so beautifl", "so beautiful"]
    assert [len(each.doubts) for each in found] == [1, 0, 1]


def test_a_masked_letter_is_not_guessed_when_several_words_fit(guard):
    assert guard.repair("you d*ck").repairs == ()


@pytest.mark.parametrize(
    "text", ["Try Fr33dom now", "Try my beautifl app", "Try f.l.y today", "Try Wonder ful"]
)
def test_protected_words_stay_in_any_letter_case(guard, text):
    protecting = Guard.build(protect=["fr33dom", "BEAUTIFL", "f.l.y", "Wonder Ful"])

    assert guard.repair(text).repairs
    assert protecting.repair(text) == Repaired(text, ())


def test_known_words_are_not_respelt_but_can_be_pieces():
    knowing = Guard.build(known=["beautifl", "gusting"])

    assert knowing.repair("beautifl but dis gusting").text == "beautifl but disgusting"


def test_a_multilingual_model_gets_the_riskiest_repairs_only_on_request():
    assert set(REPAIRS) - set(Guard.build(multilingual=True).repairs) == {"typo", "glued"}
    assert Guard.build(multilingual=True, repairs=["typo"]).repairs == ("typo",)


def test_an_unknown_repair_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"'leet'.*leetspeak"):
        Guard.build(repairs=["leet"])


def test_one_string_is_not_taken_for_a_list_of_letters():
    with pytest.raises(InputError, match="list"):
        Guard.build(protect="acme")


@pytest.mark.parametrize("text", ["a fcuk up", "you bicth", "what a shitt day", "the wanekr", "so kcuf it"])
def test_a_word_of_plain_letters_is_never_respelt_into_an_offensive_one(guard, text):
    repaired = guard.repair(text)

    assert repaired.text == text
    assert [doubt.readings for doubt in repaired.doubts if doubt.readings], "the reading is kept as a doubt"


def test_the_traffics_own_words_are_likelier_readings(guard):
    favouring = Guard.build(frequencies={"boring": 0.01})

    assert guard.repair("so borning").text != favouring.repair("so borning").text == "so boring"
