"""What one word could have been meant as, out of context.

This is a noisy channel on the Zipf scale. A candidate scores the frequency of the word that it restores, less
the cost of the disguise, and must beat the plausibility of the spelling as it stands.
"""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from plugat.guard.direction import TURNED_LETTERS, UPRIGHT
from plugat.guard.tables import FUNCTION_WORD, LONGEST_WORD, Tables, lookup_form
from plugat.guard.version1.lettering import could_be_latin, is_one_script, read_letters
from plugat.guard.version1.plausibility import plausibility, stems
from plugat.guard.version1.typos import ALIKE, corrections, unabridged

_LONGEST_DISGUISE = 4 * LONGEST_WORD

_COSTS = {"styled": 0.5, "homoglyph": 1.0, "marks": 1.5, "leetspeak": 2.0}
_SHORTHAND = 3.6  # the cost of leaving vowels out on purpose
_RAREST_LEET = {1: 5.5, 2: 5.0, 3: 3.0, 4: 2.5}  # by length, since short codes spell rare words by chance


class Candidate(NamedTuple):
    text: str
    score: float
    repairs: frozenset[str]
    needs_place: bool = False  # the spelling is no evidence, so the neighbours must call for this word


class Spelling(NamedTuple):
    score: float  # of the word as it stands
    candidates: tuple[Candidate, ...]  # best first
    english: float  # its vote on the language around it: negative for another


def spell(word: str, tables: Tables) -> Spelling:
    # Long words stay out of the cache, which would otherwise have no bound in bytes.
    return (_cached_spell if len(word) <= _LONGEST_DISGUISE else _spell)(word, tables)


def _spell(word: str, tables: Tables) -> Spelling:
    key, shape, score = lookup_form(word), tables.shape(word), plausibility(word, tables)
    found: list[Candidate] = []
    if tables.is_settled(key):
        if word.islower() and not tables.is_whole(key) and key != "ii":
            found += _in_other_letters(word, tables)
    else:
        found += [
            *_undisguised(word, tables),
            *_folded(word, score, tables),
            *_in_other_letters(word, tables),
        ]
        if len(word) <= _LONGEST_DISGUISE:
            found += [*_retyped(word, tables), *_rearranged(word, tables)]
    found.sort(key=lambda candidate: (-candidate.score, candidate.text))

    if len(key) == 1 and key.isascii():
        english = 0.0
    elif tables.is_foreign(key):
        english = -1.6 if len(key) > 2 else -1.1
    elif tables.is_settled(key):
        english = 1.0 if len(key) > 2 else 0.5
    elif found and found[0].score > score + 1:
        english = 0.5
    elif is_one_script(word, tables):
        english = -1.0
    else:  # names and codes belong to no language
        english = -0.5 if re.fullmatch("[a-zé´]+", shape) else 0.0
    return Spelling(score, tuple(found[:6]), english)


_cached_spell = functools.lru_cache(maxsize=8192)(_spell)


def _undisguised(word: str, tables: Tables) -> list[Candidate]:
    """Words that the characters spell, each read as a letter that it resembles, and with repeats cut."""
    if re.fullmatch("[A-Z]?[a-z]+", word) and not re.search(r"(?i)(.)\1", word):
        return []  # a short cut for the usual unknown word
    bare = "".join(char for char, kind in zip(word, tables.shape(word), strict=True) if kind not in "´¯")
    marked = {"marks"} if bare != word else set()
    bare = re.sub(r"(.)\1{3,}", r"\1\1\1", bare)
    if not 0 < len(bare) <= _LONGEST_DISGUISE or not could_be_latin(bare, tables):
        return []
    lettering = read_letters(bare, tables)
    repairs = lettering.repairs | marked
    disguise = max((_COSTS[repair] for repair in repairs), default=0.0)
    # One accent, digit or doubled letter is weak evidence, and suffices only for a dictionary word.
    oddities = len(re.findall(r"[^A-Za-z]|(.)(?=\1)", word))
    is_faint = repairs <= {"marks", "leetspeak"} and oddities < 2

    found = []
    for (plain, cut), guesses in lettering.words.items():
        zipf, is_rare = tables.zipf(plain), not tables.is_settled(plain)
        if (
            (is_rare and (is_faint or len(plain) < 5))
            or ("leetspeak" in repairs and zipf < _RAREST_LEET.get(len(plain), 0))
            or not (cut or repairs)
            or (len(set(plain)) == 1 and plain not in "a i s" and (cut or len(plain) > 1))  # "xxxx", "||"
        ):
            continue
        cost = disguise + guesses + is_rare + ("leetspeak" in repairs and len(plain) == 2)
        cost += _repeat_cost(plain, lettering.likeliest) if cut else 0.0
        text = _recase(plain, bare, lettering.likeliest)
        found.append(Candidate(text, zipf - cost, repairs | {"repeats"} if cut else repairs))
    # A name is in no list, but its disguise may still be far less plausible than it is.
    name = re.sub(r"(.)\1\1", r"\1", lettering.likeliest)
    if not found and name != word and re.fullmatch("[A-Za-z]{5,}", name):
        cut = name != lettering.likeliest
        score = min(plausibility(name, tables), -0.5) - disguise - 2.0 * cut
        found.append(Candidate(name, score, repairs | {"repeats"} if cut else repairs))
    scores = sorted(candidate.score for candidate in found)
    # To guess at a masked letter could turn an insult into a harmless word.
    return [] if "*" in word and len(scores) > 1 and scores[-1] - scores[-2] < 0.5 else found


def _repeat_cost(plain: str, written: str) -> float:
    """Three of a letter are plainly too many, and more likely stand for two than for one."""
    if written.lower() == re.sub(
        r"(.)\1{3,}", r"\1\1\1", re.sub("(.)", r"\1\1", plain)
    ):  # every letter twice
        return 0.5 if len(set(plain)) > 1 else 2.3
    doubled = re.sub(r"(.)\1\1+", r"\1\1", written.lower())
    singled = max(0, len(doubled) - len(plain))
    is_plain = len(doubled) < len(written) or singled > 2
    return (0.7 + 1.7 * bool(singled) if is_plain else 2.3) + 0.1 * singled


def _in_other_letters(word: str, tables: Tables) -> Iterator[Candidate]:
    """The commonest words, spelt with letters that may well be meant: "vp", "iz", "inn"."""
    for repair, plain in (
        ("leetspeak", re.sub("|".join(ALIKE), lambda match: ALIKE[match[0]], word)),
        ("repeats", re.sub(r"(.)\1", r"\1", word) if tables.is_settled(word) else word),
    ):
        if plain != word and (tables.zipf(plain) >= FUNCTION_WORD or plain == "s"):
            yield Candidate(plain, tables.zipf(plain) - 2.0, frozenset({repair}), needs_place=True)


def _folded(word: str, score: float, tables: Tables) -> Iterator[Candidate]:
    """No language mixes scripts inside a word, so look-alikes among Latin letters need no dictionary."""

    def fold(char: str) -> str:
        glyph = tables.glyphs.get(char)
        return glyph.letters[0] if glyph and glyph.sure and glyph.repair == "homoglyph" else char

    # A Greek letter at either end is notation: "TNFα".
    if re.search("[A-Za-z]", word) and "ж" in tables.shape(re.sub("^[Α-ω]|[Α-ω]$", "", word)):
        text = "".join(map(fold, word))
        if "ж" not in tables.shape(text):
            yield Candidate(text, score + 0.1, frozenset({"homoglyph"}))


def _retyped(word: str, tables: Tables) -> Iterator[Candidate]:
    key = word.lower()
    found = {plain: tables.zipf(plain) - cost for plain, cost in corrections(key, tables)}
    if not found:
        return
    # Shorthand is meant, and so is one form of a word where the dictionary has only another.
    floor = max(map(tables.zipf, unabridged(key, tables)), default=0.0) - _SHORTHAND
    roots = {stem for stem in stems(key) if len(stem) > 3 and key.startswith(stem[:-1])}
    is_listed, has_vowel = tables.zipf(key), re.compile("[aeiouy]").search
    for plain, score in found.items():
        is_sibling = not roots.isdisjoint(stems(plain)) or (is_listed and plain in roots)
        # "thk" and "rcvd" can only have lost vowels.
        is_unrelated = not has_vowel(key) and (not has_vowel(plain) or (is_listed and len(plain) <= len(key)))
        if score > floor and not is_unrelated and not (is_sibling and len(plain) <= len(key)):
            yield Candidate(_recase(plain, word, word), score, frozenset({"typo"}))


def _rearranged(word: str, tables: Tables) -> Iterator[Candidate]:
    """The word backwards, upside down, or without the separators that a token can hold."""
    forms = [("reversed", word[::-1], 4.5 - 0.3 * max(0, len(word) - 4))]
    if any(char in TURNED_LETTERS for char in word):
        upright = word.translate(UPRIGHT)
        forms += [("upside-down", upright, 1.5), ("upside-down", upright[::-1], 1.5)]
    if len(set(separators := re.findall("['*+|!]", word[1:-1]))) == 1:
        letters = word.replace(separators[0], "")
        is_spaced = len(separators) == len(letters) - 1
        forms.append(
            ("spacing", letters, 0.5) if is_spaced else ("split", letters, 4.0 - 0.5 * len(separators))
        )
    for repair, form, cost in forms:
        plain = form.lower()
        if repair == "spacing" and re.fullmatch("[a-z]{5,}", plain) and not tables.is_whole(plain):
            yield Candidate(form, plausibility(form, tables) + 2.0, frozenset({repair}))
        elif (tables.is_whole(plain) and (len(plain) > 2 or repair == "spacing")) or (
            repair == "split" and len(plain) > 4 and "'" not in word and tables.zipf(plain)
        ):
            yield Candidate(_recase(plain, word, word), tables.zipf(plain) - cost, frozenset({repair}))


def _recase(plain: str, word: str, likeliest: str) -> str:
    """Give a restored word the case of its disguise, in which digits and symbols have none."""
    cased = [letter for letter, char in zip(likeliest, word, strict=True) if char.isalpha()]
    if len(cased) > 1 and all(map(str.isupper, cased)):
        return plain.upper()
    return plain.capitalize() if likeliest[0].isupper() else plain
