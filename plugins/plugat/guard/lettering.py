"""Reading a word letter by letter, where each character or little drawing stands for one of a few letters."""

import re
from string import ascii_lowercase
from typing import NamedTuple

from plugat.guard.tables import Glyph, Tables

# Each entry is a character and the letters that it can be, likeliest first.
_LEET = "0o 1il 2zr 3e 4a 5s 6gb 7tl 8b 9g @a $s !il |li +t (c <c [c {c #h ^a &e"
_ASCII_GLYPHS = {entry[0]: Glyph("leetspeak", False, entry[1:]) for entry in _LEET.split()}
_ASCII_GLYPHS["*"] = Glyph("leetspeak", False, ascii_lowercase)
_UNKNOWN = Glyph("homoglyph", False, ascii_lowercase)

# Each is a letter and one way to draw it. Those made of letters count only beside other leetspeak.
_DRAWINGS = (
    r"a/\ a/-\ b|3 d|) d[) f|= fph h|-| h]-[ h}{ k|< k|{ l|_ m|\/| m/\/\ m|v| mrn n|\| n/\/ o() o[] p|> r|2"
    r" sz u|_| u(_) uv v\/ w\/\/ w\^/ wvv x>< x)( y`/"
)
_DRAWN: dict[str, list[tuple[str, str]]] = {}
for _entry in _DRAWINGS.split():
    _DRAWN.setdefault(_entry[1], []).append((_entry[1:], _entry[0]))


class Lettering(NamedTuple):
    words: list[tuple[str, bool]]  # each listed word that it can be, and whether repeats had to be cut
    repairs: frozenset[str]
    likeliest: str  # each character's first choice
    guessed: int  # how many characters could have been any letter


def glyph(char: str, tables: Tables) -> Glyph | None:
    return _ASCII_GLYPHS.get(char) or tables.glyphs.get(char)


def read_letters(word: str, tables: Tables) -> Lettering:
    """Walk the sorted word list as a trie, so that the work is bounded however many choices there are."""
    options, repairs = [], set()
    for at, (char, kind) in enumerate(zip(word, tables.shape(word), strict=True)):
        if char == "I" and re.search("[a-z]", word[at - 1 : at]):
            found: Glyph | None = Glyph("homoglyph", False, "li")
        elif kind == "'" or char.isascii():
            found = _ASCII_GLYPHS.get(char)
        else:
            found = tables.glyphs.get(char, _UNKNOWN if kind != "é" else None)
        options.append(found.letters if found else kind)
        repairs |= {found.repair} if found else set()
    if re.search(r"[/\\\])>]", word):
        repairs.add("leetspeak")
    guessed = options.count(ascii_lowercase)
    likeliest = "".join(letters[0] for letters in options)
    if guessed > min(2, len(word) // 4) or word.count("*") > 1:
        return Lettering([], frozenset(), likeliest, guessed)

    reached: list[set[tuple[str, bool]]] = [{("", False)}, *(set() for _ in word)]
    for at, letters in enumerate(map(str.lower, options)):
        steps = [(letter, 1) for letter in letters]
        if "leetspeak" in repairs:
            steps += [
                (letter, len(art)) for art, letter in _DRAWN.get(word[at], ()) if word.startswith(art, at)
            ]
        for prefix, cut in reached[at]:
            for letter, width in steps:
                if tables.starts_word(prefix + letter):
                    reached[at + width].add((prefix + letter, cut))
                if prefix.endswith(letter) and letters != ascii_lowercase:
                    reached[at + width].add((prefix, True))
    words = [
        (plain, cut) for plain, cut in reached[-1] if tables.zipf(plain) and re.fullmatch("[a-z']+", plain)
    ]
    return Lettering(sorted(words), frozenset(repairs), likeliest, guessed)
