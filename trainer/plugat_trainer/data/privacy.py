"""What a plugin may keep of the user's texts. Every word and shape that it takes from them passes here.

A word that few texts have could be a name or a password. Sending one message many times does not make its
words common, so near-copies count as one text. An address is private however many texts have it.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from plugat.near_copies import SAME_ORIGIN, Hasher, Sketch, likeness

Term = TypeVar("Term", bound=Hashable)

MIN_TEXTS = 5
MAX_COUNTED_TERMS = 1_000_000

# As in "ann (at) example [.] org" and "ann at example dot org".
_SPELT_OUT = re.compile(r" ?[(\[{<] ?(?:at|dot|[.@]) ?[)\]}>] ?| at (?=\S+ dot )| dot ", re.IGNORECASE)
# All that lies between two spaces, if it has an e-mail address, a handle, a link or a domain.
_ADDRESS = re.compile(r"(?<!\S)\S*?(?:[@＠]\w|://|\w\.[^\W\d]{2}|(?<!\w)u/\w)\S*")
_MAY_HAVE_ADDRESS = re.compile(r"[@＠/]|\.\w")  # much quicker, and most texts have none
_PHONE_NUMBER = re.compile(r"\d(?:[ ().-]{0,2}\d){4,}")


def common_terms(
    texts: Iterable[str], terms_in: Callable[[str], Iterable[Term]], *, read_addresses: bool = False
) -> dict[Term, int]:
    """The terms that MIN_TEXTS different texts have, each with the number of rows that have it.

    `terms_in` gives a text's terms, such as its words. It gets the text without its addresses, unless
    `read_addresses` says that a term cannot give one away.
    """
    hasher = Hasher(b"")
    rows = Counter[Term]()
    common = set[Term]()
    seen_in: dict[Term, list[Sketch]] = {}  # for each term that is not yet common, the different texts
    for text in texts:
        public = without_addresses(text)  # copies of a message often differ only in a link
        terms = dict.fromkeys(terms_in(text if read_addresses else public))
        rows.update(terms.keys())
        if rare := [term for term in terms if term not in common]:
            sketch = hasher.sketch(public)
        for term in rare:
            others = seen_in.setdefault(term, [])
            if all(likeness(sketch, other) < SAME_ORIGIN for other in others):
                others.append(sketch)
            if len(others) == MIN_TEXTS:
                common.add(term)
                del seen_in[term]
        if len(seen_in) > MAX_COUNTED_TERMS:  # this bounds the memory, and can only leave a term out
            rows = Counter({term: count for term, count in rows.items() if term in common})
            seen_in.clear()
    return {term: count for term, count in rows.items() if term in common}


def without_addresses(text: str) -> str:
    """Each digit of a phone number becomes 0, which still tells that the text has one."""
    text = _SPELT_OUT.sub("@", text)
    if _MAY_HAVE_ADDRESS.search(text):
        text = _ADDRESS.sub("", text)
    return _PHONE_NUMBER.sub(lambda number: re.sub(r"\d", "0", number[0]), text)
