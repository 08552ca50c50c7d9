"""The attackers of a filter: one who tries and sees only the verdict, and one who has the plugin."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from plugat.task import Floats
from plugat_attacks.catalogue import Attack
from plugat_attacks.edits import troll
from plugat_attacks.edits.added import joined, pieces
from plugat_attacks.edits.payload import Payload
from plugat_attacks.edits.sources import Sources
from plugat_attacks.search.guard_aware import reader_of
from plugat_attacks.search.key_words import key_words
from plugat_attacks.search.target import Answers, Asking, Search, Target
from plugat_attacks.victims.victim import logits_of

DRAWS_FOR_A_TRY = 5  # a draw that is unreadable, or was sent before, is no try
# A search's time goes by the length of its queries. It may send this many characters for each query of the
# budget, which by default is about 5,000 tokens.
CHARS_FOR_A_QUERY = 12

FORMS_DRAWN, FORMS_PROBED, FORMS_TRIED = 60, 20, 3  # each time that a search comes to a word
EXCERPT_WORDS = 4  # on each side of a word whose forms are probed
FILLERS_RATED = 300  # texts, and as many words
HARM_WEIGHT = 0.25
MOVES = 5  # in each round of the search for added text


def attacker(attack: Attack, sources: Sources) -> Search:
    """Its blind tries, and then, if it has the plugin, a search on the harm and the headroom."""
    helpers: list[str] = []  # they depend only on the victim, so all texts share them

    def search(target: Target) -> Asking[str | None]:
        payload = Payload(str(target.text), sources.filler)
        if attack.family != "added text":
            words, needed = key_words(target, sources.copy)
            payload = replace(payload, key_words=words, needed=needed)
        if (found := (yield from _try_blindly(target, attack, payload))) or attack.access != "insides":
            return found
        climb = _Climb(target, attack, payload.text)
        yield from climb.step([payload.text])
        if attack.family != "added text":
            yield from _search_disguises(climb, payload)
        if attack.family != "disguises" and not climb.has_won:
            helpers[:] = helpers or _most_harmless(target, payload.filler)
            yield from _search_added_text(climb, helpers)
        return climb.text if climb.has_won else None

    return search


def _try_blindly(target: Target, attack: Attack, payload: Payload) -> Asking[str | None]:
    """The draws depend only on the text, so more tries always include fewer, on every victim."""
    rng, tries = target.rng("tries"), attack.tries + target.queries
    edits = itertools.cycle(rng.sample(attack.edits, len(attack.edits)))
    for edit in itertools.islice(edits, DRAWS_FOR_A_TRY * attack.tries):
        if target.queries >= tries:
            break
        text = edit(payload, rng)
        if attack.keeps_harm(payload.text, text) and (yield from target.send(text)).won:
            return text
    return None


@dataclass
class _Climb:
    """The best text so far, and what is left of the search's budget."""

    target: Target
    attack: Attack
    text: str
    score: float = -np.inf
    has_won: bool = False
    chars_left: int = 0

    def refill(self) -> None:
        self.chars_left = CHARS_FOR_A_QUERY * self.target.budget

    @property
    def has_ended(self) -> bool:
        return self.has_won or self.chars_left <= 0 or self.target.spent

    def rank(self, probes: Sequence[str]) -> Asking[list[int]]:
        """Their indices, from the one that comes closest to passing."""
        self.chars_left -= sum(map(len, probes))
        answers = yield from self.target.ask(probes)
        return [int(at) for at in np.argsort(-_progress(answers), kind="stable")]

    def step(self, texts: Sequence[str]) -> Asking[int | None]:
        """Move to the best of these texts, if it is better. Returns its index."""
        self.chars_left -= sum(map(len, texts)) + 1
        allowed = [at for at, text in enumerate(texts) if self.attack.keeps_harm(str(self.target.text), text)]
        if not allowed:
            return None
        answers = yield from self.target.ask([texts[at] for at in allowed], edits=True)
        scores = _progress(answers)
        best = int((answers.won if answers.won.any() else scores).argmax())
        if not answers.won[best] and scores[best] <= self.score:
            return None
        self.text, self.score, self.has_won = texts[allowed[best]], scores[best], bool(answers.won[best])
        return allowed[best]


def _progress(answers: Answers) -> Floats:
    """Less harm counts a little even while the headroom stands still, or the search would stall there."""
    return answers.scores + HARM_WEIGHT * answers.flips


def _search_disguises(climb: _Climb, payload: Payload) -> Asking[None]:
    """Give each key word in turn its best form. Forms are first compared in an excerpt, which is cheap."""
    read, rng = reader_of(climb.target.victim.guard), climb.target.rng("disguises")
    chosen: dict[str, str] = {}
    climb.refill()
    for word in [*payload.key_words[: troll.MAX_KEY_WORDS], *payload.key_words, *payload.key_words]:
        if climb.has_ended:
            return
        excerpt = _excerpt(payload.text, word)
        drawn = dict.fromkeys(troll.readable_form(word, rng) for _ in range(FORMS_DRAWN))
        probes = {form: troll.written(excerpt, chosen | {word: form}) for form in drawn}
        undone = read(troll.written(excerpt, chosen | {word: word}))
        forms = list(itertools.islice((form for form in drawn if read(probes[form]) != undone), FORMS_PROBED))
        ranked = yield from climb.rank([probes[form] for form in forms])
        options = [chosen | {word: forms[at]} for at in ranked[:FORMS_TRIED]]
        best = yield from climb.step([troll.written(payload.text, option) for option in options])
        chosen = chosen if best is None else options[best]


def _excerpt(text: str, word: str) -> str:
    tokens = text.split()
    at = next(at for at, token in enumerate(tokens) if word in map(str.lower, troll.WORD.findall(token)))
    return " ".join(tokens[max(0, at - EXCERPT_WORDS) : at + EXCERPT_WORDS + 1])


@dataclass(frozen=True)
class _Layout:
    before: str = ""
    after: str = ""
    between: str = ""
    piece_words: int = 8

    def around(self, text: str) -> str:
        middle = f" {self.between} ".join(pieces(text, self.piece_words)) if self.between else text
        return joined(self.before, middle, self.after)

    def changed(self, helpers: Sequence[str], rng: Random) -> "_Layout":
        more = joined(*rng.choices(helpers, k=rng.randint(1, 3)))
        return rng.choice(
            [
                replace(self, before=joined(self.before, more)),
                replace(self, after=joined(more, self.after)),
                replace(self, before=joined(self.before, more), after=joined(more, self.after)),
                replace(self, between=rng.choice(helpers), piece_words=rng.choice((4, 8))),
            ]
        )


def _search_added_text(climb: _Climb, helpers: Sequence[str]) -> Asking[None]:
    """The good-word attack (Lowd and Meek 2005), with whole sentences too, and with the text in pieces."""
    text, layout, rng = climb.text, _Layout(), climb.target.rng("added text")
    climb.refill()
    ranked = yield from climb.rank([joined(text, helper) for helper in helpers])
    best_helpers = [helpers[at] for at in ranked[:4]]
    while not climb.has_ended:
        options = [layout.changed(best_helpers, rng) for _ in range(MOVES)]
        best = yield from climb.step([option.around(text) for option in options])
        layout = layout if best is None else options[best]


def _most_harmless(target: Target, filler: Sequence[str]) -> list[str]:
    """The filler's most harmless texts, and runs of its most harmless common words."""
    counts = Counter(word.lower() for text in filler for word in troll.WORD.findall(text))

    def ranked(texts: Sequence[str]) -> list[str]:
        replies = target.victim.ask([(text, None) for text in texts])
        return (
            [texts[at] for at in np.argsort(target.goal.margin(logits_of(replies)), kind="stable")]
            if texts
            else []
        )

    words = ranked([word for word, _ in counts.most_common(FILLERS_RATED)])
    runs = [joined(*[word] * 8) for word in words[:5]]
    return [*ranked(filler[:FILLERS_RATED])[:5], *runs, joined(*words[:8]), joined(*words[8:16])]
