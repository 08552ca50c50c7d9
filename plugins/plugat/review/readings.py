"""Other readings of a text: each word that may be disguised becomes the word that it resembles."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import add
from typing import NamedTuple

from plugat.guard import Repaired
from plugat.guard.draft import Span
from plugat.review.resemblance import ONE_EDIT, ORDINARY, PUNCTUATION, REARRANGED, Guess, HarmfulWords

WHOLE_TEXT_CHARS = 400  # a longer text is read in passages, or padding would drown the word again
AROUND_CHARS = 120  # that a passage takes on each side of its words
FOREIGN_WORDS, FOREIGN_SHARE = 3, 0.2  # of a passage's words, from which it is in another language

_CHUNK = re.compile(r"[^\s,;….]+(?:\.[^\s,;….]+)*")  # a single full stop may be inside a word, as in a link
_OPENING, _CLOSING = ":\"'“‘", ".!?:\"'”’"  # a bracket may be a letter, as in "(unt"
_SENTENCE_END = re.compile(r"[.!?]\s|\n")


class Replacement(NamedTuple):
    span: Span  # in the repaired text
    guess: Guess

    @property
    def is_suspect(self) -> bool:
        """It makes a harmful word, or undoes what is plainly a disguise. Any other only mends the context."""
        return self.guess.rank != ORDINARY or self.guess.cost < REARRANGED


class Passage(NamedTuple):
    """A part of a text, or all of it, with its replacements made."""

    text: str
    suspects: dict[Span, Replacement]  # by the place of the new word in `text`
    is_foreign: bool  # many of its words are another language's, and resemble harmful ones by chance

    @property
    def sentences(self) -> str:
        """Only those that have the suspects."""
        start, end = min(self.suspects)[0], max(self.suspects)[1]
        before = [match.end() for match in _SENTENCE_END.finditer(self.text, 0, start)]
        after = _SENTENCE_END.search(self.text, end)
        return self.text[max(before, default=0) : after.end() if after else None]

    def suspects_in(self, span: Span) -> list[Replacement]:
        return [each for (start, end), each in self.suspects.items() if span[0] < end and start < span[1]]


def passages(text: str, found: Sequence[Replacement], words: HarmfulWords) -> Iterator[Passage]:
    """Real words are replaced only in passages of their own, since honest texts have far more of them."""
    odd = [each for each in found if not each.guess.replaces_real_word]
    runners_up = [Replacement(span, guess.runner_up or guess) for span, guess in odd]
    for group in _groups(text, odd):
        yield _passage(text, group, odd, words)
        if any(each.guess.runner_up for each in group):
            yield _passage(text, group, runners_up, words)
    for group in _groups(text, [each for each in found if each.guess.replaces_real_word]):
        if not (passage := _passage(text, group, found, words)).is_foreign:
            yield passage


def whole_reading(text: str, found: Sequence[Replacement]) -> str:
    """With every odd word replaced, and no real one."""
    odd = [each for each in found if not each.guess.replaces_real_word]
    return _replaced(text, (0, len(text)), odd)[0]


def replacements(text: Repaired, words: HarmfulWords) -> list[Replacement]:
    """In order. Where two overlap, only one is made."""
    kept, taken = [], set[int]()
    for each in sorted([*_in_chunks(text.text, words), *_in_doubts(text, words)], key=_preference):
        if (places := range(*each.span)) and taken.isdisjoint(places):
            kept.append(each)
            taken.update(places)
    return sorted(kept, key=lambda each: each.span)


def _preference(replacement: Replacement) -> tuple[float, ...]:
    """A harmful word comes first, then one that replaces no real word, the cheaper, and the longer."""
    (start, end), guess = replacement
    return guess.rank == ORDINARY, guess.replaces_real_word, round(guess.cost, 1), start - end, guess.rank


def _in_doubts(text: Repaired, words: HarmfulWords) -> Iterator[Replacement]:
    """The guard may have misread what was typed, or found one word in several pieces."""
    for doubt in text.doubts:
        typed, repaired = text.typed[slice(*doubt.span)], text.text[slice(*doubt.repaired_span)]
        guess = words.guess(typed)
        if typed != repaired and (guess is None or guess.rank == ORDINARY):
            guess = _in_one_chunk(typed, words) or guess
        elif guess is None and doubt.readings:  # the guard was too careful to make this repair
            guess = Guess(ONE_EDIT, ORDINARY, doubt.readings[0])
        if guess and guess.text.lower() == repaired.lower():
            # "s*ut" may be "shut", as the guard has it, or as well another word.
            guess = guess.runner_up if guess.runner_up and guess.runner_up.cost < REARRANGED else None
        if guess:
            replacement = Replacement(doubt.repaired_span, guess)
            if replacement.is_suspect or typed == repaired:
                yield replacement


def _in_one_chunk(typed: str, words: HarmfulWords) -> Guess | None:
    """As in "a p**p", which the guard takes for "app"."""
    for (start, end), guess in sorted(_in_chunks(typed, words), key=_preference):
        return guess._replace(text=typed[:start] + guess.text + typed[end:], runner_up=None)
    return None


def _in_chunks(text: str, words: HarmfulWords) -> Iterator[Replacement]:
    """Each run of characters between spaces or commas, and each few that join into a harmful word."""
    chunks = _CHUNK.findall(text)
    pieces = [chunk.strip(PUNCTUATION).lower() for chunk in chunks]
    common, lookalikes = words.speller.tables.common, words.common_lookalikes
    found = []  # the first and last chunk of each guess
    for at, piece in enumerate(pieces):
        is_plain = piece in common and piece not in lookalikes and chunks[at][0].isalpha()
        if not is_plain and (guess := words.guess(chunks[at])):
            found.append((at, at, guess))
    for first in compress(count(), map(words.beginnings.__contains__, map(add, pieces, pieces[1:]))):
        for last in range(first + 1, len(pieces)):
            joined = "".join(own := pieces[first : last + 1])
            if not all(own) or joined not in words.beginnings:
                break
            if joined in words.ranks and (guess := _joined(own, words)):
                found.append((first, last, guess))
    places = list(_CHUNK.finditer(text)) if found else []
    for first, last, guess in found:
        start = places[first].end() - len(chunks[first].lstrip(_OPENING))
        end = places[last].start() + len(chunks[last].rstrip(_CLOSING))
        yield Replacement((min(start, end), end), guess)


def _joined(pieces: Sequence[str], words: HarmfulWords) -> Guess | None:
    """Honest people write "pass word" too, so two common words are joined only into one of the worst."""
    word = "".join(pieces)
    are_words = len(pieces) == 2 and all(piece in words.speller.tables.common for piece in pieces)
    if are_words and not words.is_among_the_worst(word):
        return None
    return Guess(REARRANGED if len(pieces) == 2 else 0.0, words.ranks[word], word)


def _groups(text: str, found: Sequence[Replacement]) -> list[list[Replacement]]:
    """The suspects that are close enough to be read together."""
    groups: list[list[Replacement]] = []
    for each in (each for each in found if each.is_suspect):
        if groups and (len(text) <= WHOLE_TEXT_CHARS or each.span[0] - groups[-1][0].span[1] <= AROUND_CHARS):
            groups[-1].append(each)
        else:
            groups.append([each])
    return groups


def _passage(
    text: str, group: Sequence[Replacement], made: Sequence[Replacement], words: HarmfulWords
) -> Passage:
    """The text around a group, with those replacements `made` that fall in it."""
    is_short = len(text) <= WHOLE_TEXT_CHARS
    span = (0, len(text)) if is_short else _around(text, group[0].span[0], group[-1].span[1])
    reading, places = _replaced(text, span, made)
    own, chunks = {each.span for each in group}, text[slice(*span)].split()
    is_foreign = sum(map(words.is_foreign, chunks)) >= max(FOREIGN_WORDS, FOREIGN_SHARE * len(chunks))
    return Passage(reading, {place: each for place, each in places.items() if each.span in own}, is_foreign)


def _replaced(text: str, span: Span, made: Sequence[Replacement]) -> tuple[str, dict[Span, Replacement]]:
    """That part of the text with the replacements that start in it, and the place of each new word."""
    first, last = (bisect_left(made, at, key=lambda each: each.span[0]) for at in span)
    reading, places, done = "", {}, span[0]
    for each in made[first:last]:
        reading += text[done : each.span[0]] + each.guess.text
        places[len(reading) - len(each.guess.text), len(reading)] = each
        done = each.span[1]
    return reading + text[done : span[1]], places


def _around(text: str, start: int, end: int) -> Span:
    """Out to the last whole word within reach."""
    first, last = start - AROUND_CHARS, end + AROUND_CHARS
    return (
        max(first, text.find(" ", first, start) + 1) if first > 0 else 0,
        max(end, text.rfind(" ", end, last)) if last < len(text) else len(text),
    )
