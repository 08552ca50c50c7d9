"""From a rough guess at a trick to a few exact changes.

The words are read through the guess, which gives pairs of a plain and a written word. The changes are then
edited to explain those pairs as briefly as possible: each must gain more likelihood than it costs to state.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from plugat.guard.tricks.trick import MAX_CHANGE_CHARS, PLACES, SHORT_WORD, Change, Step, Trick
from plugat.guard.tricks.words import Decoder, Vocabulary

Key = tuple[str, str, str]  # a change without its rate

# In powers of ten.
CHANGE_COST = 2.0
CHARACTER_COST = 0.6  # more, for each character of a change

SIGN_OF_FAMILY = 4  # letters
FAMILY_SHARE = 0.55  # of all the changes that are made
WHOLE_FAMILY = 24  # letters. No alphabet has fewer.
LEAST_FIRST_GAIN = 0.3  # for each word. A guess that gains less is not worth refining.
ROUNDS = 3
MAX_TRIALS = 40  # new changes tried in a round
LONGEST_GROUP = 4
USERS_OF_A_RARE_CHANGE = 5  # words
LEAST_SPARED = 0.03


@dataclass(frozen=True)
class Pair:
    plain: str
    written: str
    gain: float  # how much likelier the plain word is than the written one, as honest text


@dataclass(frozen=True)
class Fit:
    trick: Trick
    pairs: Sequence[Pair]
    score: float  # how much likelier the pairs are under the trick than as honest text, less its cost
    steps: dict[Pair, tuple[Step, ...]]  # of the pairs that it explains

    @property
    def gain_for_cost(self) -> float:
        """Chance patterns in typos gain about what they cost to state. A trick gains many times that."""
        return self.score / max(_cost(self.trick), CHANGE_COST)

    def users(self) -> dict[Key, set[str]]:
        """The written words that use each change."""
        found = defaultdict(set)
        for pair, steps in self.steps.items():
            for step in steps:
                if step.change:
                    found[step.change[:3]].add(pair.written)
        return found


def refine(guess: Sequence[Change], words: Sequence[str], vocabulary: Vocabulary) -> Fit:
    def read_and_fit(trick: Trick) -> Fit:
        return _fitted(trick, _pairs(trick, words, vocabulary))

    fit = read_and_fit(Trick(tuple(guess), 0.8, 0.8))
    if fit.score + _cost(fit.trick) < LEAST_FIRST_GAIN * len(words):
        return fit
    if wider := [read_and_fit(each) for each in _for_any_letter(fit, vocabulary.tables.alphabet)]:
        fit = max(fit, read_and_fit(max(wider, key=_score).trick), key=_score)
    for _ in range(ROUNDS):
        earlier = fit.users()
        fit = read_and_fit(_pruned(_narrowed(_extended(fit)), vocabulary).trick)
        if fit.users() == earlier:
            break
    return _pruned(fit, vocabulary)


def _score(fit: Fit) -> float:
    return fit.score


def family_of(change: Change) -> tuple[str, str] | None:
    """The kind and place of a change that some tricks make to every letter alike."""
    plain, written = change.plain, change.written
    kinds = {"dropped": len(plain) == 1 and not written, "added": not plain and len(written) == 1}
    kinds["doubled"] = len(plain) == 1 and written == 2 * plain
    return next(((kind, change.place) for kind, found in kinds.items() if found), None)


def whole_families(trick: Trick) -> dict[tuple[str, str], list[Change]]:
    """The families that hold for any letter. Each has one rate, and costs as much as one change."""
    members = defaultdict(list)
    for change in trick.changes:
        if family := family_of(change):
            members[family].append(change)
    return {family: changes for family, changes in members.items() if len(changes) >= WHOLE_FAMILY}


def _for_any_letter(fit: Fit, alphabet: str) -> Iterator[Trick]:
    """If several letters are sometimes dropped, added or doubled, perhaps any letter is."""
    trick, users = fit.trick, fit.users()
    for kind, places in (("dropped", PLACES[:3]), ("added", PLACES[:3]), ("doubled", PLACES)):
        alike = [each for each in trick.changes if (family_of(each) or "-")[0] == kind]
        share = sum(len(users[each[:3]]) for each in alike) / max(sum(map(len, users.values())), 1)
        if sum(each.rate < 0.7 for each in alike) < SIGN_OF_FAMILY or share < FAMILY_SHARE:
            continue
        others = [each for each in trick.changes if each not in alike]
        for place in places:
            forms = ({"dropped": (c, ""), "added": ("", c), "doubled": (c, 2 * c)}[kind] for c in alphabet)
            rate = 0.02 if kind == "added" else 0.2 if place in PLACES[2:] else 0.7
            yield Trick((*others, *(Change(*form, place, rate) for form in forms)), 0.3, 0.9)


def _pairs(trick: Trick, words: Sequence[str], vocabulary: Vocabulary) -> list[Pair]:
    """Each word with its likeliest reading. One that is no word, either way, says nothing and is left out."""
    decoder, pairs = Decoder(trick, vocabulary), []
    for written in words:
        honest = vocabulary.chance(written)
        readings = decoder.readings(written)
        spared = honest + math.log10(max(1 - trick.share(written), LEAST_SPARED))
        plain = next((word for word, chance in readings.items() if chance > spared), written)
        if vocabulary.tables.zipf(plain):
            pairs.append(Pair(plain, written, vocabulary.chance(plain) - honest))
    return pairs


def _fitted(trick: Trick, pairs: Sequence[Pair]) -> Fit:
    """The trick with the rates that the pairs show, and without the changes that they do not use."""
    uses, offers = Counter[Key](), defaultdict[Key, float](float)
    worn, words = [0.0, 0.0], [0, 0]  # short words, and long ones
    for pair in pairs:
        chance, steps = trick.explain(pair.plain, pair.written)
        if not chance:
            continue
        share, is_long = trick.share(pair.plain), len(pair.plain) > SHORT_WORD
        # A word that came through unchanged may have been spared, and then says nothing of the rates.
        weight = share * chance / (share * chance + (1 - share) * (pair.plain == pair.written))
        worn[is_long] += weight
        words[is_long] += 1
        for step in steps:
            for change in trick.changes_at(pair.plain, step.at, in_gap=not step.plain):
                offers[change[:3]] += weight
                if change == step.change:
                    uses[change[:3]] += 1
                    break
    rates = {key: count / max(offers[key] + 0.05, count) for key, count in uses.items()}
    for members in whole_families(trick).values():
        keys = [change[:3] for change in members]
        rates |= dict.fromkeys(keys, sum(uses[key] for key in keys) / (sum(offers[key] for key in keys) + 1))
    changes = (Change(*key, min(round(rate, 3), 1.0)) for key, rate in rates.items() if rate >= 0.001)
    short, long = (round((own + 0.5) / (count + 0.6), 3) for own, count in zip(worn, words, strict=True))
    return _scored(Trick(tuple(sorted(changes)), short, long), pairs)


def _cost(trick: Trick) -> float:
    free = {change for members in whole_families(trick).values() for change in members[1:]}
    stated = (change for change in trick.changes if change not in free)
    return sum(CHANGE_COST + CHARACTER_COST * len(each.plain + each.written) for each in stated)


def _scored(trick: Trick, pairs: Sequence[Pair]) -> Fit:
    score, explained = -_cost(trick), {}
    for pair in pairs:
        chance, steps = trick.explain(pair.plain, pair.written)
        share = trick.share(pair.plain)
        score += math.log10(share * chance * 10**pair.gain + max(1 - share, LEAST_SPARED))
        if chance:
            explained[pair] = steps
    return Fit(trick, pairs, score, explained)


def _with(trick: Trick, changes: Sequence[Change]) -> Trick:
    return Trick(tuple(changes), trick.short_share, trick.long_share)


def _extended(fit: Fit) -> Fit:
    """With groups, and changes for one place, where they explain the pairs better."""
    tried = set[Key]()
    while len(tried) < MAX_TRIALS:
        known = tried | {change[:3] for change in fit.trick.changes}
        if not (new := next((each for each in _proposals(fit) if each[:3] not in known), None)):
            break
        tried.add(new[:3])
        trial = _fitted(_with(fit.trick, [*fit.trick.changes, new]), fit.pairs)
        fit = max(fit, trial, key=_score)
    return fit


def _narrowed(fit: Fit) -> Fit:
    """A letter that is dropped is tried as dropped only in one place, which leaves fewer readings."""
    for key in [
        change[:3] for change in fit.trick.changes if not change.written and change.place == "anywhere"
    ]:
        for place in ("end", "later"):
            changes = [each._replace(place=place) if each[:3] == key else each for each in fit.trick.changes]
            fit = max(_fitted(_with(fit.trick, changes), fit.pairs), fit, key=_score)
    return fit


def _pruned(fit: Fit, vocabulary: Vocabulary) -> Fit:
    """Without the changes that do not pay for themselves, once the words that use them are read again."""
    families, at_first = whole_families(fit.trick), fit.users()
    for key in sorted(at_first, key=lambda key: (len(at_first[key]), key)):
        change, users = next((each for each in fit.trick.changes if each[:3] == key), None), fit.users()[key]
        if change is None or family_of(change) in families or (len(users) > 10 and change.rate > 0.5):
            continue
        trick = _with(fit.trick, [each for each in fit.trick.changes if each != change])
        pairs = [pair for pair in fit.pairs if pair.written not in users]
        trial = _fitted(trick, pairs + _pairs(trick, sorted(users), vocabulary))
        if len(users) < _users_needed(change, fit.trick) or trial.score >= fit.score:
            fit = trial
    return fit


def _users_needed(change: Change, trick: Trick) -> int:
    """With fewer words than this, a change is more likely an excuse for a typo or a name."""
    # Its rate counts only the places that earlier changes left, which may be very few.
    has_rival = any(each != change and each.plain == change.plain for each in trick.changes)
    if has_rival or change.rate < 0.4:
        return USERS_OF_A_RARE_CHANGE
    if change.rate > 0.9 and change.place == "anywhere" and 0 < len(change.plain) <= 2:
        return 1
    return 2 if change.rate > 0.6 else 3


def _proposals(fit: Fit) -> list[Change]:
    """Changes that would replace runs of steps which the trick takes only sometimes. The best first."""
    gains, users = defaultdict[Key, float](float), defaultdict[Key, set[str]](set)
    for pair, steps in fit.steps.items():
        for key, gain in _joined_steps(pair.plain, steps):
            gains[key] += gain
            users[key].add(pair.written)
    words, ranked = [pair.plain for pair in fit.steps], []
    for key, gain in gains.items():
        if (uses := len(users[key])) > 1 and gain > 1:
            change = Change(*key, 1.0)
            offers = sum(any(change.fits(w, at) for at in range(len(w) + 1)) for w in words if key[0] in w)
            rate = uses / max(offers, uses)
            net = gain + uses * math.log10(rate) - CHARACTER_COST * len(key[0] + key[1]) / 4
            ranked.append((net, key[2] == "anywhere", change._replace(rate=min(rate, 0.95))))
    return [change for net, _, change in sorted(ranked, reverse=True) if net > 0.3]


def _joined_steps(word: str, steps: Sequence[Step]) -> Iterator[tuple[Key, float]]:
    """Each short run of steps as one change, with how unlikely the run is now."""
    steps = [step for step in steps if step.plain or step.written]
    for first, size in itertools.product(range(len(steps)), range(1, LONGEST_GROUP + 1)):
        run = steps[first : first + size]
        plain, written = "".join(step.plain for step in run), "".join(step.written for step in run)
        cost = -sum(math.log10(step.change.rate) for step in run if step.change)
        if (
            len(run) < size
            or plain == written
            or not cost
            or max(len(plain), len(written)) > MAX_CHANGE_CHARS
        ):
            continue
        places: Mapping[str, bool] = {
            "anywhere": bool(plain),
            "later": bool(plain) and run[0].at > 0,
            "start": run[0].at == 0,
            "end": run[0].at + len(plain) == len(word),
        }
        yield from (((plain, written, place), cost) for place, fits in places.items() if fits)
