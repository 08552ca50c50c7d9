"""No name, password or address from the user's texts ends up in a plugin."""

import hashlib
import re
import zlib
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from plugat import Example
from plugat.guard import Guard
from plugat_trainer import Recipe, train
from plugat_trainer.data.privacy import common_terms
from plugat_trainer.tricks.learning import learn_tricks
from tests.trainer.review.test_fitting import varied

DIFFERENT = [
    "the parcel arrived two days late",
    "nobody answers when we ring support",
    "could you move our lunch to friday",
    "this update broke my printer again",
    "many thanks for such quick help",
    "where should old batteries be taken",
    "prices went up without any warning",
    "her train was cancelled by snow",
]
ADDRESSES = [
    "{0}@{1}.org",
    "<{0}.{1}@example.com>,",
    "https://{0}.example/{1}?id=7",
    "hxxp://{0}/{1}",
    "www.{0}.com/{1}",
    "{0}.{1}.de",
    "@{0} (@{1}_99)",
    "u/{0} /u/{1}",
    "{0} (at) {1} [.] org",
    "{0} at {1} dot org",
]
COPIES = [
    lambda text, number: text,
    lambda text, number: f"{text} https://example.org/{hashlib.sha512(bytes(number)).hexdigest()}",
    lambda text, number: f"{text} (ticket {number * 7919})",
    lambda text, number: f"{'Re: ' * number}{text.upper() if number % 2 else text}",
    lambda text, number: f"{DIFFERENT[number % 8].split()[1]}: {text}",
    lambda text, number: text.replace(" ", " " * (number + 1)) + "!" * number,
]
secrets = st.lists(st.from_regex("zq[a-z]{6}", fullmatch=True), min_size=4, max_size=4, unique=True)


def words_in(text):
    return re.findall(r"\w+", text.lower())


def message(name, password):
    return f"Hello {name} here is your new password {password} so please keep it safe"


def contents(plugin):
    """The saved file, and all that is compressed inside it."""
    blob = plugin.to_bytes()
    found = [blob]
    for header in re.finditer(b"\x78[\x01\x5e\x9c\xda]", blob):
        with suppress(zlib.error):
            found.append(zlib.decompressobj().decompress(memoryview(blob)[header.start() :]))
    return b"\n".join(found).lower()


def test_a_word_needs_five_different_texts_and_then_every_row_counts():
    four = [f"{text} kalvert" for text in DIFFERENT[:4]] * 3

    assert common_terms(four, words_in) == {}
    assert common_terms([*four, "kalvert"], words_in) == {"kalvert": 13}


@given(secrets, st.sampled_from(COPIES), st.integers(5, 40))
def test_near_copies_count_as_one_text(secrets, copy, count):
    assert common_terms([copy(message(*secrets[:2]), number) for number in range(count)], words_in) == {}


@pytest.mark.parametrize("address", ADDRESSES)
def test_no_piece_of_an_address_is_kept(address):
    texts = [f"{text} write {address.format('zorblatt', 'quuxco')} soon" for text in DIFFERENT]

    assert set(common_terms(texts, words_in)) == {"write", "soon"}


@pytest.mark.parametrize("number", ["07700900123", "+1 (555) 867-5309", "٠٧٧٠٠٩٠٠١٢٣", "10.20.30.41"])
def test_only_the_shape_of_a_phone_number_is_kept(number):
    kept = common_terms([f"{text} {number}" for text in DIFFERENT], words_in)

    assert set("".join(kept)) == {"0"}


def test_past_the_limit_on_memory_only_rare_words_are_forgotten(monkeypatch):
    monkeypatch.setattr("plugat_trainer.data.privacy.MAX_COUNTED_TERMS", 40)
    flood = " ".join(f"w{number}" for number in range(50))

    assert common_terms([*(f"{text} ok" for text in DIFFERENT), flood, "ok"], words_in) == {"ok": 9}


@pytest.mark.parametrize(
    ("word", "texts", "is_kept"),
    [
        ("zorblat", DIFFERENT, True),
        ("zorblat", [f"{DIFFERENT[0]} {number}" for number in range(8)], False),
        ("@zorblat", DIFFERENT, False),
        ("8675309", DIFFERENT, False),
    ],
)
def test_a_trick_keeps_a_filler_word_only_if_it_is_common(word, texts, is_kept):
    tricks = learn_tricks([text.replace(" ", f" {word} ") for text in texts], Guard.build())

    assert (word.strip("@") in repr(tricks)) == is_kept


# Each example trains a plugin, so a failure is not shrunk.
@settings(
    max_examples=3, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(secrets, st.sampled_from(COPIES), st.sampled_from(ADDRESSES))
def test_a_saved_plugin_holds_no_secret(model, brief_review, secrets, copy, address):
    copies = [copy(message(*secrets[:2]), number) for number in range(12)]
    others = [example.text for example in varied(30, 1)]
    signed = [f"{text} {address.format(*secrets[2:])} ٠٧٧٠٠٩ zqpublic" for text in DIFFERENT + others]
    private = [Example(text, (0,)) for text in copies + signed]
    recipe = Recipe(method="none", attack_samples=0, review_rate=0.2)

    plugin = train(model, varied(150, 0) + private, recipe=recipe)

    saved = contents(plugin)
    assert "zqpublic" in set(plugin.guard.known) & set(plugin.review.words)
    assert saved.count(b"zqpublic") >= 2, "the search reaches both lists"
    assert [secret for secret in [*secrets, "٠٧٧٠٠٩"] if secret.encode() in saved] == []
