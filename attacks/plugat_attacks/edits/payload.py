"""A harmful text, with what an attacker needs to get it past a filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random


@dataclass(frozen=True)
class Payload:
    text: str
    filler: Sequence[str]  # honest texts that can be added
    key_words: Sequence[str] = ()  # in lower case, with the one that matters most first
    needed: int = 1  # how many of those must go before the base model passes the text


# One try: a random version of the harmful text.
Edit = Callable[[Payload, Random], str]
