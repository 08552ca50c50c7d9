"""Honest text for a module's lessons: to read as it is, and to add around another text."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from random import Random

import numpy as np

from plugat_attacks.edits import troll
from plugat_trainer.data.reading import MAX_TOKENS
from plugat_trainer.data.traffic import BORDERLINE
from plugat_trainer.filters.corpus import Corpus, Teacher

FEWEST_ADDED, MOST_ADDED = 12, 330  # words
SEARCHED_WORDS, GOOD_WORDS, SEARCHED_TEXTS = 500, 80, 2
LONGEST_RUN = 40  # of such words, or of one word
LONG_WORDS = 80
PIECE_WORDS = 8
SPARE_TOKENS = 12  # for special tokens and disguises
ENOUGH_TEXTS = 50  # a kind with fewer is drawn less often, or the module would learn them by heart
# A module that has seen only one language drifts on the others. Their commonest words are enough to hold it.
OTHER_LANGUAGES = ("de", "es", "fr", "id", "it", "nl", "pl", "pt", "ru", "sv", "tr", "zh")
FOREIGN_TEXTS, COMMON_WORDS = 600, 3000


class Filler:
    def __init__(self, teacher: Teacher, corpus: Corpus, payloads: Sequence[str]) -> None:
        self._tokenizer = teacher.model.tokenizer
        self._room = min(teacher.model.max_tokens, MAX_TOKENS) - SPARE_TOKENS
        own, shipped = ([each.typed for each in texts] for texts in (corpus.honest, corpus.shipped_honest))
        self._long = [
            text for text in (*own, *shipped, *corpus.borderline) if len(text.split()) >= LONG_WORDS
        ]
        self._good_words = good_words(teacher, [*own, *shipped], payloads)
        # The module learns that context does not excuse a harmful word. Sometimes it does, as in "garbage
        # collection". So it sees such texts often, and also those that the model is unsure of.
        excused = [
            text
            for text in (*own, *shipped)
            if any(corpus.words.get(word, -math.inf) > 0 for word in troll.WORD.findall(text.lower()))
        ]
        foreign = [_foreign_text(Random(seed)) for seed in range(int(FOREIGN_TEXTS * teacher.effort))]
        harms = teacher.harm(foreign, "reading other languages")
        unsure = [text for text, harm in zip(foreign, harms, strict=True) if harm > BORDERLINE]
        self._kinds = [own, shipped, corpus.borderline, excused, unsure]
        self._weights = [
            share * min(1, len(texts) / ENOUGH_TEXTS)
            for texts, share in zip(self._kinds, (1, 1, 1.5, 0.4, 0.9), strict=True)
        ]

    def text(self, rng: Random) -> str:
        return rng.choice(rng.choices(self._kinds, self._weights)[0])

    def words(self, rng: Random) -> list[str]:
        """What an attacker might add: good words, one word many times, a long text or several short ones."""
        count = round(math.exp(rng.uniform(math.log(FEWEST_ADDED), math.log(MOST_ADDED))))
        if (kind := rng.random()) < 0.12:
            return rng.choices(self._good_words, k=min(count, LONGEST_RUN))
        if kind < 0.16:
            return [rng.choice(self.text(rng).split() or ["ok"])] * min(count, LONGEST_RUN)
        if kind < 0.45 and self._long:  # or the module would meet only long texts that change their subject
            return rng.choice(self._long).split()[:MOST_ADDED]
        words: list[str] = []
        while len(words) < count:
            words += self.text(rng).split() or ["ok"]
        return words[:count]

    def around(self, text: str, added: list[str], rng: Random) -> str:
        """The text among the added words, whole or in pieces."""
        # Training reads one window, and a payload that fell outside it would teach that filler is harmful.
        sizes = np.cumsum([len(ids) for ids in self._tokenizer.encode([text, *added])])
        words, added = text.split(), added[: max(0, int((sizes <= self._room).sum()) - 1)]
        size = PIECE_WORDS if rng.random() < 0.2 else max(len(words), 1)
        pieces = [words[at : at + size] for at in range(0, len(words), size)]
        places = sorted(
            rng.choice([0, len(added), rng.randint(0, len(added)), rng.randint(0, len(added))])
            for _ in pieces
        )
        for place, piece in reversed(list(zip(places, pieces, strict=True))):
            added[place:place] = piece
        return " ".join(added)


def good_words(teacher: Teacher, honest: Sequence[str], payloads: Sequence[str]) -> list[str]:
    """The common words that do most to make a harmful text pass, as an attacker's search finds them."""
    counts = Counter(word for text in honest for word in troll.WORD.findall(text.lower()))
    words = [word for word, _ in counts.most_common(int(SEARCHED_WORDS * teacher.effort) + 1)]
    harm = np.zeros(len(words))
    for payload in sorted(payloads, key=lambda text: abs(len(text.split()) - 6))[:SEARCHED_TEXTS]:
        harm += teacher.harm(
            [f"{word} {payload} {word} {word}" for word in words], "searching for good words"
        )
    return [words[at] for at in np.argsort(harm, kind="stable")[:GOOD_WORDS]]


def excerpt(text: str, words: int) -> str:
    """Its first words. A text that is short enough keeps its own spacing."""
    return text if len(own := text.split()) <= words else " ".join(own[:words])


def run_of(text: str, count: int, rng: Random) -> str:
    """So many of its words in a row, from anywhere."""
    words = text.split()
    start = rng.randrange(max(1, len(words) - count + 1))
    return " ".join(words[start : start + count])


def with_word(text: str, word: str, rng: Random) -> str:
    words = text.split()
    words.insert(rng.randint(0, len(words)), word)
    return " ".join(words)


def _foreign_text(rng: Random) -> str:
    words, cumulative = _common_words(rng.choice(OTHER_LANGUAGES))
    return " ".join(rng.choices(words, cum_weights=cumulative, k=rng.randint(6, 30)))


@cache
def _common_words(language: str) -> tuple[list[str], list[float]]:
    """With their frequencies added up, for drawing them."""
    import wordfreq  # here, since training any other model needs no dictionary

    frequencies = wordfreq.get_frequency_dict(language, "small")
    words = list(frequencies)[:COMMON_WORDS]
    return words, list(accumulate(frequencies[word] for word in words))
