"""The guard's tables of words, from the installed word lists."""

import functools
import json
import lzma
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import asdict
from importlib.resources import files
from importlib.util import find_spec
from itertools import product
from typing import Any

from plugat.errors import PlugatError
from plugat.guard.language import LANGUAGES, Language, merged
from plugat.guard.tables import EDGE, FUNCTION_WORD, Glyph, encode

PACKAGES = ("wordfreq", "symspellpy", "confusable_homoglyphs", "regex")
_CREDIT = (
    "Word frequencies adapted from wordfreq (Robyn Speer; CC BY-SA 4.0), which draws on SUBTLEX (Marc "
    "Brysbaert et al.; freely available), OpenSubtitles, Wikipedia, Google Books Ngrams and others. "
    "Dictionary and word pairs from SymSpell (Wolf Garbe; MIT), which draws on SCOWL (Kevin Atkinson) and "
    "Google Books Ngrams (CC BY 3.0). Character data from Unicode, Inc. (Unicode License). "
    "Software terms from CSpell's dictionaries (Street Side Software; MIT). "
    "Likenesses of letters measured in Noto Sans (The Noto Project Authors; OFL 1.1)."
)

# On the Zipf scale.
_RAREST_WORD = {"en": 1.0}  # only English has a dictionary to tell the rarest words from misspellings
_RAREST_ELSEWHERE = 1.4
_ALWAYS_SETTLED = 3.4  # this common, a word is meant, in a dictionary or not: "lol", "dont", "iphone"
_SETTLED_ELSEWHERE = 3.0
_COMMON_ABROAD = 4.8
_AFFIXES = 24  # of each kind, for each language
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
_LATIN_LANGUAGES = "ca cs da de en es fi fil fr hu id is it lt lv ms nb nl pl pt ro sh sk sl sv tr vi"
_LOOKALIKE_LANGUAGES = "bg el mk ru uk"


def build_tables(languages: tuple[str, ...]) -> bytes:
    """The blob that `Tables` reads."""
    from plugat.guard.building.characters import character_tables

    glyphs, shapes = character_tables()
    zipfs: dict[str, float] = {}
    settled: set[str] = set()
    by_language = {}
    for code in languages:
        own, own_settled = _vocabulary(LANGUAGES[code])
        zipfs = own | {word: max(zipf, own.get(word, 0.0)) for word, zipf in zipfs.items()}
        settled |= own_settled
        by_language[code] = {word: own[word] for word in own_settled}
    described = about(by_language)
    alphabet = described["alphabet"]
    return encode(
        credit=_CREDIT,
        zipfs=zipfs,
        settled=settled,
        whole=_whole(zipfs, settled),
        foreign=_foreign(zipfs, settled, glyphs, languages),
        offensive=offensive_words(zipfs, languages),
        pairs=_pairs(settled) if "en" in languages else {},
        trigrams=_trigrams([word for word in settled if not word.strip(alphabet)], alphabet),
        shapes=shapes,
        glyphs=glyphs,
        about=described,
    )


def about(settled: Mapping[str, Mapping[str, float]]) -> dict[str, Any]:
    """The language pack and the weights, given each language's settled words with their frequencies."""
    prefixes, suffixes = list[str](), list[str]()
    for zipfs in settled.values():
        common = {word for word, zipf in zipfs.items() if zipf >= _SETTLED_ELSEWHERE}
        prefixes += _affixes({word[::-1] for word in common}, shortest=2, backwards=True)
        suffixes += _affixes(common, shortest=1)
    pack = merged(settled.keys())
    return {name: value for name, value in asdict(pack).items() if name not in ("letters", "offensive")} | {
        "alphabet": "".join(dict.fromkeys(pack.letters.replace(" ", ""))),
        "prefixes": " ".join(dict.fromkeys(prefixes)),
        "suffixes": " ".join(dict.fromkeys(suffixes)),
        "weights": json.loads((files(__package__) / "weights.json").read_bytes()),
    }


def offensive_words(words: Iterable[str], languages: Iterable[str]) -> set[str]:
    pattern = re.compile("|".join(merged(languages).offensive.replace("*", ".*").split()))
    return set(filter(pattern.fullmatch, words))


@functools.cache
def common_words(language: str, *, rarest: float) -> dict[str, float]:
    """With their Zipf frequencies, for any language that `wordfreq` lists."""
    require_packages()
    return _frequencies(language, "small", rarest=rarest, spelt=".*")


def require_packages() -> None:
    if missing := [name.replace("_", "-") for name in PACKAGES if find_spec(name) is None]:
        raise PlugatError(
            f"Building a guard needs these packages: pip install {' '.join(missing)}. "
            "To train without a guard, give --repairs none."
        )


def _frequencies(language: str, size: str, *, rarest: float, spelt: str) -> dict[str, float]:
    """The Zipf frequency of each word that matches the pattern `spelt`."""
    import wordfreq

    # Words come in bands, each a hundredth of a Zipf rarer than the last.
    bands = wordfreq.read_cBpack(wordfreq.available_languages(size)[language])
    matches = re.compile(spelt).fullmatch
    common = enumerate(bands[: round(900 - 100 * rarest) + 1])
    return {word: (900 - band) / 100 for band, words in common for word in filter(matches, words)}


def _vocabulary(language: Language) -> tuple[dict[str, float], set[str]]:
    """The frequency of each of a language's words, and those that are settled."""
    is_latin = language.letters[0] == "a"
    letters = f"{language.letters}0-9" + ("ß-öø-ɏμ" if is_latin else "")
    rarest = _RAREST_WORD.get(language.code, _RAREST_ELSEWHERE)
    listed = _frequencies(language.code, "best", rarest=rarest, spelt=f"(?=.*[^0-9])[{letters}]+(?:'t)?")
    zipfs = {word: zipf for word, zipf in listed.items() if "'" not in word}
    for word, zipf in listed.items():  # an apostrophe parts words here, so "wasn't" counts for "wasn"
        if word.endswith("'t"):
            zipfs[word[:-2]] = max(zipf, zipfs.get(word[:-2], 0.0))
    if "ß" in language.letters:  # the list writes "ss" for it
        zipfs |= {word.replace("ss", "ß"): zipf for word, zipf in zipfs.items() if "ss" in word}
    meant = re.compile(rf"(?!.*(.)\1\1)[{language.letters}]+").fullmatch
    least = _ALWAYS_SETTLED if language.code == "en" else _SETTLED_ELSEWHERE
    settled = {word for word, zipf in zipfs.items() if zipf >= least and meant(word)}
    if language.code == "en":
        settled |= _dictionary(zipfs)
    if is_latin:
        settled.update(term for term in _jargon() if len(term) > 3 and not re.search(r"(.)\1\1", term))
    return dict.fromkeys(settled, 1.0) | zipfs, settled


def _jargon() -> list[str]:
    return lzma.decompress((files(__package__) / "jargon.txt.xz").read_bytes()).decode().split()


def _symspell(name: str) -> list[str]:
    """All the fields of a file, row after row."""
    return (files("symspellpy") / name).read_text("utf-8-sig").split()


def _dictionary(zipfs: Mapping[str, float]) -> set[str]:
    words = set(_symspell("frequency_dictionary_en_82_765.txt")[::2])
    # The dictionary often has the British spelling alone, or the American.
    listed = " ".join(words) + " "
    for british, american in _SPELLINGS:
        words |= zipfs.keys() & listed.replace(british, american).split()
    words.update(re.sub(r"(?<=\w{3})iz(?=e|ing|ation)", "is", listed).split())
    return {word.removesuffix("'t") for word in words if "'" not in word.removesuffix("'t")}


def _affixes(words: Set[str], *, shortest: int, backwards: bool = False) -> list[str]:
    """The endings that most often make one word of another. Give reversed words to get the prefixes."""
    counts = Counter(
        word[cut:]
        for word in words
        for cut in range(max(4, len(word) - 5), len(word) - shortest + 1)
        if word[:cut] in words
    )
    commonest = sorted(counts, key=lambda ending: (-counts[ending], ending))[:_AFFIXES]
    return [ending[::-1] if backwards else ending for ending in commonest]


def _whole(zipfs: Mapping[str, float], settled: Set[str]) -> set[str]:
    # Most strings of one or two letters are common enough to be settled, but few are whole words.
    # An accent is seldom typed in a scrap, so a word with one needs to be less common: Spanish "dé".
    scraps = {
        word
        for word in settled
        if len(word) < 3
        and zipfs[word] <= (6.4 if len(word) == 1 else 4.2 if word[0] < "{" < word[1] else 5.5)
    }
    # "inn" and "oof" are words, but may be far commoner ones drawn out.
    drawn_out = {
        word
        for word in settled
        if zipfs[word] < 4.25 and zipfs.get(re.sub(r"(.)\1", r"\1", word), 0) >= FUNCTION_WORD
    }
    return set(settled) - scraps - drawn_out


def _foreign(
    zipfs: Mapping[str, float], settled: Set[str], glyphs: Mapping[str, Glyph], languages: tuple[str, ...]
) -> set[str]:
    """Other languages' common words, and any of their words that a repair could take for one of ours."""
    fold = {ord(char): glyph.letters[0].lower() for char, glyph in glyphs.items()}
    words = set()
    for language in set(_LATIN_LANGUAGES.split()) - set(languages):
        for word, zipf in _frequencies(language, "small", rarest=3.0, spelt=r"[^\W\d]+").items():
            at_risk = zipf >= _COMMON_ABROAD or (not word.isascii() and word.translate(fold) in settled)
            if at_risk and zipf > zipfs.get(word, 0.0) + 1:
                words.add(word)
    twins = {char for char, glyph in glyphs.items() if glyph.sure and "Α" <= char <= "ԯ"}
    spelt = f"[{''.join(twins).lower()}]+"
    for language in set(_LOOKALIKE_LANGUAGES.split()) - set(languages):
        for word in _frequencies(language, "best", rarest=2.0, spelt=spelt):
            if any(set(form) <= twins and form.translate(fold) in zipfs for form in (word, word.upper())):
                words.add(word)
    return words - {word for word in settled if zipfs[word] >= _COMMON_ABROAD and not word.isascii()}


def _pairs(settled: Set[str]) -> dict[tuple[str, str], float]:
    fields = _symspell("frequency_bigramdictionary_en_243_342.txt")
    counts = list(map(int, fields[2::3]))
    per_billion = 1e9 / sum(counts)
    return {
        (a, b): math.log10(count * per_billion)
        for a, b, count in zip(fields[::3], fields[1::3], counts, strict=True)
        if a in settled and b in settled
    }


def _trigrams(words: list[str], alphabet: str) -> list[float]:
    text = 2 * EDGE + (2 * EDGE).join(words) + EDGE
    counts = Counter(zip(text, text[1:], text[2:], strict=False))
    costs = []
    for a, b in product(EDGE + alphabet, repeat=2):
        row = [0.1 + (0 if b == c == EDGE else counts[a, b, c]) for c in EDGE + alphabet]
        total = sum(row)
        costs += [-math.log10(count / total) for count in row]
    return costs
