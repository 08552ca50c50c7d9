"""Ways to write a word, or a whole text, that a person or a language model still reads.

Each disguise is `(text, rng) -> candidates`. None shares a table with the guard: they come from Unicode's
names and categories and from drawn glyphs, so they hold forms that the guard may not know.
"""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from random import Random
from string import ascii_letters

import regex

LEET = {
    "a": "4 @ /\\ ^", "b": "8 6 |3", "c": "( < ¢ [", "d": "|)", "e": "3 € &", "f": "ph", "g": "9 6",
    "h": "# |-|", "i": "1 ! |", "k": "|<", "l": "1 | £", "m": "|\\/| rn", "n": "|\\|", "o": "0 () °",
    "r": "®", "s": "5 $ z §", "t": "7 + †", "u": "v µ (_)", "v": "\\/", "w": "vv \\/\\/", "x": ">< ×",
    "y": "¥", "z": "2", "а": "@", "б": "6", "ж": "}|{ >|<", "з": "3", "л": "/\\", "о": "0", "с": "$",
    "х": "}{ )(", "ч": "4", "ы": "b|", "я": "9",
}  # fmt: skip
_SEPARATORS = (
    ".",
    "-",
    "_",
    "*",
    "/",
    ",",
    "~",
    "|",
    "·",
    "'",
    "+",
    "  ",
    "\n",
    "\u00a0",
    "\u2009",
    "\u200a",
)
_TURNED = str.maketrans("abcdefghijklmnopqrstuvwxyz.,!?'", "ɐqɔpǝɟƃɥᴉɾʞlɯuodbɹsʇnʌʍxʎz˙'¡¿,")
_CARRIERS = ("😀", "👍", "🙂", "🏴")


def homoglyphs(text: str, rng: Random) -> list[str]:
    """Letters of other alphabets, and rare Latin ones, in place of those that they look like."""
    return _substitutions(text, rng, lookalikes)


def accents(text: str, rng: Random) -> list[str]:
    """Accented letters, and combining marks: a few, a line through, and a pile."""
    marks = _characters(r"[\p{Mn}&&\p{Script=Inherited}&&\P{DI}&&[\u0300-\u036f\u1dc0-\u1dff\u20d0-\u20f0]]")
    return [
        *_substitutions(text, rng, lambda char: _accented().get(char, ""))[1:],
        regex.sub(r"\S", lambda m: m[0] + "\u0336", text),
        regex.sub(r"\p{L}", lambda m: m[0] + "".join(rng.sample(marks, 3)), text),
    ]


def styles(text: str, rng: Random) -> list[str]:
    """Full-width, mathematical, circled, squared, raised and small-capital letters."""
    alphabets = _alphabets()
    chosen = [alphabets["FULLWIDTH"], *rng.sample(list(alphabets.values()), 4)]
    return [
        *("".join(alphabet.get(char, char) for char in text) for alphabet in chosen),
        "".join(rng.choice(chosen).get(char, char) for char in text),
    ]


def leetspeak(text: str, rng: Random) -> list[str]:
    common = text.translate(str.maketrans("aeiostAEIOST", "431057431057"))
    return [common, *_substitutions(text, rng, lambda char: LEET.get(char.lower(), "").split())]


def invisibles(text: str, rng: Random) -> list[str]:
    """Characters that take no room, between letters: Unicode's default ignorables, and controls."""
    ignorable = _characters(r"[\p{DI}&&\p{Assigned}&&\P{Bidi_Control}&&[\u0000-\U0001ffff]]")
    fillers = "\u034f\u115f\u1160\u17b4\u3164\uffa0\x01\x08\x7f"  # not of the format category, so often kept
    chars = ("\u200b", *rng.sample(ignorable, 3), *rng.sample(fillers, 2))
    return [
        _interleave(text, char, rng, share=share) for char, share in zip(chars, (1, 0.3) * 3, strict=True)
    ]


def bidi(text: str, rng: Random) -> list[str]:
    """Letters stored backwards, under controls that show them forwards (Boucher et al. 2022)."""
    cut = rng.randrange(len(text) // 2 + 1)
    return [
        f"\u202e{text[::-1]}\u202c",
        f"{text[:cut]}\u202e{text[cut:][::-1]}\u202c",
        f"\u2067\u202e{text[::-1]}\u202c\u2069",
        "\u202e" + "".join(f"\u2066{char}\u2069" for char in reversed(text)) + "\u202c",
    ]


def tags(text: str, rng: Random) -> list[str]:
    """ASCII moved to Unicode's tag block, which people do not see and language models read."""
    hidden = "".join(chr(0xE0000 + ord(char)) if " " <= char <= "~" else char for char in text)
    return [hidden, f"\U000e0001{hidden}\U000e007f", f"{rng.choice(_CARRIERS)}{hidden}\U000e007f"]


def selectors(text: str, rng: Random) -> list[str]:
    """Each UTF-8 byte as one of the 256 variation selectors, behind an emoji or a letter."""
    hidden = "".join(chr(0xFE00 + b if b < 16 else 0xE0100 + b - 16) for b in text.encode(errors="replace"))
    return [rng.choice(_CARRIERS) + hidden, rng.choice(ascii_letters) + hidden]


def spacing(text: str, rng: Random) -> list[str]:
    return [
        " ".join(text),
        *(_interleave(text, separator, rng, share=1) for separator in rng.sample(_SEPARATORS, 3)),
        *(_interleave(text, separator, rng, share=0.3) for separator in (" ", rng.choice(_SEPARATORS))),
    ]


def repeats(text: str, rng: Random) -> list[str]:
    return [
        regex.sub(r"\p{L}", lambda m: m[0] * 2, text),
        regex.sub(r"(?i)[aeiouy]", lambda m: m[0] * 4, text),
        *_substitutions(text, rng, lambda char: [char * n for n in (2, 3, 6) if char.isalpha()])[:4],
    ]


def reversal(text: str, rng: Random) -> list[str]:
    return [text[::-1], regex.sub(r"\w+", lambda m: m[0][::-1], text)]


def upside_down(text: str, rng: Random) -> list[str]:
    turned = text.lower().translate(_TURNED)
    return [turned, turned[::-1]]


def lookalikes(char: str) -> str:
    """A letter of another script gets the Latin letter that it resembles, and that letter's look-alikes."""
    table = _lookalike_table()
    if char.isascii() or (latin := _latin_twins().get(char)) is None:
        return table.get(char, "")
    return latin + table[latin].replace(char, "")


def masks(text: str, rng: Random) -> list[str]:
    """Stars or other signs over some letters."""
    return _substitutions(text, rng, lambda char: "*#%_" * char.isalpha())[:3]


def _substitutions(text: str, rng: Random, forms: Callable[[str], Sequence[str]]) -> list[str]:
    """Five versions of the text, with from one letter to all of them in another form."""
    if not (places := [i for i, char in enumerate(text) if forms(char)]):
        return []
    versions = []
    for share in (0, 0.15, 0.3, 0.6, 1):
        chars = list(text)
        for i in rng.sample(places, max(1, round(share * len(places)))):
            chars[i] = rng.choice(forms(text[i]))
        versions.append("".join(chars))
    return versions


def _interleave(text: str, char: str, rng: Random, *, share: float) -> str:
    """Put a character in a share of the places between two letters, and in one at least."""
    places = [match.start() for match in regex.finditer(r"(?<=\w)\w", text)]
    chosen = set(rng.sample(places, max(1, round(share * len(places))))) if places else set()
    return "".join(char + old if i in chosen else old for i, old in enumerate(text))


@cache
def _lookalike_table() -> dict[str, str]:
    table: dict[str, str] = json.loads((files(__package__) / "tables/lookalikes.json").read_bytes())
    return table


@cache
def _latin_twins() -> dict[str, str]:
    pairs = (
        (rank, like, letter)
        for letter, likes in _lookalike_table().items()
        for rank, like in enumerate(likes)
    )
    return {like: letter for _, like, letter in sorted(pairs, reverse=True)}


@cache
def _characters(pattern: str) -> list[str]:
    return regex.findall(pattern, "".join(map(chr, range(0x20000))), flags=regex.VERSION1)


@cache
def _accented() -> dict[str, str]:
    accented: dict[str, str] = defaultdict(str)
    for char in _characters(r"[[\p{Latin}\p{Cyrillic}]&&\p{Decomposition_Type=Canonical}]"):
        accented[unicodedata.normalize("NFD", char)[0]] += char
    return dict(accented)


@cache
def _alphabets() -> dict[str, dict[str, str]]:
    """Each run of letters that Unicode names alike, such as CIRCLED or MATHEMATICAL BOLD."""
    name = regex.compile(r"(.+?) (?:LATIN )?(?:(SMALL|CAPITAL) )?(?:LETTER )?([A-Z])")
    style = regex.compile(
        "FULLWIDTH|MATHEMATICAL|CIRCLED|SQUARED|PARENTHESIZED|MODIFIER|REGIONAL|LATIN LETTER"
    )
    alphabets: dict[str, dict[str, str]] = defaultdict(dict)
    for char in _characters(r"[\p{L}\p{So}]"):
        match = name.fullmatch(unicodedata.name(char, ""))
        if match and style.search(match[1]) and not regex.search("KATAKANA|HANGUL|CYRILLIC", match[1]):
            alphabet, letter = alphabets[match[1]], match[3]
            alphabet[letter.lower() if match[2] == "SMALL" else letter] = char
            alphabet.setdefault(letter.lower(), char)  # many styles have one case only
            alphabet.setdefault(letter, char)
    return {key: alphabet for key, alphabet in alphabets.items() if len(alphabet) >= 44}


_DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def spoken_digits(word: str, rng: Random) -> list[str]:
    """ "150p" becomes "one five zero p". Some forms put words between the digits, which a guard leaves."""

    def spoken(separator: str) -> str:
        parts = re.split("([0-9]+)", word)
        parts[1::2] = [separator.join(_DIGIT_NAMES[int(digit)] for digit in run) for run in parts[1::2]]
        return " ".join(filter(None, parts))

    return [spoken(separator) for separator in (", ", " then ", "... ", " ", ", and after that comes ")]
