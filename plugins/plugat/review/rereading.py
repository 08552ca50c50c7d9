"""The reading of a text's doubtful words that is worst for its label."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from plugat.guard.words.speller import Speller
from plugat.review.lookalikes import lookalikes
from plugat.review.words import Word, entry_form

if TYPE_CHECKING:
    from plugat.review.rule import ReviewRule

# All in powers of ten, as a word's odds are.
LEAN_WEIGHT = 1.5  # what a reading gains by leaning fully against the label
UNLIKELY_WEIGHT = 0.5  # what it loses for each power of ten by which it is less likely than the best
UNLIKE_WEIGHT = 1.5  # what a look-alike would lose if it had no letter in common with the word
COMPANY = 0.7  # once one word is read again, so are those whose threat is this close to the bar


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


def threat_of(word: Word, rival: Rival, rule: ReviewRule, speller: Speller) -> Threat:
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
    if rule.settings.watched_weight and rival.gained is not None and word.is_unknown:
        for key, likeness in lookalikes(rule, word.key, rival.gained, speller).items():
            costs[key] = min(costs.get(key, math.inf), UNLIKE_WEIGHT * (1 - likeness))
    costs.setdefault(strongest, rule.settings.unreadable_cost)
    gains = {key: LEAN_WEIGHT * min(1.0, (lean(key) - own) / scale) - cost for key, cost in costs.items()}
    worst = max(gains, key=gains.__getitem__)
    return Threat(word, worst, word.odds + gains[worst])


def rereadings(texts: tuple[str, ...], threats: list[Threat], *, reread_from: float) -> list[tuple[str, ...]]:
    """The texts with each threatening word at its worst, and with each at its likeliest, if there is one.

    The likeliest is there for words that have no lean of their own, such as a broken "not".
    """
    if not any(threat.level >= reread_from for threat in threats):
        return []
    chosen = [threat for threat in threats if threat.level >= reread_from - COMPANY]
    worst = {threat.word.place: threat.worst for threat in chosen}
    likeliest = {
        word.place: max(word.readings, key=word.readings.__getitem__)
        for word in (threat.word for threat in chosen)
        if max(word.readings.values(), default=0.0) > 0
    }
    words = [threat.word for threat in chosen]
    found = (_replaced(texts, words, readings) for readings in (worst, likeliest))
    return [each for each in dict.fromkeys(found) if each != texts]


def _replaced(texts: tuple[str, ...], words: list[Word], readings: dict[int, str]) -> tuple[str, ...]:
    pieces: list[list[str]] = [[] for _ in texts]
    done = [0] * len(texts)
    for word in words:
        if word.place in readings:
            pieces[word.part] += [texts[word.part][done[word.part] : word.span[0]], readings[word.place]]
            done[word.part] = word.span[1]
    return tuple("".join(own) + text[start:] for own, text, start in zip(pieces, texts, done, strict=True))
