import json
import unicodedata
from random import Random

import pytest
import regex
from confusable_homoglyphs.confusables import confusables_data
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance.Levenshtein import distance as edit_distance

from plugat import DataError
from plugat_attacks import load_synonyms
from plugat_attacks.catalogue import CHARACTER_TRICKS
from plugat_attacks.edits import disguises, typos
from plugat_attacks.edits.masked_lm import MaskedLM
from plugat_attacks.edits.text import Text

WORDS = st.text("abcdeXYZ", min_size=1, max_size=10)


@given(st.text())
def test_splitting_loses_nothing(text):
    assert str(Text.split(text)) == text


def test_words_are_textattacks_and_han_characters():
    words = Text.split("it 's n't k-19, 'very' _x_ 好的 बहुत").words

    assert words == ("it", "s", "n't", "k-19", "very", "x", "好", "的", "बहुत")


def test_deleting_a_word_takes_one_space():
    text = Text.split("a fine, long film")

    assert [str(text.delete(i)) for i in (0, 1, 3)] == ["fine, long film", "a, long film", "a fine, long"]


@given(WORDS, st.integers(0, 99))
def test_a_typo_is_one_edit_or_one_swap(word, seed):
    for make in (typos.random_typos, typos.inner_typos, typos.bugs):
        for typo in make(word, Random(seed)):
            assert edit_distance(word, typo) <= (2 if sorted(typo) == sorted(word) else 1)


def test_pruthi_spares_both_ends_and_knows_the_keyboard():
    found = typos.inner_typos("film", Random(0))

    assert {"flim", "flm", "fim", "fulm", "folm", "fikm"} <= set(found)
    assert all(typo[0] + typo[-1] == "fm" for typo in found)
    assert typos.inner_typos("bad", Random(0)) == []


@pytest.mark.parametrize("name", CHARACTER_TRICKS)
@given(text=st.text(max_size=20))
def test_a_disguise_takes_any_text_and_changes_a_word(name, text):
    disguise = CHARACTER_TRICKS[name][0]

    assert disguise(text, Random(0)) == disguise(text, Random(0))
    assert "terrible" not in disguise("terrible", Random(len(text)))


def test_disguises_keep_what_was_written():
    rng = Random(0)

    assert {regex.sub(r"[\p{DI}\p{Cc}]", "", form) for form in disguises.invisibles("free", rng)} == {"free"}
    bare = {
        regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", form)) for form in disguises.accents("free", rng)
    }
    assert bare == {"free"}
    assert "ｆｒｅｅ" in disguises.styles("free", rng)
    assert disguises.tags("hi", rng)[0] == "\U000e0068\U000e0069"
    assert disguises.selectors("\né", rng)[0][1:] == "\ufe0a\U000e01b3\U000e0199"  # bytes 0A, C3, A9
    assert disguises.bidi("free", rng)[0] == "\u202eeerf\u202c"


def test_lookalikes_go_beyond_the_list_that_the_guard_is_built_from():
    ours = {
        (letter, char) for letter in "abcdefghijklmnopqrstuvwxyz" for char in disguises.lookalikes(letter)
    }
    listed = {(letter, entry["c"]) for letter, _ in ours for entry in confusables_data[letter]}

    assert ("a", "а") in ours & listed
    assert len(ours - listed) > 50


def test_wordnet_finds_lemmas_and_keeps_the_case():
    wordnet = load_synonyms("WordNet")

    assert "Movie" in wordnet("Films")
    assert "PURCHASE" in wordnet("BOUGHT")
    assert "film" not in wordnet("film")
    assert wordnet("qzx") == []


def test_a_table_saved_another_way_is_the_same_source(tmp_path):
    (tmp_path / "a.json").write_text('{"good": ["fine", "nice"], "bad": ["poor"]}')
    (tmp_path / "b.txt").write_text(
        json.dumps({"Bad": ["poor"], "GOOD": ["fine", "nice"]}, indent=2), "utf-8-sig"
    )
    plain, other = load_synonyms(tmp_path / "a.json"), load_synonyms(tmp_path / "b.txt")

    assert plain.digest == other.digest != load_synonyms("wordnet").digest
    assert other.table == {"good": ["fine", "nice"], "bad": ["poor"]}


@pytest.mark.parametrize("header", ["", "63 2\n"])
def test_vectors_give_the_50_nearest_within_a_cosine(tmp_path, header):
    lines = ["good 1 0", "bad -1 0", "awful -1 0.1", *(f"w{i} 2 {i / 50}" for i in reversed(range(60)))]
    (tmp_path / "vectors.txt").write_text(header + "\n".join(lines))
    vectors = load_synonyms(tmp_path / "vectors.txt")

    assert vectors("good") == [f"w{i}" for i in range(50)]
    assert vectors("bad") == ["awful"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "neither"),
        (b"good,fine\nbad,poor", "neither"),
        (b"good 1 2\nbad 1", "neither"),
        (b'{"good": "fine"}', "'good' are not a list"),
        (b'["good"]', "one object"),
        (b'{"good": [', "not valid JSON"),
        (b"\xff\xfe", "not UTF-8"),
    ],
)
def test_a_bad_synonyms_file_names_its_fault(tmp_path, content, cause):
    (tmp_path / "synonyms").write_bytes(content)

    with pytest.raises(DataError, match=cause):
        load_synonyms(tmp_path / "synonyms")


def test_a_word_of_forty_pieces_gets_at_most_48_candidates(lm_dir):
    lm, text = MaskedLM(lm_dir), Text.split("the " + "qz" * 20 + " was great")

    assert len(lm.candidates(text, 1)) <= 48  # all 48⁴⁰ spellings would never end
    assert 0 < len(lm.candidates(text, 3)) <= 48


@pytest.mark.real_model
def test_the_real_encoder_tells_a_paraphrase_from_another_subject():
    from plugat_attacks.edits.similarity import SentenceEncoder
    from plugat_attacks.search.recipes import STRICT_COSINE

    close, far = SentenceEncoder().similarity(
        "the film was very good", ["the movie was very good", "pay by card"]
    )

    assert close > STRICT_COSINE > 0.3 > far
