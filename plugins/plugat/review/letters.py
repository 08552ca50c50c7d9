"""The letters that a reader may see in a written word: "www.i|)iot.com" shows "idiot", and "f**k" "f??k"."""

import re
from functools import lru_cache
from itertools import islice, product
from string import ascii_letters

from plugat.guard.words.oddities import SCAFFOLDING
from plugat.guard.words.speller import Speller

MASK = "?"  # stands for any letter
MOST_SPELLINGS, MOST_COMPARED = 16, 128  # that are returned, and that they are chosen from

_ENDINGS = "|".join(sorted(SCAFFOLDING | {"py", "js", "id", "txt", "exe", "io", "php", "md"}))
_DRESS = re.compile(rf"(?i)https?://|www\.|[._](?:{_ENDINGS})(?=\W*$)")  # of a link or a file's name
_REPEATED = re.compile(r"(.)(?=\1)")
_FRAMING = frozenset([*".,!?;:\"'“”‘’()[]{}<>…`/_*#@", "()", "[]"])  # seldom a letter, at the edge of a word
_MASKS = frozenset("*#%?×•●✱＊")


def undressed(written: str) -> str:
    """Without what makes it look like a link or a file's name."""
    return _DRESS.sub("", written)


def spellings(written: str, speller: Speller) -> list[str]:
    """The likeliest first. Each sign is read as a letter that it looks like, as a mask, or as nothing."""
    parts = _parts(speller).findall(written)
    if len(parts) == 1 and parts[0][0]:
        return [written.lower()]
    signs = [plain or sign for plain, sign in parts]
    letters = [at for at, sign in enumerate(signs) if sign.isalnum()] or [0]
    placed = [(sign, letters[0] <= at <= letters[-1]) for at, sign in enumerate(signs)]
    has_number = sum(map(str.isdigit, signs)) > 1
    options = {
        each: [plain.lower()] if plain else _options(*each, speller, has_number=has_number)
        for each, (plain, _) in zip(placed, parts, strict=True)
    }
    # A sign is read alike wherever it stands in the word.
    open_ = [each for each, own in options.items() if len(own) > 1]
    choices = islice(product(*(range(len(options[each])) for each in open_)), MOST_COMPARED)
    found = []
    for choice in sorted(choices, key=sum)[:MOST_SPELLINGS]:
        chosen = dict(zip(open_, choice, strict=True))
        found.append("".join(options[each][chosen.get(each, 0)] for each in placed))
    return list(dict.fromkeys(found))


def without_repeats(word: str) -> str:
    return _REPEATED.sub("", word)


@lru_cache(maxsize=8)
def _parts(speller: Speller) -> re.Pattern[str]:
    """Finds a run of letters that can only be themselves, or one sign: a drawn letter or a character."""
    plain = "".join(c for c in ascii_letters if [each.letter for each in speller.letters(c)] == [c.lower()])
    one_plain = f"[{plain}]" if plain else "(?!)"
    return re.compile(f"((?:(?!{speller.drawings}){one_plain})+)|({speller.drawings}|.)", re.DOTALL)


def _options(sign: str, is_inside: bool, speller: Speller, *, has_number: bool) -> list[str]:
    own = [each.letter or MASK for each in speller.letters(sign)]
    if sign.isdigit() and has_number:  # one digit may be a mask, but "E27" is not "end"
        return [letter for letter in own if letter != MASK] or [sign]
    if sign.isalnum():
        # "rn" may be an "m", but is more often itself.
        return [sign, *own] if len(sign) > 1 else own or [MASK, ""]
    if sign == "?" and not is_inside:
        return [""]
    if sign in _MASKS:
        own = list(dict.fromkeys([MASK, *own]))
    return ["", *own] if sign in _FRAMING and not is_inside else [*own, ""]
