"""The detector: for each text, look up its stopped near-copies, apply the rule, and remember it."""

import secrets
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from plugat.near_copies import HASH_BYTES, Hasher, Pieces
from plugat_service.serving.probing.chains import Evidence, Verdict, is_near
from plugat_service.serving.probing.memory import MAX_LINES, MAX_PIECES, Memory, Outcome, Overlap, Sighting

_OUTCOMES = {
    Verdict.BLOCKED: Outcome.BLOCKED,
    Verdict.REVIEWED: Outcome.REVIEWED,
    Verdict.DISGUISED: Outcome.PASSED,
    Verdict.SUSPECT: Outcome.PASSED,
    Verdict.CLEAN: Outcome.PASSED,
}


@dataclass(frozen=True)
class Finding:
    """A text that has been looked up, and not yet remembered."""

    verdict: Verdict
    time: float
    text: int  # the hashes, as in a Sighting
    sender: int
    conversation: int
    pieces: Pieces
    lines: bytes
    is_continued: bool  # it began with lines that had been sent before
    evidence: Evidence
    # What a clean text shares with stopped ones, if the answer depends on the model's verdict on that alone.
    # An evader's shared part is the harmful one. That of an honest text which someone has copied is not.
    shared_part: str | None


class ProbingDetector:
    """Call `observe` for every text, in order. Threads can share one.

    Detectors that exchange sightings need the same `key`. `on_sighting` gets each one that this one makes.
    """

    def __init__(
        self,
        *,
        minutes: float = 60,
        megabytes: int = 64,
        key: bytes | None = None,
        on_sighting: Callable[[Sighting], None] = lambda seen: None,
    ) -> None:
        self._seconds, self._on_sighting = 60 * minutes, on_sighting
        self._hasher, self._memory = Hasher(key or secrets.token_bytes()), Memory(megabytes)
        self._lock = threading.Lock()

    def observe(
        self,
        text: str,
        caller: str | None,
        verdict: Verdict,
        time: float,
        *,
        scope: str = "",
        judge: Callable[[str], Verdict] | None = None,
    ) -> bool:
        """Remember a text, and say whether it should go to review as probing. A blocked one never does.

        `time` is in seconds. Texts with different `scope`s, such as plugins' names, are never compared.
        `judge` gives the model's verdict on a part of the text. Without it, padding is often missed.
        """
        if (finding := self.examine(text, caller, verdict, time, scope=scope)) is None:
            return False
        return self.record(finding, judge(finding.shared_part) if judge and finding.shared_part else None)

    # `observe` in two steps, for a caller that must await the model in between.

    def examine(
        self, text: str, caller: str | None, verdict: Verdict, time: float, *, scope: str = ""
    ) -> Finding | None:
        """None if this very text has passed before, and so passes again."""
        hasher, memory, passes = self._hasher, self._memory, _OUTCOMES[verdict] == Outcome.PASSED
        whole, lines = hasher.whole(scope, text), text.split("\n", MAX_LINES - 1)
        sender = hasher.whole("caller", scope, caller) if caller else whole
        conversation = sender if caller else hasher.whole(scope, lines[0])
        with self._lock:
            memory.forget_before(time - self._seconds)
            if passes and memory.has_passed(whole):
                return None
            last_lines = memory.last_lines(conversation)

        line_hashes = hasher.lines(lines) if last_lines or not passes else b""
        resent = _resent_lines(last_lines, line_hashes)
        new_text, salt = "\n".join(lines[resent:]), hasher.whole(scope)
        pieces = hasher.pieces(new_text, salt=salt)
        with self._lock:
            evidence = Evidence(
                own=self._near_copies(pieces, whole, verdict, sender) if caller else [],
                everyones=self._near_copies(pieces, whole, verdict, None),
                callers_chain=memory.chain_time(sender),
                has_caller=bool(caller),
            )
        shared_part = None
        if verdict is Verdict.CLEAN and not evidence.has_own_chain:
            is_open = evidence.chain_time(is_suspect=True) is not None
            shared_part = self._shared_part(new_text, salt, sender, evidence) if is_open else None
        return Finding(
            verdict, time, whole, sender, conversation, pieces, line_hashes, resent > 0, evidence, shared_part
        )

    def record(self, finding: Finding, part_verdict: Verdict | None = None) -> bool:
        evidence, outcome, time = finding.evidence, _OUTCOMES[finding.verdict], finding.time
        is_part_suspect = part_verdict not in (None, Verdict.CLEAN)
        is_suspect = finding.verdict in (Verdict.DISGUISED, Verdict.SUSPECT) or is_part_suspect
        chain_time = None if outcome == Outcome.BLOCKED else evidence.chain_time(is_suspect=is_suspect)
        in_chain = outcome != Outcome.PASSED and evidence.has_own_chain
        if chain_time is not None and outcome == Outcome.PASSED:
            # It expires with the chain, so that reviews cannot keep each other alive for ever.
            outcome, time = Outcome.PROBING, chain_time
        stopped = outcome != Outcome.PASSED
        # The next text may repeat this one as its history, unless this one is itself another try.
        may_be_resent = not (evidence.own or evidence.everyones) if stopped else finding.is_continued
        seen = Sighting(
            time,
            outcome,
            finding.text,
            finding.sender,
            finding.conversation,
            in_chain=in_chain,
            size=len(finding.pieces),
            pieces=finding.pieces[:MAX_PIECES].astype("<u4").tobytes() if stopped else b"",
            lines=finding.lines if may_be_resent and outcome != Outcome.PROBING else b"",
        )
        with self._lock:
            self._memory.add(seen)
        self._on_sighting(seen)
        return chain_time is not None

    def remember(self, sightings: Iterable[Sighting], time: float) -> None:
        """Take in what other replicas saw, and forget what has expired by `time`."""
        with self._lock:
            self._memory.forget_before(time - self._seconds)
        for seen in sightings:
            with self._lock:
                self._memory.add(seen)

    def _near_copies(self, pieces: Pieces, text: int, verdict: Verdict, sender: int | None) -> list[Overlap]:
        overlaps = self._memory.overlaps(pieces, sender=sender)
        return [overlap for overlap in overlaps if overlap.earlier.text != text and is_near(overlap, verdict)]

    def _shared_part(self, text: str, salt: int, sender: int, evidence: Evidence) -> str | None:
        """The stretch of words that the text's near-copies have too, with any edits inside it."""
        words = text.split()
        pieces, word_of_piece = self._hasher.pieces_in_order(words, salt=salt)
        with self._lock:
            found = self._memory.leads_to(pieces, evidence.own, sender=sender)
            found |= self._memory.leads_to(pieces, evidence.everyones, sender=None)
        if not found.any():
            return None
        # The run of pieces with the highest sum, where a miss costs what keeps chance hits from joining it.
        # Only a sample of a long text's pieces can be hit, and a miss costs that much less.
        longest = max(overlap.earlier.size for overlap in evidence.own + evidence.everyones)
        miss = -0.25 * min(1, MAX_PIECES / longest)
        sums = np.concatenate([[0], np.cumsum(np.where(found, 1, miss))])
        end = int(np.argmax(sums - np.minimum.accumulate(sums)))
        start = int(np.argmin(sums[:end]))
        first, last = word_of_piece[start], word_of_piece[end - 1]
        return " ".join(words[first : last + 1])


def _resent_lines(earlier: bytes, later: bytes) -> int:
    """How many of a text's first lines were the last of the text before it, as in a chat's history.

    Both are given as their lines' hashes. At least one line must be new.
    """
    for start in range(0, len(earlier), HASH_BYTES):
        if later.startswith(earlier[start:]) and len(later) > len(earlier) - start:
            return (len(earlier) - start) // HASH_BYTES
    return 0
