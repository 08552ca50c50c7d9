"""What a job's process hands to its supervisor while it works: progress and checkpoints."""

import math
import statistics
import time
import zipfile
from contextlib import suppress

from plugat.progress import Progress
from plugat_service.jobs.records import JobProgress
from plugat_service.jobs.workspace import Assignment
from plugat_service.logs import log

_REPORT_EVERY_S = 0.5
_CURVE_POINTS = 500
_WORK_FOR_EACH_ZIP = 20  # zipping takes at most one part in this many of the job's time


class ProgressWriter:
    """Keeps the progress file, with the loss averaged over each 500th of the run."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment, self._path = assignment, assignment.workspace.progress
        earlier = JobProgress.model_validate_json(self._path.read_bytes()) if self._path.exists() else None
        self._curve = list(earlier.losses) if earlier else []
        # A training that resumes counts from 0 again. Its bar and its curve go on from where they were.
        self._start = earlier.fraction if earlier and assignment.spec.kind != "evaluate" else 0.0
        self._recent: list[float] = []
        self._stage, self._written_at = "", 0.0

    def __call__(self, progress: Progress) -> None:
        fraction = self._start + (1 - self._start) * progress.fraction
        if progress.loss is not None and math.isfinite(progress.loss):
            self._add(fraction, progress.loss)
        if progress.stage != self._stage:
            job_id, attempt = self._assignment.job_id, self._assignment.attempt
            log("job stage", job_id=job_id, attempt=attempt, stage=progress.stage)
        elif time.monotonic() - self._written_at < _REPORT_EVERY_S:
            return
        self._stage, self._written_at = progress.stage, time.monotonic()
        record = JobProgress(
            stage=progress.stage,
            fraction=fraction,
            seconds_left=progress.seconds_left,
            losses=self._curve,
        )
        with suppress(OSError):  # not worth losing the work for
            (draft := self._path.with_suffix(".part")).write_text(record.model_dump_json(), encoding="utf-8")
            draft.replace(self._path)

    def _add(self, fraction: float, loss: float) -> None:
        self._recent.append(loss)
        if not self._curve or fraction - self._curve[-1][0] >= 1 / _CURVE_POINTS:
            self._curve.append((fraction, statistics.fmean(self._recent)))
            self._recent.clear()


class Checkpointer:
    """Zips the work folder now and then. Call it between steps, when no file there is being written."""

    def __init__(self, assignment: Assignment) -> None:
        self._workspace, self._every_s = assignment.workspace, assignment.config.job_checkpoint_s
        self._due_at, self._zipped = time.monotonic() + self._every_s, self._files()

    def __call__(self) -> None:
        started, work, checkpoint = time.monotonic(), self._workspace.work, self._workspace.checkpoint
        if started < self._due_at or checkpoint.exists() or (files := self._files()) == self._zipped:
            return
        with zipfile.ZipFile(draft := checkpoint.with_suffix(".part"), "w") as archive:
            for name in files:
                archive.write(work / name, name)
        draft.replace(checkpoint)
        took_s = time.monotonic() - started
        self._due_at, self._zipped = started + max(self._every_s, _WORK_FOR_EACH_ZIP * took_s), files

    def _files(self) -> dict[str, int]:
        """When each was last written."""
        work = self._workspace.work
        return {
            str(path.relative_to(work)): path.stat().st_mtime_ns for path in work.rglob("*") if path.is_file()
        }
