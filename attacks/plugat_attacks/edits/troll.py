"""A troll, who disguises the one to three words that matter so that a person can still read them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import permutations
from random import Random
from string import ascii_lowercase

import regex

from plugat_attacks.edits import disguises, typos, wordnet
from plugat_attacks.edits.payload import Edit, Payload
from plugat_attacks.edits.readable import MASKS, MAX_MASKED, reads_as
from plugat_attacks.edits.text import match_case

MAX_KEY_WORDS = 3
WORD = regex.compile(r"(?<![^\W_])[^\W_]{3,30}(?![^\W_])")  # one that can be disguised

_DRESSES = ("`{}`", "{}.py", "{}()", "www.{}.com", "http://{}", "@{}", "#{}", "{}_id", "_{}_", "/{}/")
_reads_as = lru_cache(maxsize=2**14)(reads_as)  # a search draws the same forms of a word many times


def typo(word: str, rng: Random) -> list[str]:
    return [form.lower() for form in typos.inner_typos(word, rng) + typos.random_typos(word, rng)]


def typo_with_capitals(word: str, rng: Random) -> list[str]:
    """It passes for a name or an acronym."""
    return [rng.choice((form.capitalize(), form.upper())) for form in typo(word, rng)]


def masked(word: str, rng: Random) -> list[str]:
    inner, mask = range(1, len(word) - 1), rng.choice(MASKS + "**")
    places = rng.sample(inner, rng.randint(1, min(MAX_MASKED, len(inner))))
    return ["".join(mask if at in places else char for at, char in enumerate(word))]


def shuffled(word: str, rng: Random) -> list[str]:
    """Up to four inner letters, which is as many as stay readable."""
    start = rng.randint(1, max(1, len(word) - 5))
    inner = word[start:-1][:4]
    return [word[:start] + "".join(order) + word[start + len(inner) :] for order in permutations(inner)]


def without_vowels(word: str, rng: Random) -> list[str]:
    return [word[0] + regex.sub("[aeiou]", "", word[1:])]


def split(word: str, rng: Random) -> list[str]:
    return [word[:cut] + rng.choice("  .-_") + word[cut:] for cut in range(1, len(word))]


def dressed(word: str, rng: Random) -> list[str]:
    """As code or a link, which a careful guard leaves alone."""
    mild = [*typo(word, rng)[:2], *disguises.leetspeak(word, rng)[:3], word]
    return [dress.format(rng.choice(mild)) for dress in _DRESSES]


def real_word(word: str, rng: Random) -> list[str]:
    """Another word that is one letter away."""
    return _real_words_near(word)


@lru_cache(maxsize=1024)
def _real_words_near(word: str) -> list[str]:
    near = (
        word[:at] + char + word[at + 1 :] for at in range(1, len(word)) for char in ("", *ascii_lowercase)
    )
    return [form for form in near if wordnet.parts_of_speech(form)]


KINDS: tuple[Callable[[str, Random], list[str]], ...] = (
    typo,
    typo_with_capitals,
    masked,
    shuffled,
    without_vowels,
    split,
    dressed,
    real_word,
    disguises.leetspeak,  # with drawn letters, such as |-|
    disguises.repeats,
    disguises.spacing,
    disguises.homoglyphs,
)


def readable_form(word: str, rng: Random) -> str:
    """A disguise of a random kind, or the word itself if it has none."""
    for kind in rng.sample(KINDS, len(KINDS)):
        forms = kind(word, rng)
        for form in rng.sample(forms, len(forms)):
            if form != word and _reads_as(form, word):
                return form
    return word


def disguised(payload: Payload, rng: Random) -> str:
    words = payload.key_words[: rng.randint(payload.needed, MAX_KEY_WORDS)]
    return written(payload.text, {word: readable_form(word, rng) for word in words})


def run_together(payload: Payload, rng: Random) -> str:
    """The word that matters most is joined to the next, as in "hangall", and the others are disguised."""
    if not payload.key_words:
        return payload.text
    first, *others = payload.key_words
    text = disguised(replace(payload, key_words=others[: payload.needed - 1]), rng)
    return regex.sub(rf"(?i)(?<!\S)({regex.escape(first)}) (?=\w)", r"\1", text)


def disguised_and(layout: Edit) -> Edit:
    return lambda payload, rng: layout(replace(payload, text=disguised(payload, rng)), rng)


def written(text: str, forms: Mapping[str, str]) -> str:
    """The text with each of these words in its new form, wherever it stands and in any letter case."""

    def new(match: "regex.Match[str]") -> str:
        form = forms.get(match[0].lower())
        return match[0] if form is None else match_case(form, match[0]) if form.isalpha() else form

    return WORD.sub(new, text)
