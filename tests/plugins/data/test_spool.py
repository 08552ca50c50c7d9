import tracemalloc
from dataclasses import replace

import pytest

from plugat.data import ExampleSpool
from plugat.example import Example

EXAMPLES = [Example("é\n \x00", (0, 2), "pair", 7, {"source": "web"}), Example("", None), Example("c", ())]


def test_examples_come_back_in_any_order():
    with ExampleSpool(iter(EXAMPLES)) as spool:
        assert [spool[-1], spool[0], spool[1:], list(spool)] == [
            EXAMPLES[2],
            EXAMPLES[0],
            EXAMPLES[1:],
            EXAMPLES,
        ]
        with pytest.raises(IndexError):
            spool[3]


def test_the_digest_follows_content_and_not_row_numbers():
    def digest(**changes):
        with ExampleSpool([replace(EXAMPLES[0], **changes)]) as spool:
            return spool.digest

    assert digest(row=8) == digest()
    assert len({digest(), digest(text="x"), digest(labels=(0,)), digest(text_pair=None)}) == 4


def test_examples_are_not_held_in_memory():
    tracemalloc.start()
    with ExampleSpool(Example(f"{i} " * 1000) for i in range(2000)) as spool:  # 9 MB
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert spool[1234].text.startswith("1234 ")
    assert peak < 500_000
