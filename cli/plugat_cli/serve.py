"""`plugat serve` and `plugat worker`."""

from pathlib import Path
from typing import Any

import click

from plugat.source import ModelSource
from plugat_cli.help import GroupedCommand
from plugat_cli.options import FILE, STORE, Finite, declared_options, model_options, option
from plugat_service.config import CALLERS, KEPT_TEXTS, Config, Limits, Protection, Retention, WorkerConfig

REDIS_HELP = "Such as redis://:PASSWORD@HOST:6379/0."


@click.command(cls=GroupedCommand)
@model_options()
@option("--plugin", "plugins", type=FILE, multiple=True, help="Served under its file's name. Repeatable.")
@option("--force", is_flag=True, help="Serve a --plugin that failed its gate.", group="Jobs and plugins")
@option(
    "--default-plugin",
    metavar="NAME",
    help="For callers that send no plugin_id.  [default: the first to go live]",
)
@option(
    "--store",
    metavar=STORE,
    help="Keeps plugins, data sets and jobs.  [default: one for the model, in your data directory]",
)
@option(
    "--keep-jobs-days",
    type=Finite(0, 36_500),
    help="Then delete a finished job.  [default: for ever]",
    group=KEPT_TEXTS,
)
@option("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in.")
@option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes any free one.")
@option(
    "--redis-url",
    metavar="URL",
    help=f"Leave jobs to `plugat worker`s. {REDIS_HELP}",
    group="Jobs and plugins",
)
@option(
    "--admin-key",
    metavar="KEY",
    help="Best set as PLUGAT_ADMIN_KEY.  [default: admin-key in the store]",
    group=CALLERS,
)
@option("--predict-key", metavar="KEY", help="Closes /predict too. Best set as PLUGAT_PREDICT_KEY.")
@option(
    "--moderator-key",
    metavar="KEY",
    help="Opens only Review. Best set as PLUGAT_MODERATOR_KEY.",
    group=CALLERS,
)
@option(
    "--hide-scores",
    is_flag=True,
    help="Without the admin key, callers get only labels, review and bands of scores.",
)
@declared_options(Protection, "protection")
@declared_options(Retention, "retention")
@declared_options(Limits, "limits", group="Limits")
@declared_options(WorkerConfig, "worker", group="Jobs and plugins")
def serve(*, host: str, port: int, **config: Any) -> None:
    """Serve a model and its plugins over HTTP."""
    from plugat_service import server

    server.serve(Config(**config), host=host, port=port)


@click.command()
@model_options()
@option("--store", metavar=STORE, required=True, help="The one that `plugat serve` has.")
@option("--redis-url", metavar="URL", required=True, help=REDIS_HELP)
@option(
    "--alive-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Touched every second while the worker can work, for a health check.",
)
@declared_options(WorkerConfig, "worker")
def worker(
    *, source: ModelSource, store: str, redis_url: str, alive_file: Path | None, worker: WorkerConfig
) -> None:
    """Run the service's training and evaluation jobs, one at a time."""
    from plugat_service.jobs.worker import work

    work(source, store, redis_url, worker, alive_file=alive_file)
