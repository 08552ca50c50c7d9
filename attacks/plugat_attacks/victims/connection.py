"""Calls to a running service: those of an attack on it, and those of the commands that manage it."""

import json
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from plugat.errors import InputError, PlugatError

if TYPE_CHECKING:
    import httpx

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class RefusedError(PlugatError):
    """The service answered with an error."""

    def __init__(self, message: str, response: "httpx.Response") -> None:
        super().__init__(message)
        self.response = response


class Connection:
    """With no `timeout_s`, an answer may take any time."""

    def __init__(self, url: str, key: str | None, *, timeout_s: float | None = None) -> None:
        import httpx

        _require_sendable([url, key])
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            raise InputError("The service's URL is malformed. See --url.") from None
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError("The service's URL must start with http:// or https://.")
        self.name = str(address.copy_with(userinfo=b"", query=None))  # for messages and reports
        self._client = httpx.Client(
            base_url=address,
            headers={b"Authorization": f"Bearer {key.strip()}".encode()} if key else {},
            timeout=httpx.Timeout(timeout_s, connect=10),
            # httpx would send even a loopback call, with its key and texts, to the environment's proxy.
            trust_env=address.host not in _LOOPBACK,
        )

    def send(self, method: str, *path: str, **parts: Any) -> "httpx.Response":
        """`parts` are arguments for httpx. If the service refuses, its message is raised."""
        import httpx

        _require_sendable([path, parts.get("params"), parts.get("json"), parts.get("headers")])
        # With its dots escaped too, a name such as ".." cannot lead to another route.
        route = "".join("/" + quote(part, safe="@").replace(".", "%2E") for part in path)
        parts["params"] = {
            name: value for name, value in parts.get("params", {}).items() if value is not None
        }
        parts["headers"] = {name: value.encode() for name, value in parts.get("headers", {}).items()}
        try:
            response = self._client.request(method, route, **parts)
        except httpx.LocalProtocolError:  # its message would quote the key
            raise InputError("A key holds a character that cannot go in an HTTP header.") from None
        except httpx.InvalidURL:  # all else that could be wrong with it has been escaped
            raise InputError("An argument is too long to go in a URL.") from None
        except httpx.HTTPError as error:
            raise PlugatError(f"Cannot reach the service at {self.name}: {error}. See --url.") from None
        if response.is_success:
            return response
        if response.headers.get("content-type") == "application/problem+json":
            raise RefusedError(response.json()["detail"], response)
        status = f"{response.status_code} {response.reason_phrase}"
        raise RefusedError(f"{self.name} answered {status}. Is it plugat?", response)

    def call(self, method: str, *path: str, **parts: Any) -> Any:
        """The answer's JSON, or None if it has no content."""
        response = self.send(method, *path, **parts)
        if response.status_code == 204:
            return None
        if response.headers.get("content-type") != "application/json":
            raise PlugatError(f"{self.name} did not answer in JSON. Is it plugat?")
        return response.json()

    def close(self) -> None:
        self._client.close()


def _require_sendable(value: object) -> None:
    """Python hands over an argument's bytes that are not UTF-8 as characters which cannot be encoded."""
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError:
        raise InputError(
            "A text, an argument, a variable or a file's name is not valid UTF-8. Check its encoding."
        ) from None
    except ValueError:
        raise InputError("A number is too large.") from None
