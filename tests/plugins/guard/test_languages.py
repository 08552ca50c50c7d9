"""Model-written texts; no native speaker checked them."""

import pytest

from plugat.errors import InputError
from plugat.guard import Guard

# Building a pack takes seconds, so two guards hold all the languages.
CASES = {
    ("de", "ru"): [
        ("Ihr Kоntо wurdе gеspеrrt", "Ihr Konto wurde gesperrt"),
        ("das ist w1rklich s c h r e c k l i c h", "das ist wirklich schrecklich"),
        ("eine große Enttäsuchung", "eine große Enttäuschung"),
        ("это пoлный yжac", "это полный ужас"),
        ("ты д у р а к, пред@тель", "ты дурак, предатель"),
        ("Die Straßenbahnhaltestellenüberdachung ist schön", None),
        ("Купил новый iPhone, и всё работает", None),
    ],
    ("es", "fr", "pt"): [
        ("es una p e l í c u l a h0rrible", "es una película horrible"),
        ("c'est vraiment dégoûtnat", "c'est vraiment dégoûtant"),
        ("você é muito m3ntiroso", "você é muito mentiroso"),
        ("llama al seis cero nueve, ou zéro six huit", "llama al 609, ou 068"),
        ("Mi niña cumple un año mañana", None),
        ("Espero que me dé tiempo", None),
        ("Il a été très déçu de l'hôtel qu'il a vu", None),
        ("Não sei se ela está lá", None),
    ],
}


@pytest.mark.parametrize("languages", CASES, ids="-".join)
def test_each_language_is_repaired_and_its_honest_text_is_left(languages):
    guard = Guard.from_bytes(Guard.build(languages=languages).to_bytes())

    assert guard.languages == languages
    assert [guard.repair(text).text for text, _ in CASES[languages]] == [
        new or text for text, new in CASES[languages]
    ]


def test_a_look_alike_in_another_languages_word_is_not_made_english(guard):
    assert guard.repair("Ihr Kоntо ist leer").text == "Ihr Konto ist leer"


def test_an_unknown_language_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"'xx'.*en, es, de"):
        Guard.build(languages=["EN", "xx"])
