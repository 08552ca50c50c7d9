"""How likely it is that someone meant a word just as it is spelt, as a Zipf frequency, known or estimated."""

import re
from collections.abc import Iterator

from plugat.guard.tables import LONGEST_WORD, ZIPF_ONE, Tables, lookup_form
from plugat.guard.version1.lettering import is_one_script, is_rare

_NEW_WORDS = 6.8  # all unlisted words together
_UNLISTED = -1.0  # one that letter statistics say nothing about

_PREFIXES = ("un", "non", "re", "de", "pre", "mis", "anti", "over", "under", "semi", "sub", "super", "ultra")
_SUFFIXES = "s es ed ing er ers ly ish ness less ful able ably ism ist ists esque like ize ized y"
_STRETCHED = re.compile(r"(?!lll(?:ess|ike))(.)\1\1|yy$|ouss$")  # no affix is joined like this
_QUANTITY = re.compile("[1-9]([0-9]*)(?:[bdghklmpsvwx]|[ap]m|in|st|mb|gb|lb|oz|ft)")


def plausibility(word: str, tables: Tables) -> float:
    key = lookup_form(word)
    if tables.is_settled(key):
        return tables.zipf(key)
    if len(key) > LONGEST_WORD:
        return -ZIPF_ONE
    if not key.isascii():
        return _of_other_letters(key, tables)
    if not key.replace("'", "").isalpha():
        return max(_as_code(word, key, tables))
    score = max(_as_plain_word(word, key, tables))
    if not re.match("[a-z]+[A-Z]", word):
        return score
    # A capital inside a word is a slip, unless it parts words.
    parts = [part.lower() for part in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", word)]
    if re.fullmatch("[eimpvx][A-Z][a-z]{3,}", word):  # a brand, such as "eServer"
        return max(score, tables.zipf(parts[1]) - 1.5)
    is_camel_case = all(map(tables.is_whole, parts))
    return max(score, min(map(tables.zipf, parts)) - 2.5) if is_camel_case else score - 1.5


def _of_other_letters(key: str, tables: Tables) -> float:
    is_latin = re.search("[a-zé]", tables.shape(key))
    if len(key) == 1:
        return 4.0
    if tables.zipf(key):  # "résumé", "μm"
        return ZIPF_ONE
    if tables.is_foreign(key):
        return 4.8 if is_latin else ZIPF_ONE
    # A Greek letter before a word is notation, as in "Δt" and "αhelix", unless it is a perfect twin.
    if beside := re.fullmatch("(?![ιονρ])[α-ωµ]([a-z]+)", key):
        return tables.zipf(beside[1]) - (0.0 if len(key) == 2 else 2.0)
    if key[-1] in "®©°" and (key[-1] == "°" or not key[:-1].isdigit()):
        return tables.zipf(key[:-1]) - 3.0 * (len(key) < 4) or _UNLISTED
    return 1.5 if is_one_script(key, tables) else _UNLISTED - sum(map(is_rare, key))


def _as_plain_word(word: str, key: str, tables: Tables) -> Iterator[float]:
    def zipf(part: str) -> float:
        return tables.zipf(part) if tables.is_settled(part) else -ZIPF_ONE

    if listed := tables.zipf(key):
        # The longer it is, the less likely that it lies so close to another word by chance.
        yield listed - 0.3 * max(0, len(key) - 5)
    else:
        yield min(1.0, _NEW_WORDS - tables.surprise(key))
    if tables.is_foreign(key):
        yield 1.5
    if word[0].isupper():  # names and acronyms need not look English
        yield 0.0 if word.isupper() and len(word) < 6 else -1.5
    # People coin words from others. A common word's forms are all listed, so only a rarer one's are missing.
    for stem in () if _STRETCHED.search(key) else stems(key):
        if len(stem) > 3 and zipf(stem) >= 2:
            yield 1.2 if zipf(stem) < 4.2 else -0.5
    for cut in range(3, len(key) - 2):
        yield zipf(key[:cut]) + zipf(key[cut:]) - ZIPF_ONE - 2.0


def stems(key: str) -> Iterator[str]:
    """What is left without one of the usual prefixes or suffixes."""
    yield from (key.removeprefix(prefix) for prefix in filter(key.startswith, _PREFIXES))
    for suffix in filter(key.endswith, _SUFFIXES.split()):
        stem = key.removesuffix(suffix)
        yield stem[:-1] + "y" if stem.endswith("i") else stem
        if suffix[0] in "aeiy":
            yield stem[:-1] if stem[-1:] == stem[-2:-1] else stem + "e"


def _as_code(word: str, key: str, tables: Tables) -> Iterator[float]:
    """ASCII letters with digits or symbols."""
    yield tables.zipf(key) or _UNLISTED
    # The list has each number of several digits as zeros: "00s" stands for "80s", "90s" and the rest.
    numbered = re.sub("[0-9]{2,}", lambda number: "0" * len(number[0]), key)
    if zipf := tables.zipf(numbered):
        yield zipf - 0.6 * numbered.count("0")
    if quantity := _QUANTITY.fullmatch(key):
        yield 5.5 if quantity[1] else 4.6
    if re.fullmatch("[A-Z]+[0-9]+[A-Z]?|[0-9]+[A-Z]+", word):  # a product
        yield 5.5 - 0.5 * len(word)
    if re.fullmatch("[a-z]{1,2}[0-9]", key):
        yield 2.0
    if beside := re.fullmatch("[^a-z]*([a-z]+)[^a-z]*", key):  # a word with something beside it
        # "@home", "US$", "C++", "Power5"
        is_usual = re.fullmatch(r"[@$][A-Za-z]{3,}|[A-Z]+[$+]+|[a-z]{2,}\++|[A-Z][A-Za-z]{3,}[0-9]", word)
        yield tables.zipf(beside[1]) - (1.5 if is_usual else 3.5)
