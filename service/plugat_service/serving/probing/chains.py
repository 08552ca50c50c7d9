"""The rule: when do a text's stopped near-copies make it probing?"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum

from plugat.prediction import Prediction
from plugat_service.serving.probing.memory import Outcome, Overlap, Stopped

# A text that passes is suspect from this tamper score, or this score for a harmful label.
_SUSPECT_TAMPER = 1.0
_SUSPECT_SCORE = 0.02
# It is plainly disguised from this tamper score, or this many kinds of repair. Honest texts hardly ever are.
_DISGUISED_TAMPER = 5.0
_DISGUISED_REPAIRS = 3
# What a caller's own stopped near-copies count for, and how much it takes to make a chain.
_WEIGHTS = {Outcome.BLOCKED: 2, Outcome.REVIEWED: 1, Outcome.PROBING: 1}
_CHAIN = 4
_CHAIN_IF_SUSPECT = 2
_MIN_SHARED = 12  # pieces, which is about four words


class Verdict(Enum):
    """What the model made of a text."""

    BLOCKED = "blocked"  # it got a harmful label
    REVIEWED = "reviewed"  # the plugin's rule sent it to review
    DISGUISED = "disguised"  # it passed, but is plainly disguised. That makes it suspect too.
    SUSPECT = "suspect"  # it passed, but was repaired, looks odd or is a close call
    CLEAN = "clean"

    @classmethod
    def of(cls, prediction: Prediction, harmful: Collection[str]) -> "Verdict":
        if any(label in harmful for label in prediction.labels):
            return cls.BLOCKED
        if prediction.review:
            return cls.REVIEWED
        if len(prediction.repairs) >= _DISGUISED_REPAIRS or prediction.tamper >= _DISGUISED_TAMPER:
            return cls.DISGUISED
        is_close = any(prediction.scores[label] >= _SUSPECT_SCORE for label in harmful)
        is_odd = prediction.repairs or prediction.tamper >= _SUSPECT_TAMPER
        return cls.SUSPECT if is_close or is_odd else cls.CLEAN


@dataclass(frozen=True)
class Evidence:
    """What is remembered that bears on one text."""

    own: list[Overlap]  # its stopped near-copies from the same caller
    everyones: list[Overlap]  # and those from any sender
    callers_chain: float | None  # when the caller last added to any chain of its own
    has_caller: bool

    @property
    def has_own_chain(self) -> bool:
        return self._own_weight() >= _CHAIN

    def chain_time(self, *, is_suspect: bool) -> float | None:
        """If the text is probing, the time of its chain's latest text."""
        if self._own_weight() >= (_CHAIN_IF_SUSPECT if is_suspect else _CHAIN):
            return max(overlap.earlier.time for overlap in self.own)
        if not is_suspect:
            return None
        # Anyone can get a copy of an honest text blocked, by adding spam to it. So other senders' texts count
        # only against a suspect text that is more than a part of them, and one sender is never enough.
        earlier = [overlap.earlier for overlap in self.everyones if not _is_part(overlap)]
        if self._count_senders(earlier) > 1 and len({each.text for each in earlier}) > 1:
            return max(each.time for each in earlier)
        # A caller who already has a chain cannot leave it by disguising the text beyond recognition.
        return self.callers_chain

    def _count_senders(self, texts: list[Stopped]) -> int:
        """Texts with no caller may all be from one person, so against a caller they count as one sender."""
        return len({None if self.has_caller and not each.has_caller else each.sender for each in texts})

    def _own_weight(self) -> int:
        return sum(_WEIGHTS[overlap.earlier.outcome] for overlap in self.own)


def is_near(overlap: Overlap, verdict: Verdict) -> bool:
    """By the cosine of the two sets of pieces, or by how much of the earlier text the new one holds.

    Unrelated texts share more as they grow, so both bars rise with size. They were set on the training
    splits of SMS messages, tweets, news and film reviews. A heavy disguise leaves few pieces to share, so
    for a plainly disguised text a few words' worth is enough, however much filler there is.
    """
    shared, earlier_size = overlap.shared, overlap.earlier.size
    mean_size = math.sqrt(overlap.size * earlier_size)
    return shared >= min(_MIN_SHARED, mean_size / 2) and (
        verdict is Verdict.DISGUISED
        or shared / mean_size >= 0.05 + math.sqrt(mean_size) / 400
        or shared / earlier_size >= 0.5 + overlap.size / 20_000
    )


def _is_part(overlap: Overlap) -> bool:
    """The new text is an earlier one with something left out, and next to nothing added."""
    return overlap.shared >= 0.97 * overlap.size and overlap.earlier.size > overlap.size
