"""Which of the guard's languages the data is in."""

import re
from collections import Counter
from collections.abc import Iterable

from plugat.guard.language import LANGUAGES

COMMON_ZIPF = 4.0  # a few thousand words of each language, which cover most of any text
MIN_WORDS = 3  # in a text that is to count
KNOWN_SHARE = 0.4  # of its words must be common in a language
LANGUAGE_SHARE = 0.05  # of the texts make a language one of the traffic's
OTHER_SHARE = 0.3  # of them in other languages make it unsafe to correct typos
# These have no pack, and share many words with those that do.
NEIGHBOURS = ("it", "nl", "ca", "ro", "sv", "id", "uk", "bg")


def find_languages(texts: Iterable[str]) -> tuple[tuple[str, ...], bool]:
    """The languages that have a pack, English if none does, and whether much of the data is in others."""
    from plugat.guard.building.tables import common_words

    zipfs = {code: common_words(code, rarest=COMMON_ZIPF) for code in (*LANGUAGES, *NEIGHBOURS)}
    counts: Counter[str | None] = Counter()
    for text in texts:
        words = re.findall(r"[^\W\d_]+", re.sub(r"\S*[@/#]\S*", "", text[:1000]).casefold())
        if len(words) >= MIN_WORDS or sum(map(len, words)) > 5 * MIN_WORDS:
            best = max(zipfs, key=lambda code: sum(zipfs[code].get(word, 2.0) for word in words))
            is_known = sum(word in zipfs[best] for word in words) >= KNOWN_SHARE * len(words)
            counts[best if is_known and best in LANGUAGES else None] += 1
    found = tuple(sorted(code for code in LANGUAGES if counts[code] > LANGUAGE_SHARE * counts.total()))
    return found or ("en",), counts[None] > OTHER_SHARE * counts.total()
