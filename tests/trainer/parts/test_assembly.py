import pytest

from plugat import Example, Plugin
from plugat.guard import REPAIRS
from plugat_trainer import Recipe, train
from plugat_trainer.data.split import text_key
from plugat_trainer.parts.languages import find_languages
from tests.tiny import review_rows

ENGLISH = ["the film was not what we had hoped for", "call me when you get home tonight"]
GERMAN = ["der Film war leider nicht so gut", "ruf mich an, wenn du zu Hause bist"]
ITALIAN = ["il film non era quello che speravamo", "chiamami quando arrivi a casa stasera"]
HINDI = ["मुझे यह किताब बहुत पसंद है", "आज मौसम बहुत अच्छा है और धूप है"]
QUICK = Recipe(method="none", attack_samples=0)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (ENGLISH * 20 + GERMAN[:1], (("en",), False)),
        (GERMAN, (("de",), False)),
        (ENGLISH + GERMAN + ["это был очень хороший фильм"], (("de", "en", "ru"), False)),
        (ITALIAN, (("en",), True)),
        (ENGLISH + HINDI, (("en",), True)),
        (["ok", "123"], (("en",), False)),
    ],
)
def test_the_languages_are_found_from_the_texts(texts, expected):
    assert find_languages(texts) == expected


def test_texts_that_differ_in_their_vowel_signs_are_not_copies():
    assert text_key(Example("दिल")) != text_key(Example("दाल"))
    assert text_key(Example("Good! ❤️")) == text_key(Example("good"))


@pytest.mark.parametrize(("rows", "expected"), [(100, ("[SEP]",)), (3, ())])
def test_a_control_token_is_kept_only_if_the_data_uses_it(model, rows, expected):
    examples = [Example(row["text"] + " [SEP] today" * (n < rows)) for n, row in enumerate(review_rows(100))]

    with pytest.warns(UserWarning, match="no label"):
        assert train(model, examples, recipe=QUICK).manifest.control_tokens == expected


def test_going_on_from_a_stored_plugin_gives_the_newer_guard(reviews):
    from plugat import Classifier
    from tests.promises.record import MODEL, STORED

    earlier = Plugin.load(STORED / "format-1/plugin.safetensors")

    plugin = train(Classifier.load(MODEL, device="cpu"), reviews, recipe=QUICK, start_from=earlier)

    assert plugin.guard.repairs == REPAIRS
    assert set(earlier.guard.known) <= {
        *plugin.guard.known,
        *filter(plugin.guard.speller.tables.is_settled, earlier.guard.known),
    }
