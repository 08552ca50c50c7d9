"""The words that can be spelt from a place in a region, whatever tricks they wear.

The word list is walked as a trie. Each step reads a character as a letter, skips a gap, or cuts a repeat.
"""

import re
from collections.abc import Container, Iterator
from itertools import pairwise
from typing import NamedTuple

from plugat.guard.words.layout import LONGEST_GAP, Layout
from plugat.guard.words.speller import Speller, Step
from plugat.guard.words.weights import DOUBLED, HOMOGLYPH, MARKS, MASK, SPACING, SPLIT, STRETCHED

_RAREST_GUESS = 2.8  # Zipf. A masked or unknown character is tried only in words this common.
_PUNCTUATION = re.compile("[-,.;:/&'_–—…]+ ?")
_LETTER_NEARBY = re.compile(r"\S{0,2}[A-Za-zéж]")
_NOT_A_PLAIN_LETTER = re.compile("[^A-Za-z]|(?<=[a-zéж])I")
_ATTACHED = re.compile("[^´¯\ufe0f]([´¯\ufe0f]+)")
_REPEATED = re.compile(r"(\S)\1+")


class Found(NamedTuple):
    word: str
    end: int
    tricks: int
    score: float  # its frequency, less the cost of each use of a trick


class Walker:
    """It gives up after `allowance` steps, and drops a path once no word on it can score `floor`."""

    def __init__(self, layout: Layout, speller: Speller, allowance: int, floor: float) -> None:
        self.left, self._floor = allowance, floor
        self._speller = speller
        self._steps = _letter_steps(layout, speller)
        self._skips = _skips(layout, speller)
        # Past this place there is nothing to undo, but for a lost space.
        disguised = [at for at, own in enumerate(self._steps) if own and own[-1].tricks]
        self.last_trick = max([-1, *disguised, *self._skips])

    def can_start(self, at: int) -> bool:
        return any(step.letter for step in self._steps[at])

    def words_from(self, start: int, ends: Container[int], *, guessing: bool = False) -> Iterator[Found]:
        """Those that stop at one of `ends`. With `guessing`, a rare character may be any letter."""
        speller, steps, skips, floor = self._speller, self._steps, self._skips, self._floor
        zipf, commonest, opening = speller.tables.zipf, speller.tables.commonest, speller.weights.opening
        # A path is: its place, its letters, its tricks, the cost of its letters and of its gaps, its guesses,
        # and whether it has just skipped a gap. Gaps drop no path, since the pieces are unlikely too.
        paths = [(start, "", 0, 0.0, 0.0, 0, True)]
        while paths and self.left > 0:
            at, prefix, tricks, cost, gaps, guesses, skipped = paths.pop()
            self.left -= 1
            if not skipped:
                is_word = at in ends and 2 * guesses < len(prefix) and (own := zipf(prefix))
                if is_word and own >= cost + opening(tricks) + floor:
                    yield Found(prefix, at, tricks, own - cost - gaps)
                for _, size, new, extra in skips.get(at, ()):
                    paths.append((at + size, prefix, tricks | new, cost, gaps + extra, guesses, True))
            for letters, size, new, extra in reversed(steps[at]):  # so that the likeliest is taken first
                # Only a word's first stretched letter pays for standing for one.
                spent, worn = cost if tricks & new & STRETCHED else cost + extra, tricks | new
                least = spent + opening(worn) + floor
                if letters:
                    if (best := commonest(prefix + letters)) and best >= least:
                        paths.append((at + size, prefix + letters, worn, spent, gaps, guesses, False))
                elif guesses <= len(prefix) and (prefix if new & MASK else guessing and guesses < 2):
                    least = max(least, _RAREST_GUESS)
                    self.left -= 1
                    paths += [
                        (at + size, prefix + letter, worn, spent, gaps, guesses + 1, False)
                        for letter, best in speller.branches(prefix).items()
                        if letter and best >= least
                    ]


def _letter_steps(layout: Layout, speller: Speller) -> list[tuple[Step, ...]]:
    """For each place, the ways to read one letter from it. The last place is the region's end."""
    text, shape = layout.text, layout.shape
    steps = list(map(speller.letters, text))
    for special in _NOT_A_PLAIN_LETTER.finditer(shape):
        at = special.start()
        if special[0] == "\0":
            steps[at] = ()
        elif special[0] == "I":
            steps[at] += (Step("l", 1, HOMOGLYPH, speller.weights.each_disguise),)
        elif steps[at] and steps[at][-1].tricks == MASK and not _is_inside_word(shape, at):
            steps[at] = steps[at][:-1]  # at the edge of a word, a mask is emphasis or a price
    for attached in () if shape.isascii() else _ATTACHED.finditer(shape):
        at, marks = attached.start(), MARKS * (attached[1] != "\ufe0f")
        steps[at] = tuple(
            step._replace(size=len(attached[0]), tricks=step.tricks | marks) for step in steps[at]
        )
    for match in speller.drawing.finditer(shape):
        at = match.start()
        for end in range(at + 2, at + len(match[1]) + 1):
            if text[at:end] in speller.disguises:
                steps[at] += speller.letters(text[at:end])
    _add_repeats(steps, text, speller)
    return [*steps, ()]


def _is_inside_word(shape: str, at: int) -> bool:
    """A digit must be between two letters. A symbol may also be beside another, as in "path**ic"."""
    before, after = shape[max(0, at - 3) : at], shape[at + 1 : at + 4]
    if shape[at].isdigit():
        return before[-1:].isalpha() and after[:1].isalpha()
    return bool(_LETTER_NEARBY.match(before[::-1]) and _LETTER_NEARBY.match(after))


def _add_repeats(steps: list[tuple[Step, ...]], text: str, speller: Speller) -> None:
    """One step for a whole run of a letter, so that a long run costs no more to search than a short one."""
    weights = speller.weights
    likeliest = "".join([(own and own[0].size == 1 and own[0].letter) or " " for own in steps])
    for run in _REPEATED.finditer(likeliest):
        at, letter, size = run.start(), run[1], len(run[0])
        if text[at : at + size].isdigit():
            continue
        tricks = 0
        for own in steps[at : at + size]:
            tricks |= own[0].tricks
        if size == 2:
            steps[at] += (Step(letter, size, tricks | DOUBLED, weights.each_double),)
        else:
            tricks |= STRETCHED
            steps[at] += (
                Step(letter, size, tricks, weights.stretch_of_one),
                Step(2 * letter, size, tricks, 0.0),
            )


def _skips(layout: Layout, speller: Speller) -> dict[int, list[Step]]:
    """For each place, the ways to pass over a gap that starts there."""
    shape, weights = layout.shape, speller.weights
    skips: dict[int, list[Step]] = {}
    for (_, start), (end, _) in pairwise(layout.pieces):
        gap = shape[start:end]
        if "\0" in gap or not gap:
            continue
        if start in layout.usual_gaps:
            skips[start] = [Step("", len(gap), SPACING, weights.each_spacing)]
        elif len(gap) <= LONGEST_GAP:
            cost = weights.split_by_space if gap.isspace() or " " in gap else 0.0
            if not gap.isspace():
                is_usual = _PUNCTUATION.fullmatch(gap)
                cost += weights.split_by_punctuation if is_usual else weights.split_by_symbol
            skips[start] = [Step("", len(gap), SPLIT, cost)]
        # Part of a gap may be a letter, as in "s.h.!.t".
        if 2 < len(gap) <= 2 * LONGEST_GAP and gap[0] == gap[-1]:
            for at in (start, end - 1):
                skips.setdefault(at, []).append(Step("", 1, SPACING, weights.each_spacing))
    return skips
