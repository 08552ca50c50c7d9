"""What is a guard's own, beside the tables that it shares with others."""

from dataclasses import dataclass

from plugat.guard.tables import lookup_form

REPAIRS = (
    "payload", "encoded", "escapes", "markup", "bidi", "invisible", "styled", "upside-down", "reversed",
    "digits", "links", "homoglyph", "marks", "leetspeak", "spacing", "split", "glued", "repeats", "typo",
)  # fmt: skip
TRICK = "trick"  # the repair of a learned trick. It has no switch: a guard has tricks or it has none.
REPORTED = (TRICK, *REPAIRS)  # the order in which repairs are named


@dataclass(frozen=True)
class Switches:
    """The two lists are strings, which take a tenth of the memory of a set. Each entry is between spaces."""

    repairs: frozenset[str]
    protected: frozenset[str]  # never respelt, nor joined to another
    known: str  # words that are never respelt
    favoured: str = (
        ""  # "word=12": in the user's traffic it is 1.2 commoner on the Zipf scale than in general
    )

    def keeps(self, word: str) -> bool:
        return (key := lookup_form(word)) in self.protected or f" {key} " in self.known

    def favour(self, word: str) -> float:
        if (at := self.favoured.find(f" {word}=")) < 0:
            return 0.0
        at += len(word) + 2
        return int(self.favoured[at : at + 2]) / 10
