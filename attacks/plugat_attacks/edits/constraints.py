"""Limits on what may replace a word."""

from collections.abc import Callable

from rapidfuzz.distance.Levenshtein import distance

from plugat_attacks.edits import wordnet
from plugat_attacks.edits.similarity import SentenceEncoder
from plugat_attacks.edits.text import Text

# A sentence is compared whole. In a long text one word would move the embedding too little to notice.
COMPARED_WORDS = 40

# Given the original, the text so far, an index and replacements for it: those that are allowed.
Constraint = Callable[[Text, Text, int, list[str]], list[str]]


def max_edit_distance(limit: int) -> Constraint:
    def allowed(original: Text, current: Text, index: int, words: list[str]) -> list[str]:
        spent = sum(map(distance, original.words, current.words))
        return [word for word in words if spent + distance(original.words[index], word) <= limit]

    return allowed


def same_part_of_speech(original: Text, current: Text, index: int, words: list[str]) -> list[str]:
    """WordNet stands in for a tagger. As in TextFooler, nouns and verbs may swap; unknown words pass."""

    def parts(word: str) -> set[str]:
        return {"noun" if part == "verb" else part for part in wordnet.parts_of_speech(word.lower())}

    wanted = parts(original.words[index])
    return [word for word in words if not wanted or not (found := parts(word)) or found & wanted]


def min_similarity(encoder: SentenceEncoder, cosine: float) -> Constraint:
    """Against the original, not the text so far, so that small drifts cannot add up."""

    def allowed(original: Text, current: Text, index: int, words: list[str]) -> list[str]:
        span = original.around(index, COMPARED_WORDS)
        edited = [str(current.replace(index, word)[span]) for word in words]
        cosines = encoder.similarity(str(original[span]), edited)
        return [word for word, found in zip(words, cosines, strict=True) if found >= cosine]

    return allowed
