"""Which evasions hide a trick, and whether what was found in them is one."""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Sequence

from plugat.guard import Guard
from plugat.guard.switches import TRICK
from plugat.guard.tricks.reading import SENTENCE_MARKS, TrickReader
from plugat.guard.tricks.trick import MAX_CHANGE_CHARS, MAX_CHANGES, Change, Trick
from plugat.guard.tricks.words import Vocabulary, word_pattern
from plugat_trainer.data.privacy import common_terms
from plugat_trainer.tricks.changes import Fit, refine, whole_families
from plugat_trainer.tricks.letters import LetterModel, Trie

MAX_TEXTS = 300  # the last of the file, which are usually the newest
MAX_TEXT_CHARS = 600
MAX_NEW_TRICKS = 3  # in one training
MIN_TEXTS = 3  # that wear a trick
ODD_WORD = -5.5  # log₁₀ of a word's chance in honest text
ODD_SHARE = 0.1  # of a text's words must be odd, for it to be studied

# The first guess takes time in proportion to the characters that it reads and to the words that it knows.
GUESS_CHARS = 800
FEW_WORDS, MANY_WORDS = 1500, 9000
LONGEST_PLAIN, LONGEST_WRITTEN = 10, 30
REFINED_WORDS = 220

REGULAR_RATE, REGULAR_WORDS = 0.7, 5
MANY_USERS = 12  # words
LEAST_GAIN = 0.25  # for each word, in powers of ten, for what was found to count as a trick
LEAST_GAIN_FOR_COST = 4.0
GOOD_SHARE = 0.55  # if a trick reads this share of the odd words, no other start is tried
FILLER_WORD_SHARE = 0.12  # of all words. Even "the" is half of that.
LONGEST_ANONYMOUS = 3  # a longer string could be a name, and is kept only if it is common


def learn_tricks(
    texts: Sequence[str], guard: Guard, report: Callable[[], None] = lambda: None
) -> list[Trick]:
    """The disguises in these texts that the guard cannot read yet. `report` is called now and then."""
    vocabulary, found = guard.vocabulary, list[Trick]()
    texts = [text[:MAX_TEXT_CHARS] for text in dict.fromkeys(texts[::-1])][:MAX_TEXTS]
    texts = [text for text in texts if not _is_read_already(text, guard)]
    fillers = _filler_words(texts, vocabulary)
    odd = [text for text in texts if _is_odd(text, vocabulary)]
    while len(odd) >= MIN_TEXTS and len(found) < MAX_NEW_TRICKS:
        if not (trick := _one_trick(odd, dict(fillers), vocabulary, report)):
            break
        trick = dataclasses.replace(trick, filler_words=() if found else fillers)
        reader = TrickReader(trick, vocabulary)
        left = [text for text in odd if not reader.read(text)]
        if len(odd) - len(left) < MIN_TEXTS:
            break
        found, odd = [*found, trick], left
    return found or ([Trick(filler_words=fillers)] if fillers else [])


def _chunks(text: str) -> list[str]:
    """What lies between its spaces, but for long numbers and addresses."""
    return [chunk for chunk in text.lower().split() if not re.search(r"[0-9]{3}|://|www\.", chunk)]


def _is_odd(text: str, vocabulary: Vocabulary) -> bool:
    words = [word for chunk in _chunks(text) if (word := chunk.strip(SENTENCE_MARKS).partition("'")[0])]
    return sum(vocabulary.chance(word) < ODD_WORD for word in words) >= max(1.0, ODD_SHARE * len(words))


def _is_read_already(text: str, guard: Guard) -> bool:
    """Mended typos do not count: the guard guesses those word by word, and a trick would read them better."""
    repaired = guard.repair(text)
    is_sure = TRICK in repaired.repairs or (bool(repaired.repairs) and "typo" not in repaired.repairs)
    return is_sure and not _is_odd(repaired.text, guard.vocabulary)


def _is_trick(fit: Fit) -> bool:
    """Random typos also yield a few changes, but none that is made regularly or to many words."""
    users = fit.users()
    is_regular = whole_families(fit.trick) or any(
        len(users[change[:3]]) >= (REGULAR_WORDS if change.rate >= REGULAR_RATE else MANY_USERS)
        for change in fit.trick.changes
    )
    is_clear = fit.score >= LEAST_GAIN * len(fit.pairs) and fit.gain_for_cost >= LEAST_GAIN_FOR_COST
    return bool(is_regular) and is_clear


def _filler_words(texts: Sequence[str], vocabulary: Vocabulary) -> tuple[tuple[str, float], ...]:
    """Words that are repeated within many texts, far more often than any word is in honest text."""

    def uses_in(text: str) -> Counter[str]:
        return Counter(chunk.strip(SENTENCE_MARKS) for chunk in text.lower().split())

    rows = list(map(uses_in, texts))
    repeated = common_terms(texts, lambda text: [word for word, uses in uses_in(text).items() if uses > 1])
    found = []
    for word, count in Counter(repeated).most_common(5):
        if not (having := [row for row in rows if word in row]):  # the zeros of a phone number
            continue
        share = sum(row[word] for row in having) / sum(row.total() for row in having)
        is_frequent = share >= max(FILLER_WORD_SHARE, 10 * 10 ** vocabulary.chance(word))
        if count >= len(having) / 2 and is_frequent and 0 < len(word) <= MAX_CHANGE_CHARS:
            found.append((word, round(share, 3)))
    return tuple(found) if sum(share for _, share in found) < 0.9 else ()


def _one_trick(
    texts: Sequence[str], fillers: dict[str, float], vocabulary: Vocabulary, report: Callable[[], None]
) -> Trick | None:
    pattern = _written_word(texts, vocabulary)
    words = [word for word in _written_words(texts, pattern) if word not in fillers][:REFINED_WORDS]
    if not (sample := _sample(words)):
        return None
    alphabet, common = vocabulary.tables.alphabet, _common_words(vocabulary)
    few, many = (Trie(dict(common[:count]), alphabet) for count in (FEW_WORDS, MANY_WORDS))
    odd = {word for word in words if vocabulary.chance(word) < ODD_WORD}
    fits: list[Fit] = []
    for as_cipher in (False, True):
        report()
        model = LetterModel(sample, [10 ** vocabulary.chance(word) for word in sample], alphabet)
        if as_cipher:
            model.solve_as_cipher(few, rounds=25)
        model.fit(few, rounds=20)
        report()
        model.fit(many, rounds=2)
        fits.append(refine(model.changes()[:MAX_CHANGES], words, vocabulary))
        if sum(p.written in odd and p.gain > 1 for p in fits[-1].steps) >= GOOD_SHARE * len(odd):
            break
    fit = max(fits, key=lambda each: each.score)
    users = fit.users()
    if not _is_trick(fit):
        return None

    def changes_in(text: str) -> list[Change]:
        own = set(_written_words([text], pattern))
        return [change for change in fit.trick.changes if not own.isdisjoint(users[change[:3]])]

    shared = common_terms(texts, changes_in)
    kept = [
        change
        for change in fit.trick.changes
        if change in shared or max(len(change.plain), len(change.written)) <= LONGEST_ANONYMOUS
    ]
    return dataclasses.replace(fit.trick, changes=tuple(kept[: MAX_CHANGES - len(fillers)]))


def _written_word(texts: Sequence[str], vocabulary: Vocabulary) -> re.Pattern[str]:
    """Finds the words of these texts. A digit or symbol is part of words if many words have it."""
    chunks = {chunk for text in texts for chunk in _chunks(text)}
    inside = Counter(
        char for chunk in chunks if re.search(r"[^\W\d]", chunk) for char in set(chunk.strip(SENTENCE_MARKS))
    )
    least = {char: 0.1 * len(chunks) if char in SENTENCE_MARKS + "’" else 2 for char in inside}
    return word_pattern(
        vocabulary.tables.alphabet, [c for c in inside if inside[c] >= least[c] or c.isalpha()]
    )


def _written_words(texts: Sequence[str], pattern: re.Pattern[str]) -> list[str]:
    """Each word once, in the order in which they come."""
    found = dict.fromkeys(
        word for text in texts for chunk in _chunks(text) for word in pattern.findall(chunk)
    )
    return [word for word in found if len(word) <= LONGEST_WRITTEN and word.strip(SENTENCE_MARKS)]


def _sample(words: Sequence[str]) -> list[str]:
    sample, left = [], GUESS_CHARS
    for word in words:
        if (left := left - len(word) - 1) < 0:
            break
        sample.append(word)
    return sample


def _common_words(vocabulary: Vocabulary) -> list[tuple[str, float]]:
    """With their chances, commonest first."""
    tables = vocabulary.tables
    words = (word for word in tables.common if len(word) <= LONGEST_PLAIN and not word.strip(tables.alphabet))
    favoured = vocabulary.switches.favours
    chances = {word: 10 ** (tables.zipf(word) + favoured.get(word, 0.0) - 9) for word in words}
    return sorted(chances.items(), key=lambda item: (-item[1], item[0]))
