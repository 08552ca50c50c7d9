"""Plugin ids, and the rule by which a name's traffic is shared among its versions."""

import hashlib
import random
import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from plugat.errors import InputError

BASE: Literal["base"] = "base"
_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
NAME = rf"^{_NAME}$"
PLUGIN_ID = rf"^{_NAME}(@[1-9][0-9]{{0,8}})?$"

VersionOrBase = Annotated[int, Field(ge=1, lt=10**9)] | Literal["base"]


def check_name(name: str) -> None:
    if not re.fullmatch(NAME, name):
        raise InputError(
            f"{name[:80]!r} cannot name a plugin. Use up to 64 of A-Z, a-z, 0-9, '.', '_' and '-', "
            "starting with a letter or a digit."
        )
    if name.lower() == BASE:
        raise InputError(f"{name!r} stands for the base model. Give the plugin another name.")


def split_id(plugin_id: str) -> tuple[str, int | None]:
    """`reviews@3` is ("reviews", 3), and `reviews` is ("reviews", None)."""
    if not re.fullmatch(PLUGIN_ID, plugin_id):
        raise InputError("A plugin id is a name such as reviews, or a version such as reviews@3.")
    name, _, number = plugin_id.partition("@")
    return name, int(number) if number else None


def traffic_id(name: str, target: VersionOrBase) -> str:
    """`reviews@3`; `reviews@base` where a rollout chose the base model; `base` where no plugin did."""
    return BASE if name == BASE else f"{name}@{target}"


class Canary(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    version: VersionOrBase
    percent: float = Field(ge=0, le=100)


class Rollout(BaseModel):
    """`canary` answers its share of the requests, and `live` the rest. `shadow` only reads them."""

    model_config = ConfigDict(frozen=True, strict=True)

    live: VersionOrBase
    canary: Canary | None = None
    shadow: VersionOrBase | None = None

    @property
    def answering(self) -> set[VersionOrBase]:
        return {self.live, self.canary.version} if self.canary else {self.live}

    @property
    def versions(self) -> set[int]:
        return {target for target in (*self.answering, self.shadow) if isinstance(target, int)}

    def simplified(self) -> "Rollout":
        """A version that is live already answers, so it ends as the canary and as the shadow."""
        return self.without(self.live)

    def without(self, *targets: VersionOrBase) -> "Rollout":
        """This rollout, with none of these as its canary or its shadow."""
        canary = None if self.canary and self.canary.version in targets else self.canary
        return Rollout(live=self.live, canary=canary, shadow=None if self.shadow in targets else self.shadow)

    def percent(self, target: VersionOrBase) -> float:
        """Its share of the requests."""
        if self.canary is None:
            return 100 if target == self.live else 0
        return {self.live: 100 - self.canary.percent, self.canary.version: self.canary.percent}.get(target, 0)

    def choose(self, name: str, routing_key: str | None) -> VersionOrBase:
        """A key gets the same answer on every replica, and stays with a canary whose share grows."""
        if self.canary is None:
            return self.live
        if routing_key is None:
            draw = random.random()
        else:
            # The version is in the hash so that each new canary gets different callers.
            digest = hashlib.sha256(f"{name}@{self.canary.version}:{routing_key}".encode()).digest()
            draw = int.from_bytes(digest[:6]) / 2**48
        return self.canary.version if draw < self.canary.percent / 100 else self.live
