"""A guard that was stored as an older version is migrated when it is loaded."""

import struct

import pytest
from safetensors.numpy import load_file

from plugat.errors import PluginError
from plugat.guard import REPAIRS, Guard, Repaired
from plugat.guard.tables import pack, unpack
from tests.plugins.guard.cases import DISGUISED, HONEST, MIXED
from tests.promises.record import STORED


@pytest.fixture(scope="module")
def blob():
    blob = load_file(STORED / "format-1/plugin.safetensors")["guard"].tobytes()
    assert struct.unpack_from("<H", blob) == (1,)
    return blob


@pytest.fixture(scope="module")
def migrated(blob):
    return Guard.from_bytes(blob)


def tables_in(blob):
    return blob[6 + struct.unpack_from("<HI", blob)[1] :]


def version_1(settings, tables):
    return struct.pack("<HI", 1, len(pack(settings))) + pack(settings) + tables


def test_it_undoes_the_disguises_that_its_own_tables_can_read(migrated):
    cases = [case for listed in (*DISGUISED.values(), MIXED) for case in listed]
    needs_newer_characters = {"you are a cl⭕wn", "this is ᔕᑕᗩᖇY stuff", "sᥱᥒd the ᥴodᥱ", "₥Ø₦ɆɎ ₣ØⱤ ɎØɄ"}
    needs_newer_word_pairs = {"the actors a re so du ll", "you are a l 0 s 3 r"}

    missed = {text for text, expected in cases if migrated.repair(text).text != expected}

    assert missed == needs_newer_characters | needs_newer_word_pairs


def test_it_leaves_honest_text_alone_but_for_words_that_its_dictionary_lacks(migrated):
    texts = [text for listed in HONEST.values() for text in listed]

    changed = {word for text in texts for word in set(text.split()) - set(migrated.repair(text).text.split())}

    assert changed == {"sappiness", "frnd", "wasm", "mmap", "pthread", "dtype", "serde", "arepas", "elote"}
    assert not any(map(migrated.speller.tables.is_settled, changed))


@pytest.mark.parametrize("text", ["a fcuk up", "you bicth", "what a shitt day", "the wanekr", "a fagogt"])
def test_no_word_is_respelt_into_a_slur(migrated, text):
    repaired = migrated.repair(text)

    assert repaired == Repaired(text, ())
    assert any(doubt.readings for doubt in repaired.doubts), "the reading was found, and refused"


def test_it_knows_which_words_go_together(migrated, guard):
    old, new = (each.speller.tables.affinity("united", "states") for each in (migrated, guard))

    assert old == new > 1


def test_with_all_its_repairs_it_gets_the_newer_ones(migrated):
    assert (migrated.repairs, migrated.languages) == (REPAIRS, ("en",))


def test_it_keeps_chosen_repairs_and_its_own_words(blob):
    guard = Guard.from_bytes(version_1([b"leetspeak typo", b"fr33dom", b" beautifl "], tables_in(blob)))

    assert guard.repairs == ("leetspeak", "typo")
    assert guard.repair("fr33dom is beautifl and gr3at").text == "fr33dom is beautifl and great"


@pytest.mark.parametrize(
    ("version", "lacks", "gets"), [(2, set(), True), (2, {"typo"}, False), (3, set(), False)]
)
def test_only_an_older_guard_with_all_its_repairs_starts_to_read_markup(version, lacks, gets):
    blob = Guard.build(repairs=set(REPAIRS) - {"escapes", "markup"} - lacks).to_bytes()

    loaded = Guard.from_bytes(struct.pack("<H", version) + blob[2:])

    assert ("escapes" in loaded.repairs, "markup" in loaded.repairs) == (gets, gets)


def test_it_is_saved_whole_as_version_4(migrated):
    assert struct.unpack_from("<H", migrated.to_bytes()) == (4,)
    assert Guard.from_bytes(migrated.to_bytes()) == migrated


@pytest.mark.parametrize("section", [1, 2, 3, 4])
def test_tables_that_do_not_fit_together_are_refused(blob, section):
    sections = unpack(tables_in(blob), 9)
    sections[section] = sections[section][:1000]

    with pytest.raises(PluginError, match="damaged"):
        Guard.from_bytes(version_1([b"typo", b"", b" "], pack(sections)))
