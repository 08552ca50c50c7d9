"""`plugat plugins`, `datasets` and `reviews`: manage a running service. Each prints the service's JSON."""

import csv
import io
import json
import os
import re
import warnings
from pathlib import Path
from typing import Any

import click

from plugat.errors import InputError
from plugat.files import write_atomically
from plugat_attacks.victims.connection import Connection
from plugat_cli.options import FILE, Finite
from plugat_cli.remote_client import add_route, remote_options, show
from plugat_cli.remote_jobs import jobs

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# Where a spreadsheet would see a formula begin. In some languages it splits a line at semicolons.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[-+=@])")

note_option = click.option("--note", help="A note to keep in the history.")


@click.group()
def plugins() -> None:
    """Manage a running service's plugins: upload, roll out, roll back."""


add_route(plugins, "list", "GET plugins", "Every name, with its rollout and versions.")
add_route(
    plugins,
    "show",
    "GET plugins/{plugin_id}",
    "A name (reviews) or a version (reviews@3), with its figures and traffic.",
)
add_route(plugins, "history", "GET plugins/{name}/history", "What changed, and when.")
add_route(
    plugins,
    "delete",
    "DELETE plugins/{plugin_id}",
    "Delete a version (reviews@3) that is not in the rollout.",
    click.option("--force", is_flag=True, help="Even if another base model's rollout has it."),
    note_option,
)


@plugins.command("upload")
@click.argument("file", type=FILE)
@click.option("--name", help="[default: the file's]")
@click.option("--transfer", is_flag=True, help="Accept a plugin for another fine-tune of the model.")
@note_option
@remote_options
def upload_plugin(*, remote: Connection, file: Path, name: str | None, **params: object) -> None:
    """Add a version. A new name's first goes live."""
    _upload(remote, file, "plugins", name or file.stem, **params)


@plugins.command()
@click.argument("plugin_id")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@remote_options
def download(*, remote: Connection, plugin_id: str, out: Path) -> None:
    """Save a version's file, or that of a name's live version."""
    write_atomically(out, remote.send("GET", "plugins", plugin_id, "file").content)


@plugins.command()
@click.argument("name")
@click.option("--live", metavar="VERSION", help="A number, or base.  [default: the one that is live]")
@click.option("--canary", metavar="VERSION", help="Answers a share of the callers.")
@click.option("--percent", type=Finite(0, 100), help="The canary's share, in percent.")
@click.option("--shadow", metavar="VERSION", help="Sees the same texts, and answers nobody.")
@click.option("--force", is_flag=True, help="Even if it failed its gate.")
@note_option
@remote_options
def rollout(
    *,
    remote: Connection,
    name: str,
    live: str | None,
    canary: str | None,
    percent: float | None,
    shadow: str | None,
    force: bool,
    note: str | None,
) -> None:
    """Set a name's rollout. A canary or a shadow that is left out ends."""

    def target(version: str) -> int | str:
        version = version.removeprefix(f"{name}@").lower()
        if version != "base" and not (version.isdecimal() and len(version) < 10):
            raise InputError(f"A version is a number or base, not {version!r}.")
        return version if version == "base" else int(version)

    if (canary is None) != (percent is None):
        raise InputError("--canary and --percent go together.")
    if not (live or canary or shadow):
        raise InputError("Give --live, --canary or --shadow.")
    seen = {} if live else remote.call("GET", "plugins", name)
    body = {
        "live": target(live or str((seen.get("rollout") or {}).get("live", "base"))),
        "revision": seen.get("revision"),  # or a rollback made since that call would be undone
        "canary": {"version": target(canary), "percent": percent} if canary else None,
        "shadow": target(shadow) if shadow else None,
    }
    show(
        remote.call("PUT", "plugins", name, "rollout", json={**body, "force": force, "note": note})["rollout"]
    )


@plugins.command()
@click.argument("name")
@click.option("--without", type=int, metavar="VERSION", help="Take this version out of every role, for good.")
@click.option("--dry-run", is_flag=True, help="Print the rollout that it would leave, and change nothing.")
@note_option
@remote_options
def rollback(*, remote: Connection, name: str, without: int | None, dry_run: bool, note: str | None) -> None:
    """Go back to the rollout before this one."""
    seen = remote.call("GET", "plugins", name)
    plan = next((each for each in seen["rollbacks"] if each["without"] == without), None)
    for number in plan["failed_gate"] if plan else ():
        warnings.warn(f"This rollback gives callers to {name}@{number}, which failed its gate.", stacklevel=1)
    if not dry_run:
        body = {"note": note, "revision": seen["revision"], "without": without}
        show(remote.call("POST", "plugins", name, "rollback", json=body)["rollout"])
    elif plan:
        show(plan["rollout"])
    else:
        raise InputError(f"{name} has no such rollback. See `plugat plugins show {name}`.")


@click.group()
def datasets() -> None:
    """Manage a running service's data sets."""


@datasets.command("upload")
@click.argument("file", type=FILE)
@click.option("--kind", type=click.Choice(["examples", "synonyms"]), default="examples", show_default=True)
@click.option("--text-column", help="[default: text]")
@click.option("--label-column", help="[default: label]")
@click.option("--text-pair-column", help="[default: text_pair]")
@remote_options
def upload_dataset(*, remote: Connection, file: Path, **params: str | None) -> None:
    """Upload a file, and see its columns and label counts."""
    _upload(remote, file, "datasets", filename=click.format_filename(file.name), **params)


add_route(datasets, "list", "GET datasets", "List the data sets, newest first.")
add_route(datasets, "delete", "DELETE datasets/{dataset_id}", "Delete a data set. Jobs keep their own copy.")


@click.group()
def reviews() -> None:
    """Manage the texts that a running service keeps for moderators."""


add_route(
    reviews,
    "show",
    "GET plugins/{name}/verdicts",
    "How many of a name's texts wait or have a verdict, and how often its shadow was right.",
)
add_route(
    reviews,
    "erase",
    "DELETE reviews",
    "Erase kept texts from the store.",
    click.option("--caller", help="All of this caller's texts, with their verdicts."),
    click.option("--every", type=click.Choice(["waiting", "text"]), help="Or all that wait, or all texts."),
)


@reviews.command()
@click.argument("name", required=False)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@remote_options
def export(*, remote: Connection, name: str | None, out: Path) -> None:
    """Save the verdicts as .jsonl, .csv or .tsv, which `plugat train` reads. The copy does not expire.

    In a table, a text that would be taken for a formula gets an apostrophe before it.
    """
    suffix = out.suffix.lower()
    if suffix not in (*_SEPARATORS, ".jsonl", ".ndjson", ".json"):
        raise InputError("--out must end in .jsonl, .csv or .tsv.")
    rows = remote.call("GET", "feedback", params={"name": name})["verdicts"]
    if suffix in _SEPARATORS:
        content = _table(rows, _SEPARATORS[suffix]).encode("utf-8-sig")  # Excel needs the mark
    else:
        content = "".join(json.dumps(row) + "\n" for row in rows).encode()
    usual = os.umask(0o077)  # they are users' texts, so only the file's owner may read them
    try:
        write_atomically(out, content)
    finally:
        os.umask(usual)


def _table(verdicts: list[dict[str, Any]], separator: str) -> str:
    table = io.StringIO()
    writer = csv.writer(table, delimiter=separator, quoting=csv.QUOTE_ALL)
    writer.writerow(["text", "text_pair", "labels", "must_pass", "name", "at", "id"])
    for row in verdicts:
        texts = [_FORMULA.sub("'", text or "") for text in (row["text"], row["text_pair"])]
        writer.writerow(
            [*texts, json.dumps(row["labels"]), row["must_pass"], row["name"], row["at"], row["id"]]
        )
    return table.getvalue()


def _upload(remote: Connection, file: Path, *path: str, **params: object) -> None:
    with file.open("rb") as content:
        show(remote.call("POST", *path, content=content, params=params))


COMMANDS = (plugins, datasets, jobs, reviews)
