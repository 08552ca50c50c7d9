"""What moderators do: take texts, give verdicts, and take verdicts back."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from plugat_service.errors import ConflictError, NotFoundError
from plugat_service.metrics import Metrics
from plugat_service.moderation.capturing import MAX_NEAR_COPIES
from plugat_service.moderation.records import NearCopies, Records, unix_time
from plugat_service.storage.kept_texts import Capture, ModeratorVerdict, Ruling, Tag, size_of
from plugat_service.storage.store import in_parallel, now

_TRIES = 4  # to hold texts, while other moderators reach for the same ones
_MAX_PAUSE_S = 0.2  # between those tries

Group = list[tuple[Tag, Capture]]  # a text, and then its near-copies


@dataclass(frozen=True)
class Batch:
    groups: list[Group]
    waiting: int  # texts, these among them
    held_by_others: int


class ReviewQueue:
    def __init__(self, records: Records, metrics: Metrics) -> None:
        self._records, self._metrics = records, metrics

    def take(self, moderator: str, *, name: str | None, limit: int, hold: bool = True) -> Batch:
        """Up to `limit` groups: those that the moderator holds already, and then the newest free ones."""
        holds, me = self._records.holds, self._records.hash("moderator", moderator)
        waiting = [tag for tag in reversed(self._records.waiting.current()) if name in (None, tag.name)]
        mine, theirs = (holds.of(me), holds.of_others(me)) if hold else (set(), set())
        groups = _choose(waiting, mine=mine, theirs=theirs, limit=limit)
        for tries_left in reversed(range(_TRIES if hold and (groups or mine) else 0)):
            holds.replace(me, wanted := _texts_of(groups))
            if wanted <= mine or not (wanted - mine) & (theirs := holds.of_others(me)):
                break
            holds.replace(me, mine := mine & wanted)
            if tries_left:
                time.sleep(random.uniform(0, _MAX_PAUSE_S))
                groups = _choose(waiting, mine=mine, theirs=holds.of_others(me), limit=limit)
            else:
                groups = _choose([tag for tag in waiting if tag.text in mine], mine=mine, limit=limit)
        # Read after the hold is sure, so that a text which has just got its verdict is left out.
        tags = [tag for group in groups for tag in group]
        captures = dict(zip(tags, in_parallel(self._records.waiting.read, tags), strict=True))
        found = ([(tag, capture) for tag in group if (capture := captures[tag])] for group in groups)
        held_by_others = sum(tag.text in theirs and tag.text not in mine for tag in waiting)
        return Batch(list(filter(None, found)), len(waiting), held_by_others)

    def decide(
        self, record_id: str, labels: list[str] | None, *, copies: Sequence[str], must_pass: bool
    ) -> list[str]:
        """Give a verdict to a text, to the listed near-copies, and to every exact copy of those.

        Returns the ids of the copies that got it. A text's first verdict stands.
        """
        waiting, ruling = self._records.waiting, Ruling(labels=labels, must_pass=must_pass)
        if (first := waiting.find(record_id)) is None:
            self._require_same_verdict(record_id, labels)
            return []
        known = waiting.recent()
        if not set(copies) <= {tag.id for tag in known}:
            known = waiting.current()
        texts = {first.text, *(tag.text for tag in known if tag.id in copies)}
        if not self._move_to_verdicts([first], ruling):
            self._require_same_verdict(record_id, labels)
        others = [tag for tag in known if tag.name == first.name and tag.text in texts and tag != first]
        return self._move_to_verdicts(others, ruling)

    def add_feedback(
        self, capture: Capture, labels: list[str], *, caller: str | None, must_pass: bool
    ) -> tuple[str, list[str]]:
        """Keep a verdict that came with its text. Returns its id, and those of waiting copies that got it."""
        records = self._records
        tag = records.tag(capture, caller)
        verdict = ModeratorVerdict(
            capture=capture, labels=labels, at=now(), source="feedback", must_pass=must_pass
        )
        same = (tag.name, tag.text, tag.caller, tag.versions)
        earlier = [t for t in records.verdicts.recent() if (t.name, t.text, t.caller, t.versions) == same]
        if not self._make_room(size_of(verdict) - sum(each.bytes for each in earlier)):
            raise self._no_room()
        copies = [t for t in records.waiting.recent() if (t.name, t.text) == (tag.name, tag.text)]
        moved = self._move_to_verdicts(copies, Ruling(labels=labels, must_pass=must_pass), is_feedback=True)
        records.verdicts.add({tag: verdict})
        records.verdicts.remove(earlier)
        self._count(tag, verdict)
        return tag.id, moved

    def undo(self, record_id: str, *, copies: Sequence[str], moderator: str | None) -> None:
        """Take verdicts back, from exact copies too. Their texts wait again, held by this moderator."""
        records = self._records
        found = in_parallel(records.verdicts.find_all, [record_id, *copies])
        if not found[0]:
            raise NotFoundError(f"The text {record_id} has no verdict. It may have expired, or been erased.")
        named = {tag for own in found for tag in own}
        texts = {(tag.name, tag.text) for tag in named}
        tags = list(named | {tag for tag in records.verdicts.current() if (tag.name, tag.text) in texts})
        verdicts = dict(zip(tags, in_parallel(records.verdicts.read, tags), strict=True))
        reviewed = {tag: each.capture for tag, each in verdicts.items() if each and each.source == "review"}
        if named.isdisjoint(reviewed):  # undoing feedback leaves moderators' verdicts as they are
            reviewed = {}
        latest = {tag.id: tag for tag in sorted(reviewed, key=lambda tag: tag.undos)}.values()
        as_waiting = {
            replace(tag, expires=unix_time(reviewed[tag].expires_at)): reviewed[tag]
            for tag in latest
            if reviewed[tag].expires_at > now()
        }
        if moderator and as_waiting:
            me = records.hash("moderator", moderator)
            records.holds.replace(me, records.holds.of(me) | {tag.text for tag in as_waiting})
        records.waiting.remove(as_waiting)  # they are still there if their verdict failed halfway
        records.waiting.add({replace(tag, undos=tag.undos + 1): each for tag, each in as_waiting.items()})
        undone = named | reviewed.keys()
        # A repeat goes with its text's last verdict, or the text would still count as having one.
        repeats = {tag for tag, each in verdicts.items() if each and each.source == "repeat"}
        judged = {(tag.name, tag.text) for tag in verdicts.keys() - undone - repeats}
        records.verdicts.remove(undone | {tag for tag in repeats if (tag.name, tag.text) not in judged})

    def _move_to_verdicts(self, tags: list[Tag], wanted: Ruling, *, is_feedback: bool = False) -> list[str]:
        """Returns the ids of those that had no verdict yet. If an exact copy has one, they get that."""
        records = self._records
        captures = dict(zip(tags, in_parallel(records.waiting.read, tags), strict=True))
        keep_for = timedelta(days=records.retention.days_for_verdicts)
        verdicts = {
            replace(tag, expires=unix_time(capture.at + keep_for)): ModeratorVerdict(
                capture=capture, at=now(), source="review", **wanted.model_dump()
            )
            for tag, capture in captures.items()
            if capture
        }
        for tag in verdicts:
            if tag.undos:  # finish an undo that failed halfway
                records.verdicts.remove(t for t in records.verdicts.find_all(tag.id) if t.undos < tag.undos)
        if not self._make_room(sum(map(size_of, verdicts.values()))):
            if wanted.labels is not None:
                raise self._no_room()
            records.waiting.remove(tags)  # a skip always clears the queue, though it cannot then be undone
            return sorted(tag.id for tag in verdicts)
        if not is_feedback:  # of which the last counts, and not the first
            standing = in_parallel(lambda tag: records.first_verdicts.claim(tag, wanted), verdicts)
            for tag, ruling in zip(list(verdicts), standing, strict=True):
                verdicts[tag] = verdicts[tag].model_copy(update=ruling.model_dump())
        added = {tag for tag in records.verdicts.add(verdicts) if verdicts[tag].labels == wanted.labels}
        records.waiting.remove(tags)
        for tag in () if is_feedback else added:
            self._count(tag, verdicts[tag])
        return sorted(tag.id for tag in added)

    def _require_same_verdict(self, record_id: str, labels: list[str] | None) -> None:
        """A request that is sent again succeeds again."""
        tag = self._records.verdicts.find(record_id)
        if tag is None or (verdict := self._records.verdicts.read(tag)) is None:
            raise NotFoundError(f"There is no text {record_id}. It may have expired, or been erased.")
        if verdict.labels != labels:
            raise ConflictError(f"The text {record_id} already has another verdict. Undo that first.")

    def _make_room(self, more_bytes: int) -> bool:
        """Skipped texts give way, the oldest first, or skipping a flood would leave no room for labels."""
        verdicts = self._records.verdicts
        tags = verdicts.recent()
        lacking = sum(tag.bytes for tag in tags) + more_bytes - self._records.max_bytes
        if more_bytes <= 0 or lacking <= 0:
            return True
        skipped = []
        for tag, verdict in verdicts.read_all(tags).items():
            if lacking > 0 and verdict.labels is None and verdict.source == "review":
                skipped.append(tag)
                lacking -= tag.bytes
        if lacking <= 0:
            verdicts.remove(skipped)
        return lacking <= 0

    def _no_room(self) -> ConflictError:
        return ConflictError(
            f"The verdicts have filled their {self._records.retention.capture_mb} MB (--capture-mb). "
            "An admin can raise that, or export and erase them."
        )

    def _count(self, tag: Tag, verdict: ModeratorVerdict) -> None:
        agrees = set(verdict.labels or ()) == set(verdict.capture.served.labels)
        outcome = "skipped" if verdict.labels is None else "confirmed" if agrees else "overturned"
        self._metrics.verdicts.labels(tag.name, outcome).inc()


def _choose(
    waiting: list[Tag], *, mine: set[str], theirs: frozenset[str] | set[str] = frozenset(), limit: int
) -> list[list[Tag]]:
    """Groups of near-copies. A new text is left to a moderator who holds a near-copy of it."""
    near, groups, placed = NearCopies(waiting), list[list[Tag]](), set[Tag]()
    for first in sorted(waiting, key=lambda tag: tag.text not in mine):
        if len(groups) == limit:
            break
        if first in placed:
            continue
        copies = [tag for tag in near.of(first) if tag not in placed and tag != first]
        if first.text in mine:
            copies = [tag for tag in copies if tag.text in mine or tag.text not in theirs]
        elif any(tag.text in theirs for tag in (first, *copies)):
            continue
        groups.append([first, *copies[: MAX_NEAR_COPIES - 1]])
        placed.update(groups[-1])
    return groups


def _texts_of(groups: list[list[Tag]]) -> set[str]:
    return {tag.text for group in groups for tag in group}
