"""`plugat store`: work on a store directly, with no service running."""

import click

from plugat_cli.options import STORE


@click.group()
def store() -> None:
    """Copy a service's store between folders and S3."""


@store.command()
@click.argument("source", metavar=STORE)
@click.argument("destination", metavar=STORE)
def copy(*, source: str, destination: str) -> None:
    """Copy the first store to the second, which must be new. Stop the service first.

    The first is not changed. If the copy is interrupted, run the command again.
    """
    from plugat_service.storage.copying import copy_store

    copied = copy_store(source, destination)
    click.echo(f"Copied {len(copied):,} files, {sum(entry.bytes for entry in copied) / 2**20:,.1f} MB.")
