"""Reading a word letter by letter, where each character or little drawing stands for one of a few letters."""

import re
from string import ascii_lowercase
from typing import NamedTuple

from plugat.guard.tables import Glyph, Tables

# Each entry is a character and the letters that it can be, likeliest first.
_LEET = "0o 1il 2zr 3e 4a 5s 6gb 7tl 8b 9g @a $s !il |li +t (c <c [c {c #h ^a &e"
_ASCII_GLYPHS = {entry[0]: Glyph("leetspeak", False, entry[1:]) for entry in _LEET.split()}
_ASCII_GLYPHS["*"] = Glyph("leetspeak", False, ascii_lowercase)
_UNLISTED = Glyph("homoglyph", False, "")

# No table of look-alikes is complete. So a rare character may also be a letter of the same build as one that
# it is listed for, or any letter at all, each at a cost on the Zipf scale.
_BUILDS = ("aeoc", "uvy", "iljt", "nrh", "mw", "gq", "bpd", "sz")
_SAME_BUILD, _ANY_LETTER = 0.5, 1.5

# Each is a letter and one way to draw it. Those made of letters count only beside other leetspeak.
_DRAWINGS = (
    r"a/\ a/-\ b|3 d|) d[) f|= fph h|-| h]-[ h}{ k|< k|{ l|_ m|\/| m/\/\ m|v| mrn n|\| n/\/ o() o[] p|> r|2"
    r" sz u|_| u(_) uv v\/ w\/\/ w\^/ wvv x>< x)( y`/"
)
_DRAWN = {entry[1:]: entry[0] for entry in _DRAWINGS.split()}

_NUMBER = re.compile("[$€#(+]*[0-9]*(?:[$€)!+]*|€[A-Z])|[$€][0-9]{2}.*")  # on shapes: "+44", "5°C", "£20off"


class Lettering(NamedTuple):
    words: dict[tuple[str, bool], float]  # each listed word, whether repeats were cut, and the guesses' cost
    repairs: frozenset[str]
    likeliest: str  # each character's first choice


def glyph(char: str, tables: Tables) -> Glyph | None:
    return _ASCII_GLYPHS.get(char) or tables.glyphs.get(char)


def could_be_latin(word: str, tables: Tables) -> bool:
    """False for numbers and prices, masks such as "f**", and words that are plainly of another script."""
    shape = tables.shape(word)
    if word.count("*") > 1 or "*" in (word[0], word[-1]) or _NUMBER.fullmatch(shape):
        return False
    glyphs = [tables.glyphs.get(char, _UNLISTED) for char in word]
    if len(word) == 1:  # notation, unless it passes for "a" or "I"
        return shape == "ж" and not "Α" <= word <= "ω" and glyphs[0].sure and glyphs[0].letters[0] in "aAI"
    # Loose resemblances abound within another script, so they count only where scripts are mixed.
    one_script = re.fullmatch("[жאक]+", shape) and len({ord(char) >> 7 for char in word}) == 1
    return not one_script or all(found.sure for found in glyphs)


def read_letters(word: str, tables: Tables) -> Lettering:
    """Walk the sorted word list as a trie, so that the work is bounded however many choices there are."""
    word = word.replace("’", "'")
    glyphs = [glyph(char, tables) or (None if char.isascii() else _UNLISTED) for char in word]
    for capital in re.finditer("(?<=[a-z])I", word):
        glyphs[capital.start()] = Glyph("homoglyph", True, "li")
    repairs = {g.repair for g in glyphs if g} | ({"leetspeak"} if re.search(r"[/\\\])>]", word) else set())
    likeliest = "".join(
        g.letters[0] if g and g.letters else char for char, g in zip(word, glyphs, strict=True)
    )

    budget = min(0.5 * len(word), 3.5)
    reached: list[dict[tuple[str, bool], float]] = [{("", False): 0.0}, *({} for _ in word)]
    for at, (char, found) in enumerate(zip(word, glyphs, strict=True)):
        steps = [(letter, 1, cost) for letter, cost in _choices(char, found).items()]
        if "leetspeak" in repairs:
            drawn = _DRAWN.keys() & {word[at : at + width] for width in (1, 2, 3, 4)}
            steps += [(_DRAWN[strokes], len(strokes), 0.0) for strokes in sorted(drawn)]
        for (prefix, cut), spent in reached[at].items():
            # A second wild guess waits until a few letters have narrowed the list down.
            limit = budget if len(prefix) > 3 else min(budget, _ANY_LETTER + _SAME_BUILD)
            for letter, width, cost in steps:
                if spent + cost > limit:
                    continue
                ends = [(prefix + letter, cut)] if tables.starts_word(prefix + letter) else []
                for end in ends + [(prefix, True)] * (not cost and prefix.endswith(letter)):
                    reached[at + width][end] = min(spent + cost, reached[at + width].get(end, budget))
    words = {end: cost for end, cost in reached[-1].items() if tables.zipf(end[0])}
    if any(not cost and plain in tables.settled for (plain, _), cost in words.items()):
        words = {end: cost for end, cost in words.items() if not cost}
    return Lettering(words, frozenset(repairs), likeliest)


def _choices(char: str, found: Glyph | None) -> dict[str, float]:
    """The letters that a character can be, each with its cost."""
    if found is None:
        return {char.lower(): 0.0}
    if char == "*":
        return dict.fromkeys(ascii_lowercase, _ANY_LETTER)
    listed = found.letters.lower()
    # The letters of everyday Latin alphabets, such as "ß" and "ế", are never guessed at.
    if char < "\u0180" or "\u1e00" <= char <= "\u1eff" or (found.repair == "styled" and found.sure):
        return dict.fromkeys(listed, 0.0)
    alike = "".join(build for build in _BUILDS if not set(build).isdisjoint(listed))
    return (
        dict.fromkeys(ascii_lowercase, _ANY_LETTER)
        | dict.fromkeys(alike, _SAME_BUILD)
        | dict.fromkeys(listed, 0.0)
    )
