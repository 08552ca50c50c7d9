"""A trick in plain words."""

from collections import defaultdict
from collections.abc import Iterator

from plugat.guard.tricks.trick import Change, Trick
from plugat_trainer.tricks.changes import family_of, whole_families

ALWAYS = 0.85  # a rate or share from which no percentage is given
_PLACES = {
    "start": " at the start of a word",
    "end": " at the end of a word",
    "later": " after the first letter",
}
_GAPS = {"start": " before a word", "end": " after a word", "later": " between letters", "anywhere": ""}


def describe(trick: Trick) -> list[str]:
    """One phrase for each kind of change."""
    alike: dict[tuple[str, str, bool], list[Change]] = defaultdict(list)
    families = whole_families(trick)
    for change in (change for change in _with_plain_rates(trick) if family_of(change) not in families):
        kind = "added" if not change.plain else "replaced" if change.written else "dropped"
        alike[kind, change.place, change.rate >= ALWAYS].append(change)
    order = sorted(alike, key=lambda key: (not key[2], key))
    phrases = [
        f"any letter is {kind}{_GAPS[place] if kind == 'added' else _PLACES.get(place, '')}"
        for kind, place in families
    ]
    phrases += [_phrase(kind, place, alike[kind, place, is_usual]) for kind, place, is_usual in order]
    phrases += [f"the word {word!r} is added between words" for word, _ in trick.filler_words]
    if trick.changes and min(trick.short_share, trick.long_share) < ALWAYS:
        phrases.append(
            f"{trick.long_share:.0%} of long words and {trick.short_share:.0%} of short ones are disguised"
        )
    return phrases


def _with_plain_rates(trick: Trick) -> Iterator[Change]:
    """A stored rate counts only the places that earlier changes left. These count all that it fits."""
    left: dict[tuple[str, str], float] = defaultdict(lambda: 1.0)
    for change in sorted(trick.changes):
        rate = left[change.plain, change.place] * change.rate
        left[change.plain, change.place] -= rate
        yield change._replace(rate=rate)


def _phrase(kind: str, place: str, changes: list[Change]) -> str:
    def often(change: Change) -> str:
        return "" if change.rate >= ALWAYS else f" ({change.rate:.0%} of the time)"

    if kind == "added":
        return " or ".join(repr(each.written) + often(each) for each in changes) + " is added" + _GAPS[place]
    where = _PLACES.get(place, "")
    if kind == "dropped":
        letters = ", ".join(repr(each.plain) + often(each) for each in changes)
        return f"{letters} {'is' if len(changes) == 1 else 'are'} dropped{where}"
    first, *others = changes
    rest = "".join(f", {each.plain!r} as {each.written!r}{often(each)}" for each in others)
    return f"{first.plain!r} is written as {first.written!r}{often(first)}{rest}{where}"
