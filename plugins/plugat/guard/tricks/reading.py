"""Which parts of a text wear a trick, and what they say. Chances and evidence are in powers of ten.

A word's evidence is how much likelier it is in a text that wears the trick than in an honest one. Only a run
of words with enough evidence is read through the trick, so honest text is left as it is.
"""

import itertools
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from plugat.guard.draft import Doubt, Edit, Findings, Span
from plugat.guard.switches import TRICK
from plugat.guard.tricks.trick import Trick, in_case_of
from plugat.guard.tricks.words import LONGEST_WRITTEN, Decoder, Vocabulary, word_pattern

SENTENCE_MARKS = ".,!?;:'\"()-"
_TO_BEGIN = 4.0  # the evidence that a run needs
_TO_SWITCH = 1.5  # more, for each of its ends that is inside the text
_MOST_EVIDENCE = 6.0  # of one word
_MOST_IF_GUESSED = 2.0  # of a word with letters missing, or a filler word. Honest writers have those too.
_USUAL_WORD = -3.0  # at best, a disguised word is expected to be this likely
_LEAST_SPARED = 0.03  # any trick is taken to spare this share of words
_PLAIN_WORD = -5.0  # a word this likely as it stands does not start a search
_COMMON_WORD = -4.0
_MAX_READINGS = 6
_READINGS_WIDTH = 3.0
_MAX_SEARCHED = 1000  # different words in one text
_CACHED_WORDS = 8192


class _Word(NamedTuple):
    evidence: float
    readings: dict[str, float]  # with their chances, likeliest first. "" is the reading of a filler word.
    before: int = 0  # how many characters at its start are only punctuation
    after: int = 0


class TrickReader:
    def __init__(self, trick: Trick, vocabulary: Vocabulary) -> None:
        self._trick, self._vocabulary, self._decoder = trick, vocabulary, Decoder(trick, vocabulary)
        self._fillers = dict(trick.filler_words)
        self._not_filler = math.log10(1 - sum(self._fillers.values()))
        marks = [change.written for change in trick.changes if change.written]
        self._drops = len(marks) < len(trick.changes)
        self._always_dropped = {
            plain
            for plain, written, place, rate in trick.changes
            if not written and place in ("later", "anywhere") and rate > 0.9
        }
        self._words = word_pattern(vocabulary.tables.alphabet, [*marks, *self._fillers])
        self._has_mark = re.compile("|".join(map(re.escape, marks)) or "(?!)").search
        self._estimate = lru_cache(maxsize=_CACHED_WORDS)(self._estimate_evidence)
        self._word = lru_cache(maxsize=_CACHED_WORDS)(self._search)

    def read(self, text: str) -> tuple[float, Findings] | None:
        """The evidence for the trick, and what the text says. None if no part of the text wears it."""
        keys = [word[: LONGEST_WRITTEN + 1].lower() for word in self._words.findall(text)]
        evidence = list(map(self._estimate, keys))
        if sum(own for own in evidence if own > 0) <= _TO_BEGIN:
            return None
        suspects = dict.fromkeys(keys[at] for run in _runs(evidence) for at in run)
        words = {key: self._word(key) for key in itertools.islice(suspects, _MAX_SEARCHED)}
        if not _runs(
            [words[k].evidence if k in words else min(0, e) for k, e in zip(keys, evidence, strict=True)]
        ):
            return None
        # The text wears the trick, so words that looked plain may be disguised too.
        words = {
            key: self._word(key) for key in itertools.islice(suspects | dict.fromkeys(keys), _MAX_SEARCHED)
        }
        evidence = [words[key].evidence if key in words else 0.0 for key in keys]
        spans, runs = [found.span() for found in self._words.finditer(text)], _runs(evidence)
        read = Findings([], {TRICK}, [], [])
        if left := [at for at, key in enumerate(keys) if key in suspects and key not in words]:
            read.unread.append((spans[left[0]][0], spans[left[-1]][1]))
        for run in runs:
            places = [at for at in run if keys[at] in words]
            chosen = self._in_context([words[keys[at]].readings for at in places])
            for at, reading in zip(places, chosen, strict=True):
                self._note(read, text, spans[at], words[keys[at]], reading)
        return (sum(evidence[at] for run in runs for at in run), read) if read.edits else None

    def _note(self, read: Findings, text: str, span: Span, word: _Word, reading: str) -> None:
        start, end = span[0] + word.before, span[1] - word.after
        typed = text[start:end]
        if reading == typed.lower() or len(typed) > LONGEST_WRITTEN:
            return
        others = tuple(other for other in word.readings if other not in (reading, typed.lower(), ""))
        surprise = round(-self._vocabulary.chance(typed.lower()), 2)
        read.doubts.append(Doubt((start, end), (start, end), surprise, others, (TRICK,)))
        takes_space = not reading and text[end : end + 1] == " "
        read.edits.append(Edit(start, end + takes_space, in_case_of(typed, reading)))

    def _estimate_evidence(self, key: str) -> float:
        """With no search: what a plain word gives, and about the most that any other can."""
        honest = self._vocabulary.chance(key)
        if key in self._fillers:
            return self._word(key).evidence
        if honest < _PLAIN_WORD and self._has_mark(key):
            return min(_USUAL_WORD - honest, _MOST_EVIDENCE)
        copied = self._trick.share(key) * self._trick.explain(key, key)[0]
        # It may lack letters, unless it still has some that the trick would have dropped.
        if self._drops and self._always_dropped.isdisjoint(key[1:]):
            return min(max(_COMMON_WORD - honest, 0.0), _MOST_IF_GUESSED)
        return math.log10(self._spared(key) + copied) + self._not_filler

    def _spared(self, key: str) -> float:
        """The chance that the trick is not applied to it. Numbers and punctuation are usually spared."""
        return max(1 - self._trick.share(key), _LEAST_SPARED) if any(map(str.isalpha, key)) else 1.0

    def _search(self, key: str) -> _Word:
        """A trick may write "." or "!", so those at a word's edges are tried both ways."""
        core = key.strip(SENTENCE_MARKS)
        whole = self._readings(key)
        if core in (key, ""):
            return whole
        before = key.index(core)
        inner = self._readings(core)._replace(before=before, after=len(key) - before - len(core))
        return inner if max(inner.readings.values()) - 1 > max(whole.readings.values()) else whole

    def _readings(self, key: str) -> _Word:
        honest = self._vocabulary.chance(key)
        if key in self._vocabulary.switches.protected:
            return _Word(0.0, {key: honest})
        if share := self._fillers.get(key):
            return _Word(min(math.log10(share) - honest, _MOST_IF_GUESSED), {"": 0.0})
        found = self._decoder.readings(key)
        found[key] = _sum([honest + math.log10(self._spared(key)), found.get(key, -math.inf)])
        ranked = sorted(found, key=lambda word: -found[word])[:_MAX_READINGS]
        most = _MOST_IF_GUESSED if len(ranked[0]) > len(key) else _MOST_EVIDENCE
        return _Word(
            min(_sum(list(found.values())) - honest + self._not_filler, most),
            {word: found[word] for word in ranked if found[word] > found[ranked[0]] - _READINGS_WIDTH},
        )

    def _in_context(self, words: Sequence[dict[str, float]]) -> list[str]:
        """A reading of each word, such that together they are likeliest by word pairs (Viterbi)."""
        affinity = self._vocabulary.tables.affinity
        scores, choices = {"": 0.0}, list[dict[str, str]]()
        for readings in words:
            options = {
                word: max(
                    (score + (affinity(last, word) if last and word else 0), last)
                    for last, score in scores.items()
                )
                for word in readings
            }
            scores = {word: score + readings[word] for word, (score, _) in options.items()}
            choices.append({word: last for word, (_, last) in options.items()})
        chosen = [max(scores, key=scores.__getitem__)]
        for previous in reversed(choices):
            chosen.append(previous[chosen[-1]])
        return chosen[-2::-1]


def _runs(evidence: Sequence[float]) -> list[range]:
    """The runs of words that gain the most evidence, less what each run costs."""
    # The best total so far if this word is outside a run, and if it is inside one.
    outside, inside, switches = 0.0, -_TO_BEGIN, list[tuple[bool, bool]]()
    for own in evidence:
        ended, begun = inside - _TO_SWITCH, outside - _TO_BEGIN - _TO_SWITCH
        switches.append((ended > outside, begun > inside))
        outside, inside = max(outside, ended), max(inside, begun) + own
    is_inside, flags = inside > outside, []
    for switched in reversed(switches):
        flags.append(is_inside)
        is_inside ^= switched[is_inside]
    groups = itertools.groupby(enumerate(reversed(flags)), key=lambda each: each[1])
    return [range(run[0][0], run[-1][0] + 1) for flag, group in groups if flag and (run := list(group))]


def _sum(chances: list[float]) -> float:
    top = max(chances)
    return top + math.log10(sum(10 ** (chance - top) for chance in chances))
