"""The process in which one attempt at a job runs. Only here does a worker import torch."""

import logging
import math
import os
import statistics
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

import plugat
import plugat.progress
from plugat.data import read_examples
from plugat.errors import ModelError, PlugatError
from plugat.source import ModelSource
from plugat_service.config import WorkerConfig
from plugat_service.errors import DISK_FULL, ConflictError, is_disk_full
from plugat_service.jobs.records import Attempt, Job, Progress
from plugat_service.logs import log, start_logging
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import Store

if TYPE_CHECKING:
    from plugat_attacks.edits.synonyms import Synonyms

_REPORT_EVERY_S = 0.5
_CURVE_POINTS = 200


@dataclass(frozen=True)
class Assignment:
    """What a supervisor writes to this process's stdin, as one line."""

    store: Path
    job_id: str
    attempt: Attempt
    source: ModelSource
    running: WorkerConfig


def main() -> None:
    assignment = TypeAdapter(Assignment).validate_json(sys.stdin.readline())
    os.nice(assignment.running.job_nice)  # before any thread starts: on Linux each has its own priority
    threading.Thread(target=_exit_with_supervisor, daemon=True).start()
    start_logging()
    store = Store(assignment.store)
    registry = Registry(store)
    job, attempt = Job(store, registry, assignment.job_id), assignment.attempt
    try:
        _run(job, assignment, store, registry)
        job.finish("succeeded")
    except Exception as error:
        if not job.wanted(attempt.number):
            return
        if is_disk_full(error):
            job.finish("failed", DISK_FULL)
        elif isinstance(error, PlugatError) and not isinstance(error, ModelError):
            job.finish("failed", str(error).replace(f"{job.inputs}/", ""))  # no retry would mend it
        else:
            log("job crashed", level=logging.ERROR, error=error, job_id=job.id)
            job.end(attempt, "crashed", f"{type(error).__name__}: {error}"[:500])


def _exit_with_supervisor() -> None:
    """The pipe closes however the supervisor dies. An orphan would run beside the next attempt."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _run(job: Job, assignment: Assignment, store: Store, registry: Registry) -> None:
    from plugat_attacks.edits.synonyms import load_synonyms

    order, inputs, attempt = job.order, job.inputs, assignment.attempt
    progress = _Reporter(job, attempt)
    progress(plugat.progress.Progress("loading the model", 0))
    model = assignment.source.load()
    if model.fingerprint != order.fingerprint:
        raise ConflictError("The worker has another base model than the API. Give both the same --model.")
    plugin = plugat.Plugin.load(inputs / "plugin") if order.plugin_id else None
    synonyms: Synonyms | None = None
    if order.wordnet or (inputs / "synonyms").exists():
        synonyms = load_synonyms("wordnet" if order.wordnet else inputs / "synonyms")

    if order.kind == "evaluate":
        from plugat_attacks import evaluate
        from plugat_attacks.settings import Settings

        evaluate(
            model,
            inputs / "examples",
            plugin=plugin,
            settings=TypeAdapter(Settings).validate_python(order.options),
            columns=order.columns["examples"],
            synonyms=synonyms,
            out=job.report,
            progress=progress,
        )
        return

    from plugat_trainer import train
    from plugat_trainer.recipe import Recipe

    columns = order.columns.get("evasions")
    trained = train(
        model,
        inputs / "examples",
        recipe=TypeAdapter(Recipe).validate_python(order.options),
        columns=order.columns["examples"],
        synonyms=synonyms,
        evasions=read_examples(inputs / "evasions", model.task, columns=columns) if columns else None,
        start_from=plugin,
        checkpoints=job.take_checkpoints(attempt.number),
        checkpoint_every_s=assignment.running.job_checkpoint_s,
        progress=progress,
    ).replace(job_id=job.id)
    progress(plugat.progress.Progress("publishing", 1))
    assert order.name is not None
    with store.scratch() as folder:
        (folder / "plugin").write_bytes(trained.to_bytes())
        if not job.wanted(attempt.number):
            raise ConflictError("The job no longer needs this attempt.")
        failed = trained.manifest.failed
        registry.publish(order.name, folder / "plugin", failed=failed, note=order.note, job_id=job.id)


class _Reporter:
    """Keeps the attempt's progress file, with the loss averaged over each 200th of the training."""

    def __init__(self, job: Job, attempt: Attempt) -> None:
        self._job, self._number = job, attempt.number
        earlier = job.progress()
        self._curve = list(earlier.losses) if earlier else []
        self._recent: list[float] = []
        self._stage, self._told_at = "", 0.0

    def __call__(self, progress: plugat.progress.Progress) -> None:
        if progress.loss is not None and math.isfinite(progress.loss):
            self._add(progress.fraction, progress.loss)
        if progress.stage == self._stage and time.monotonic() - self._told_at < _REPORT_EVERY_S:
            return
        if progress.stage != self._stage:
            log("job stage", job_id=self._job.id, attempt=self._number, stage=progress.stage)
        self._stage, self._told_at = progress.stage, time.monotonic()
        told = Progress(
            stage=progress.stage,
            fraction=progress.fraction,
            seconds_left=progress.seconds_left,
            losses=self._curve,
        )
        with suppress(OSError):  # not worth losing the work for
            self._job.tell(self._number, told)

    def _add(self, fraction: float, loss: float) -> None:
        while self._curve and self._curve[-1][0] > fraction:  # steps that a resumed job takes again
            self._curve.pop()
        self._recent.append(loss)
        if not self._curve or fraction - self._curve[-1][0] >= 1 / _CURVE_POINTS:
            self._curve.append((fraction, statistics.fmean(self._recent)))
            self._recent.clear()


if __name__ == "__main__":
    main()
