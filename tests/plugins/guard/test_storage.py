import itertools
import json
import os
import struct
import subprocess
import sys
import tracemalloc
import zlib
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugat.errors import PluginError
from plugat.guard import Guard, contacts, direction
from plugat.guard.switches import Switches
from tests.plugins.guard.cases import DISGUISED


def test_a_stored_guard_keeps_its_switches_and_words():
    guard = Guard.build(repairs=["typo", "leetspeak"], protect=["Fr33dom"], known=["beautifl"])

    stored = Guard.from_bytes(guard.to_bytes())

    assert stored == guard
    assert stored.repairs == ("leetspeak", "typo")
    assert stored.repair("fr33dom is beautifl and gr3at").text == "fr33dom is beautifl and great"


def test_the_bytes_are_small_and_do_not_depend_on_order():
    blob = Guard.build(known=["zorp", "blix"], protect=["b", "a"]).to_bytes()

    assert blob == Guard.build(known=["blix", "zorp"], protect=["a", "b"]).to_bytes()
    assert len(blob) < 2_100_000


def test_another_process_reads_it_with_no_library_and_builds_the_same_bytes(guard, tmp_path):
    texts = [text for cases in DISGUISED.values() for text, _ in cases]
    (tmp_path / "guard").write_bytes(guard.to_bytes())
    script = """
import json, sys
from plugat.guard import Guard
blob = open("guard", "rb").read()
guard = Guard.from_bytes(blob)
print(json.dumps([guard.repair(text).text for text in json.load(sys.stdin)]))
assert not {"wordfreq", "symspellpy", "confusable_homoglyphs", "regex", "numpy", "torch"} & set(sys.modules)
assert Guard.build().to_bytes() == blob
"""

    done = subprocess.run(
        [sys.executable, "-c", script],
        input=json.dumps(texts),
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"PYTHONHASHSEED": "random", "XDG_CACHE_HOME": str(tmp_path)},
    )

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [guard.repair(text).text for text in texts]


def test_building_without_the_dictionaries_names_them():
    script = "import sys, plugat.guard; sys.modules['wordfreq'] = None; plugat.guard.Guard.build()"

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert "PlugatError: Building a guard needs these packages: pip install wordfreq." in done.stderr
    assert "--repairs none" in done.stderr


def test_many_guards_share_one_copy_of_the_tables():
    blobs = [Guard.build(protect=[f"word{index}"]).to_bytes() for index in range(20)]

    tracemalloc.start()
    guards = [Guard.from_bytes(blob) for blob in blobs]
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert len(set(guards)) == 20
    assert held < len(blobs[0]) / 4


def test_known_words_take_little_more_memory_than_their_letters():
    words = ["zq" + "".join(letters) for letters in itertools.product("abcdefghij", repeat=4)]
    blob = Guard.build(known=words).to_bytes()

    tracemalloc.start()
    guard = Guard.from_bytes(blob)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert guard.to_bytes() == blob
    assert held < 2 * sum(map(len, words))


@given(data=st.data())
def test_damaged_bytes_are_refused(guard, data):
    blob = guard.to_bytes()
    at = data.draw(st.integers(0, 80) | st.integers(0, len(blob) - 1))
    flipped = blob[:at] + bytes([blob[at] ^ 0xFF]) + blob[at + 1 :]

    with pytest.raises(PluginError):
        Guard.from_bytes(data.draw(st.sampled_from([blob[:at], flipped, blob + b"x"])))


def test_a_favoured_word_with_white_space_is_refused_when_it_is_loaded_and_not_at_each_text(guard):
    switches = Switches(frozenset(guard.repairs), frozenset(), known=" ", favoured=" two\twords=12 ")

    with pytest.raises(PluginError, match="damaged"):
        Guard.from_bytes(Guard(switches, guard.speller.tables).to_bytes())


def test_a_files_letters_and_words_are_never_read_as_a_pattern():
    tables = SimpleNamespace(alphabet="^ab", about={"dots": "( .+"})

    assert not list(contacts.mend_links("example (anything) com", tables))
    assert direction._backwards("ab cd", tables) == ["dc ba", "ba cd"]


def test_a_newer_guard_asks_for_an_upgrade(guard):
    with pytest.raises(PluginError, match=r"version 5.*Upgrade"):
        Guard.from_bytes(struct.pack("<H", 5) + guard.to_bytes()[2:])


def test_a_compression_bomb_is_refused_unopened():
    size = 64 * 2**20
    bomb = zlib.compress(struct.pack("<3I", 0, 0, size) + bytes(size), 1)

    tracemalloc.start()
    with pytest.raises(PluginError, match="damaged"):
        Guard.from_bytes(struct.pack("<HI", 1, len(bomb)) + bomb)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < size * 0.6
