"""`plugat jobs`: train and evaluate on a running service."""

import json
import time
from functools import partial
from pathlib import Path
from typing import Any

import click

from plugat.errors import InputError
from plugat.files import write_atomically
from plugat.progress import Progress
from plugat_attacks.victims.connection import Connection
from plugat_cli.options import options
from plugat_cli.progress import progress_bar
from plugat_cli.remote_client import add_route, remote_options, show

_DATASET = "An id from `plugat datasets upload`."
_WAITING = Progress("waiting for a worker", 0)


@click.group()
def jobs() -> None:
    """Train and evaluate on a running service."""


_wait_option = click.option(
    "--wait", is_flag=True, help="Show progress until it ends. Exits 1 if it or its gate fails."
)
_job_options = options(
    click.option(
        "--set",
        "fields",
        metavar="FIELD=VALUE",
        multiple=True,
        help="Any other field of the request, such as seed=1 or 'attacks=[\"pwws\"]'. Repeatable.",
    ),
    click.option("--idempotency-key", help="Makes it safe to run this command again."),
    _wait_option,
    remote_options,
)
_id_option = partial(click.option, metavar="ID")
_training_options = options(
    click.argument("name"),
    _id_option("--dataset", "dataset_id", help=_DATASET),
    _id_option("--evasions", "evasions_id", help="A data set of texts that got through."),
    _id_option("--false-alarms", "false_alarms_id", help="A data set of honest texts that were flagged."),
    _id_option("--must-pass", "must_pass_id", help="A data set that it must get right."),
    click.option(
        "--start-from",
        metavar="PLUGIN_ID",
        help="The version to go on from, or base for none.  [default: the live one]",
    ),
    _job_options,
)


@jobs.command()
@_training_options
def train(**given: Any) -> None:
    """Train the next version of a name. It goes on from the live one. A filter can start with no data."""
    _submit("train-plugin", **given)


@jobs.command("train-from-verdicts")
@_training_options
def train_from_verdicts(**given: Any) -> None:
    """Train a name's next version from moderators' verdicts, with the live version's recipe and files."""
    _submit("train-from-verdicts", **given)


@jobs.command()
@_training_options
def refit(**given: Any) -> None:
    """Make another base model's live version again for this service's, by default on the same data."""
    _submit("refit", **given)


@jobs.command()
@click.argument("plugin_id", required=False)
@_id_option("--dataset", "dataset_id", required=True, help=_DATASET)
@_job_options
def evaluate(**given: Any) -> None:
    """Attack the base model and a plugin."""
    _submit("evaluate", **given)


add_route(
    jobs,
    "list",
    "GET jobs",
    "List the jobs, newest first.",
    click.option("--status", help="queued, running, succeeded, failed or cancelled."),
    click.option("--limit", type=int, help="[default: 100]"),
)
add_route(jobs, "cancel", "POST jobs/{job_id}/cancel", "Stop a queued or running job.")
add_route(jobs, "delete", "DELETE jobs/{job_id}", "Delete a finished job and its report.")


@jobs.command("show")
@click.argument("job_id")
@_wait_option
@remote_options
def show_job(*, remote: Connection, job_id: str, wait: bool) -> None:
    """A job's status, progress and error."""
    _follow(remote, remote.call("GET", "jobs", job_id), wait=wait)


@jobs.command()
@click.argument("job_id")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .json, .html or .jsonl (the successful attacks) file.  [default: JSON on stdout]",
)
@remote_options
def report(*, remote: Connection, job_id: str, out: Path | None) -> None:
    """What a job measured."""
    if out is None:
        show(remote.call("GET", "jobs", job_id, "report"))
    else:
        params = {"format": out.suffix.lower().removeprefix(".")}
        write_atomically(out, remote.send("GET", "jobs", job_id, "report", params=params).content)


def _submit(
    route: str,
    *,
    remote: Connection,
    fields: tuple[str, ...],
    idempotency_key: str | None,
    wait: bool,
    **body: Any,
) -> None:
    body = {name: value for name, value in body.items() if value is not None}  # null would mean "without"
    for field in fields:
        name, equals, value = field.partition("=")
        if not equals:
            raise InputError(f"--set takes FIELD=VALUE, not {field!r}.")
        try:
            body[name.replace("-", "_")] = json.loads(value, parse_constant=str)
        except (ValueError, RecursionError):
            body[name.replace("-", "_")] = value
    headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
    _follow(remote, remote.call("POST", route, json=body, headers=headers), wait=wait)


def _follow(remote: Connection, job: dict[str, Any], *, wait: bool) -> None:
    if wait:
        click.echo(f"Waiting for job {job['job_id']}. Ctrl-C leaves it running.", err=True)
        with progress_bar() as advance:
            while job["status"] in ("queued", "running"):
                step = job["progress"] if job["status"] == "running" else None
                advance(Progress(step["stage"], step["fraction"], step["seconds_left"]) if step else _WAITING)
                time.sleep(0.5)
                job = remote.call("GET", "jobs", job["job_id"])
    show(job)
    if wait and job["status"] != "succeeded":
        raise click.exceptions.Exit(1)
    if wait and job["failures"]:  # the job has published a version, but it must not be rolled out
        click.echo(
            f"{job['plugin_id']} failed its gate. {json.dumps(' '.join(job['failures']))[1:-1]}", err=True
        )
        raise click.exceptions.Exit(1)
