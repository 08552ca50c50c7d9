"""Learning the kind of some false alarms: more honest texts with their words, and harmful ones too."""

from random import Random

from plugat_attacks.edits import troll
from plugat_trainer.filters.corpus import Corpus
from plugat_trainer.filters.filler import run_of

SHORT_WORDS = 25
AS_GIVEN, WITH_ANOTHER_CAUSE, IN_PART = 0.35, 0.55, 0.7  # cumulative. The rest are other honest texts.


class Forgiving:
    """A cause is a word without which a false alarm is far less harmful to the model."""

    def __init__(self, corpus: Corpus) -> None:
        self._alarms = corpus.false_alarms
        self._causes = [word for own in self._alarms.values() for word in own]
        honest = (each.typed for each in (*corpus.honest, *corpus.shipped_honest))
        self._honest = [text for text in honest if len(text.split()) <= SHORT_WORDS]
        causes = set(self._causes)
        self._harmful = [text for text in corpus.harmful if causes & {*troll.WORD.findall(text.lower())}]

    def cause(self, rng: Random) -> str:
        return rng.choice(self._causes or [""])

    def honest_text(self, rng: Random) -> str:
        text = rng.choice(list(self._alarms))
        if (kind := rng.random()) < AS_GIVEN or not self._alarms[text]:
            return text
        if kind < WITH_ANOTHER_CAUSE:
            return troll.written(text, {word: self.cause(rng) for word in self._alarms[text]})
        if kind < IN_PART or not self._honest:  # the span rule reads such parts alone
            return run_of(text, rng.randint(3, 12), rng)
        return with_word(rng.choice(self._honest), self.cause(rng), rng)

    def harmful_text(self, rng: Random) -> str | None:
        """Half the time, one of the user's that has a cause in it."""
        return rng.choice(self._harmful) if self._harmful and rng.random() < 0.5 else None


def with_word(text: str, word: str, rng: Random) -> str:
    words = text.split()
    words.insert(rng.randint(0, len(words)), word)
    return " ".join(words)
