"""What is a guard's own, beside the tables that it shares with others."""

from dataclasses import dataclass
from functools import cached_property

from plugat.guard.tables import lookup_form

REPAIRS = (
    "payload", "encoded", "escapes", "markup", "bidi", "invisible", "styled", "upside-down", "reversed",
    "digits", "links", "homoglyph", "marks", "leetspeak", "spacing", "split", "glued", "repeats", "typo",
)  # fmt: skip
TRICK = "trick"  # the repair of a learned trick. It has no switch: a guard has tricks or it has none.
REPORTED = (TRICK, *REPAIRS)  # the order in which repairs are named


@dataclass(frozen=True)
class Switches:
    """The last two are strings, as they are stored. A set of known words would take ten times the memory."""

    repairs: frozenset[str]
    protected: frozenset[str]  # never respelt, nor joined to another
    known: str  # words that are never respelt, each between spaces
    favoured: str = ""  # "word=12" says that the word is 1.2 Zipf commoner in the user's traffic

    def keeps(self, word: str) -> bool:
        return (key := lookup_form(word)) in self.protected or f" {key} " in self.known

    @cached_property
    def favours(self) -> dict[str, float]:
        entries = (entry.split("=") for entry in self.favoured.split())
        return {word: int(tenths) / 10 for word, tenths in entries}
