from random import Random

import pytest

from plugat.guard.words.neighbours import Neighbours


def every_edit(key, alphabet):
    for at in range(len(key) + 1):
        head, tail = key[:at], key[at:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in alphabet:
            yield from (head + letter + tail, head + letter + tail[1:])


@pytest.mark.parametrize("alphabet", ["abc", "aéж😀"])
def test_it_finds_what_trying_every_edit_finds(alphabet):
    rng = Random(0)

    def string(letters, length):
        return "".join(rng.choices(letters, k=length))

    words = frozenset(string(alphabet, rng.choice([1, 2, 3, 4, 6])) for _ in range(400))
    neighbours, found = Neighbours(words), 0

    for key in (string(alphabet * 3 + "\0\ud800", rng.randrange(9)) for _ in range(1000)):
        expected = words.intersection(every_edit(key, alphabet)) - {key}
        assert neighbours.of(key) == expected, key
        found += len(expected)
    assert found > 1000
