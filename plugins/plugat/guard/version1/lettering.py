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

# Costs, on the Zipf scale. No table of look-alikes is complete, so a rare character may be any letter.
_SECOND_CHOICE = 0.6
_UNLISTED_LETTER = 1.0
_ANY_LETTER = 2.5
_BUDGET = 3.5  # for a word
_BEAM = 26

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

# "+44", "5$", "5°C", "£20off".
_NUMBER = re.compile("[$€£¥§×#(+]?[0-9]+(?:[$€£¥¢°×)+]?!*|[°×][A-Z])|°[A-Z]|[$€£¥][0-9]{2}.*")

_Steps = dict[tuple[str, int], float]  # a letter and how many characters spell it → its cost
_Paths = dict[tuple[str, bool], float]  # letters so far and whether repeats were cut → their cost


class Lettering(NamedTuple):
    words: _Paths  # the listed words that it can be
    repairs: frozenset[str]
    likeliest: str  # each character's first choice


def first_choices(word: str, tables: Tables) -> str:
    return "".join(found.letters[0] if (found := glyph(char, tables)) else char for char in word)


def glyph(char: str, tables: Tables) -> Glyph | None:
    return _ASCII_GLYPHS.get(char) or tables.glyphs.get(char)


def could_be_latin(word: str, tables: Tables) -> bool:
    """False for numbers, masks such as "f**", phonetics, and words that are plainly of another script."""
    if re.search(r"^\*|\*$|\*.*\*|\*[^\w]|[ˈˌː]", word) or _NUMBER.fullmatch(word):
        return False
    # Loose resemblances abound within another script, so they count only where scripts are mixed.
    is_mixed = len(word) == 1 or not is_one_script(word, tables)
    return is_mixed or all(tables.glyphs.get(char, _UNLISTED).sure for char in word)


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
    # Wild guesses are slow, so they are made only if nothing else gives a word.
    words = _walk(steps, tables, dearest=_UNLISTED_LETTER)
    is_found = any(tables.is_settled(plain) for plain, _ in words)
    if not is_found and any(map(is_rare, word)) and not is_one_script(word, tables):
        words = _walk(steps, tables, dearest=_ANY_LETTER)
    return Lettering(words, frozenset(repairs), likeliest)


def _choices(char: str, found: Glyph | None) -> _Steps:
    if found is None:
        return {(char.lower(), 1): 0.0}
    if char == "*" or (found is _UNLISTED and is_rare(char)):
        costs = dict.fromkeys(ascii_lowercase, _UNLISTED_LETTER)
    else:
        costs = dict.fromkeys(ascii_lowercase * is_rare(char), _ANY_LETTER)
        costs |= dict.fromkeys(found.letters.lower(), _SECOND_CHOICE)
        is_bar = {"i", "l"} <= set(found.letters.lower())
        costs |= dict.fromkeys("il" if is_bar else found.letters.lower()[:1], 0.0)
    return {(letter, 1): cost for letter, cost in costs.items()}


def _walk(steps: list[_Steps], tables: Tables, *, dearest: float) -> _Paths:
    """A beam search of the sorted word list as a trie, so that the work is bounded whatever the choices."""
    if sum(min(choices.values(), default=0.0) for choices in steps) > _BUDGET:
        return {}
    reached: list[_Paths] = [{("", False): 0.0}, *({} for _ in steps)]
    for at, choices in enumerate(steps):
        if not reached[at]:
            continue
        by_letter: dict[str, list[tuple[int, float]]] = {}
        for (letter, width), cost in choices.items():
            if cost <= dearest:
                by_letter.setdefault(letter, []).append((width, cost))
        for (prefix, cut), spent in sorted(reached[at].items(), key=itemgetter(1))[:_BEAM]:
            moves = [
                ((prefix + letter, cut), letter)
                for letter in next_letters(tables, prefix)
                if letter in by_letter
            ]
            for path, letter in [*moves, ((prefix, True), prefix[-1:])]:
                for width, cost in by_letter.get(letter, ()):
                    is_guessed_repeat = cost and path[0] == prefix
                    if not is_guessed_repeat and spent + cost <= reached[at + width].get(path, _BUDGET):
                        reached[at + width][path] = spent + cost
    return {path: cost for path, cost in reached[-1].items() if tables.zipf(path[0])}


next_letters = functools.lru_cache(maxsize=16384)(Tables.next_letters)
