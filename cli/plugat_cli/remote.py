"""`plugat plugins` and `plugat datasets`: manage a running service. Each prints the service's JSON."""

from pathlib import Path

import click

from plugat.errors import InputError
from plugat.files import write_atomically
from plugat_cli.options import FILE
from plugat_cli.remote_client import Remote, remote_options, show
from plugat_cli.remote_jobs import jobs

note_option = click.option("--note", help="Kept in the history.")


@click.group()
def plugins() -> None:
    """Manage a running service's plugins: upload, roll out, roll back."""


@plugins.command("list")
@remote_options
def list_plugins(*, remote: Remote) -> None:
    """Every name, with its rollout and versions."""
    show(remote.call("GET", "plugins"))


@plugins.command("show")
@click.argument("plugin_id")
@remote_options
def show_plugin(*, remote: Remote, plugin_id: str) -> None:
    """A name (reviews) or a version (reviews@3), with its figures and traffic."""
    show(remote.call("GET", "plugins", plugin_id))


@plugins.command("upload")
@click.argument("file", type=FILE)
@click.option("--name", help="[default: the file's]")
@click.option("--transfer", is_flag=True, help="Accept a plugin for another fine-tune of the model.")
@note_option
@remote_options
def upload_plugin(*, remote: Remote, file: Path, name: str | None, transfer: bool, note: str | None) -> None:
    """Add a version. A new name's first goes live."""
    show(remote.upload(file, "plugins", name or file.stem, transfer=transfer, note=note))


@plugins.command()
@click.argument("plugin_id")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@remote_options
def download(*, remote: Remote, plugin_id: str, out: Path) -> None:
    """Save a version's file, or that of a name's live version."""
    write_atomically(out, remote.send("GET", "plugins", plugin_id, "file").content)


@plugins.command()
@click.argument("name")
@click.option("--live", metavar="VERSION", help="A number, or base.  [default: the one that is live]")
@click.option("--canary", metavar="VERSION", help="Answers a share of the callers.")
@click.option("--percent", type=click.FloatRange(0, 100), help="That share.")
@click.option("--shadow", metavar="VERSION", help="Sees the same texts, and answers nobody.")
@click.option("--force", is_flag=True, help="Even if it failed its clean-accuracy gate.")
@note_option
@remote_options
def rollout(
    *,
    remote: Remote,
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
        if version != "base" and not version.isdecimal():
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
@note_option
@remote_options
def rollback(*, remote: Remote, name: str, note: str | None) -> None:
    """Go back to the rollout before this one."""
    show(remote.call("POST", "plugins", name, "rollback", json={"note": note})["rollout"])


@plugins.command()
@click.argument("name")
@remote_options
def history(*, remote: Remote, name: str) -> None:
    """What changed, and when."""
    show(remote.call("GET", "plugins", name, "history"))


@plugins.command("delete")
@click.argument("plugin_id")
@note_option
@remote_options
def delete_plugin(*, remote: Remote, plugin_id: str, note: str | None) -> None:
    """Delete a version (reviews@3) that is not in the rollout."""
    remote.send("DELETE", "plugins", plugin_id, params={"note": note})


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
def upload_dataset(*, remote: Remote, file: Path, **params: str | None) -> None:
    """Upload a file, and see its columns and label counts."""
    show(remote.upload(file, "datasets", filename=click.format_filename(file.name), **params))


@datasets.command("list")
@remote_options
def list_datasets(*, remote: Remote) -> None:
    """Newest first."""
    show(remote.call("GET", "datasets"))


@datasets.command("delete")
@click.argument("dataset_id")
@remote_options
def delete_dataset(*, remote: Remote, dataset_id: str) -> None:
    """Delete one. Jobs that were given it are unharmed."""
    remote.send("DELETE", "datasets", dataset_id)


COMMANDS = (plugins, datasets, jobs)
