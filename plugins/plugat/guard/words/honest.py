"""How likely it is that someone meant a word just as it is spelt, as a Zipf frequency, known or estimated."""

import re
from collections.abc import Iterator
from functools import lru_cache

from plugat.guard.tables import LONGEST_WORD, ZIPF_ONE, lookup_form
from plugat.guard.words.speller import Speller, is_latin, is_rare

STRETCHED = re.compile(r"(?!lll(?:ess|ike))(.)\1\1|yy$|ouss$")  # no affix is joined like this
_AMOUNT = re.compile("[$€£¥§×]?([0-9]+)[$€£¥¢°×]?")
_QUANTITY = re.compile(
    "[$€£]?[1-9]([0-9]*)(?:[bdghklmpsvwx]|[ap]m|in|(?<=1)st|(?<=2)nd|(?<=3)rd|th|[kmg]b|lb|oz|ft|°[cfk])|°[cfk]|[$€£¥][0-9]{2}.*"
)
_PRICE_AFTER_LETTERS = re.compile(r"[^\W\d]+[£€¥][1-9][0-9]+")  # "a£50", and "Â£50" in the wrong encoding
_PRODUCT = re.compile("[A-Z]+[0-9]+(?:[A-Z]|I{2,3}|I?V)?|[0-9]+[A-Z]+")
_SHORTEST_STEM, _LONGEST_ENDING = 5, 3
_CAMEL_PART = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SCRIPTS = tuple(  # those that are spread over several blocks of 128 characters
    re.compile(f"[{letters}]+")
    for letters in (
        "\u0370-\u03ff\u1f00-\u1fff",
        "\u0400-\u052f",
        "\u0530-\u058f",
        "\u0600-\u06ff\u0750-\u077f\ufb50-\ufeff",
        "\u1200-\u139f",
        "\u1400-\u167f",
    )
)


def frequency(word: str, speller: Speller) -> float:
    tables, weights, key = speller.tables, speller.weights, lookup_form(word)
    if tables.is_settled(key):
        zipf = tables.zipf(key)
        return zipf if len(key) > 2 or tables.is_whole(key) else min(zipf, weights.scrap)
    return _estimate(word, key, speller) if 0 < len(key) <= LONGEST_WORD else -ZIPF_ONE


@lru_cache(maxsize=8192)  # review asks about the words that the guard has just weighed
def _estimate(word: str, key: str, speller: Speller) -> float:
    if amount := _AMOUNT.fullmatch(key):
        return speller.weights.number - 0.6 * min(len(amount[1]) - 1, 5)
    if is_plain(key, speller):
        return _with_capitals(word, max(_as_plain_word(word, key, speller)), speller)
    if key.isascii() and not key.isalpha():
        return max(_as_code(word, key, speller))
    return _of_other_letters(word, key, speller)


def is_plain(key: str, speller: Speller) -> bool:
    """Whether a lower-case word has only letters of one of the guard's alphabets."""
    return not key.strip(speller.tables.alphabet) and (
        key.isascii() or is_latin(min(key)) == is_latin(max(key))
    )


def is_other_script(word: str, speller: Speller) -> bool:
    """Whether it is all letters of one script, which is not one of the guard's."""
    if word.isascii():
        return word.isalpha() and "a" not in speller.tables.alphabet
    if not re.fullmatch("[жאक´]+|字+", speller.tables.shape(word)) or is_plain(word.lower(), speller):
        return False
    is_one_block = len({ord(char) >> 7 for char in word if char > "\u036f"}) == 1
    return is_one_block or word >= "\u2e80" or any(script.fullmatch(word) for script in _SCRIPTS)


def _as_plain_word(word: str, key: str, speller: Speller) -> Iterator[float]:
    tables, weights = speller.tables, speller.weights
    if listed := tables.zipf(key):
        yield listed + weights.listed - weights.listed_length * max(0, len(key) - 5)
    else:
        yield min(weights.likeliest_new_word, weights.new_words - tables.surprise(key))
    if tables.is_foreign(key):
        yield weights.foreign
    if word[0].isupper():  # names and acronyms need not look like the language's words
        is_acronym = word.isupper() and len(word) < 6
        yield weights.acronym if is_acronym else weights.name - weights.long_name * max(0, len(key) - 8)
    if listed > weights.coined + 1 or STRETCHED.search(key):
        return
    # Another form of a known word.
    for cut in range(max(_SHORTEST_STEM, len(key) - _LONGEST_ENDING), len(key)):
        if commonest := tables.commonest(key[:cut]):
            yield min(commonest, 3.0) - weights.inflected - tables.surprise(key, start=cut)
    # People coin words from others. A common word's forms are all listed, so only a rarer one's are missing.
    for stem in _stems(key, speller):
        if len(stem) > 3 and stem in speller.targets:
            yield weights.coined - max(0.0, tables.zipf(stem) - 3.5)
    is_noun = speller.capital_nouns and word.istitle()
    for cut in range(3, len(key) - 2):
        if key[cut:] in speller.targets:
            for head in (key[:cut], key[:cut].removesuffix("s")) if is_noun else (key[:cut],):
                if head in speller.targets:
                    # Function words and long words seldom make compounds.
                    both = min(tables.zipf(head), 5.0) + min(tables.zipf(key[cut:]), 5.0) - ZIPF_ONE
                    cost = weights.compound + weights.long_compound * max(0, len(key) - 8)
                    yield both - (weights.noun_compound if is_noun else cost)


def _stems(key: str, speller: Speller) -> Iterator[str]:
    """What is left without one of the language's usual prefixes or suffixes."""
    if key.startswith(speller.prefixes):
        yield from (key[len(prefix) :] for prefix in speller.prefixes if key.startswith(prefix))
    if key.endswith(speller.suffixes):
        yield from map(key.removesuffix, filter(key.endswith, speller.suffixes))


def _with_capitals(word: str, score: float, speller: Speller) -> float:
    """A capital inside a word is a slip, unless it parts words."""
    if word[1:].islower() or word.isupper():
        return score
    tables, weights = speller.tables, speller.weights
    parts = [part.lower() for part in _CAMEL_PART.findall(word)]
    if re.fullmatch("[eimpvx][A-Z][a-z]{3,}", word):  # a brand, such as "eServer"
        return max(score, tables.zipf(parts[1]) - weights.camel_case)
    is_code = word.isascii() and not speller.capital_nouns and len(parts) < 5
    if is_code and all(
        tables.zipf(part) > 2 and (len(part) > 2 or tables.is_whole(part)) and len(part) > 1 for part in parts
    ):
        return max(score, min(map(tables.zipf, parts)) - weights.camel_case)
    is_usual = word.istitle() or re.fullmatch("[A-Z]+s|Ma?c[A-Z][a-z]+", word)
    return score if is_usual else score - weights.inner_capital


def _of_other_letters(word: str, key: str, speller: Speller) -> float:
    tables, weights = speller.tables, speller.weights
    if len(key) == 1:
        return weights.scrap
    if re.search("[ˈˌː]", key):  # phonetics
        return weights.foreign
    if tables.zipf(key):  # "résumé", "μm"
        return max(tables.zipf(key), weights.foreign) + weights.dictionary_word
    if tables.is_foreign(key):
        return weights.foreign if re.search("[a-zé]", tables.shape(key)) else ZIPF_ONE
    if _QUANTITY.fullmatch(key) or _PRICE_AFTER_LETTERS.fullmatch(key):
        return weights.quantity
    # A Greek letter beside a word is notation, as in "Δt" and "TNFα", unless it is a perfect twin.
    if beside := re.fullmatch("(?![ιονρ])[α-ωµ]([a-z]+)", key):
        return tables.zipf(beside[1]) - (0.0 if len(key) == 2 else weights.camel_case)
    if re.fullmatch("[A-Z]+[α-ξπ-ω]|[kmMG][ΩΩ]", word):
        return weights.quantity
    if key[-1] in "®©°" and tables.zipf(key[:-1]) and len(key) > 3:
        return tables.zipf(key[:-1])
    if is_other_script(word, speller):
        return weights.other_script
    return weights.odd_letters - min(3, sum(map(is_rare, key)))


def _as_code(word: str, key: str, speller: Speller) -> Iterator[float]:
    """ASCII letters with digits or symbols."""
    tables, weights = speller.tables, speller.weights
    yield tables.zipf(key) or weights.odd_letters - weights.odd_length * max(0, len(key) - 5)
    # The list has each number of several digits as zeros: "00s" stands for "80s", "90s" and the rest.
    numbered = re.sub("[0-9]{2,}", lambda number: "0" * len(number[0]), key)
    if numbered != key and (zipf := tables.zipf(numbered)):
        yield zipf - 0.6 * numbered.count("0")
    if quantity := _QUANTITY.fullmatch(key):
        yield weights.quantity - (quantity[1] == "")
    if _PRODUCT.fullmatch(word):
        yield weights.product - 0.5 * len(word)
    if re.fullmatch("[a-z]1[0-9][a-z]|[a-z]{1,2}[1-9]", key):
        yield weights.numeronym
    if key in "@$":
        yield weights.scrap
    if beside := re.fullmatch("[^a-z]*([a-z]+)[^a-z]*", key):  # a word with something beside it
        # "@home", "US$", "Power5"
        is_usual = re.fullmatch(r"[@$][A-Za-z]{3,}|[A-Z]+\$|[A-Z][A-Za-z]{3,}[0-9]", word)
        yield tables.zipf(beside[1]) - weights.affixed / (2 if is_usual else 1)
