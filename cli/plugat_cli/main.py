"""The command group, and the one place where errors become a line and an exit code."""

import io
import sys
import warnings
from typing import NoReturn

import click

from plugat.errors import PlugatError
from plugat_cli import demo, evaluate, guard, inspect, predict, remote, serve, store, thresholds, train

USER_ERROR = 2
INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="plugat")
def cli() -> None:
    """Harden a deployed text classifier with a small plugin, without touching its weights.

    Start with `plugat demo`. Most options can also be set as a variable: --model as PLUGAT_MODEL.
    """


for command in (
    demo.demo,
    train.train,
    train.finetune,
    train.refit,
    evaluate.evaluate,
    predict.predict,
    thresholds.thresholds,
    guard.guard,
    inspect.inspect,
    serve.serve,
    serve.worker,
    store.store,
    *remote.COMMANDS,
):
    cli.add_command(command)


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a narrow encoding has no ε or →
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"plugat: warning: {message}\n"
    try:
        sys.exit(cli.main(prog_name="plugat", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(USER_ERROR)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except PlugatError as error:
        _fail(str(error), USER_ERROR)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), USER_ERROR)
    except click.Abort:
        _fail("Interrupted.", INTERRUPTED)


def _fail(message: str, code: int) -> NoReturn:
    # A message can quote a file's name or a label, which must not reach the terminal as control codes.
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(message.split()))
    click.echo(f"plugat: {line}", err=True)
    sys.exit(code)
