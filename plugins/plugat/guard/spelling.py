"""What one word could have been meant as, out of context.

This is a noisy channel on the Zipf scale. A reading scores the frequency of the word that it restores, less
the cost of the disguise; the spelling as it stands scores its own frequency, known or estimated.
"""

import functools
import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate, takewhile
from string import ascii_lowercase
from typing import NamedTuple

from plugat.guard.direction import TURNED_LETTERS, UPRIGHT
from plugat.guard.lettering import read_letters
from plugat.guard.tables import ZIPF_ONE, Tables

LONGEST_WORD = 28

_COSTS = {"styled": 0.5, "homoglyph": 1.0, "marks": 1.5, "leetspeak": 2.0}
_SLIP = 3.0  # a letter dropped, doubled or swapped: a word has few such neighbours
_STRAY = 4.0  # a letter added or replaced: it has hundreds
_BACKWARDS = 4.5
_RAREST_LEET = {1: ZIPF_ONE, 2: 5.0, 3: 3.0, 4: 2.5}  # by the length of the word
_NEW_WORDS = 6.8  # Zipf frequency of all unlisted words together

_NUMBER = re.compile("[$€#(+]*[0-9]*(?:[$€)!+]*|€[A-Z])|[$€][0-9]{2}.*")  # on shapes: "+44", "£20off", "5°C"
_PREFIXES = ("un", "non", "re", "de", "pre", "mis", "anti", "over", "under", "semi", "sub", "super", "ultra")
_SUFFIXES = "s es ed ing er ers ly ish ness less ful able ably ism ist ists esque like ize ized y"


class Reading(NamedTuple):
    text: str
    score: float
    repairs: frozenset[str]


class Spelling(NamedTuple):
    score: float  # of the word as it stands
    readings: tuple[Reading, ...]  # best first
    english: float  # its vote on the language around it, from -1 to 1


def spell(word: str, tables: Tables) -> Spelling:
    # Long words stay out of the cache, which would otherwise have no bound in bytes.
    return (_cached_spell if len(word) <= 4 * LONGEST_WORD else _spell)(word, tables)


def _spell(word: str, tables: Tables) -> Spelling:
    key = lookup_form(word)
    foreign = tables.is_foreign(key)
    if key in tables.settled:
        return Spelling(tables.zipf(key), (), -1.0 if foreign else 1.0 if len(key) > 2 else 0.5)
    score = _own_score(word, key, tables)
    found = [*_undisguised(word, tables), *_folded(word, score, tables)]
    if len(word) <= 2 * LONGEST_WORD:
        found += [*_retyped(word, tables), *_rearranged(word, tables)]
    readings = tuple(sorted(found, key=lambda reading: (-reading.score, reading.text))[:6])
    if foreign:
        english = -1.0
    elif readings and readings[0].score > score + 1:
        english = 0.5
    elif re.search("[жאक]", tables.shape(word)):
        english = -1.0
    else:  # names and codes belong to no language
        english = -0.5 if re.fullmatch("[a-zé´]+", tables.shape(word)) else 0.0
    return Spelling(score, readings, english)


_cached_spell = functools.lru_cache(maxsize=8192)(_spell)


def lookup_form(word: str) -> str:
    """A word as the lists hold it. Normalising can take quadratic time, and no listed word is long."""
    if word.isascii() or len(word) > 2 * LONGEST_WORD:
        return word.lower()
    return unicodedata.normalize("NFC", word.lower()).replace("’", "'")


def _own_score(word: str, key: str, tables: Tables) -> float:
    """How likely it is that someone meant this very spelling."""
    if len(key) > LONGEST_WORD:
        return -ZIPF_ONE
    zipf = tables.zipf(key)
    if not key.isascii():
        if zipf and len(key) > 1:
            return ZIPF_ONE  # "résumé", "μm"
        if tables.is_foreign(key) and len(key) > 1:
            return 4.8 if re.search("[a-zé]", tables.shape(key)) else ZIPF_ONE
        # A Greek letter beside a word is notation: "Δtime", "αhelix".
        beside = re.fullmatch("[α-ωµ]([a-z]+)", key)
        return tables.zipf(beside[1]) - 2.0 if beside and key[0] not in "ονρ" else -1.0
    if not key.replace("'", "").isalpha():
        return max(zipf or -1.0, _code_score(word, key, tables))
    # The longer a listed word, the less likely that it lies so close to another by chance.
    spelt = zipf - 0.3 * max(0, len(key) - 5) if zipf else min(1.0, _NEW_WORDS - tables.surprise(key))
    return max(spelt, 1.5 if tables.is_foreign(key) else spelt, *_built_scores(word, key, tables))


def _built_scores(word: str, key: str, tables: Tables) -> Iterator[float]:
    """A score for each way to build the word from settled ones, as people do when they need a new one."""

    def zipf(part: str) -> float:
        return tables.zipf(part) if part in tables.settled else -ZIPF_ONE

    stems = [key.removeprefix(prefix) for prefix in _PREFIXES if key.startswith(prefix)]
    for suffix in filter(key.endswith, _SUFFIXES.split()):
        stem = key.removesuffix(suffix)
        if suffix[0] in "aeiy":
            stems += [stem + "e"] + [stem[:-1]] * (stem[-1:] == stem[-2:-1])
        stems += [stem, re.sub("i$", "y", stem)]
    # A common word's forms are all listed, so only a rarer word's can be missing.
    yield from (1.2 if zipf(stem) < 4.2 else -0.5 for stem in stems if len(stem) > 3 and zipf(stem) > 0)
    yield from (zipf(key[:at]) + zipf(key[at:]) - ZIPF_ONE - 2.0 for at in range(3, len(key) - 2))
    if len(parts := re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", word)) > 1:  # camelCase
        yield min(zipf(part.lower()) for part in parts) - 3.5


def _code_score(word: str, key: str, tables: Tables) -> float:
    """The score of ASCII letters with digits or symbols, as a quantity, a code or a word with one beside it."""
    scores = [-1.0]
    # The list has each number of several digits as zeros: "00s" stands for "80s", "90s" and the rest.
    numbered = re.sub("[0-9]{2,}", lambda number: "0" * len(number[0]), key)
    if zipf := tables.zipf(numbered):
        scores.append(zipf - 0.6 * numbered.count("0"))
    if quantity := re.fullmatch("[1-9]([0-9]*)(?:[bdghklmpsvwx]|[ap]m|in|st|mb|gb|lb|oz|ft)", key):
        scores.append(5.5 if quantity[1] else 4.6)
    if re.fullmatch("[A-Z]+[0-9]+[A-Z]?|[0-9]+[A-Z]+", word):
        scores.append(5.5 - 0.5 * len(word))
    if beside := re.fullmatch("[^a-z]*([a-z]+)[^a-z]*", key):  # "top10", "US$", "@home"
        scores.append(tables.zipf(beside[1]) - (3.5 if re.search("[0-9]", key) else 1.5))
    return max(scores)


def _undisguised(word: str, tables: Tables) -> Iterator[Reading]:
    """Words that the characters spell, once each is read as a letter that it resembles and repeats are cut."""
    bare = "".join(char for char, kind in zip(word, tables.shape(word), strict=True) if kind not in "´¯")
    marked = {"marks"} if bare != word else set()
    bare = re.sub(r"(.)\1{3,}", r"\1\1\1", bare)
    if not 0 < len(bare) <= 4 * LONGEST_WORD or not _could_be_latin(bare, tables):
        return
    if not marked and re.fullmatch("[a-z]+", bare) and not re.search(r"(.)\1", bare):
        return  # nothing to undo: a short cut for the usual unknown word
    lettering = read_letters(bare, tables)
    repairs = lettering.repairs | marked
    cost = max((_COSTS[repair] for repair in repairs), default=0.0) + lettering.guessed
    doubled = re.sub(r"(.)\1\1+", r"\1\1", lettering.likeliest.lower())
    # One accent or one digit is weak evidence of a disguise, and suffices only for a dictionary word.
    weak = repairs <= {"marks", "leetspeak"} and len(re.findall("[^A-Za-z]", word)) < 2
    readings = []
    for plain, cut in lettering.words:
        score = tables.zipf(plain) - cost
        if plain not in tables.settled:
            score -= ZIPF_ONE if len(plain) < 5 or (weak and len(doubled) == len(bare)) else 1.0
        if "leetspeak" in repairs:  # short codes spell rare words by chance
            score -= ZIPF_ONE if tables.zipf(plain) < _RAREST_LEET.get(len(plain), 0) else len(plain) == 2
        if cut:
            # Three of a letter are plainly too many, and more likely stand for two than for one.
            singled = max(0, len(doubled) - len(plain))
            plainly = len(doubled) < len(bare) or singled > 2
            score -= (1.0 + 1.3 * bool(singled) if plainly else _SLIP) + 0.1 * singled
        if (cut and len(set(plain)) > 1) or (repairs and not cut):
            text = _recase(plain, bare, lettering.likeliest)
            readings.append(Reading(text, score, repairs | {"repeats"} if cut else repairs))
    scores = sorted(reading.score for reading in readings)
    # To guess at a masked letter could turn an insult into a harmless word.
    if not (lettering.guessed and len(scores) > 1 and scores[-1] - scores[-2] < 0.5):
        yield from (reading for reading in readings if reading.score > -3)


def _could_be_latin(word: str, tables: Tables) -> bool:
    """False for numbers and prices, masks such as "f**", and words that are plainly of another script."""
    shape = tables.shape(word)
    if "*" in (word[0], word[-1]) or _NUMBER.fullmatch(shape):
        return False
    if len(word) == 1:  # notation, unless it passes for "a" or "I"
        found = tables.glyphs.get(word)
        return bool(found and found.sure and found.letters[0] in "aAI" and re.match("[^Α-ω]ж", word + shape))
    # Loose resemblances abound within another script, so they count only where scripts are mixed.
    one_script = re.fullmatch("[жאक]+", shape) and len({ord(char) >> 7 for char in word}) == 1
    return not one_script or all(char in tables.glyphs and tables.glyphs[char].sure for char in word)


def _folded(word: str, score: float, tables: Tables) -> Iterator[Reading]:
    """No language mixes scripts inside a word, so look-alikes among Latin letters need no dictionary."""
    # A Greek letter at either end is notation: "TNFα".
    if re.search("[A-Za-z]", word) and "ж" in tables.shape(re.sub("^[Α-ω]|[Α-ω]$", "", word)):
        glyphs = ((char, tables.glyphs.get(char)) for char in word)
        text = "".join(
            g.letters[0] if g and g.sure and g.repair == "homoglyph" else char for char, g in glyphs
        )
        if "ж" not in tables.shape(text):
            yield Reading(text, score + 0.1, frozenset({"homoglyph"}))


def _retyped(word: str, tables: Tables) -> Iterator[Reading]:
    """Settled words that are one slip of the hand away."""
    if not re.fullmatch("[A-Za-z']{3,}", word):
        return
    key = word.lower()
    # The slip lies no later than where the word stops being the start of any other.
    cuts = [(a, key[len(a) :]) for a in takewhile(tables.starts_word, accumulate(key, initial=""))]
    slips = {a + c + b for a, b in cuts for c in ascii_lowercase}
    slips |= {a + b[1:2] + b[:1] + b[2:] for a, b in cuts}
    slips |= {key.replace(*swap) for swap in (("rn", "m"), ("vv", "w"), ("ph", "f"), ("v", "u"), ("z", "s"))}
    strays = {a + c + b[1:] for a, b in cuts for c in ("", *ascii_lowercase)}
    strays -= {a + b[1:] for a, b in cuts if a[-1:] == b[:1]}  # a doubled letter has its own switch
    for plain in tables.settled.keys() & (slips | strays):
        # People seldom get the first letter wrong, and short strings are close to many words by chance.
        cost = (_SLIP if plain in slips else _STRAY) + 0.5 * (plain[0] != key[0]) + 0.5 * (len(key) == 3)
        if len(plain) > 2:
            yield Reading(_recase(plain, word, word), tables.zipf(plain) - cost, frozenset({"typo"}))


def _rearranged(word: str, tables: Tables) -> Iterator[Reading]:
    """The word backwards, upside down, or without the separators that a token can hold."""
    found = [("reversed", word[::-1], _BACKWARDS - 0.3 * max(0, len(word) - 4))]
    if any(char in TURNED_LETTERS for char in word):
        upright = word.translate(UPRIGHT)
        found += [("upside-down", upright, 1.5), ("upside-down", upright[::-1], 1.5)]
    if len(separators := re.findall("['*+|!]", word)) and len(set(separators)) == 1:
        letters = word.replace(separators[0], "")
        spaced = len(separators) == len(letters) - 1 > 1
        found.append(("spacing" if spaced else "split", letters, 1.0 if spaced else _SLIP + 0.5))
    for repair, text, cost in found:
        if len(text) > 2 and text.lower() in tables.settled:
            yield Reading(
                _recase(text.lower(), word, word), tables.zipf(text.lower()) - cost, frozenset({repair})
            )


def _recase(plain: str, word: str, likeliest: str) -> str:
    """Give a restored word the case of its disguise, in which digits and symbols have none."""
    cased = [letter for letter, char in zip(likeliest, word, strict=True) if char.isalpha()]
    if len(cased) > 1 and all(map(str.isupper, cased)):
        return plain.upper()
    return plain.capitalize() if likeliest[0].isupper() else plain
