"""The span rule: a text is held if one of its spans, read alone, is harmful enough.

The guarantee: a text that is held with the reason "span" is still flagged or held, whatever is put before or
after it. What is added must only not lengthen its first or last word, with letters, digits or accents.
Three things make that true:

- The span is found in the text as it was typed, since the guard's repairs depend on what is around them.
- Whether a span is read, and its strength, depend only on its own words. The bar is the same at any length.
- Every suspect span is read. If there are too many, the text is held for that.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np
import regex

from plugat.case import Case, HarmfulSpan, Suspicion, Verdict
from plugat.errors import PluginError
from plugat.guard import Repaired
from plugat.guard.draft import Span
from plugat.manifest import Manifest
from plugat.part import Arrays, Stored
from plugat.policy import Policy
from plugat.reading.vectors import WordVectors
from plugat.spans.scorer import BARE_WORD, GRAMS, WORD, SpanScorer
from plugat.task import Floats

SURE = 6.0  # past this margin, the model's being surer of a span counts for no more
# Reading a text's spans may cost this many times its length, and this many characters more.
TIMES_ITS_LENGTH, SPARE_CHARS = 1.5, 300
CHARS_FOR_A_WINDOW = 8  # what its special tokens cost
# A flagged text needs no defense, so only its best spans are read, to say where its harm is.
FLAGGED_READS = 4

_CLUTTER = regex.compile(r"(?:[^\p{L}\p{N}\p{M}\s]\p{M}*+){3,}+|(?<=\s)[^\p{L}\p{N}\p{Sc}\s]++(?=\s)")


class _Readable(Protocol):
    @property
    def text(self) -> str: ...

    @property
    def evidence(self) -> float: ...


Read = TypeVar("Read", bound=_Readable)


class Suspect(NamedTuple):
    """A span that is worth reading."""

    text: str
    evidence: float  # the scorer's
    span: Span  # as it was typed
    is_as_typed: bool  # else it reads this way only after the guard's repairs
    part: int = 0  # 1 for the second text of a pair


@dataclass(frozen=True, eq=False)
class SpanRule:
    scorer: SpanScorer
    trust: Floats  # [labels]: the logits that each point of the scorer's evidence is worth
    read_from: float  # the evidence from which a span is read
    bar: float  # the strength from which it holds its text

    def suspect(self, case: Case) -> Suspicion:
        if not case.policy.harmful:
            return Suspicion([], lambda _: Verdict())
        suspects, best = [], 0.0
        for part, text in enumerate(case.reading.texts):
            found, highest = suspects_in(text, self.scorer, case.reader.vectors, least=self.read_from)
            suspects += [each._replace(part=part) for each in found]
            best = max(best, highest)
        return ask(case, suspects, partial(self._verdict, case, best))

    def excess(self, evidence: Sequence[float], margins: Floats, policy: Policy) -> Floats:
        """How far each span is past holding its text, [spans, harmful labels]."""
        above = np.array(evidence) - self.read_from
        return strengths(above, margins, self.trust[list(policy.harmful)]) - self.bar

    def _verdict(self, case: Case, best: float, suspects: list[Suspect], logits: Sequence[Floats]) -> Verdict:
        policy, spans = case.policy, list[HarmfulSpan]()
        # With no span to read, an attacker is still shown which way is safer.
        headroom = 2 * SURE + self.bar + self.read_from - min(best, self.read_from)
        if suspects:
            stacked = np.stack(logits)
            excess = self.excess(
                [each.evidence for each in suspects], policy.harmful_margins(stacked), policy
            )
            scores = policy.task.scores(stacked)
            headroom = min(headroom, -float(excess.max()))
            for row in np.argsort(-excess.max(axis=1), kind="stable"):
                label, suspect = policy.harmful[excess[row].argmax()], suspects[row]
                if excess[row].max() >= 0:
                    score = float(scores[row, label])
                    spans.append(HarmfulSpan(suspect.part, suspect.span, label, score, suspect.is_as_typed))
        if policy.flags(case.labels):
            return Verdict(spans=_apart(spans))
        reason = "span" if any(each.is_guaranteed for each in spans) else "ambiguous"
        return Verdict(
            reasons=(reason,) if spans else (),
            headroom=headroom,
            held_for=tuple(dict.fromkeys(each.label for each in spans)),
            spans=_apart(spans),
        )

    def to_arrays(self) -> Arrays:
        return {
            "spans.projection": self.scorer.projection,
            "spans.hidden": self.scorer.hidden,
            "spans.output": self.scorer.output,
            "spans.trust": self.trust,
            "spans.bars": np.array([self.read_from, self.bar], np.float64),
        }

    @classmethod
    def from_arrays(cls, stored: Stored, manifest: Manifest) -> Self:
        projection = stored.take("spans.projection", "float32", manifest.base.embedding_size + 1, None)
        hidden = stored.take("spans.hidden", "float32", GRAMS * projection.shape[1] + 1, GRAMS, None)
        output = stored.take("spans.output", "float32", hidden.shape[2] + 1, GRAMS)
        trust = stored.take("spans.trust", "float32", len(manifest.labels))
        read_from, bar = stored.take("spans.bars", "float64", 2).tolist()
        width = projection.shape[1]
        reads_past_its_run = any(hidden[size * width : -1, size - 1].any() for size in range(1, GRAMS))
        if read_from <= 0 or not hidden.size or not width or reads_past_its_run:
            raise PluginError("The plugin's span scorer is malformed.")
        return cls(SpanScorer(projection, hidden, output), trust, read_from, bar)

    def summary(self) -> dict[str, float]:
        weights = self.scorer.projection.size + self.scorer.hidden.size + self.scorer.output.size
        return {"weights": weights, "read_from": self.read_from, "bar": round(self.bar, 3)}


def strengths(evidence: Floats, margins: Floats, trust: Floats) -> Floats:
    """strength = min(the model's margin, SURE) + trust · evidence, [spans, labels].

    The model knows more than the scorer of insults, but not of spam, which it has only ever seen whole.
    """
    combined: Floats = margins.clip(max=SURE) + trust * evidence[:, None]
    return combined


def suspects_in(
    text: Repaired, scorer: SpanScorer, vectors: WordVectors, *, least: float
) -> tuple[list[Suspect], float]:
    """The different suspect spans of a text as typed and as repaired, the best first. Also the best score."""
    found: dict[str, Suspect] = {}
    best = -math.inf
    # Marks between the words would push them apart, so a text with clutter is also searched without them.
    # Adding text never takes clutter away, and so never takes that search away.
    forms = dict.fromkeys([text.typed, text.text])
    searches = [(form, WORD) for form in forms] + [
        (form, BARE_WORD) for form in forms if _CLUTTER.search(form)
    ]
    for form, word in sorted(searches, key=lambda search: search[0] != text.typed):
        is_as_typed = form == text.typed
        places, highest = scorer.suspects(form, vectors, least=least, word=word)
        best = max(best, highest)
        for span, evidence in places:
            words = without_clutter(form[slice(*span)]) or form[slice(*span)]
            if words not in found or (is_as_typed and evidence > found[words].evidence):
                found[words] = Suspect(
                    words, evidence, span if is_as_typed else text.as_typed(span), is_as_typed
                )
    return sorted(found.values(), key=lambda each: -each.evidence), best


def without_clutter(span: str) -> str:
    """As the model reads it. Marks that stand alone, and runs of three or more, are only a space."""
    return " ".join(_CLUTTER.sub(" ", span).split())


def ask(
    case: Case,
    suspects: Iterable[Read],
    judge: Callable[[list[Read], Sequence[Floats]], Verdict],
    *,
    spare: int = SPARE_CHARS,
    is_unread: bool = False,
) -> Suspicion:
    """Have the model read the likeliest suspects, and `judge` them by their logits.

    A text that passes is held if it has more suspects than its length pays for, or if it `is_unread` already.
    """
    ranked = sorted(suspects, key=lambda each: -each.evidence)
    chosen = within_budget(ranked, sum(len(text.typed) for text in case.reading.texts), spare=spare)
    if case.policy.flags(case.labels):
        chosen, unread = chosen[:FLAGGED_READS], False
    else:
        unread = is_unread or len(chosen) < len(ranked)

    def verdict(logits: Sequence[Floats]) -> Verdict:
        found = judge(chosen, logits)
        return found.joined(Verdict(("unread",), headroom=-1.0)) if unread else found

    return Suspicion(case.reader.read_unrepaired([(each.text,) for each in chosen]), verdict)


def reading_cost(texts: Iterable[str]) -> int:
    return sum(len(text) + CHARS_FOR_A_WINDOW for text in texts)


def within_budget(suspects: Sequence[Read], chars: int, *, spare: int = SPARE_CHARS) -> list[Read]:
    """The first of the suspects, as many as a text of this length pays for."""
    spent = list(accumulate(reading_cost([each.text]) for each in suspects))
    return list(suspects[: bisect_right(spent, TIMES_ITS_LENGTH * chars + spare)])


def _apart(spans: list[HarmfulSpan]) -> tuple[HarmfulSpan, ...]:
    """In the order of the text. Of overlapping spans, a guaranteed one is kept, and then the strongest."""
    kept: list[HarmfulSpan] = []
    taken = set[tuple[int, int]]()
    for each in sorted(spans, key=lambda each: not each.is_guaranteed):
        if taken.isdisjoint(places := [(each.part, at) for at in range(*each.span)]):
            kept.append(each)
            taken.update(places)
    return tuple(sorted(kept, key=lambda each: (each.part, each.span)))
