"""Repairs to words in their context: which reading to take, and which pieces belong together."""

import re
from collections.abc import Set
from dataclasses import dataclass, field

from plugat.guard.lettering import read_letters
from plugat.guard.spacing import read_run
from plugat.guard.spelling import LONGEST_WORD, Reading, lookup_form, spell
from plugat.guard.tables import ZIPF_ONE, Tables
from plugat.guard.tokens import Token, tokens

_REACH = 4  # words on either side that can sway a decision
_MOST_PIECES = 8

# Costs, on the Zipf scale of the spelling module.
_ABROAD = 6.0  # of a repair among the words of another language
_NAME = 4.0  # of respelling what may be a name
_SPLIT = 3.0  # of supposing that a word was cut in two
_CONTEXT = 0.7  # the weight of the neighbours' affinity


@dataclass(frozen=True)
class Switches:
    """What the user has chosen."""

    repairs: frozenset[str]
    protected: frozenset[str]  # never respelt, nor joined to another
    known: frozenset[str]  # never respelt


def repair_words(text: str, tables: Tables, switches: Switches) -> tuple[str, set[str]]:
    """The text with its words repaired, and the repairs that it took."""
    sweep = _Sweep(tables, switches, ahead=tokens(text, tables)[::-1], cased=not text[:1].islower())
    sweep.run()
    return ("".join(map("".join, sweep.behind)) if sweep.made else text), sweep.made


@dataclass
class _Sweep:
    """One pass from left to right, with the current word on top of `ahead`.

    A repair changes its neighbours' context, so the pass then steps back over them. Each repair leaves fewer
    words or a plainer one, so the steps are linear in number.
    """

    tables: Tables
    switches: Switches
    ahead: list[Token]
    cased: bool  # the writer uses capitals, so they tell names apart
    behind: list[Token] = field(default_factory=list)
    made: set[str] = field(default_factory=set)
    leet: set[str] = field(default_factory=set)  # words that were restored from leetspeak

    def run(self) -> None:
        ahead, behind, settled, whole = self.ahead, self.behind, self.tables.settled, self.tables.whole
        while len(ahead) > 1:  # the last token has no word
            word, following = ahead[-1][1].lower(), ahead[-2][1].lower()
            may_be_piece = word not in whole or following not in whole or word + following in settled
            if (
                (len(word) == 1 == len(following) and self._join_letters())
                or (
                    may_be_piece
                    and following
                    and self.tables.starts_word(word + following)
                    and self._join_pieces()
                )
                or (word not in settled and self._respell())
            ):
                for _ in range(min(_REACH, len(behind))):
                    ahead.append(behind.pop())
            else:
                behind.append(ahead.pop())
        behind += ahead

    def _word(self, offset: int) -> str:
        """The word so many places from the current one, or "" past either end."""
        side, index = (self.behind, offset) if offset < 0 else (self.ahead, -1 - offset)
        return side[index][1] if -index <= len(side) else ""

    def _gap(self, offset: int) -> str:
        """What comes before a word ahead."""
        return self.ahead[-1 - offset][0]

    def _put(self, count: int, words: list[str], repairs: Set[str]) -> bool:
        """Replace the next `count` words, if those repairs are switched on."""
        if not repairs <= self.switches.repairs:
            return False
        self.ahead[-count:] = reversed([(self._gap(0), words[0]), *((" ", word) for word in words[1:])])
        self.made |= repairs
        return True

    def _is_abroad(self, count: int) -> bool:
        """Whether the words around the next `count` are mostly not English."""
        around = map(self._word, (*range(-_REACH, 0), *range(count, count + _REACH)))
        return sum(spell(word, self.tables).english for word in around if word) < 0

    def _fit(self, first: str, last: str, count: int) -> float:
        """How well words that begin and end so would suit the place of the next `count`."""
        affinity = self.tables.affinity
        before = affinity(self._word(-1).lower(), first.lower()) if self._gap(0) == " " else 0.0
        after = affinity(last.lower(), self._word(count).lower()) if self._gap(count) == " " else 0.0
        return _CONTEXT * (before + after)

    def _respell(self) -> bool:
        word = self._word(0)
        if (key := lookup_form(word)) in self.switches.protected or key in self.switches.known:
            return False
        if word.isascii() and word.isdigit():
            return self._read_number(word)
        spelling = spell(word, self.tables)
        gains = [
            (reading.score + self._in_context(reading) - spelling.score, reading)
            for reading in spelling.readings
            if reading.repairs <= self.switches.repairs and reading.score > spelling.score - 4
        ]
        gain, best = max(gains, key=lambda pair: pair[0], default=(0.0, None))
        if best is None or gain <= 0 or (gain <= _ABROAD and self._is_abroad(1)):
            return False
        if "leetspeak" in best.repairs:
            self.leet.add(best.text)
        return self._put(1, [best.text], best.repairs)

    def _in_context(self, reading: Reading) -> float:
        """What the current word's surroundings add to a reading's score."""
        word, before, after = self._word(0), self._gap(0)[-3:], self._gap(1)[:3]
        score = self._fit(reading.text, reading.text, 1)
        if "leetspeak" in reading.repairs:
            left, right = self._word(-1)[-1:] + before + word[0], word[-1] + after + self._word(1)[:1]
            in_number = any(re.fullmatch("[0-9][.,:/][0-9]", edge) for edge in (left, right))
            return score + 1.5 * self._leet_neighbours() - _ABROAD * in_number
        if not reading.repairs & {"typo", "repeats", "reversed", "marks"}:
            return score
        if before.endswith("_") or after.startswith(("_", "(", "…")):  # an identifier, or cut short
            return score - _NAME
        if word.isupper():  # an acronym, unless the writer is shouting
            return score - (1.0 if len(word) > 5 or self._word(-1).isupper() else _NAME)
        if word[0].isupper():
            telling = self.cased and self.behind and not re.search('[.!?:"\n]', before)
            return score - (_NAME if telling else _NAME / 2) * (1.0 if "typo" in reading.repairs else 0.7)
        return score

    def _leet_neighbours(self) -> int:
        return (self._word(-1) in self.leet) + (self._word(1) in self.leet)

    def _read_number(self, number: str) -> bool:
        """A number is taken for a word only between two words of leetspeak."""
        if len(number) > LONGEST_WORD or self._leet_neighbours() < 2:
            return False
        words = [word for word, cut in read_letters(number, self.tables).words if not cut]
        best = max(words, key=self.tables.zipf, default="")
        return (
            self.tables.zipf(best) >= 4
            and best in self.tables.settled
            and self._put(1, [best], {"leetspeak"})
        )

    def _join_letters(self) -> bool:
        """Mend "h o r r i b l e" or "f.r.e.e"."""
        gap, count = self._gap(1), 2
        if len(gap) > 3 or (self._gap(0) == gap and len(self._word(-1)) == 1):  # only from a run's start
            return False
        while len(self._word(count)) == 1 and self._gap(count) == gap:
            count += 1
        run = "".join(map(self._word, range(count)))
        found = read_run(run, gap=gap, after=self._gap(count), tables=self.tables)
        if not found or gap.join(run).lower() in self.switches.protected:
            return False
        return not (count < 6 and self._is_abroad(count)) and self._put(count, *found)

    def _join_pieces(self) -> bool:
        """Mend "ter rible" or "ter.ri.ble"."""
        gain, count, joined = self._best_join(0)
        # A piece between two others goes with the one that it suits better.
        if gain <= 0 or self._best_join(count - 1)[0] > gain or self._is_abroad(count):
            return False
        return self._put(count, [joined], {"split"})

    def _best_join(self, start: int) -> tuple[float, int, str]:
        """The best gain from joining words from `start` on, how many they are, and the word that they make."""
        best, pieces = (0.0, 0, ""), [self._word(start)]
        for gap, piece in reversed(self.ahead[-start - _MOST_PIECES : -start - 1]):
            pieces.append(piece)
            joined = "".join(pieces)
            key = joined.lower()
            if len(gap) > 2 or gap != self._gap(start + 1) or (len(gap) == 2 and not gap.isspace()):
                break
            if not (
                piece and re.fullmatch("[A-Za-z][a-z']+|[A-Z']+", joined) and self.tables.starts_word(key)
            ):
                break
            if key in self.tables.settled:
                best = max(best, (self._join_gain(pieces, gap, start), len(pieces), joined))
        return best

    def _join_gain(self, pieces: list[str], gap: str, start: int) -> float:
        tables, keys = self.tables, [piece.lower() for piece in pieces]
        key, count = "".join(keys), len(keys)
        whole = [k in tables.whole for k in keys]
        if (
            not self.switches.protected.isdisjoint(keys)
            or keys[-1] == "n't"
            or (
                len(key) == count and (count > 2 or pieces[1].isupper() or tables.zipf(key) < 5.5)
            )  # spaced letters have their own rules
            or (
                not gap.isspace()
                and (len(key) == 2 and gap in ".&/" or keys[-1] in ("s", "t") and gap in '‘`;"\x92')
            )
            or gap in "()[]"
            or (gap in "-_/" and all(whole) and count == 2)  # "co-star"
        ):
            return 0.0
        apart = sum(spell(piece, tables).score for piece in pieces) - ZIPF_ONE * (count - 1)
        apart += sum(map(tables.affinity, keys, keys[1:]))
        # Two whole words are likely honest, as in "film maker", and so is a prefix with its hyphen.
        cost = (
            _SPLIT
            + 1.5 * (count - 2)
            + 1.5 * all(whole)
            + 3.0 * (gap == "-" and whole[-1] and len(keys[-1]) > 3)
        )
        fit = self._fit(key, key, count) - self._fit(keys[0], keys[-1], count) if start == 0 else 0.0
        return tables.zipf(key) + fit - cost - apart
