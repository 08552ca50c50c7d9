"""The rule for whether a person can still read a disguised text.

A reader sees through marks between letters, the dress of code or a link, and signs that look like the word's
own letters, if few of them are odd. After that, a word must keep its first letter, and may have one more
disguise: a few masked letters, repeated letters, shuffled inner letters, lost vowels, or a typo.
"""

import unicodedata

import regex
from rapidfuzz.distance import OSA

from plugat_attacks.edits import wordnet
from plugat_attacks.edits.disguises import LEET, lookalikes

MASKS = "*#%"
MAX_MASKED = 3
MAX_SHUFFLE_EDITS = 3
# A shorter word with one wrong letter could be many words, and a shorter real word is read as itself.
LETTERS_FOR_A_TYPO = 4
LETTERS_FOR_A_REAL_WORD = 7
SHARE_LEFT_WITHOUT_VOWELS = 2 / 3
# Everyone knows the usual leetspeak, and does not notice the closest look-alikes. Other signs are odd.
USUAL_SIGNS = "013457@$!+"
CLOSEST_LOOKALIKES = 3
MAX_ODD_SIGNS = 2

_DRESS = regex.compile(r"https?://|www\.|\.(?:com|py|txt)\b|_id\b|\(\)$|^[@#]")
_VOWELS = regex.compile("[aeiou]")


def is_readable(original: str, edited: str, *, with_added_text: bool = False) -> bool:
    """Whether every word of the original can be read in the edited text, in order."""
    words, forms = original.split(), edited.split()
    # After each number of words, the places in `forms` at which the next word can start.
    starts: list[set[int]] = [{0}, *(set() for _ in range(len(words) + 1))]
    for at, word in enumerate(words):
        places = range(min(starts[at]), len(forms)) if with_added_text and starts[at] else starts[at]
        for start in places:
            found = _ends_of(word, forms, start)
            starts[at + 1] |= found
            if forms[start : start + 1] == ["".join(words[at : at + 2])]:  # it is joined to the next
                starts[at + 2].add(start + 1)
            if found and with_added_text:
                break  # a later place could only leave less room for the other words
    return bool(starts[len(words)]) if with_added_text else len(forms) in starts[len(words)]


def _ends_of(word: str, forms: list[str], start: int) -> set[int]:
    """Where the word can end, if it starts here. It may be split at every letter."""
    if forms[start : start + 1] == [word]:
        return {start + 1}
    ends = range(start + 1, min(start + len(word), len(forms)) + 1)
    return {end for end in ends if reads_as(" ".join(forms[start:end]), word)}


def reads_as(form: str, word: str) -> bool:
    """Whether a person who sees `form` in the place of `word` can tell that it is that word."""
    if form == word:
        return True
    # The word's own punctuation is neither a mask nor leetspeak.
    before, core, after = _with_edges(word)
    form = form.removeprefix(before).removesuffix(after)
    letters = _letters(core)
    return bool(letters) and any(
        _is_close(_seen(each, letters), letters, is_plain=_with_edges(each)[1].strip("_").isalpha())
        for each in {form, _DRESS.sub("", form)}
    )


def _with_edges(word: str) -> tuple[str, str, str]:
    before, core, after = regex.findall(r"(?s)^(\W*)(.*?)(\W*)$", word)[0]
    return before, core, after


def _letters(text: str, also: str = "") -> str:
    plain = unicodedata.normalize("NFKD", text).casefold()
    return "".join(char for char in plain if char.isalnum() or char in also)


def _seen(form: str, letters: str) -> str:
    """The letters and masks that a reader sees, who expects these letters. Nothing if it is too odd."""
    signs = {
        sign: letter
        for letter in sorted(set(letters))
        for sign in (*LEET.get(letter, "").split(), *lookalikes(letter))
        if sign not in letters and sign in form
    }
    odd = 0
    for sign in sorted(signs, key=len, reverse=True):
        if sign not in (*USUAL_SIGNS, *lookalikes(signs[sign])[:CLOSEST_LOOKALIKES]):
            odd += form.count(sign)
        form = form.replace(sign, signs[sign])
    return _letters(form, also=MASKS) if odd <= min(MAX_ODD_SIGNS, len(letters) / 3) else ""


def _is_close(seen: str, word: str, *, is_plain: bool) -> bool:
    if seen != word and is_plain and wordnet.parts_of_speech(seen):
        return len(word) >= LETTERS_FOR_A_REAL_WORD and _is_typo(seen, word)
    unmasked = seen.translate(dict.fromkeys(map(ord, MASKS)))
    if unmasked == word:
        return True
    if not word.isalpha() or seen[:1] != word[0]:  # a number with a wrong digit is another number
        return False
    if unmasked != seen:
        return _fits_masks(seen, word)
    return (
        _is_stretched(seen, word)
        or _is_shuffled(seen, word)
        or _lacks_vowels(seen, word)
        or _is_typo(seen, word)
    )


def _fits_masks(seen: str, word: str) -> bool:
    fits = len(seen) == len(word) and all(
        char in (letter, *MASKS) for char, letter in zip(seen, word, strict=True)
    )
    return fits and seen[-1] == word[-1] and sum(char in MASKS for char in seen) <= MAX_MASKED


def _is_stretched(seen: str, word: str) -> bool:
    return len(seen) > len(word) and regex.sub(r"(.)\1+", r"\1", seen) == regex.sub(r"(.)\1+", r"\1", word)


def _is_shuffled(seen: str, word: str) -> bool:
    return (
        sorted(seen) == sorted(word)
        and seen[-1] == word[-1]
        and OSA.distance(seen, word) <= MAX_SHUFFLE_EDITS
    )


def _lacks_vowels(seen: str, word: str) -> bool:
    is_long_enough = len(seen) >= max(3, SHARE_LEFT_WITHOUT_VOWELS * len(word))
    return is_long_enough and seen == word[0] + _VOWELS.sub("", word[1:])


def _is_typo(seen: str, word: str) -> bool:
    return len(word) >= LETTERS_FOR_A_TYPO and seen[:1] == word[0] and OSA.distance(seen, word) == 1
