"""The process in which one attempt at a job runs. Only here does a worker import torch."""

import dataclasses
import logging
import os
import pickle
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

import plugat
from plugat.example import Example
from plugat.progress import OnProgress, Progress
from plugat_attacks.settings import Settings
from plugat_service.jobs.inputs import learns_false_alarms, read_role
from plugat_service.jobs.records import JobSpec
from plugat_service.jobs.reporting import Checkpointer, ProgressWriter
from plugat_service.jobs.verdict_rows import (
    FAILING_ROWS,
    as_examples,
    failing_rows,
    read_verdict_rows,
    rows_in_role,
)
from plugat_service.jobs.workspace import Assignment, DeclinedError, Ending, Workspace
from plugat_service.logs import log, start_logging
from plugat_trainer.data.false_alarms import MAX_FALSE_ALARMS
from plugat_trainer.recipe import RETIRED_OPTIONS, Recipe

if TYPE_CHECKING:
    from plugat_attacks.edits.synonyms import Synonyms

# The trainer saves more often than its files are zipped, so that a zip never holds a much older state.
_SAVES_FOR_EACH_CHECKPOINT = 4


def run_job(assignment: Assignment, progress: OnProgress) -> None:
    spec, workspace, inputs = assignment.spec, assignment.workspace, assignment.workspace.inputs
    options = _options(spec)
    progress(Progress("loading the model", 0))
    model = assignment.source.load()
    if model.fingerprint != spec.fingerprint:
        raise DeclinedError("The worker has another base model than the API. Give both the same --model.")
    plugin = plugat.Plugin.load(inputs / "plugin") if spec.plugin_id else None
    live = plugat.Plugin.load(inputs / "live") if spec.live_id else None

    if isinstance(options, Settings):
        from plugat_attacks import evaluate

        evaluate(
            model,
            inputs / "examples",
            plugin=plugin,
            live=live,
            settings=options,
            columns=spec.columns["examples"],
            synonyms=_synonyms(spec, workspace),
            out=workspace.work,
            data_name=spec.files.get("examples"),
            plugin_name=spec.plugin_id,
            progress=progress,
        )
        return

    from plugat_trainer import refit, train

    verdicts = read_verdict_rows(inputs)

    def from_file(role: str) -> Iterator[Example]:
        return read_role(inputs, role, spec.columns, model.task)

    def rows(role: str) -> Iterator[Example]:
        return chain(from_file(role), as_examples(rows_in_role(verdicts, role)))

    def earlier(role: str) -> Iterator[Example]:
        files = {name: columns for name, columns in spec.columns.items() if name != role}
        return read_role(inputs, role, files, model.task)

    learned_alarms = list(rows("false_alarms")) if learns_false_alarms(options, model) else []
    # Any of the verdicts may be one that the live version was taught.
    overturned = as_examples(rows_in_role(verdicts, "false_alarms"))
    data = rows("examples") if "examples" in spec.columns else None
    shared: dict[str, Any] = {
        "synonyms": _synonyms(spec, workspace),
        "evasions": rows("evasions"),
        "false_alarms": learned_alarms[-MAX_FALSE_ALARMS:],  # verdicts can add up to more
        "must_pass": rows("must_pass"),
        "live": live,
        "earlier_evasions": earlier("evasions"),
        "earlier_false_alarms": [*earlier("false_alarms"), *overturned],
        "checkpoints": workspace.work,
        "checkpoint_every_s": assignment.config.job_checkpoint_s / _SAVES_FOR_EACH_CHECKPOINT,
        "progress": progress,
    }
    if spec.kind == "refit":
        assert plugin is not None
        trained = refit(model, plugin, data, changes=options.to_dict(), **shared)
    else:
        trained = train(model, data, recipe=options, start_from=plugin, **shared)
    progress(Progress("publishing", 1))
    required = list(from_file("must_pass")), rows_in_role(verdicts, "must_pass")
    if failing := failing_rows(trained.manifest.metrics, *required):
        workspace.must_pass_report.write_bytes(FAILING_ROWS.dump_json(failing))
    trained.replace(job_id=assignment.job_id).save(workspace.plugin)


def _options(spec: JobSpec) -> Recipe | Settings:
    """An option that is not known here would otherwise be ignored, and the job would do something else."""
    known = {field.name for field in dataclasses.fields(Settings if spec.kind == "evaluate" else Recipe)}
    if unknown := (spec.options.keys() - known - RETIRED_OPTIONS) | (spec.model_extra or {}).keys():
        raise DeclinedError(
            f"The worker does not know the option {', '.join(sorted(unknown))}. "
            "Give it the same version of plugat as the API."
        )
    if spec.kind == "evaluate":
        return TypeAdapter(Settings).validate_python(spec.options)
    return Recipe.read(spec.options)


def _synonyms(spec: JobSpec, workspace: Workspace) -> "Synonyms | None":
    from plugat_attacks.edits.synonyms import load_synonyms

    if spec.wordnet:
        return load_synonyms("wordnet")
    return load_synonyms(path) if (path := workspace.inputs / "synonyms").exists() else None


def main(run: Callable[[Assignment, OnProgress], None] = run_job) -> None:
    assignment: Assignment = pickle.load(sys.stdin.buffer)
    os.nice(assignment.config.job_nice)  # before any thread starts: on Linux each has its own priority
    threading.Thread(target=_exit_with_supervisor, args=[assignment.workspace], daemon=True).start()
    start_logging()
    write_progress, checkpoint = ProgressWriter(assignment), Checkpointer(assignment)

    def report_progress(progress: Progress) -> None:
        write_progress(progress)
        checkpoint()

    try:
        run(assignment, report_progress)
        ending = Ending("succeeded")
    except Exception as error:
        ending = Ending.of(error, assignment.workspace)
        if ending.how == "crashed":
            log("job crashed", level=logging.ERROR, error=error, job_id=assignment.job_id)
    os.write(assignment.reply_to, TypeAdapter(Ending).dump_json(ending))


def _exit_with_supervisor(workspace: Workspace) -> None:
    """The pipe closes however the supervisor dies. An orphan would run beside the next attempt."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(workspace.root, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    main()
