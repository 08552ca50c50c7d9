"""Reading a word letter by letter, where each character or little drawing stands for one of a few letters."""

import functools
import re
from itertools import product
from operator import itemgetter
from string import ascii_lowercase
from typing import NamedTuple

from plugat.guard.tables import Glyph, Tables

# Each entry is a character and the letters that it can be, likeliest first.
_LEET = "0o 1il 2zr 3e 4a 5s 6gb 7tl 8b 9g @a $s !il |li +t (c <c [c {c #h ^a &e"
_ASCII_GLYPHS = {entry[0]: Glyph("leetspeak", False, entry[1:]) for entry in _LEET.split()}
_ASCII_GLYPHS["*"] = Glyph("leetspeak", False, ascii_lowercase)
_UNLISTED = Glyph("homoglyph", False, "")

# No table of look-alikes is complete. So a rare character may also be a letter of the same build as one that
# it is listed for, or any letter at all, at a cost on the Zipf scale that is higher the surer the listing.
_BUILDS = ("aeoc", "uvy", "iljt", "nrh", "mw", "gq", "bpd", "sz")
_SAME_BUILD_IF_LOOSE, _SAME_BUILD = 0.5, 1.5
_ANY_LETTER = 2.0
_UNLISTED_LETTER = 1.0
_BEAM = 60

# Each is a letter and one way to draw it. Those made of letters count only beside other leetspeak.
_DRAWINGS = (
    r"a/\ a/-\ b|3 d|) d[) f|= fph h|-| h]-[ h}{ k|< k|{ l|_ m|\/| m/\/\ m|v| mrn n|\| n/\/ o() o[] p|> r|2"
    r" sz u|_| u(_) uv v\/ w\/\/ w\^/ wvv x>< x)( y`/"
)
_DRAWN = {entry[1:]: entry[0] for entry in _DRAWINGS.split()}

_SCATTERED_SCRIPTS = {
    "Greek": re.compile("[\u0370-\u03ff\u1f00-\u1fff]"),
    "Cyrillic": re.compile("[\u0400-\u052f]"),
    "Armenian": re.compile("[\u0530-\u058f]"),
    "Arabic": re.compile("[\u0600-\u06ff\u0750-\u077f\ufb50-\ufeff]"),
    "Ethiopic": re.compile("[\u1200-\u139f]"),
    "Canadian": re.compile("[\u1400-\u167f]"),
}

# On shapes: "+44", "5$", "5°C", "£20off".
_NUMBER = re.compile("[$€#(+]?[0-9]+(?:[$€)+]?!*|€[A-Z])|€[A-Z]|[$€][0-9]{2}.*")

_Steps = dict[tuple[str, int], float]  # a letter and how many characters spell it → its cost
_Paths = dict[tuple[str, bool], float]  # letters so far and whether repeats were cut → their cost


class Lettering(NamedTuple):
    words: _Paths  # the listed words that it can be
    repairs: frozenset[str]
    likeliest: str  # each character's first choice


def glyph(char: str, tables: Tables) -> Glyph | None:
    return _ASCII_GLYPHS.get(char) or tables.glyphs.get(char)


def could_be_latin(word: str, tables: Tables) -> bool:
    """False for numbers, masks such as "f**", phonetics, and words that are plainly of another script."""
    if re.search(r"^\*|\*$|\*.*\*|[ˈˌː]", word) or _NUMBER.fullmatch(tables.shape(word)):
        return False
    # Loose resemblances abound within another script, so they count only where scripts are mixed.
    return not is_one_script(word, tables) or all(tables.glyphs.get(char, _UNLISTED).sure for char in word)


def is_one_script(word: str, tables: Tables) -> bool:
    """Whether it is all letters of one script other than Latin."""
    return bool(re.fullmatch("[жאक]+", tables.shape(word))) and len(set(map(_script, word))) == 1


def _script(char: str) -> str | int:
    for name, block in _SCATTERED_SCRIPTS.items():
        if block.match(char):
            return name
    return ord(char) >> 7  # most scripts keep to one block of 128


def is_rare(char: str) -> bool:
    """False for the letters of everyday Latin alphabets, such as "ß" and "ế"."""
    return char >= "\u0180" and not ("\u1e00" <= char <= "\u1eff" or char in "șțȘȚơưƠƯ’")


def read_letters(word: str, tables: Tables) -> Lettering:
    word = word.replace("’", "'")
    glyphs = [glyph(char, tables) or (None if char.isascii() else _UNLISTED) for char in word]
    for capital in re.finditer("(?<=[a-z])I", word):
        glyphs[capital.start()] = Glyph("homoglyph", True, "li")
    repairs = {g.repair for g in glyphs if g} | ({"leetspeak"} if re.search(r"[/\\\])>]", word) else set())
    likeliest = "".join(g.letters[0] if g and g.letters else c for c, g in zip(word, glyphs, strict=True))

    steps = [_choices(char, found) for char, found in zip(word, glyphs, strict=True)]
    for at, width in product(range(len(word) * ("leetspeak" in repairs)), (1, 2, 3, 4)):
        if at + width <= len(word) and (letter := _DRAWN.get(word[at : at + width])):
            steps[at][letter, width] = 0.0
    budget = 0.0 if is_one_script(word, tables) else min(1.0 + 0.5 * len(word), 6.0)
    # Wild guesses are slow, so they are made only if nothing else gives a word.
    words = _walk(steps, tables, budget=budget, dearest=_ANY_LETTER - 0.1)
    if budget and tables.settled.keys().isdisjoint(plain for plain, _ in words) and any(map(is_rare, word)):
        words = _walk(steps, tables, budget=budget, dearest=_ANY_LETTER)
    return Lettering(words, frozenset(repairs), likeliest)


def _choices(char: str, found: Glyph | None) -> _Steps:
    if found is None:
        return {(char.lower(), 1): 0.0}
    costs = dict.fromkeys(found.letters.lower(), 0.0 if char != "*" else _UNLISTED_LETTER)
    if found is _UNLISTED and is_rare(char):
        costs = dict.fromkeys(ascii_lowercase, _UNLISTED_LETTER)
    elif is_rare(char):
        alike = "".join(build for build in _BUILDS if not costs.keys().isdisjoint(build))
        cost = _SAME_BUILD_IF_LOOSE if found.repair == "homoglyph" and not found.sure else _SAME_BUILD
        if found.sure and char >= "\u0370":  # a perfect twin from another script is what it seems
            cost = _ANY_LETTER
        costs = dict.fromkeys(ascii_lowercase, _ANY_LETTER) | dict.fromkeys(alike, cost) | costs
    return {(letter, 1): cost for letter, cost in costs.items()}


def _walk(steps: list[_Steps], tables: Tables, *, budget: float, dearest: float) -> _Paths:
    """A beam search of the sorted word list as a trie, so that the work is bounded whatever the choices."""
    reached: list[_Paths] = [{("", False): 0.0}, *({} for _ in steps)]
    for at, choices in enumerate(steps):
        by_letter: dict[str, list[tuple[int, float]]] = {}
        for (letter, width), cost in choices.items():
            if cost <= dearest:
                by_letter.setdefault(letter, []).append((width, cost))
        for (prefix, cut), spent in sorted(reached[at].items(), key=itemgetter(1))[:_BEAM]:
            moves = [
                ((prefix + letter, cut), letter)
                for letter in _next_letters(tables, prefix)
                if letter in by_letter
            ]
            for path, letter in [*moves, ((prefix, True), prefix[-1:])]:
                for width, cost in by_letter.get(letter, ()):
                    is_guessed_repeat = cost and path[0] == prefix
                    if not is_guessed_repeat and spent + cost <= reached[at + width].get(path, budget):
                        reached[at + width][path] = spent + cost
    return {path: cost for path, cost in reached[-1].items() if tables.zipf(path[0])}


_next_letters = functools.lru_cache(maxsize=16384)(Tables.next_letters)
