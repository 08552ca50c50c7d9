"""Calls to a running service, for the commands that manage one."""

import functools
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from plugat.errors import InputError, PlugatError
from plugat_cli.options import STORE, Command, option

if TYPE_CHECKING:
    import httpx


@dataclass(frozen=True)
class Remote:
    url: str
    key: str = field(repr=False)

    def send(self, method: str, *path: str, **parts: Any) -> "httpx.Response":
        """`parts` are arguments for httpx. If the service refuses, its message is raised."""
        import httpx

        _require_sendable([path, parts.get("params"), parts.get("json"), parts.get("headers")])
        # With its dots escaped too, a name such as ".." cannot lead to another route.
        route = "".join("/" + quote(part, safe="@").replace(".", "%2E") for part in path)
        parts["params"] = {
            name: value for name, value in parts.get("params", {}).items() if value is not None
        }
        headers = {"Authorization": f"Bearer {self.key}", **parts.get("headers", {})}
        parts["headers"] = {name: value.encode() for name, value in headers.items()}
        try:
            # httpx would send even a loopback call, and its key, to the environment's proxy.
            parts["trust_env"] = httpx.URL(self.url).host not in ("127.0.0.1", "localhost", "::1")
            # No limit on the answer: the service reads all of a data set before it accepts one.
            response = httpx.request(
                method, self.url + route, timeout=httpx.Timeout(None, connect=10), **parts
            )
        except httpx.LocalProtocolError:  # its message would quote the key
            raise InputError("A key holds a character that cannot go in an HTTP header.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise PlugatError(f"Cannot reach the service at {self.url}: {error}. See --url.") from None
        if response.is_success:
            return response
        if response.headers.get("content-type") == "application/problem+json":
            raise PlugatError(response.json()["detail"])
        raise PlugatError(
            f"{self.url} answered {response.status_code} {response.reason_phrase}. Is it plugat?"
        )

    def call(self, method: str, *path: str, **parts: Any) -> Any:
        response = self.send(method, *path, **parts)
        if response.headers.get("content-type") != "application/json":
            raise PlugatError(f"{self.url} did not answer in JSON. Is it plugat?")
        return response.json()

    def upload(self, file: Path, *path: str, **params: Any) -> Any:
        with file.open("rb") as content:
            return self.call("POST", *path, content=content, params=params)


def remote_options(command: Command) -> Command:
    """Give the command a `remote: Remote`."""

    @option("--url", default="http://127.0.0.1:8000", help="Where the service is.")
    @option("--admin-key", metavar="KEY", help="Best set as PLUGAT_ADMIN_KEY.")
    @option("--store", metavar=STORE, help="Or the service's store, to read the key from.")
    @functools.wraps(command)
    def run(*, url: str, admin_key: str | None, store: str | None, **rest: Any) -> None:
        _require_sendable([url, admin_key])
        if not admin_key and store:
            admin_key = _stored_key(store)
        if not admin_key:
            raise InputError("This needs the service's admin key. Set PLUGAT_ADMIN_KEY, or give its --store.")
        command(
            remote=Remote((url if "://" in url else f"http://{url}").rstrip("/"), admin_key.strip()), **rest
        )

    return run


def _require_sendable(value: object) -> None:
    """Python hands over an argument's bytes that are not UTF-8 as characters which cannot be encoded."""
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError:
        raise InputError(
            "An argument, a variable or a file's name is not valid UTF-8. Check the terminal's encoding."
        ) from None
    except ValueError:
        raise InputError("A number is too large.") from None


def _stored_key(store: str) -> str:
    from plugat_service.storage.store import ADMIN_KEY, open_keys

    if (key := open_keys(store).get(ADMIN_KEY)) is None:
        raise InputError(f"There is no {ADMIN_KEY} in {store}. Set PLUGAT_ADMIN_KEY.")
    return key.decode(errors="replace")


def show(document: object) -> None:
    """As ASCII, so that nobody's note or file name can act on the terminal."""
    click.echo(json.dumps(document, indent=2))
