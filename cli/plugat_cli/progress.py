"""Progress on stderr: a bar in a terminal, an occasional line in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from plugat.progress import OnProgress, Progress

LOG_EVERY_S = 30


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    console = Console(stderr=True, markup=False, highlight=False)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[detail]}"),
    )
    stage, logged_at = "", 0.0
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as display:
        bar = display.add_task("", total=1, detail="")

        def show(progress: Progress) -> None:
            nonlocal stage, logged_at
            detail = _detail(progress)
            display.update(bar, description=progress.stage, completed=progress.fraction, detail=detail)
            if not console.is_terminal and (
                progress.stage != stage or time.monotonic() - logged_at > LOG_EVERY_S
            ):
                stage, logged_at = progress.stage, time.monotonic()
                console.print(f"{stage}: {detail}" if progress.fraction >= 0.01 else stage)

        yield show


def _detail(progress: Progress) -> str:
    parts = [f"{progress.fraction:.0%}"]
    if progress.seconds_left is not None:
        minutes, seconds = divmod(round(progress.seconds_left), 60)
        parts.append(f"{minutes}:{seconds:02} left")
    if progress.loss is not None:
        parts.append(f"loss {progress.loss:.3f}")
    return ", ".join(parts)
