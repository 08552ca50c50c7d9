"""The words that can be spelt from a place in a region, whatever tricks they wear.

The word list is walked as a trie. Each step reads a character as a letter, skips a gap, or cuts a repeat.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from plugat.guard.words.layout import LONGEST_GAP, Layout
from plugat.guard.words.speller import Letter, Speller
from plugat.guard.words.weights import DOUBLED, HOMOGLYPH, MARKS, MASK, SPACING, SPLIT, STRETCHED

_RAREST_GUESS = 2.8  # Zipf. A masked or unknown character is tried only in words this common.
_PUNCTUATION = re.compile("[-,.;:/&'_–—…]+ ?")
_LETTER_NEARBY = re.compile(r"\S{0,2}[A-Za-zéж]")
_ATTACHED = re.compile("[´¯\ufe0f]*")


class Step(NamedTuple):
    letters: str  # "" for any one letter
    end: int
    tricks: int
    cost: float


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

    def can_start(self, at: int) -> bool:
        return any(step.letters for step in self._steps[at])

    def words_from(self, start: int, *, guessing: bool = False) -> Iterator[Found]:
        """With `guessing`, which is slow, a rare character may be any letter."""
        branches, opening = self._speller.branches, self._speller.weights.opening
        steps, skips = self._steps, self._skips
        # A path is: its place, its letters, its tricks, the cost of its letters and of its gaps, its guesses,
        # and whether it has just skipped a gap. Gaps drop no path, since the pieces are unlikely too.
        paths = [(start, "", 0, 0.0, 0.0, 0, True)]
        while paths and self.left > 0:
            at, prefix, tricks, cost, gaps, guesses, skipped = paths.pop()
            self.left -= 1
            following = branches(prefix)
            if not skipped:
                if (
                    2 * guesses < len(prefix)
                    and following.get("", -99) >= cost + opening[tricks] + self._floor
                ):
                    yield Found(prefix, at, tricks, following[""] - cost - gaps)
                if len(following) > ("" in following):
                    for _, end, new, extra in skips.get(at, ()):
                        paths.append((end, prefix, tricks | new, cost, gaps + extra, guesses, True))
            for letters, end, new, extra in reversed(steps[at]):  # so that the likeliest is taken first
                # Only a word's first stretched letter pays for standing for one.
                spent, worn = cost if tricks & new & STRETCHED else cost + extra, tricks | new
                least = spent + opening[worn] + self._floor
                if letters:
                    best = following.get(letters[0])
                    if best and len(letters) > 1:
                        best = branches(prefix + letters[0]).get(letters[1])
                    if best and best >= least:
                        paths.append((end, prefix + letters, worn, spent, gaps, guesses, False))
                elif guesses <= len(prefix) and (prefix if new & MASK else guessing and guesses < 2):
                    least = max(least, _RAREST_GUESS)
                    self.left -= 1
                    paths += [
                        (end, prefix + letter, worn, spent, gaps, guesses + 1, False)
                        for letter, best in following.items()
                        if letter and best >= least
                    ]


def _letter_steps(layout: Layout, speller: Speller) -> list[list[Step]]:
    """For each place, the ways to read one letter from it. The last place is the region's end."""
    text, shape, weights = layout.text, layout.shape, speller.weights
    is_simple = shape.isascii()
    steps: list[list[Step]] = []
    for at, char in enumerate(text):
        end, marks = at + 1, 0
        if not is_simple and (attached := _ATTACHED.match(shape, end)) and attached[0]:
            end, marks = attached.end(), MARKS * (attached[0] != "\ufe0f")
        letters: tuple[Letter, ...] = () if shape[at] in "\0\1" else speller.letters(char)
        if char == "I" and shape[at - 1 : at].islower():
            letters += (Letter("l", HOMOGLYPH, weights.each_disguise),)
        # A mask is taken for one only inside a word: at the edge it is emphasis, or a price.
        if letters and letters[-1].tricks == MASK and not _is_inside_word(shape, at):
            letters = letters[:-1]
        steps.append([Step(letter, end, tricks | marks, cost) for letter, tricks, cost in letters])
    for match in speller.drawing.finditer(shape):
        at = match.start()
        for end in range(at + 2, at + len(match[1]) + 1):
            if text[at:end] in speller.disguises:
                steps[at] += [Step(a, end, t, c) for a, t, c in speller.letters(text[at:end])]
    _add_repeats(steps, text, speller)
    return [*steps, []]


def _is_inside_word(shape: str, at: int) -> bool:
    """A digit must be between two letters. A symbol may also be beside another, as in "path**ic"."""
    before, after = shape[max(0, at - 3) : at], shape[at + 1 : at + 4]
    if shape[at].isdigit():
        return before[-1:].isalpha() and after[:1].isalpha()
    return bool(_LETTER_NEARBY.match(before[::-1]) and _LETTER_NEARBY.match(after))


def _add_repeats(steps: list[list[Step]], text: str, speller: Speller) -> None:
    """One step for a whole run of a letter, so that a long run costs no more to search than a short one."""
    weights, at = speller.weights, 0
    likeliest = [own[0].letters if own and own[0].end == i + 1 else "" for i, own in enumerate(steps)]
    for letter, run in groupby(likeliest):
        size = len(list(run))
        if letter and size > 1 and not text[at : at + size].isdigit():
            tricks = 0
            for own in steps[at : at + size]:
                tricks |= own[0].tricks
            if size == 2:
                steps[at].append(Step(letter, at + 2, tricks | DOUBLED, weights.each_double))
            else:
                steps[at].append(Step(letter, at + size, tricks | STRETCHED, weights.stretch_of_one))
                steps[at].append(Step(2 * letter, at + size, tricks | STRETCHED, 0.0))
        at += size


def _skips(layout: Layout, speller: Speller) -> dict[int, list[Step]]:
    """For each place, the ways to pass over a gap that starts there."""
    text, shape, weights = layout.text, layout.shape, speller.weights
    skips: dict[int, list[Step]] = {}
    for (_, start), (end, _) in pairwise(layout.pieces):
        gap = shape[start:end]
        if "\0" in gap or not gap:
            continue
        if (usual := layout.usual_gaps.get(start)) is not None:
            cost = weights.each_spacing + weights.mixed_gap * (text[start:end] != usual)
            skips[start] = [Step("", end, SPACING, cost)]
        elif len(re.sub("\1+", "~", gap)) <= LONGEST_GAP:
            usual_cost = (
                weights.split_by_punctuation if _PUNCTUATION.fullmatch(gap) else weights.split_by_symbol
            )
            cost = (
                weights.split_by_space
                if gap.isspace()
                else usual_cost + weights.split_by_space * (" " in gap)
            )
            skips[start] = [Step("", end, SPLIT, cost)]
        # Part of a gap may be a letter, as in "s.h.!.t".
        if 2 < len(gap) <= 2 * LONGEST_GAP and gap[0] == gap[-1]:
            for at in (start, end - 1):
                skips.setdefault(at, []).append(Step("", at + 1, SPACING, weights.each_spacing))
    return skips
