"""A name's history: numbered revisions, and the versions and rollouts that they add up to.

A version runs on one base model only. So a name has one rollout for each base model, and replicas with
different base models can share it.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, Field

from plugat_service.errors import ConflictError, NotFoundError, UnavailableError
from plugat_service.rollout import BASE, Rollout, VersionOrBase
from plugat_service.storage.store import ID, now

_NO_PLUGIN = Rollout(live=BASE)


class Version(BaseModel, frozen=True):
    number: int
    file: str = Field(pattern=ID, description="The name of its file in the store.")
    bytes: int
    sha256: str
    failed: bool = Field(description="True if it failed the checks at the end of its training.")
    job_id: str | None = None
    base: str | None = Field(None, description="The fingerprint of the base model that it was made for.")
    header_sha256: str | None = Field(None, description="The checksum of the file's header alone.")


class Revision(BaseModel, frozen=True):
    revision: int
    at: datetime
    action: Literal["publish", "rollout", "rollback", "delete"]
    version: Version | None = Field(description="The version that was published or deleted.")
    rollout: Rollout | None = Field(
        description="The rollout after this change.",
        validation_alias=AliasChoices("rollout", "rollout_for_base"),  # stored revisions have either
    )
    base: str | None = Field(None, description="The fingerprint of the base model that has this rollout.")
    without: int | None = Field(None, description="The version that a rollback took out of every role.")
    forced: bool = False
    note: str | None = None


@dataclass(frozen=True)
class PluginHistory:
    """A name as a replica with the model `base` sees it.

    Each change checks itself against this state and returns the next revision. It writes nothing.
    """

    name: str
    base: str | None = None
    revisions: tuple[Revision, ...] = ()
    published: Mapping[int, Revision] = field(default_factory=dict)  # by version; deleted ones stay
    deleted: frozenset[int] = frozenset()
    # For each base model, the rollouts that led to its present one, which is last. The base model whose
    # rollout changed most recently is last too. None is the key while no revision has shown the base model.
    steps: Mapping[str | None, tuple[Rollout, ...]] = field(default_factory=dict)
    # When a version first answered callers. Deleting all of them resets it.
    live_since: datetime | None = None
    # For each version that has been a shadow, the revision that last made it one.
    shadow_starts: Mapping[VersionOrBase, int] = field(default_factory=dict)

    def after(self, revision: Revision) -> "PluginHistory":
        published, deleted, steps = self.published, self.deleted, dict(self.steps)
        live_since, shadow_starts = self.live_since, self.shadow_starts
        if revision.version and revision.action == "publish":
            published = {**published, revision.version.number: revision}
        elif revision.version:
            deleted = deleted | {revision.version.number}
            steps = {base: made for base, made in steps.items() if not made[-1].versions & deleted}
            live_since = None if deleted == published.keys() else live_since
        if revision.rollout and revision.action != "delete":
            rollout = revision.rollout.simplified()
            if rollout.answering != {BASE}:
                live_since = live_since or revision.at
            base = revision.base or self._base_of(rollout, published)
            earlier = steps.get(base) or steps.get(None, ())
            if rollout.shadow and rollout.shadow != (earlier[-1].shadow if earlier else None):
                shadow_starts = {**shadow_starts, rollout.shadow: revision.revision}
            if revision.without:
                made = (*_without(earlier, revision.without)[:-1], rollout)
            elif revision.action == "rollback":
                made = (*earlier[:-2], rollout)
            else:
                made = earlier if earlier[-1:] == (rollout,) else (*earlier, rollout)
            if made != steps.get(base):
                steps = {other: kept for other, kept in steps.items() if other not in (base, None)}
                steps[base] = made
        revisions = (*self.revisions, revision)
        return PluginHistory(
            self.name, self.base, revisions, published, deleted, steps, live_since, shadow_starts
        )

    def for_base(self, base: str | None) -> "PluginHistory":
        return dataclasses.replace(self, base=base)

    @property
    def rollout(self) -> Rollout | None:
        """A base model with no rollout of its own gets no plugin only if the name is switched off."""
        if own := self._own_steps:
            return own[-1]
        return _NO_PLUGIN if self.steps and not self.is_live else None

    @property
    def is_live(self) -> bool:
        """Whether a plugin answers callers in the most recent rollout, for whichever base model."""
        return bool(self.steps) and list(self.steps.values())[-1][-1].answering != {BASE}

    @property
    def other_rollouts(self) -> dict[str, Rollout]:
        """By the fingerprint of each other base model."""
        return {base: made[-1] for base, made in self.steps.items() if base and base != self.base}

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
        if rollout := self.require().rollout:
            return rollout
        if self.is_live:
            raise UnavailableError(
                f"{self.name} is live only for another base model. Upload or train a version for this one "
                f"({(self.base or '')[:12]}), or roll out base here."
            )
        raise NotFoundError(
            f"No version of {self.name} is live, since none has passed its gate. "
            "Ask for a version by number, or roll one out with force."
        )

    def made_by(self, job_id: str) -> Version | None:
        return next((version for version in self.every_version if version.job_id == job_id), None)

    def publish(self, version: Version, *, note: str | None) -> Revision:
        """The first version for a base model goes live, unless it failed its gate."""
        version = version.model_copy(update={"number": len(self.published) + 1})
        rollout = self.rollout or (None if version.failed else Rollout(live=version.number))
        return self._next("publish", rollout, note, version=version)

    def roll_out(self, rollout: Rollout, *, force: bool, note: str | None) -> Revision:
        rollout = rollout.simplified()
        gated = self.failed_and_growing(rollout)
        if gated and not force:
            raise ConflictError(
                f"{self.name}@{gated[0]} failed its gate. It can be shadowed, "
                "but it answers callers, or more of them, only with force."
            )
        return self._next("rollout", rollout, note, forced=bool(gated))

    def failed_and_growing(self, rollout: Rollout) -> list[int]:
        """The versions that failed their gate, and that would answer more callers under this rollout."""
        old = self.rollout or _NO_PLUGIN
        failed = [n for n in sorted(rollout.versions) if self.version(n).failed]
        joining = rollout.answering - old.answering
        # Force for one share of the traffic is not force for a larger one.
        return [n for n in failed if n in joining or rollout.percent(n) > old.percent(n)]

    def roll_back(self, *, note: str | None, without: int | None = None) -> Revision:
        """Undo the last rollout. Again, and the one before it; before the first was the base model.

        With `without`, undo instead all that put this version in a role, so no later rollback restores it.
        """
        steps = self.require()._own_steps
        if without is not None:
            if not steps or without not in steps[-1].versions:
                raise ConflictError(f"{self.name}@{without} is not in the rollout.")
            earlier = _without(steps, without)[-1]
        elif steps in ((), (_NO_PLUGIN,)):
            raise ConflictError(f"{self.name} has no earlier rollout to go back to.")
        else:
            earlier = (_NO_PLUGIN, *steps)[-2]
        if earlier.live in self.deleted:
            raise ConflictError(
                f"The rollout before this one had {self.name}@{earlier.live} live, which was deleted. "
                "Roll out another version, or base."
            )
        return self._next("rollback", earlier.without(*self.deleted), note, without=without)

    def delete(self, number: int, *, note: str | None, force: bool = False) -> Revision:
        version = self.version(number)
        if self.rollout and number in self.rollout.versions:
            raise ConflictError(f"{self.name}@{number} is in the rollout. Roll out something else first.")
        for base, rollout in self.other_rollouts.items():
            if number in rollout.versions and not force:
                raise ConflictError(
                    f"{self.name}@{number} is in the rollout for another base model ({base[:12]}). "
                    "If no replica has that model any more, delete it with force."
                )
        return self._next("delete", self.rollout, note, version=version)

    @property
    def _own_steps(self) -> tuple[Rollout, ...]:
        return self.steps.get(self.base) or self.steps.get(None, ())

    def _base_of(self, rollout: Rollout, published: Mapping[int, Revision]) -> str | None:
        """For a revision of format 1, which does not say: that of its versions, or else the last one used."""
        versions = (published[number].version for number in rollout.versions if number in published)
        return next((v.base for v in versions if v and v.base), None) or next(
            reversed(list(self.steps)), None
        )

    def _next(self, action: str, rollout: Rollout | None, note: str | None, **more: Any) -> Revision:
        given = {"action": action, "rollout": rollout, "note": note, "version": None, **more}
        return Revision.model_validate(
            {"revision": len(self.revisions) + 1, "at": now(), "base": self.base, **given}
        )


def _without(steps: tuple[Rollout, ...], number: int) -> tuple[Rollout, ...]:
    """The rollouts as they would have been if this version had never had a role."""
    kept = (rollout.without(number) for rollout in steps if rollout.live != number)
    return tuple(rollout for rollout, _ in groupby(kept)) or (_NO_PLUGIN,)
