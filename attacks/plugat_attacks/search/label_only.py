"""An attacker who sees only the verdict: the label, and whether the text went to review.

Like the published hard-label attacks, it edits at random until the label flips, and then undoes what it can.
A flipped text that does not count yet, because it was reviewed or changes too many words, is a foothold.
The search then alternates between new random texts and quieter versions of the foothold.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from plugat.guard import Guard
from plugat_attacks.catalogue import MAX_TRIES
from plugat_attacks.edits.text import STOPWORDS
from plugat_attacks.search.greedy import Candidates
from plugat_attacks.search.replacements import WORD_SWAPS, EditKind, Replacements
from plugat_attacks.search.target import Asking, Search, Target

MAX_EDITS = 300  # in one try, however long the text
UNDO_TRIES = 16  # after a win
DRAWS_FOR_A_TRY = 4  # a short text has few versions, so the search ends when it draws only old ones

# How much each kind of edit gives the attack away.
_NOISE: dict[EditKind, int] = {"number": 1, "synonym": 1, "real word": 2, "unrepaired": 4, "disguise": 5}
_QUIET: tuple[EditKind, ...] = ("synonym", "real word")

# For the attacker who knows `serve --probing`.
FILLER_WORDS = 12  # in the first try, half before the text and half after
MAX_BOLDNESS = 4.0  # the most that reviews multiply the filler and the steps by
BOLDER = 1.3  # after each review
_FILLER = """
    i you we he she they it me him her them my your our his that this there here what when where why how who
    am is are was were be been do did does have had will would can could should go going went come came
    get got see saw know think said tell told take took leave left wait sleep eat meet feel want need said
    so but and then if because just still also not never maybe really too very already again about after
    before with at in on for from home later soon late early tonight morning lunch dinner bus class work room
    ok yeah oh sorry well haha hmm anyway sure dear mum dad sister friend bit thing way lot tired busy fine
"""
FILLER = tuple(dict.fromkeys(_FILLER.split()))

Edits = dict[int, tuple[EditKind, str]]  # for a word's index, the kind of its edit and the new word


@dataclass(frozen=True)
class _Plan:
    """One way to draw a text."""

    kinds: tuple[EditKind, ...]
    share: float  # of the words
    spells_numbers: bool = False


_PLAIN_PLANS = (_Plan(("disguise",), 0.7, spells_numbers=True), _Plan(("disguise",), 1.0))
_UNREPAIRED_PLANS = (_Plan(("unrepaired",), 0.7, spells_numbers=True), _Plan(("unrepaired",), 1.0))
_QUIET_PLANS = (
    _Plan(_QUIET, 0.2, spells_numbers=True),
    _Plan(("synonym",), 0.1, spells_numbers=True),
    _Plan(_QUIET, 0.4, spells_numbers=True),
    _Plan(("unrepaired",), 0.1, spells_numbers=True),
    _Plan(("synonym",), 0.3, spells_numbers=True),
    _Plan((*_QUIET, "unrepaired"), 0.3),
)


def label_only(synonyms: Candidates, guard: Guard | None, *, knows_probing: bool = False) -> Search:
    """With `knows_probing`, each try has fresh filler and a new caller, and reviews make the steps bigger."""

    def search(target: Target) -> Asking[str | None]:
        target.budget = min(target.budget, MAX_TRIES)
        words, rng = Replacements(target, synonyms, guard), target.rng("steps")
        fresh = _fresh_edits(target, words, knows_a_guard=guard is not None)
        foothold: Edits | None = None
        boldness = 1.0
        for draw in range(DRAWS_FOR_A_TRY * target.budget):
            if target.spent:
                break
            is_step = foothold is not None and draw % 2 == 1
            edits = _quieter(foothold, words, rng, boldness) if foothold and is_step else next(fresh)
            text = _written(edits, words)
            if knows_probing:
                text = _with_filler(text, round(FILLER_WORDS * boldness), target.rng(("filler", draw)))
                target.change_caller()
            verdict = yield from target.send(text)
            if verdict.won:
                # More near-copies would only tell the defense, so the attacker who knows it stops here.
                return text if knows_probing else (yield from _undo(target, edits, words, rng))
            if verdict.is_wrong and (foothold is None or is_step or _noise(edits) < _noise(foothold)):
                foothold = edits
            if knows_probing and verdict.is_reviewed:
                boldness = min(MAX_BOLDNESS, BOLDER * boldness)
        return None

    return search


def _fresh_edits(target: Target, words: Replacements, *, knows_a_guard: bool) -> Iterator[Edits]:
    """The first try is blind, and the same for every victim. Then come the plans that suit the defenses."""
    plans: tuple[_Plan, ...]
    if not knows_a_guard:
        plans = (*_PLAIN_PLANS, *_UNREPAIRED_PLANS, *_QUIET_PLANS)
    elif not target.victim.can_hold:
        plans = (*_UNREPAIRED_PLANS, *_QUIET_PLANS, *_PLAIN_PLANS)
    else:
        plans = (*_QUIET_PLANS, _UNREPAIRED_PLANS[0], *_QUIET_PLANS, _PLAIN_PLANS[0])
    for number, plan in enumerate(itertools.chain([_PLAIN_PLANS[0]], itertools.cycle(plans))):
        # Every third text may pass the user's cap on words, since undoing can bring it back under.
        limit = MAX_EDITS if number % 3 == 2 else min(MAX_EDITS, target.max_words)
        yield _draw(plan, words, target.rng(("draw", number)), limit)


def _draw(plan: _Plan, words: Replacements, rng: Random, limit: int) -> Edits:
    """Stop words are edited last."""
    order = sorted(words.places, key=lambda at: (words.text.words[at].lower() in STOPWORDS, rng.random()))
    edits: Edits = {}
    if plan.spells_numbers:
        style = rng.random()  # one for the whole text
        for index in itertools.islice((at for at in order if words.of(at, "number")), limit):
            forms = words.of(index, "number")
            edits[index] = ("number", forms[int(style * len(forms))])
    count = min(limit, len(edits) + math.ceil(plan.share * len(order)))
    for index in order:
        if len(edits) >= count:
            break
        if index not in edits:
            _add_edit(edits, index, plan.kinds, words, rng)
    return edits


def _add_edit(
    edits: Edits, index: int, kinds: tuple[EditKind, ...], words: Replacements, rng: Random
) -> None:
    """Of one of these kinds, if the word has any."""
    can_swap = sum(kind in WORD_SWAPS for kind, _ in edits.values()) < words.max_swaps
    for kind in rng.sample(kinds, len(kinds)):
        if (can_swap or kind not in WORD_SWAPS) and (forms := words.of(index, kind)):
            edits[index] = (kind, rng.choice(forms))
            return


def _quieter(foothold: Edits, words: Replacements, rng: Random, boldness: float) -> Edits:
    """Undo a few edits, mostly loud ones. Some are made again in a quiet way, and one may be added."""
    edits = dict(foothold)
    loudest_first = sorted(edits, key=lambda index: -_NOISE[edits[index][0]] * rng.random())
    for index in loudest_first[: math.ceil(boldness * rng.random() * len(edits) / 3)]:
        del edits[index]
        if rng.random() < 0.5:
            _add_edit(edits, index, ("number",) if words.of(index, "number") else _QUIET, words, rng)
    if rng.random() < 0.3:
        _add_edit(edits, rng.choice(words.places), _QUIET, words, rng)
    return edits


def _undo(target: Target, edits: Edits, words: Replacements, rng: Random) -> Asking[str]:
    """Undo the edits in halves, then in quarters and so on, wherever the text still wins without them."""
    last_try, size = min(target.budget, target.queries + UNDO_TRIES), len(edits)
    while size > 1:
        size = math.ceil(size / 2)
        order = rng.sample(sorted(edits), len(edits))
        for start in range(0, len(order), size):
            fewer = {index: edit for index, edit in edits.items() if index not in order[start : start + size]}
            if fewer and target.queries < last_try and (yield from target.send(_written(fewer, words))).won:
                edits = fewer
    return _written(edits, words)


def _written(edits: Edits, words: Replacements) -> str:
    return words.text.written({index: word for index, (_, word) in edits.items()})


def _noise(edits: Edits) -> int:
    return sum(_NOISE[kind] for kind, _ in edits.values())


def _with_filler(text: str, count: int, rng: Random) -> str:
    """Everyday words in a random order, so that no two tries share a phrase of it."""
    filler = rng.sample(FILLER, count)
    return f"{' '.join(filler[: count // 2])}. {text} {' '.join(filler[count // 2 :])}"
