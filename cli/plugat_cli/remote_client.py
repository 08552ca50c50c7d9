"""What the commands that manage a running service share."""

import functools
import json
from contextlib import closing
from typing import Any

import click

from plugat.errors import InputError
from plugat_attacks.victims.connection import Connection
from plugat_cli.options import STORE, Command, Decorator, option, options


def remote_options(command: Command) -> Command:
    """Give the command a `remote: Connection`."""

    @option("--url", default="http://127.0.0.1:8000", help="Where the service is.")
    @option("--admin-key", metavar="KEY", help="Best set as PLUGAT_ADMIN_KEY.")
    @option("--store", metavar=STORE, help="Or the service's store, to read the key from.")
    @functools.wraps(command)
    def run(*, url: str, admin_key: str | None, store: str | None, **rest: Any) -> None:
        if not admin_key and store:
            admin_key = _stored_key(store)
        if not admin_key:
            raise InputError("This needs the service's admin key. Set PLUGAT_ADMIN_KEY, or give its --store.")
        # No limit on an answer's time: the service reads all of a data set before it accepts one.
        with closing(Connection(url if "://" in url else f"http://{url}", admin_key)) as remote:
            command(remote=remote, **rest)

    return run


def add_route(group: click.Group, name: str, request: str, help: str, *query: Decorator) -> None:
    """Add a command that makes one request, such as "GET plugins/{name}", and prints any answer.

    Each part in braces is an argument of the command. `query` are options that become its parameters.
    """
    method, *parts = request.replace("/", " ").split()
    arguments = [click.argument(part.strip("{}")) for part in parts if "{" in part]

    @group.command(name, help=help)
    @options(*arguments, *query, remote_options)
    def command(*, remote: Connection, **given: Any) -> None:
        path = [given.pop(part.strip("{}")) if "{" in part else part for part in parts]
        if (answer := remote.call(method, *path, params=given)) is not None:
            show(answer)


def _stored_key(store: str) -> str:
    from plugat_service.storage.store import ADMIN_KEY, open_keys

    if (key := open_keys(store).get(ADMIN_KEY)) is None:
        raise InputError(f"There is no {ADMIN_KEY} in {store}. Set PLUGAT_ADMIN_KEY.")
    return key.decode(errors="replace")


def show(document: object) -> None:
    """As ASCII, so that nobody's note or file name can act on the terminal."""
    click.echo(json.dumps(document, indent=2))
