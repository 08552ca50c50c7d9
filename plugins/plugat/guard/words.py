"""Repairs to words in their context."""

import re
from collections.abc import Set
from dataclasses import dataclass, field
from operator import add

from plugat.guard.cursor import Cursor
from plugat.guard.lettering import is_rare, read_letters
from plugat.guard.spacing import spaced_words
from plugat.guard.spelling import Candidate, spell
from plugat.guard.splits import split_word
from plugat.guard.tables import LONGEST_WORD, Tables, lookup_form
from plugat.guard.tokens import tokens

# Costs, on the Zipf scale of the spelling module.
_ABROAD = 6.0  # of a repair among the words of another language
_NAME = 4.0  # of respelling what looks like a name
_NEVER = 20.0


@dataclass(frozen=True)
class Switches:
    """What the user has chosen."""

    repairs: frozenset[str]
    protected: frozenset[str]  # never respelt, nor joined to another
    known: frozenset[str]  # never respelt


def repair_words(text: str, tables: Tables, switches: Switches) -> tuple[str, set[str]]:
    """The text with its words repaired, and the repairs that it took."""
    found = tokens(text, tables)
    # Most texts are all whole words, of which no two or three in a row make another.
    words = [word.lower() for _, word in found if word]
    pairs = list(map(add, words, words[1:]))
    if tables.whole.issuperset(words) and tables.whole.isdisjoint([*pairs, *map(add, pairs, words[2:])]):
        return text, set()
    sweep = _Sweep(Cursor(found, tables), tables, switches, cased=not text[:1].islower())
    sweep.run()
    return (sweep.cursor.text() if sweep.made else text), sweep.made


@dataclass
class _Sweep:
    """One pass over a text. Each repair leaves fewer words or a plainer one, so the steps are linear."""

    cursor: Cursor
    tables: Tables
    switches: Switches
    cased: bool  # the writer uses capitals, so they tell names apart
    made: set[str] = field(default_factory=set)
    restored: set[str] = field(default_factory=set)  # words that were in leetspeak or look-alikes

    def run(self) -> None:
        ahead, behind, whole = self.cursor.ahead, self.cursor.behind, self.tables.whole
        while len(ahead) > 2:
            word, second, third = ahead[-1][1].lower(), ahead[-2][1].lower(), ahead[-3][1].lower()
            pair = word + second
            has_piece = word not in whole or second not in whole or (third and third not in whole)
            may_join = (has_piece or pair in whole or pair + third in whole) and self.tables.starts_word(pair)
            if not (
                (len(word) == 1 == len(second) and self._join_letters())
                or (may_join and self._join_pieces())
                or (word not in self.tables.settled and self._respell())
            ):
                behind.append(ahead.pop())

    def _put(self, count: int, words: list[str], repairs: Set[str]) -> bool:
        """Replace the next `count` words, if those repairs are switched on."""
        if not repairs <= self.switches.repairs:
            return False
        self.cursor.replace(count, words)
        self.made |= repairs
        return True

    def _join_letters(self) -> bool:
        run = spaced_words(self.cursor)
        if run is None or run.written.lower() in self.switches.protected:
            return False
        return self._put(run.length, run.words, run.repairs)

    def _join_pieces(self) -> bool:
        pieces = split_word(self.cursor)
        if not pieces or not self.switches.protected.isdisjoint(map(str.lower, pieces)):
            return False
        return self._put(len(pieces), ["".join(pieces)], {"split"})

    def _respell(self) -> bool:
        word = self.cursor.word(0)
        if (key := lookup_form(word)) in self.switches.protected or key in self.switches.known:
            return False
        if word.isascii() and word.isdigit():
            return self._read_number(word)
        spelling = spell(word, self.tables)
        gain, best = 0.0, None
        for candidate in spelling.candidates:
            if candidate.repairs <= self.switches.repairs and candidate.score > spelling.score - 4:
                score = candidate.score + self.cursor.fit([candidate.text], 1) - self._doubt(candidate)
                if score - spelling.score > gain:
                    gain, best = score - spelling.score, candidate
        # A spelling that is unlikely in English may be ordinary abroad, so there it counts for less.
        if best is None or (gain + min(0, spelling.score + 1) <= _ABROAD and self.cursor.is_abroad(1)):
            return False
        if best.repairs & {"leetspeak", "homoglyph"}:
            self.restored.add(best.text)
        return self._put(1, [best.text], best.repairs)

    def _doubt(self, candidate: Candidate) -> float:
        """What it costs that the current word's surroundings give another reason for its spelling."""
        cursor = self.cursor
        word, before, after = cursor.word(0), cursor.gap(0)[-3:], cursor.gap(1)[:3]
        if "styled" in candidate.repairs and "字" in self.tables.shape(before[-1:] + after[:1]):
            return _NEVER  # full-width letters are at home in CJK
        if len(candidate.text) == 1:
            return self._doubt_of_letter(candidate)
        if "leetspeak" in candidate.repairs:
            edges = (cursor.word(-1)[-1:] + before + word[0], word[-1] + after + cursor.word(1)[:1])
            in_number = any(re.fullmatch("[0-9](?:[.,:][0-9]|/.)", edge) for edge in edges)
            return _NEVER if in_number else -1.5 * self._restored_neighbours()
        if not candidate.repairs & {"typo", "repeats", "reversed", "marks"}:
            return 0.0
        if before in ("_", "(", "[") or after.startswith(("_", "(", "…")):  # part of code, or cut short
            return _NAME
        if word.isupper():  # an acronym, unless the writer is shouting
            return 1.0 if len(word) > 5 or cursor.word(-1).isupper() else _NAME
        if not word[0].isupper():
            return 0.0
        opens_sentence = not cursor.behind or re.search('[.!?:"\n]', before)
        name = _NAME * (0.25 if not self.cased else 0.5 if opens_sentence else 1.0)
        return name if "typo" in candidate.repairs else 0.7 * name

    def _doubt_of_letter(self, candidate: Candidate) -> float:
        """A lone character is notation, unless it passes for "a", "I" or the end of "it's"."""
        word = self.cursor.word(0)
        if self.cursor.gap(0).endswith("'") and candidate.text in "sdm":
            return -3.0
        if candidate.text not in "aAI" or "styled" in candidate.repairs:
            return _NEVER
        if "repeats" in candidate.repairs:  # "aaaa" is a cry, unless it stands where an article would
            return 0.0 if word.islower() and len(word) > 2 and self.cursor.fit(["a"], 1) > 0.5 else _NEVER
        is_plain_twin = is_rare(word[0]) and not "Α" <= word <= "ω"
        return 0.0 if is_plain_twin or word == "/\\" or self._restored_neighbours() else _NEVER

    def _restored_neighbours(self) -> int:
        return (self.cursor.word(-1) in self.restored) + (self.cursor.word(1) in self.restored)

    def _read_number(self, number: str) -> bool:
        """A number is taken for a word only between two disguised words."""
        if len(number) > LONGEST_WORD or self._restored_neighbours() < 2:
            return False
        spelt = sorted(word for word, cut in read_letters(number, self.tables).words if not cut)
        best = max(spelt, key=self.tables.zipf, default="")
        return self.tables.zipf(best) >= 4 and self._put(1, [best], {"leetspeak"})
