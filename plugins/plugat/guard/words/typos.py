"""Slips of the hand."""

from functools import lru_cache

from rapidfuzz.distance import Prefix

from plugat.guard.words.speller import Speller

VOWELS = frozenset("aeiouyàáâãäèéêëìíîïòóôõöùúûüаеёиоуыэюя")

_KEYS = {
    key: complex(column + 0.4 * row, row)
    for keyboard in (("qwertyuiop", "asdfghjkl", "zxcvbnm"), ("йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю"))
    for row, keys in enumerate(keyboard)
    for column, key in enumerate(keys)
}


@lru_cache(maxsize=8192)
def one_edit_away(key: str, speller: Speller) -> frozenset[str]:
    """The words that a lower-case string is one edit from."""
    return speller.neighbours.of(key)


def slip_cost(key: str, word: str, speller: Speller) -> float:
    """The cost of typing `key` for a word that is one edit from it, beyond that of any typo."""
    weights = speller.weights
    at = Prefix.similarity(key, word)  # the first place where they differ
    if len(key) < len(word):
        cost = weights.dropped_vowel if word[at] in VOWELS else weights.dropped
    elif len(key) > len(word):
        cost = weights.added
    elif key[at + 1 :] != word[at + 1 :]:
        cost = weights.swapped
    else:
        distance = abs(_KEYS.get(key[at], 9j) - _KEYS.get(word[at], -9j))
        cost = weights.near_key if distance < 1.3 else weights.replaced
    if len(key) >= len(word) and VOWELS.isdisjoint(key):
        cost += weights.no_vowels
    cost += weights.first_letter * (at == 0) + weights.last_letter * (at == max(len(key), len(word)) - 1)
    return cost + weights.short_word * max(0, 5 - len(key))
