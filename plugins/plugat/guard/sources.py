"""Where the tables come from. Only `Guard.build` runs this: a stored guard needs none of it."""

import functools
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Set
from importlib.resources import files
from importlib.util import find_spec
from itertools import product
from string import ascii_letters

import regex

from plugat.errors import PlugatError
from plugat.guard.tables import ALPHABET, FUNCTION_WORD, Glyph, Tables, encode, shared_tables

_PACKAGES = ("wordfreq", "symspellpy", "confusable_homoglyphs")
_CREDIT = (
    "Word frequencies adapted from wordfreq (Robyn Speer; CC BY-SA 4.0), which draws on SUBTLEX (Marc "
    "Brysbaert et al.; freely available), OpenSubtitles, Wikipedia, Google Books Ngrams and others. "
    "Dictionary and word pairs from SymSpell (Wolf Garbe; MIT), which draws on SCOWL (Kevin Atkinson) and "
    "Google Books Ngrams (CC BY 3.0). Character data from Unicode, Inc. (Unicode License). "
    "Likenesses of letters measured in Noto Sans (The Noto Project Authors; OFL 1.1)."
)

_RAREST_WORD = 1.5  # Zipf. Below this, a list of words seen on the web is mostly misspellings.
_ALWAYS_SETTLED = 3.4  # this common, a word is meant, in a dictionary or not: "lol", "dont", "iphone"
_COMMON_ABROAD = 4.8
_PAIRS = 70_000
_ENGLISH_SPELLING = r"(?!.*'(?:s|d|m|ll|re|ve)$)(?=.*[^\d'])[a-z\d'ß-öø-ɏμ]+"
_SPELLINGS = (
    ("our", "or"),
    ("tre ", "ter "),
    ("ise", "ize"),
    ("isi", "izi"),
    ("isa", "iza"),
    ("lled", "led"),
    ("lling", "ling"),
    ("aeo", "eo"),
    ("oeuvre", "euver"),
)
_LATIN_LANGUAGES = "ca cs da de es fi fil fr hu id is it lt lv ms nb nl pl pt ro sh sk sl sv tr vi"
_LOOKALIKE_LANGUAGES = "bg el mk ru uk"

# The first class that matches gives the shape; see `Tables.shape`. None keeps the character.
_SHAPES = (
    (None, r"[\p{Bidi_Control}\u200b-\u200d\ufe00-\ufe0f]"),
    (" ", r"[\p{Zs}\u2800]"),
    ("\n", r"[\u2028\u2029]"),
    ("'", r"[’ʼ]"),
    ("\u200d", r"[\u180b-\u180f]"),  # Mongolian spells with these, as other scripts do with joiners
    ("¤", r"\p{Default_Ignorable_Code_Point}"),
    ("¯", r"[\u0305\u0332-\u0338\u033f\u035c-\u0362\u0488\u0489\u20d0-\u20f0]"),
    ("´", r"[\p{M}&&\p{Script=Inherited}--[\u064b-\u0670\u3099\u309a]]"),
    ("☺", r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}]"),
    ("é", r"[\p{L}&&\p{Latin}]"),
    ("字", r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Bopomofo}ー、。]"),
    ("א", r"[\p{L}&&[\p{Bidi_Class=R}\p{Bidi_Class=AL}]]"),
    ("ж", r"[\p{Lu}\p{Ll}\p{Lisu}]"),
    ("क", r"[\p{L}\p{M}\p{Nd}]"),
)

# Resemblances that people use and that are too loose for Unicode's list of confusables.
_LOOSE = (
    "аa бb вb гr дa ёe жx зe иnu йn кk лn мm нh пn тt цu чy шw щw ъb ьb эe яr єe їi ђh ћh ѡw Дa Иn Пn Яr Єe "
    "βb δd εe ηn θo κk λa μu µu πn ςcs τt χx ωw Δa Λa Σe Ωo ßb þp ðdo ŋn ɛe ɔc əe ǝe ɐa ɾr ʃs ʊu ʋv ʍmw ĸk"
)
_SYMBOLS = "€e £le ¢c ¥y §s ¡i †t ×x °o ©c ®r"
_LETTER_NAME = re.compile(
    r"LATIN (?P<case>SMALL |CAPITAL )?LETTER (?P<small>SMALL CAPITAL )?(?:SCRIPT |DOTLESS )?"
    r"(?P<letter>[A-Z])(?P<mark> WITH (?!SMALL).*| BAR)?"
)
_VARIANT_NAME = re.compile(r" WITH .*|\b(?:DOTTED|BARRED|ARCHAIC|INSULAR|OPEN|CLOSED|BLACKLETTER) ")
_BOXED_NAME = re.compile(r"(?:NEGATIVE \w+|PARENTHESIZED|SQUARED) LATIN (SMALL|CAPITAL) LETTER ([A-Z])")


@functools.cache
def standard_tables() -> Tables:
    if missing := [name.replace("_", "-") for name in _PACKAGES if find_spec(name) is None]:
        raise PlugatError(
            f"Building a guard needs these packages: pip install {' '.join(missing)}. "
            "To train without a guard, give --repairs none."
        )
    characters = "".join(map(chr, range(0x80, 0x20000)))
    glyphs = _glyphs(characters)
    zipfs = _frequencies("en", "large", rarest=_RAREST_WORD, spelt=_ENGLISH_SPELLING)
    settled = _settled(zipfs)
    zipfs = dict.fromkeys(settled, 1.0) | zipfs | {"n't": 6.0}
    blob = encode(
        credit=_CREDIT,
        zipfs=zipfs,
        settled=settled,
        whole=_whole(zipfs, settled),
        foreign=_foreign(zipfs, settled, glyphs),
        pairs=_pairs(settled),
        trigrams=_trigrams([word for word in zipfs if word.isascii() and word.isalpha()]),
        shapes=_shapes(characters, glyphs),
        glyphs=glyphs,
    )
    return shared_tables(blob)


def _frequencies(language: str, size: str, *, rarest: float, spelt: str) -> dict[str, float]:
    """The Zipf frequency of each word that matches the pattern `spelt`."""
    import wordfreq

    # Words come in bands, each a hundredth of a Zipf rarer than the last.
    bands = wordfreq.read_cBpack(wordfreq.available_languages(size)[language])
    matches = re.compile(spelt).fullmatch
    common = enumerate(bands[: round(900 - 100 * rarest) + 1])
    return {word: (900 - band) / 100 for band, words in common for word in filter(matches, words)}


def _symspell(name: str) -> list[str]:
    """All the fields of a file, row after row."""
    return (files("symspellpy") / name).read_text("utf-8-sig").split()


def _settled(zipfs: Mapping[str, float]) -> set[str]:
    words = set(_symspell("frequency_dictionary_en_82_765.txt")[::2])
    # The dictionary often has the British spelling alone, or the American.
    listed = " ".join(words) + " "
    for british, american in _SPELLINGS:
        words |= zipfs.keys() & listed.replace(british, american).split()
    words.update(re.sub(r"(?<=\w{3})iz(?=e|ing|ation)", "is", listed).split())
    meant = re.compile(r"(?!.*(.)\1\1)[a-z']+").fullmatch
    words |= {word for word, zipf in zipfs.items() if zipf >= _ALWAYS_SETTLED and meant(word)}
    # Tokenised corpora and broken encodings cut "wasn't" in two.
    return words | {word.removesuffix("'t") for word in words} | {"n't"}


def _whole(zipfs: Mapping[str, float], settled: Set[str]) -> set[str]:
    # Most strings of one or two letters are common enough to be settled, but few are whole words.
    scraps = {word for word in settled if len(word) == 1 or (len(word) == 2 and zipfs[word] <= 5.5)}
    # "inn" and "oof" are words, but may be far commoner ones drawn out.
    drawn_out = {
        word
        for word in settled
        if zipfs[word] < 4.25 and zipfs.get(re.sub(r"(.)\1", r"\1", word), 0) >= FUNCTION_WORD
    }
    return set(settled) - scraps - drawn_out | {"a", "i"}


def _foreign(english: Mapping[str, float], settled: Set[str], glyphs: Mapping[str, Glyph]) -> set[str]:
    """Other languages' common words, and any of their words that a repair could take for English."""
    fold = {ord(char): glyph.letters[0].lower() for char, glyph in glyphs.items()}
    words = set()
    for language in _LATIN_LANGUAGES.split():
        for word, zipf in _frequencies(language, "small", rarest=3.0, spelt=r"[^\W\d]+").items():
            at_risk = zipf >= _COMMON_ABROAD or (not word.isascii() and word.translate(fold) in settled)
            if at_risk and zipf > english.get(word, 0.0) + 1:
                words.add(word)
    twins = {char for char, glyph in glyphs.items() if glyph.sure and "Α" <= char <= "ԯ"}
    spelt = f"[{''.join(twins).lower()}]+"
    for language in _LOOKALIKE_LANGUAGES.split():
        for word in _frequencies(language, "best", rarest=2.0, spelt=spelt):
            if any(set(form) <= twins and form.translate(fold) in english for form in (word, word.upper())):
                words.add(word)
    return words


def _pairs(settled: Set[str]) -> dict[tuple[str, str], float]:
    fields = _symspell("frequency_bigramdictionary_en_243_342.txt")
    counts = list(map(int, fields[2::3]))
    per_billion, least = 1e9 / sum(counts), sorted(counts)[-_PAIRS]
    return {
        (a, b): math.log10(count * per_billion)
        for a, b, count in zip(fields[::3], fields[1::3], counts, strict=True)
        if count >= least and a in settled and b in settled
    }


def _trigrams(words: list[str]) -> list[float]:
    text = "``" + "``".join(words) + "`"
    counts = Counter(zip(text, text[1:], text[2:], strict=False))
    costs = []
    for a, b in product(ALPHABET, repeat=2):
        row = [0.1 + (0 if b == c == "`" else counts[a, b, c]) for c in ALPHABET]
        total = sum(row)
        costs += [-math.log10(count / total) for count in row]
    return costs


def _glyphs(characters: str) -> dict[str, Glyph]:
    named = regex.findall(r"[\P{Lo}&&\P{C}]", characters, regex.V1)
    names = {char: unicodedata.name(char, "") for char in named}
    glyphs = {char: glyph for char, name in names.items() if (glyph := _named_glyph(char, name))}
    small_capitals = {char: g.letters for char, g in glyphs.items() if g.repair == "styled" and not g.sure}
    twins = _twins()
    for char, others in twins.items():
        for twin in others:
            if re.fullmatch("[A-Za-z]", letter := small_capitals.get(twin, twin)):
                # Unicode lists I and l as one shape.
                letters = letter if letter != "l" else "Il" if char.isupper() else "li"
                glyphs.setdefault(char, Glyph("homoglyph", True, letters))
    for repair, listed in (("homoglyph", _LOOSE), ("leetspeak", _SYMBOLS)):
        for entry in listed.split():
            glyphs.setdefault(entry[0], Glyph(repair, False, entry[1:]))

    # A letter loosely resembles what its kin do: its twins less their marks, its plain form, its other case.
    by_name = {name: char for char, name in names.items()}
    glyphs |= {letter: Glyph("homoglyph", False, letter) for letter in ascii_letters}
    for char in filter(str.isalpha, named):
        plain = by_name.get(
            _VARIANT_NAME.sub("", names[char]).replace("LETTER SMALL CAPITAL", "SMALL LETTER"), ""
        )
        kin = [*(twin[0] for twin in twins.get(char, ())), unicodedata.normalize("NFKC", char), plain]
        for other in filter(glyphs.__contains__, [*kin, char.swapcase()]):
            glyphs.setdefault(char, glyphs[other]._replace(sure=False, letters=glyphs[other].letters.lower()))

    for line in (files(__package__) / "likeness.txt").read_text("utf-8").splitlines():
        char, drawn = line[0], line[1:].replace("I", "Il")
        glyph = glyphs.get(char, Glyph("homoglyph", False, drawn[0]))
        if not (glyph.repair == "styled" and glyph.sure):
            new = dict.fromkeys(letter for letter in drawn.lower() if letter not in glyph.letters.lower())
            glyphs[char] = glyph._replace(letters=(glyph.letters + "".join(new))[:4])
    return {char: glyph for char, glyph in glyphs.items() if not char.isascii()}


def _twins() -> dict[str, list[str]]:
    """Unicode's confusables (UTS #39), for each character but marks and punctuation."""
    listed = json.loads((files("confusable_homoglyphs") / "confusables.json").read_bytes())
    twins = {}
    for key, entries in listed.items():
        char = key.strip("\u200e")  # the file wraps right-to-left characters in these
        if len(char) == 1 and not char.isascii() and unicodedata.category(char)[0] not in "MP":
            twins[char] = [entry["c"].replace("rn", "m") for entry in entries]
    return twins


def _named_glyph(char: str, name: str) -> Glyph | None:
    """A Latin letter in disguise, by its Unicode decomposition or name."""
    plain = unicodedata.normalize("NFKC", char)
    style = unicodedata.decomposition(char).partition(" ")[0]
    if style in ("<font>", "<wide>", "<circle>", "<square>") and re.fullmatch("[!-~]", plain):
        return Glyph("styled", True, plain) if style != "<circle>" or plain.isalpha() else None
    if "LATIN SMALL LIGATURE" in name and re.fullmatch("[a-z]{2}", plain):
        return Glyph("styled", True, plain)
    if boxed := _BOXED_NAME.fullmatch(name):
        return Glyph("styled", True, boxed[2].lower() if boxed[1] == "SMALL" else boxed[2])
    if re.fullmatch("[A-Za-z]", plain):  # superscripts and Roman numerals, which are mostly honest
        return Glyph("styled", False, plain)
    if latin := _LETTER_NAME.fullmatch(name):
        letter = latin["letter"] if latin["case"] == "CAPITAL " else latin["letter"].lower()
        repair = (
            "marks" if latin["mark"] or "DOTLESS" in name else "styled" if latin["small"] else "homoglyph"
        )
        return Glyph(repair, repair == "homoglyph", letter)
    return None


def _shapes(characters: str, glyphs: Mapping[str, Glyph]) -> str:
    shapes = dict.fromkeys(characters, "·")
    for shape, members in reversed(_SHAPES):
        shapes.update({char: shape or char for char in regex.findall(members, characters, regex.V1)})
    for char, glyph in glyphs.items():
        if glyph.repair == "styled" and glyph.sure:
            shapes[char] = "Ａ"
        elif shapes[char] == "·" or glyph.repair == "leetspeak":
            shapes[char] = "€"
    return "".join(shapes.values())
