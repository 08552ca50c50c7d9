"""A name's history: numbered revisions, and the versions and rollout that they add up to."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from plugat_service.errors import ConflictError, NotFoundError
from plugat_service.rollout import BASE, Rollout
from plugat_service.storage.store import ID, now


class Version(BaseModel, frozen=True):
    number: int
    file: str = Field(pattern=ID, description="Its name in the store.")
    bytes: int
    sha256: str
    failed: bool = Field(description="It lost more clean accuracy than its training allowed.")
    job_id: str | None = None


class Revision(BaseModel, frozen=True):
    revision: int
    at: datetime
    action: Literal["publish", "rollout", "rollback", "delete"]
    version: Version | None = Field(description="The one published or deleted.")
    rollout: Rollout | None = Field(description="After this change.")
    forced: bool = False
    note: str | None = None


@dataclass(frozen=True)
class PluginHistory:
    """Each change checks itself against this state and returns the next revision. It writes nothing."""

    name: str
    revisions: tuple[Revision, ...] = ()
    published: dict[int, Revision] = field(default_factory=dict)  # by version; deleted ones stay
    deleted: frozenset[int] = frozenset()
    undo: tuple[Rollout, ...] = ()  # the rollouts that led to the present one, which is last

    def after(self, revision: Revision) -> "PluginHistory":
        published, deleted, undo = self.published, self.deleted, self.undo
        if revision.version and revision.action == "publish":
            published = {**published, revision.version.number: revision}
        elif revision.version:
            deleted = deleted | {revision.version.number}
        if revision.rollout and revision.action == "rollback":
            undo = (*undo[:-2], revision.rollout)
        elif revision.rollout and revision.rollout != self.rollout:
            undo = (*undo, revision.rollout)
        return PluginHistory(self.name, (*self.revisions, revision), published, deleted, undo)

    @property
    def rollout(self) -> Rollout | None:
        return self.undo[-1] if self.undo else None

    @property
    def every_version(self) -> list[Version]:
        """Deleted ones too."""
        return [revision.version for revision in self.published.values() if revision.version]

    def version(self, number: int) -> Version:
        if number in self.deleted:
            raise NotFoundError(f"{self.name}@{number} was deleted.")
        if number not in self.published or (version := self.published[number].version) is None:
            raise NotFoundError(f"There is no plugin {self.name}@{number}.")
        return version

    def require(self) -> "PluginHistory":
        if not self.revisions:
            raise NotFoundError(f"There is no plugin named {self.name}.")
        return self

    def require_rollout(self) -> Rollout:
        if (rollout := self.require().rollout) is None:
            raise NotFoundError(
                f"No version of {self.name} is live, since none has passed its clean-accuracy gate. "
                "Ask for a version by number, or roll one out with force."
            )
        return rollout

    def made_by(self, job_id: str) -> Version | None:
        return next((version for version in self.every_version if version.job_id == job_id), None)

    def publish(self, version: Version, *, note: str | None) -> Revision:
        version = version.model_copy(update={"number": len(self.published) + 1})
        rollout = self.rollout or (None if version.failed else Rollout(live=version.number))
        return self._next("publish", version, rollout, note)

    def roll_out(self, rollout: Rollout, *, force: bool, note: str | None) -> Revision:
        old = self.rollout or Rollout(live=BASE)
        failed = [n for n in sorted(rollout.versions) if self.version(n).failed]
        joining = rollout.answering - old.answering
        # Force for one share of the traffic is not force for a larger one.
        gated = [n for n in failed if n in joining or rollout.percent(n) > old.percent(n)]
        if gated and not force:
            raise ConflictError(
                f"{self.name}@{gated[0]} failed its clean-accuracy gate. It can be shadowed, "
                "but it answers callers, or more of them, only with force."
            )
        return self._next("rollout", None, rollout, note, forced=bool(gated))

    def roll_back(self, *, note: str | None) -> Revision:
        """Undo the last rollout. Again, and the one before it; before the first was the base model."""
        earlier = self.undo[-2] if len(self.undo) > 1 else Rollout(live=BASE)
        if self.require().rollout is None or (len(self.undo) == 1 and self.rollout == earlier):
            raise ConflictError(f"{self.name} has no earlier rollout to go back to.")
        if earlier.live in self.deleted:
            raise ConflictError(
                f"The rollout before this one had {self.name}@{earlier.live} live, which was deleted. "
                "Roll out another version, or base."
            )
        rollout = Rollout(
            live=earlier.live,
            canary=None if earlier.canary and earlier.canary.version in self.deleted else earlier.canary,
            shadow=None if earlier.shadow in self.deleted else earlier.shadow,
        )
        return self._next("rollback", None, rollout, note)

    def delete(self, number: int, *, note: str | None) -> Revision:
        version = self.version(number)
        if self.rollout and number in self.rollout.versions:
            raise ConflictError(f"{self.name}@{number} is in the rollout. Roll out something else first.")
        return self._next("delete", version, self.rollout, note)

    def _next(
        self,
        action: Literal["publish", "rollout", "rollback", "delete"],
        version: Version | None,
        rollout: Rollout | None,
        note: str | None,
        *,
        forced: bool = False,
    ) -> Revision:
        return Revision(
            revision=len(self.revisions) + 1,
            at=now(),
            action=action,
            version=version,
            rollout=rollout,
            forced=forced,
            note=note,
        )
