"""A running server as a victim."""

import math
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Any

from plugat.errors import InputError, PlugatError
from plugat.manifest import Manifest
from plugat.policy import Policy
from plugat.task import Floats, Task
from plugat_attacks.victims.connection import Connection, RefusedError
from plugat_attacks.victims.stateful import StatefulVictim
from plugat_attacks.victims.victim import Query, ScoringVictim, Victim, digest, remembered

BATCH_TEXTS = 16
TIMEOUT_S = 120
RETRIES = 8
MAX_WAIT_S = 30
_PARTS_THAT_NEVER_HOLD = {"guard", "lexicon", "module", "early_exit"}


def remote_victims(url: str, *, plugin_id: str | None = None, key: str | None = None) -> dict[str, Victim]:
    """The base model of a running plugat, one of its plugins, and that name's live version if it is another.

    With the admin key, they show their scores. Without it, so does a base model whose scores anyone may see.
    All else is met as an outsider meets it: as a stateful victim that shows only verdicts.
    """
    server = _Server(url, key)
    if server.allows("plugins"):
        return _for_an_admin(server, plugin_id)
    # An outsider's attacks are weaker, so a mistyped admin key would make the plugin look stronger.
    if key and _needs_no_key(url):
        raise InputError(
            "The key is not this server's admin key, and the server needs no other. "
            "Correct it, or give no key to attack as an outsider."
        )
    return _for_an_outsider(server, plugin_id)


def _needs_no_key(url: str) -> bool:
    try:
        _Server(url, None)
    except RefusedError as error:
        if error.response.status_code == 401:
            return False
        raise
    return True


def _for_an_outsider(server: "_Server", plugin_id: str | None) -> dict[str, Victim]:
    # A live filter, or --pin-plugin, keeps outsiders from the base model.
    has_base = server.allows("predict", {"text": "", "plugin_id": "base"})
    if has_base and not plugin_id and not server.info["hide_scores"]:
        return {"base": server.victim(None)}
    name = plugin_id or server.info["default_plugin"] or "base"
    if name == "base":
        return {"base": server.stateful_victim("base")}
    base = {"base": server.stateful_victim("base")} if has_base else {}
    return base | {"plugin": server.stateful_victim(name)}


def _for_an_admin(server: "_Server", plugin_id: str | None) -> dict[str, Victim]:
    victims = {"base": server.victim(None)}
    if plugin_id is not None:
        # A name is pinned to its live version, so that no canary or rollout changes the victim midway.
        live = server.live_version(plugin_id.partition("@")[0])
        if (version := plugin_id if "@" in plugin_id else live) is None:
            raise InputError(f"No version of {plugin_id} is live. Name one, such as {plugin_id}@1.")
        if live not in (None, version):
            victims["live"] = server.victim(live)
        victims["plugin"] = server.victim(version)
    return victims


class _Server:
    def __init__(self, url: str, key: str | None) -> None:
        self._connection = Connection(url, key, timeout_s=TIMEOUT_S)
        self.info = self._call("info")
        if not isinstance(self.info, dict) or "fingerprint" not in self.info:
            raise PlugatError(f"{self._connection.name} does not answer as plugat does.")
        self._task = Task(tuple(self.info["labels"]), self.info["task"])
        self._description = (
            f"{self.info['model']} ({self.info['fingerprint'][:12]}) at {self._connection.name}"
        )

    def allows(self, path: str, body: object = None) -> bool:
        try:
            self._call(path, body=body)
        except RefusedError as error:
            if error.response.status_code in (401, 403):
                return False
            raise
        return True

    def stateful_victim(self, plugin_id: str) -> Victim:
        run = secrets.token_hex(4)  # so that this run's callers have no history on the server
        # An outsider cannot name a version. One routing key keeps every try on one side of a canary.
        route = {"plugin_id": plugin_id, "routing_key": "plugat-evaluate"}

        def send(query: Query, caller: str) -> tuple[list[str], bool]:
            body = {"text": query[0], "text_pair": query[1], "caller": f"plugat-evaluate-{run}-{caller}"}
            [prediction] = self._predict(body | route)["predictions"]
            return prediction["labels"], prediction["review"]

        version = self._predict({"text": ""} | route)["plugin_id"]
        description = self._description + (f", with {version}" if version else "")
        return StatefulVictim(policy=Policy.of(self._task), description=description, send=send)

    def live_version(self, name: str) -> str | None:
        rollout = self._call("plugins", name)["rollout"]
        return None if rollout is None or rollout["live"] == "base" else f"{name}@{rollout['live']}"

    def victim(self, version: str | None) -> Victim:
        info, manifest, content = self.info, None, None
        if version is not None:
            stored = self._call("plugins", version)
            manifest, content = Manifest.from_dict(stored["manifest"]), stored["sha256"]
        limit = min(BATCH_TEXTS, info["limits"]["max_texts"])  # small requests let real traffic in between

        def score(queries: Sequence[Query]) -> Iterator[tuple[Floats, float]]:
            for start in range(0, len(queries), limit):
                texts, pairs = zip(*queries[start : start + limit], strict=True)
                body = {"texts": texts, "text_pairs": pairs, "plugin_id": version or "base"}
                for prediction in self._predict(body)["predictions"]:
                    yield prediction["logits"], -math.inf if prediction["review"] else math.inf

        return ScoringVictim(
            policy=Policy.of(self._task, manifest),
            description=self._description + (f", with {version} (sha256 {content[:12]})" if content else ""),
            # A server shows less than the plugin's file does, so its searches must not be resumed with that.
            identity=digest(["server", info["fingerprint"], info["precision"], content]),
            can_hold=manifest is not None and bool(set(manifest.parts) - _PARTS_THAT_NEVER_HOLD),
            window_tokens=info["window_tokens"],
            score=remembered(score, key=digest),
        )

    def _predict(self, body: dict[str, Any]) -> Any:
        """Moderators must not get these texts. With their verdicts, training would learn held-out rows."""
        return self._call("predict", body=body | {"do_not_store": True})

    def _call(self, *path: str, body: object = None, retries: int = RETRIES) -> Any:
        """A busy server is waited for."""
        try:
            return self._connection.call("GET" if body is None else "POST", *path, json=body)
        except RefusedError as error:
            if error.response.status_code not in (429, 503) or not retries:
                raise
            wait = error.response.headers.get("Retry-After", "")
        time.sleep(min(int(wait) if wait.isdecimal() else 1, MAX_WAIT_S))
        return self._call(*path, body=body, retries=retries - 1)
