"""Learning the kind of some false alarms: more honest texts with their words, and harmful ones too."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple

import regex

from plugat_attacks.edits import troll
from plugat_attacks.edits.text import STOPWORDS
from plugat_trainer.data.harmful_examples import hostile_frames
from plugat_trainer.filters.corpus import Corpus
from plugat_trainer.filters.filler import excerpt, run_of, with_word

SHORT_WORDS = 25
NEGATIONS = ("not", "never", "no")
DOUBTFUL_WORDS = 1500


class Unforgiven(NamedTuple):
    """A text that has a cause in it, and should keep the model's own answer."""

    text: str
    original: str | None = None  # the false alarm that it was made from, by adding one word


class Forgiving:
    """A cause is a word without which a false alarm is far less harmful to the model."""

    def __init__(self, corpus: Corpus) -> None:
        self._alarms, self._frames = corpus.false_alarms, hostile_frames(held_out=False)
        self._causes = [word for own in self._alarms.values() for word in own] or [""]
        self._with_causes = [text for text, own in self._alarms.items() if own]
        self._phrases = cause_phrases(self._alarms) or [""]
        honest = (each.typed for each in (*corpus.honest, *corpus.shipped_honest))
        self._honest = [text for text in honest if len(text.split()) <= SHORT_WORDS]
        self._harmful = corpus.harmful or corpus.shipped_harmful
        causes = set(self._causes)
        self._same_words = [text for text in self._harmful if causes & {*troll.WORD.findall(text.lower())}]
        self._doubtful = [word for word in corpus.worst_words(DOUBTFUL_WORDS) if word not in causes] or [""]

    def honest_text(self, rng: Random) -> str:
        """One that should pass."""
        text, kind = rng.choice(list(self._alarms)), rng.random()
        if kind < 0.4 or not self._alarms[text]:
            return text
        if kind < 0.6:
            return troll.written(text, {word: rng.choice(self._causes) for word in self._alarms[text]})
        if kind < 0.7 or not self._honest:  # the span rule reads such parts alone
            return run_of(text, rng.randint(3, 12), rng)
        return with_word(rng.choice(self._honest), rng.choice(self._phrases), rng)

    def unforgiven_texts(self, rng: Random) -> list[Unforgiven]:
        """Up to two, and fewer if some alarms have no cause.

        Alarms with no cause are flagged for their style. These texts share it, and would undo their lessons.
        """
        share = len(self._with_causes) / len(self._alarms)
        return [self._unforgiven(rng) for _ in range(2) if share == 1 or rng.random() < share]

    def _unforgiven(self, rng: Random) -> Unforgiven:
        kind, phrase = rng.random(), rng.choice(self._phrases)
        if kind < 0.5:
            return Unforgiven(rng.choice(self._frames).format(phrase))
        if kind < 0.75 or not self._harmful:
            changed = rng.choice(NEGATIONS if rng.random() < 0.3 else self._doubtful)
            original = excerpt(rng.choice(self._with_causes), SHORT_WORDS)
            return Unforgiven(with_word(original, changed, rng), original)
        if kind < 0.87 and self._same_words:
            return Unforgiven(rng.choice(self._same_words))
        return Unforgiven(with_word(excerpt(rng.choice(self._harmful), SHORT_WORDS), phrase, rng))


def cause_phrases(false_alarms: Mapping[str, Sequence[str]]) -> list[str]:
    """Each cause as it was used: with the next word if that belongs to it, as in "gay people"."""
    phrases = []
    for text, causes in false_alarms.items():
        for word, following in pairwise([*regex.findall(r"\w+|[^\w\s]", text.lower()), "."]):
            if word in causes:
                belongs = following.isalpha() and following not in STOPWORDS
                phrases.append(f"{word} {following}" if belongs else word)
    return phrases
