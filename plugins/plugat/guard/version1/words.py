"""Repairs to words in their context."""

import re
from collections.abc import Set
from dataclasses import dataclass, field
from itertools import accumulate, compress, count
from operator import add, not_

from plugat.guard.draft import Span
from plugat.guard.switches import Switches
from plugat.guard.tables import LONGEST_WORD, Tables
from plugat.guard.version1.cursor import Cursor, Restored
from plugat.guard.version1.lettering import first_choices, glyph, is_rare, read_letters
from plugat.guard.version1.plausibility import plausibility
from plugat.guard.version1.spacing import spaced_words
from plugat.guard.version1.spelling import Candidate, spell
from plugat.guard.version1.splits import SHORTHAND, split_word
from plugat.guard.version1.tokens import parts

# Costs, on the Zipf scale of the spelling module.
_ABROAD = 6.0  # of a repair among the words of another language
_NAME = 4.0  # of respelling what looks like a name
_NEVER = 20.0
_TEXTING = 1.5  # of a typo among "u" and "ur", where odd spellings are meant
_TRUST = 1.5  # what a disguise's cost falls by for each word nearby that wore it
_DISGUISES = frozenset({"styled", "homoglyph", "marks", "leetspeak", "repeats"})

# The odd words of a text, plus the characters of the distinct ones, beyond which searching takes too long.
_MOST_EFFORT = 6000
_REPEATS_PER_EFFORT = 10  # a word that was met before costs little
_SEGMENT = re.compile(r"(?s).{1,400}\S{0,100}")
_LIKELIER_APART = 6.5  # two whole words this much commoner, together, than their join stay apart: "is a"
_AMOUNT = re.compile("[$€£¥]?[0-9]+[$€£¥°+]?")
_ITALIC = re.compile("[\U0001d434-\U0001d467]")  # the style in which mathematics writes its variables
_SIGN = re.compile("[=<>+×\u2200-\u22ff]")
_CHUNK = re.compile(r"[^\s.,;:?\"'-]+")


def repair_words(text: str, tables: Tables, switches: Switches) -> tuple[str, set[str], list[Span]]:
    """The text with its words repaired, the repairs that it took, and the parts that were not searched."""
    odd = _odd_words(text, tables) if len(text) > _MOST_EFFORT else []
    if len(odd) + sum(map(len, set(odd))) <= _MOST_EFFORT:
        return *_search(text, tables, switches), []
    # Too much to search it all. The cheapest segments go first, so that a flood cannot shield the rest.
    segments = list(_SEGMENT.finditer(text))
    odd_words = [_odd_words(segment[0], tables) for segment in segments]
    efforts = [len(words) / _REPEATS_PER_EFFORT + sum(map(len, set(words))) for words in odd_words]
    order = sorted(range(len(segments)), key=efforts.__getitem__)
    spent = accumulate(efforts[at] for at in order)
    unread = {at for at, total in zip(order, spent, strict=True) if total > _MOST_EFFORT}
    results = [
        (_repair_hastily if at in unread else _search)(segment[0], tables, switches)
        for at, segment in enumerate(segments)
    ]
    made = {repair for _, repairs in results for repair in repairs}
    return "".join(part for part, _ in results), made, [segments[at].span() for at in sorted(unread)]


def _search(text: str, tables: Tables, switches: Switches) -> tuple[str, set[str]]:
    found = parts(text, tables)
    if not (stops := _stops(found, tables)):
        return text, set()
    cursor = Cursor(list(zip(found[::2], [*found[1::2], ""], strict=True)), stops, tables)
    sweep = _Sweep(cursor, tables, switches, cased=not text[:1].islower())
    sweep.run()
    return (cursor.text() if sweep.made else text), sweep.made


def _stops(found: list[str], tables: Tables) -> set[int]:
    """The words at which a repair could start. Most texts have none."""
    common, words = tables.common, list(map(str.lower, found[1::2]))
    pairs = list(map(add, words, words[1:]))
    joins = compress(count(), map(common.__contains__, pairs))
    zipf = tables.zipf
    stops = {at for at in joins if zipf(pairs[at]) + _LIKELIER_APART > zipf(words[at]) + zipf(words[at + 1])}
    stops.update(compress(count(), map(common.__contains__, map(add, pairs, words[2:]))))
    for at in compress(count(), map(not_, map(common.__contains__, words))):
        if tables.is_whole(word := words[at]):
            continue
        if len(word) == 1 or _AMOUNT.fullmatch(word) or spell(found[2 * at + 1], tables).candidates:
            stops.add(at)
        for start in range(max(0, at - 2), min(at + 1, len(pairs))):
            if tables.starts_word(pairs[start] + (word if start == at - 2 else "")):
                stops.add(start)
    return stops


def _odd_words(text: str, tables: Tables) -> list[str]:
    chunks = (chunk.strip("()!") or chunk for chunk in _CHUNK.findall(text.lower()))
    return [chunk for chunk in chunks if len(chunk) < 2 or not tables.is_whole(chunk)]


def _repair_hastily(text: str, tables: Tables, switches: Switches) -> tuple[str, set[str]]:
    """Only each character's first choice of letter, where that makes a common word."""
    found, made = parts(text, tables, drawings=False), set[str]()
    plain = {}
    for word in set(found[1::2]):
        letters = first_choices(word, tables)
        if (
            letters != word
            and len(word) > 3
            and letters.lower() in tables.common
            and re.search("[A-Za-z]", word)
        ):
            repairs = {g.repair for char in word if (g := glyph(char, tables))}
            is_meant = plausibility(word, tables) > 2 or switches.keeps(word)
            if repairs <= switches.repairs and not is_meant:
                plain[word] = letters
                made |= repairs
    found[1::2] = [plain.get(word, word) for word in found[1::2]]
    return "".join(found), made


@dataclass
class _Sweep:
    """One pass over a text. Each repair leaves fewer words or a plainer one, so the steps are linear."""

    cursor: Cursor
    tables: Tables
    switches: Switches
    cased: bool  # the writer uses capitals, so they tell names apart
    made: set[str] = field(default_factory=set)

    def run(self) -> None:
        cursor, tables = self.cursor, self.tables
        while cursor.find_word():
            word, second, third = [word.lower() for _, word in cursor.ahead[:-4:-1]]
            if not (
                (len(word) == 1 == len(second) and self._join_letters())
                or (self._may_join(word, second, third) and self._join_pieces())
                or (not tables.is_whole(word) and self._respell())
            ):
                cursor.step()

    def _may_join(self, word: str, second: str, third: str) -> bool:
        tables, pair = self.tables, word + second
        if not second or not tables.starts_word(pair):
            return False
        if pair in tables.common or pair + third in tables.common:
            return True
        return not all(map(tables.is_whole, filter(None, (word, second, third))))

    def _put(self, count: int, words: list[str], repairs: Set[str]) -> bool:
        """Replace the next `count` words, if those repairs are switched on."""
        if not repairs <= self.switches.repairs:
            return False
        self.cursor.replace(count, words, repairs)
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
        cursor, word = self.cursor, self.cursor.word(0)
        spelling = spell(word, self.tables)
        gain, best = 0.0, None
        for candidate in spelling.candidates:
            if candidate.repairs <= self.switches.repairs and candidate.score > spelling.score - 4:
                trust = _TRUST * cursor.evidence(candidate.repairs & _DISGUISES)
                score = candidate.score + cursor.fit([candidate.text], 1) + trust - self._doubt(candidate)
                if score - spelling.score > gain:
                    gain, best = score - spelling.score, candidate
        if best is None:
            return self._read_number(word)
        # A spelling that is unlikely in English may be ordinary abroad, so there it counts for less.
        if (gain + min(0, spelling.score + 1) <= _ABROAD and cursor.is_abroad(1)) or self.switches.keeps(
            word
        ):
            return False
        return self._put(1, [best.text], best.repairs)

    def _doubt(self, candidate: Candidate) -> float:
        """What it costs that the current word's surroundings give another reason for its spelling."""
        cursor = self.cursor
        word, before, after = cursor.word(0), cursor.gap(0)[-3:], cursor.gap(1)[:3]
        if "styled" in candidate.repairs and "字" in self.tables.shape(before[-1:] + after[:1]):
            return _NEVER  # full-width letters are at home in CJK
        if len(candidate.text) == 1:
            return self._doubt_of_letter(candidate)
        if candidate.needs_place:
            return -1.0 if cursor.calls_for(candidate.text) and not isinstance(word, Restored) else _NEVER
        if "leetspeak" in candidate.repairs:
            return _NEVER if self._in_number() else 0.0
        if not candidate.repairs & {"typo", "repeats", "reversed", "marks"}:
            return 0.0
        if before in ("_", "(", "[") or after.startswith(("_", "(", "…")):  # part of code, or cut short
            return _NAME
        if word.isupper():  # an acronym, unless the writer is shouting
            return 1.0 if len(word) > 5 or cursor.word(-1).isupper() else _NAME
        if not word[0].isupper():
            return _TEXTING * ("typo" in candidate.repairs and not SHORTHAND.isdisjoint(cursor.around(1)))
        if not self.cased and word[0].lower() != candidate.text[0].lower():  # the capital is itself the slip
            return 0.0
        opens_sentence = not cursor.behind or re.search('[.!?:"\n]', before)
        name = _NAME * (0.25 if not self.cased else 0.5 if opens_sentence else 1.0)
        return name if "typo" in candidate.repairs else 0.7 * name

    def _doubt_of_letter(self, candidate: Candidate) -> float:
        """A lone character is notation, unless it passes for "a", "I" or the end of "it's"."""
        cursor, word, letter = self.cursor, self.cursor.word(0), candidate.text
        if cursor.gap(0).endswith("'") and letter.lower() in "sdm" and not word.isdigit():
            return -3.0
        if letter not in "aAiI":
            return _NEVER
        evidence = cursor.evidence(candidate.repairs & _DISGUISES)
        if "repeats" in candidate.repairs:  # "aaaa" is a cry, unless it stands where an article would
            return -1.0 if word.islower() and (evidence or cursor.allows(letter)) else _NEVER
        if "styled" in candidate.repairs and self.tables.shape(word) == "Ａ":
            # A variable or a list's marker, unless it stands where the word would.
            is_placed = cursor.calls_for(letter) if _ITALIC.match(word) else cursor.allows(letter)
            has_kin = "Ａ" in map(self.tables.shape, cursor.around(1))
            is_notation = has_kin or cursor.word(1).istitle() or _SIGN.search(cursor.gap(0) + cursor.gap(1))
            return -3.0 if is_placed and not is_notation else _NEVER
        if word == "@" and cursor.fit(["at"], 1) > cursor.fit(["a"], 1) - 0.5:
            return _NEVER * (evidence < 2)
        is_twin = word == "/\\" or (is_rare(word[0]) and not "Α" <= word <= "ω" and cursor.allows(letter))
        return 0.0 if is_twin or evidence > 1 or cursor.calls_for(letter) else _NEVER

    def _in_number(self) -> bool:
        cursor, word = self.cursor, self.cursor.word(0)
        before = cursor.word(-1)[-1:] + cursor.gap(0)[-3:] + word[0]
        after = word[-1] + cursor.gap(1)[:3] + cursor.word(1)[:1]
        return after[1:2] == "%" or any(
            re.fullmatch("[0-9](?:[.,:][0-9]|/.)", edge) for edge in (before, after)
        )

    def _read_number(self, number: str) -> bool:
        """A number is taken for a word only amid leetspeak."""
        cursor = self.cursor
        if len(number) > LONGEST_WORD or not _AMOUNT.fullmatch(number):
            return False
        if (
            not (evidence := cursor.evidence({"leetspeak"}))
            or self._in_number()
            or self.switches.keeps(number)
        ):
            return False
        spelt = sorted(word for word, cut in read_letters(number, self.tables).words if not cut)
        best = max(spelt, key=self.tables.zipf, default="")
        if best == "s" and cursor.gap(0).endswith("'"):
            return self._put(1, [best], {"leetspeak"})
        is_likely = cursor.calls_for(best) or (evidence > 1 and cursor.fit([best], 1) > -0.5)
        return best in self.tables.common and is_likely and self._put(1, [best], {"leetspeak"})
