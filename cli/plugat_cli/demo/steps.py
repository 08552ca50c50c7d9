"""What both demos do: print their steps, and serve the plugin."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from plugat.errors import PlugatError


@dataclass(frozen=True)
class Made:
    file: Path  # the plugin
    failed: bool  # its gate
    text: str  # to send to the service


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def say(text: str) -> None:
    click.echo(textwrap.fill(text, 110))


def serve_and_call(arguments: list[str], made: Made) -> None:
    """Send the text to the base model, which takes the admin key, and then as any caller would."""
    key = secrets.token_hex()
    with _service(arguments, key) as url:
        _call(url, {"text": made.text, "plugin_id": "base"}, {"Authorization": f"Bearer {key}"})
        _call(url, {"text": made.text}, {})


@contextmanager
def _service(arguments: list[str], admin_key: str) -> Iterator[str]:
    """The real service, in its own process, on a free port and with a temporary store. Yields its URL."""
    command = [sys.executable, "-m", "plugat_cli", *arguments, "--host", "127.0.0.1", "--port", "0"]
    # The user's own settings would point this throwaway service at their store, queue or keys.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PLUGAT_")}
    environment["PLUGAT_ADMIN_KEY"] = admin_key
    with (
        tempfile.TemporaryDirectory() as store,
        subprocess.Popen(
            [*command, "--store", store], env=environment, stderr=subprocess.PIPE, text=True
        ) as server,
    ):
        assert server.stderr is not None
        try:
            line = ""
            for line in server.stderr:
                if line.startswith("{") and (event := json.loads(line)).get("event") == "listening":
                    yield event["url"]
                    return
            raise PlugatError(f"The service did not start: {line}")
        finally:
            server.terminate()
            server.communicate()


def _call(url: str, body: dict[str, str], headers: dict[str, str]) -> None:
    import httpx

    response = httpx.post(f"{url}/predict", json=body, headers=headers, timeout=60, trust_env=False)
    answer = response.raise_for_status().json()
    shown = {"plugin_id": answer["plugin_id"]}
    shown |= {name: answer["predictions"][0][name] for name in ("label", "repairs", "review", "reasons")}
    click.echo(f"POST /predict {json.dumps(body)}")
    click.echo(f"  → {', '.join(f'{name} {json.dumps(value)}' for name, value in shown.items())}")
