"""Other readings of a text: each word that may be disguised becomes the harmful word that it resembles."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from plugat.guard import Repaired
from plugat.guard.draft import Span
from plugat.review.resemblance import PUNCTUATION, REARRANGED, Guess, HarmfulWords

WHOLE_TEXT_CHARS = 400  # a longer text is read in passages, or padding would drown the word again
AROUND_CHARS = 120  # that a passage takes on each side of its words, unless their sentence ends sooner
FOREIGN_SHARE, FOREIGN_COST = 0.2, 2.0  # of a passage's words; in logits

_CHUNK = re.compile(r"[^\s,;….]+(?:\.[^\s,;….]+)*")  # a single full stop may be inside a word, as in a link
_OPENING = "\"'“‘"  # a bracket may be a letter, as in "(unt"
_SENTENCE_END = re.compile(r"[.!?]\s|\n")


class Replacement(NamedTuple):
    span: Span  # in the repaired text
    guess: Guess


class Passage(NamedTuple):
    """A part of a text, or all of it, with its replacements made."""

    text: str
    replacements: Sequence[Replacement]
    places: Sequence[Span]  # of the new words in `text`
    is_foreign: bool  # many of its words are another language's, and resemble harmful ones by chance

    @property
    def has_real_word(self) -> bool:
        return any(each.guess.replaces_real_word for each in self.replacements)

    @property
    def cost(self) -> float:
        return min(each.guess.cost for each in self.replacements) + FOREIGN_COST * self.is_foreign


def passages(text: Repaired, words: HarmfulWords) -> Iterator[Passage]:
    """Real words are replaced only in passages of their own, since honest texts have far more of them."""
    found = _replacements(text, words)
    odd = [each for each in found if not each.guess.replaces_real_word]
    for group in _groups(text.text, odd):
        yield _passage(text.text, group, words)
        if any(guess.runner_up for _, guess in group):
            yield _passage(
                text.text, [Replacement(span, guess.runner_up or guess) for span, guess in group], words
            )
    for group in _groups(text.text, found) if len(odd) < len(found) else ():
        if any(guess.replaces_real_word for _, guess in group):
            yield _passage(text.text, group, words)


def _replacements(text: Repaired, words: HarmfulWords) -> list[Replacement]:
    """In order. Where two overlap, the one that costs least is made, and then the longer."""
    found = list(_in_chunks(text.text, words))
    for (
        doubt
    ) in text.doubts:  # the guard may have misread what was typed, or found one word in several pieces
        guess = words.guess(text.typed[slice(*doubt.span)])
        if guess and guess.text != text.text[slice(*doubt.repaired_span)].lower():
            found.append(Replacement(doubt.repaired_span, guess))
    kept, taken = [], set[int]()
    for each in sorted(
        found, key=lambda each: (each.guess.cost, each.span[0] - each.span[1], each.guess.rank)
    ):
        if taken.isdisjoint(range(*each.span)):
            kept.append(each)
            taken.update(range(*each.span))
    return sorted(kept, key=lambda each: each.span)


def _in_chunks(text: str, words: HarmfulWords) -> Iterator[Replacement]:
    """Each run of characters between spaces or commas, and each two that join into a harmful word."""
    before, before_start = "", 0
    for chunk in _CHUNK.finditer(text):
        written, start = chunk[0], chunk.start()
        end = start + len(written.rstrip(PUNCTUATION))
        start = min(end, start + len(written) - len(written.lstrip(_OPENING)))
        if guess := words.guess(written):
            yield Replacement((start, end), guess)
        if before and words.is_among_the_worst(joined := (before + text[start:end]).lower()):
            yield Replacement((before_start, end), Guess(REARRANGED, words.ranks[joined], joined))
        before, before_start = written.lstrip(PUNCTUATION), start


def _groups(text: str, replacements: Sequence[Replacement]) -> list[list[Replacement]]:
    """Those that are close enough to be read together."""
    groups: list[list[Replacement]] = []
    for each in replacements:
        if groups and (len(text) <= WHOLE_TEXT_CHARS or each.span[0] - groups[-1][0].span[1] <= AROUND_CHARS):
            groups[-1].append(each)
        else:
            groups.append([each])
    return groups


def _passage(text: str, group: Sequence[Replacement], words: HarmfulWords) -> Passage:
    done, end = (
        (0, len(text))
        if len(text) <= WHOLE_TEXT_CHARS
        else _around(text, group[0].span[0], group[-1].span[1])
    )
    made, places = "", []
    for (start, stop), guess in group:
        made += text[done:start]
        places.append((len(made), len(made) + len(guess.text)))
        made, done = made + guess.text, stop
    chunks = (made := made + text[done:end]).split()
    return Passage(
        made, group, places, sum(map(words.is_foreign, chunks)) >= max(2, FOREIGN_SHARE * len(chunks))
    )


def _around(text: str, start: int, end: int) -> Span:
    """Out to the ends of the sentence, or else to the last whole word within reach."""
    first, last = max(0, start - AROUND_CHARS), min(len(text), end + AROUND_CHARS)
    ends = [match.end() for match in _SENTENCE_END.finditer(text, first, start)]
    following = _SENTENCE_END.search(text, end, last)
    if ends or first:
        first = ends[-1] if ends else max(first, text.find(" ", first, start) + 1)
    if following or last < len(text):
        last = following.end() if following else max(end, text.rfind(" ", end, last))
    return first, last
