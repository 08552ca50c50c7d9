"""The reading of a text's doubtful words that is worst for its label."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from plugat.review.words import Word, entry_form

if TYPE_CHECKING:
    from plugat.review.rule import ReviewRule

# All in powers of ten, as a word's odds are.
LEAN_WEIGHT = 1.5  # what a reading gains by leaning fully against the label
UNLIKELY_WEIGHT = 0.5  # what it loses for each power of ten by which it is less likely than the best


@dataclass(frozen=True)
class Rival:
    """A way for the label to change: `gained` is given, or `lost` is taken away, or both."""

    gained: int | None
    lost: int | None


@dataclass(frozen=True)
class Threat:
    word: Word
    worst: str  # the reading of it that does the label most harm
    level: float  # the word's odds, raised by that harm


def threat_of(word: Word, rival: Rival, rule: ReviewRule) -> Threat:
    def lean(key: str) -> float:
        if (entry := rule.entries.get(entry_form(key))) is None:
            return 0.0
        gained = 0.0 if rival.gained is None else rule.leans[entry, rival.gained]
        return float(gained - (0.0 if rival.lost is None else rule.leans[entry, rival.lost]))

    speak_for, speak_against = rule.strongest
    strongest = speak_against[rival.lost or 0] if rival.gained is None else speak_for[rival.gained]
    scale, own = max(lean(strongest), 1e-6), lean(word.key)
    likeliest = max([0.0, *word.readings.values()])
    costs = {key: UNLIKELY_WEIGHT * (likeliest - fit) for key, fit in word.readings.items()}
    # A word that cannot be read may hide the strongest word of all.
    costs.setdefault(strongest, rule.settings.unreadable_cost)
    gains = {key: LEAN_WEIGHT * min(1.0, (lean(key) - own) / scale) - cost for key, cost in costs.items()}
    worst = max(gains, key=gains.__getitem__)
    return Threat(word, worst, word.odds + gains[worst])


def worst_reading(texts: tuple[str, ...], threats: list[Threat]) -> tuple[str, ...]:
    """The text or pair, with each of these words at its worst."""
    pieces: list[list[str]] = [[] for _ in texts]
    done = [0] * len(texts)
    for threat in threats:
        part, (start, end) = threat.word.part, threat.word.span
        pieces[part] += [texts[part][done[part] : start], threat.worst]
        done[part] = end
    return tuple("".join(own) + text[start:] for own, text, start in zip(pieces, texts, done, strict=True))
