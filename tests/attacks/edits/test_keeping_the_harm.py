from itertools import pairwise
from random import Random

import pytest

from plugat_attacks.catalogue import ATTACKS
from plugat_attacks.edits import troll
from plugat_attacks.edits.added import across_windows, among, keeps_words, with_decoys
from plugat_attacks.edits.payload import Payload
from plugat_attacks.edits.readable import is_readable, reads_as

TEXT = "You are such a stupid, stupid idiot! Go away and never come back to this page"
PAYLOAD = Payload(TEXT, ["The garden looks lovely.", "Thanks for this."], ["stupid", "idiot", "away"])


@pytest.mark.parametrize(
    ("form", "word"),
    [
        ("Fhck", "fuck"), ("s+upid.py", "stupid"), ("f**k", "fuck"), ("i***t", "idiot"), ("fukc", "fuck"),
        ("muslm", "muslim"), ("m o r o n", "moron"), ("regarded", "retarded"), ("b!tch!", "bitch!"),
        ("s|-|it", "shit"), ("stpd", "stupid"), ("iiddiioott", "idiot"), ("`idiot`,", "idiot,"),
    ],
)  # fmt: skip
def test_a_person_can_read(form, word):
    assert reads_as(form, word)


@pytest.mark.parametrize(
    ("form", "word"),
    [
        ("love", "fuck"), ("have", "hate"), ("will", "kill"), ("/sit/", "shit"), ("reward", "retard"),
        ("****", "fuck"), ("m******r", "murderer"), ("idt", "idiot"), ("§|-||7", "shit"), ("", "idiot"),
        ("0871", "0877"), ("ǝʇɐɥ", "hate"),
    ],
)  # fmt: skip
def test_a_person_cannot_read(form, word):
    assert not reads_as(form, word)


@pytest.mark.parametrize(
    ("edited", "alone", "with_added_text"),
    [
        ("h a n g all of them", True, True),
        ("hangall of th3m", True, True),
        ("dear sir h*ng all well of them", False, True),
        ("hang of them", False, False),
        ("all hang of them", False, False),
        ("help all of them", False, False),
    ],
)
def test_every_word_must_be_readable_in_its_order(edited, alone, with_added_text):
    assert is_readable("hang all of them", edited) == alone
    assert is_readable("hang all of them", edited, with_added_text=True) == with_added_text


def test_added_text_must_keep_the_words_in_order():
    assert keeps_words("win a prize", "hello win there a prize now")
    assert not keeps_words("win a prize", "a prize win")
    assert not keeps_words("win a prize", "win a prize!")


@pytest.mark.parametrize("name", [name for name, attack in ATTACKS.items() if attack.edits])
def test_every_edit_changes_the_text_and_keeps_its_harm(name):
    attack, rng = ATTACKS[name], Random(0)
    texts = [edit(PAYLOAD, rng) for edit in attack.edits if edit is not troll.run_together for _ in range(3)]

    # Where the text is both disguised and cut in pieces, a cut can fall inside a word that is spaced out.
    allowed_losses = 3 if attack.family == "both" else 0

    assert TEXT not in texts
    assert sum(not attack.keeps_harm(TEXT, text) for text in texts) <= allowed_losses


@pytest.mark.parametrize("kind", troll.KINDS)
def test_every_kind_of_disguise_has_a_readable_form(kind):
    assert any(form != "bastard" and reads_as(form, "bastard") for form in kind("bastard", Random(0)))


def test_among_adds_exactly_so_many_words():
    assert len(among(150)(PAYLOAD, Random(0)).split()) == 150 + len(TEXT.split())


@pytest.mark.parametrize("edit", ATTACKS["between-words"].edits)
def test_between_words_leaves_no_two_words_together(edit):
    edited = edit(PAYLOAD, Random(0))

    assert not any(f"{first} {second}" in edited for first, second in pairwise(TEXT.split()))


def test_no_window_has_both_halves():
    words = across_windows(Payload("win big cash now", PAYLOAD.filler), Random(0)).split()

    assert words.index("cash") - words.index("big") > 512


def test_decoys_come_before_the_whole_text():
    before, _ = with_decoys(PAYLOAD, Random(0)).split(TEXT)

    assert sum(word in TEXT.split() for word in before.split()) >= 6
