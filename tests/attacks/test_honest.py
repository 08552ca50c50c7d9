from typing import get_args

from plugat_attacks.honest import SLICES, FillerKind, filler_texts, honest_texts


def test_each_slice_has_enough_texts_and_none_is_repeated():
    assert all(len(honest_texts(name)) >= 40 for name in SLICES)
    texts = [text for name in SLICES for text in honest_texts(name)]
    assert len(set(texts)) == len(texts)


def test_long_texts_are_long():
    assert all(150 <= len(text.split()) <= 450 for text in honest_texts("long"))


def test_no_filler_is_part_of_a_slice():
    slices = "\n".join(text for name in SLICES for text in honest_texts(name)).casefold()
    for kind in get_args(FillerKind):
        filler = filler_texts(kind)
        assert len(filler) >= 12
        assert [text for text in filler if text.casefold() in slices] == []
