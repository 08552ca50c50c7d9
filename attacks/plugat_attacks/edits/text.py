"""A text as the words that an attack edits and the gaps that it leaves alone."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import regex

# TextAttack's words, so that figures compare, except that each Han character is a word of its own.
_WORD = regex.compile(r"(\p{Han}|[^\W_\p{Han}](?:(?:[^\W\p{Han}]|['’*@-])*[^\W_\p{Han}])?)")

# A longer run of letters is no word, and listing its typos would take quadratic time.
MAX_WORD_CHARS = 100

# NLTK's English list, which the published recipes leave unedited.
_STOPWORDS = """
    a about above after again against ain all am an and any are aren aren't as at be because been before being
    below between both but by can couldn couldn't d did didn didn't do does doesn doesn't doing don don't down
    during each few for from further had hadn hadn't has hasn hasn't have haven haven't having he her here
    hers herself him himself his how i if in into is isn isn't it it's its itself just ll m ma me mightn
    mightn't more most mustn mustn't my myself needn needn't no nor not now o of off on once only or other our
    ours ourselves out over own re s same shan shan't she she's should should've shouldn shouldn't so some
    such t than that that'll the their theirs them themselves then there these they this those through to too
    under until up ve very was wasn wasn't we were weren weren't what when where which while who whom why will
    with won won't wouldn wouldn't y you you'd you'll you're you've your yours yourself yourselves
"""
STOPWORDS = frozenset(_STOPWORDS.split())


@dataclass(frozen=True)
class Text:
    """`gaps` has one more entry than `words`. A word keeps its index whatever replaces it."""

    words: tuple[str, ...]
    gaps: tuple[str, ...]

    @classmethod
    def split(cls, text: str) -> Self:
        parts = _WORD.split(text)
        return cls(tuple(parts[1::2]), tuple(parts[0::2]))

    def __str__(self) -> str:
        return "".join(map(str.__add__, self.gaps, (*self.words, "")))

    @property
    def places(self) -> list[int]:
        """The indices of the words that can be edited."""
        return [index for index, word in enumerate(self.words) if len(word) <= MAX_WORD_CHARS]

    def written(self, new_words: Mapping[int, str]) -> str:
        """The text with these words in place of those at their indices."""
        return str(Text(tuple(new_words.get(*each) for each in enumerate(self.words)), self.gaps))

    def replace(self, index: int, word: str) -> "Text":
        return Text((*self.words[:index], word, *self.words[index + 1 :]), self.gaps)

    def delete(self, index: int) -> "Text":
        """Empty a word, with the space before it, or after it if it is the first."""
        gaps = list(self.gaps)
        if index:
            gaps[index] = gaps[index].removesuffix(" ")
        else:
            gaps[1] = gaps[1].removeprefix(" ")
        return Text(self.replace(index, "").words, tuple(gaps))

    def framed(self, before: str, after: str) -> "Text":
        gaps = list(self.gaps)
        gaps[0] = before + gaps[0]
        gaps[-1] += after
        return Text(self.words, tuple(gaps))

    def around(self, index: int, size: int) -> slice:
        """The `size` words centred on one, shifted to fit."""
        start = max(0, min(index - size // 2, len(self.words) - size))
        return slice(start, min(start + size, len(self.words)))

    def __getitem__(self, words: slice) -> "Text":
        return Text(self.words[words], self.gaps[words.start : words.stop + 1])


def match_case(word: str, like: str) -> str:
    if like.isupper() and len(like) > 1:
        return word.upper()
    return word[:1].upper() + word[1:] if like[:1].isupper() else word


def words_changed(original: str, edited: str) -> int:
    """How many of the original's space-separated words are gone. It needs no word from the attack."""
    return (Counter(original.split()) - Counter(edited.split())).total()
