"""What a supervisor and its job's process share: a local folder, an assignment, and how the attempt ended.

The job's process never touches the store. It reads and writes this folder, and the supervisor does the rest.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from plugat.errors import ModelError, PlugatError
from plugat.source import ModelSource
from plugat_service.config import WorkerConfig
from plugat_service.errors import DISK_FULL, StoreError, is_disk_full
from plugat_service.jobs.records import EarlyEnd, JobSpec

REPORTS = {"json": "report.json", "html": "report.html", "jsonl": "adversarial.jsonl"}  # of an evaluation
MUST_PASS_REPORT = "must-pass.json"  # of a training
_MAX_ERROR_CHARS = 1000


class DeclinedError(PlugatError):
    """This worker cannot run the job, though another might."""


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.inputs = root / "inputs"
        self.work = root / "work"  # what a later attempt needs to resume, and an evaluation's report
        self.checkpoint = root / "checkpoint.zip"  # of `work`. The supervisor stores and removes each one.
        self.progress = root / "progress.json"
        self.plugin = root / "plugin"  # what a training made
        self.must_pass_report = root / MUST_PASS_REPORT  # the rows that the plugin gets wrong, if any


@dataclass(frozen=True)
class Assignment:
    """A supervisor pickles it to the stdin of its own child."""

    job_id: str
    attempt: int
    spec: JobSpec
    workspace: Workspace
    source: ModelSource
    config: WorkerConfig
    reply_to: int  # the file descriptor of a pipe, for the Ending. Unlike a file, it works on a full disk.


@dataclass(frozen=True)
class Ending:
    how: Literal["succeeded", "failed"] | EarlyEnd
    error: str | None = None

    @classmethod
    def of(cls, error: Exception, workspace: Workspace | None = None) -> Self:
        message = str(error).replace(f"{workspace.inputs}/", "") if workspace else str(error)
        message = message[:_MAX_ERROR_CHARS].encode(errors="replace").decode()
        if is_disk_full(error):
            return cls("failed", DISK_FULL)
        if isinstance(error, DeclinedError):
            return cls("declined", message)
        if isinstance(error, PlugatError) and not isinstance(error, ModelError | StoreError):
            return cls("failed", message)  # another attempt would meet the same error
        return cls("crashed", f"{type(error).__name__}: {message}")
