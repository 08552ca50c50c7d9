"""Finding the parts of a text that are worth searching. Most honest texts have none.

A chunk is what lies between two spaces. A region is an odd chunk, with any neighbours that it may form a word
with. The border of a table is an empty chunk, which no region crosses.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress, count
from operator import add

from plugat.guard.tables import ZIPF_ONE, lookup_form
from plugat.guard.words.speller import Speller

CODE = re.compile(r"```[^`]+```|`[^`\s](?:[^`\n]*[^`\s])?`")
_JOINER = re.compile(r"(?:[-/'’,:]|\.{2,}+)")
_PLAIN = re.compile(
    rf"[(\[\"'“‘«„¿¡*_]*+((?:[A-Za-zéж]++{_JOINER.pattern})*[A-Za-zéж]+)?[-)\]\"'”’»*_.,!?;:…–—☺\ufe0f]*"
)
# Amounts, dates and numbers that cannot be leetspeak for a word.
_FIGURE = re.compile(
    r"\(?(?:[$€£#]?[0-9]+(?:[.,:/-][0-9]{2,})+%?|[$€£#]?[013457]*+[2689][0-9]++|[0-9]+[2689]|[0-9]+%|[0-9]{7,})[).,;:!?]*"
)
FLAGS = re.compile("[\U0001f1e6-\U0001f1ff]{4,}")  # two or more, which may spell a word
_TWO_LETTERS, _LONE_AT_AN_END = re.compile(r"\w\w"), re.compile(r"[^\w']\w$|^\w\W\w\b")
_USUAL_NAME = 2.4  # Zipf. With a capital, a word this common is meant.
PUNCTUATION = "()[]\"'“”‘’«»*_.,!?;:…"
_LIKELIER_APART = 6.5  # two words this much commoner, together, than their join stay apart: "is a"
_LONGEST_REGION = 1500  # chunks
_MOST_PIECES = 6  # of a word that is split by spaces
_LONGEST_CACHED = 64


def chunked(text: str) -> str:
    """The text with the spaces inside backticks hidden, so that code is one chunk."""
    return CODE.sub(lambda code: re.sub(r"\s", "`", code[0]), text) if "`" in text else text


def without_code(text: str) -> str:
    """The text with blanks in place of what is inside backticks."""
    return CODE.sub(lambda code: " " * len(code[0]), text)


def regions(chunks: list[str], speller: Speller) -> Iterator[tuple[int, int, str]]:
    """The first and last chunk of each region, and its likeliest letters."""
    common, zipf = speller.tables.common, speller.tables.zipf
    keys = [chunk.lower().rstrip(".,!?;:") for chunk in chunks]
    odd = set()
    for at in [at for at, key in enumerate(keys) if key not in common]:
        summary = _cached_summary if len(chunks[at]) <= _LONGEST_CACHED else _summary
        is_plain, keys[at] = summary(chunks[at], speller)
        if not is_plain:
            odd.add(at)
    linked = set()  # chunks that are in one region with the next
    pairs = list(map(add, keys, keys[1:]))
    for at in compress(count(), map(common.__contains__, pairs)):
        left, right = keys[at : at + 2]
        if left and right and zipf(pairs[at]) + _LIKELIER_APART > zipf(left) + zipf(right):
            linked.add(at)
    for at in compress(count(), map(common.__contains__, map(add, pairs, keys[2:]))):
        if all(keys[at : at + 3]):
            linked.update((at, at + 1))
    for at in odd:
        linked.update(_links(at, keys, chunks, speller))

    first = None
    for at in sorted(odd | linked | {at + 1 for at in linked}):
        first = at if first is None else first
        if at not in linked or at - first >= _LONGEST_REGION:
            yield first, at, "".join(keys[first : at + 1])
            first = None


def _links(at: int, keys: list[str], chunks: list[str], speller: Speller) -> Iterator[int]:
    """The chunks that join their next, so that the odd one at `at` can be part of a longer word."""
    if _is_lone(chunks[at]):
        lone = [i for i in (at - 1, at, at + 1) if 0 <= i < len(keys) and _is_lone(chunks[i])]
        yield from (i for i in lone if i + 1 in lone)
    targets = speller.targets
    for start in range(max(0, at - 2), at + 1):
        joined = ""
        for last, key in enumerate(keys[start : start + _MOST_PIECES], start):
            joined += key
            if not key:
                break
            if last >= at and joined in targets:
                yield from range(start, last)


def _is_lone(chunk: str) -> bool:
    """Whether it starts or ends with a character that stands alone, as do those of "m_o.n-e y"."""
    if chunk.isalnum() or not chunk:
        return len(chunk) == 1
    return not _TWO_LETTERS.search(chunk) or bool(_LONE_AT_AN_END.search(chunk))


def _summary(chunk: str, speller: Speller) -> tuple[bool, str]:
    """Whether the chunk is only dictionary words and usual punctuation, and its likeliest letters."""
    tables = speller.tables
    shape = tables.shape(chunk)
    if not FLAGS.search(chunk) and (match := _PLAIN.fullmatch(shape)):
        words = _JOINER.split(lookup_form(chunk[slice(*match.span(1))])) if match[1] else []
        has_apostrophe, joined = "'" in shape, "".join(words)
        least = _USUAL_NAME if match[1] and chunk[match.start(1)].isupper() else ZIPF_ONE
        is_known = all(
            tables.is_whole(word)
            or (has_apostrophe and word in speller.clitics)
            or (len(word) > 3 and tables.zipf(word) >= least)
            for word in words
        )
        joins = [joined, *map(add, words, words[1:])] if len(words) > 1 else []
        has_clitic = has_apostrophe and not speller.clitics.isdisjoint(words)
        is_split = not has_clitic and not tables.common.keys().isdisjoint(joins)
        if (is_known and not is_split) or chunk == "n't":
            return True, "" if has_apostrophe else joined
    elif _FIGURE.fullmatch(chunk):
        return True, ""
    return False, "" if chunk.isdigit() else speller.likeliest_letters(chunk.strip(PUNCTUATION))


_cached_summary = lru_cache(maxsize=32768)(_summary)
