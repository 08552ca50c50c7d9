"""The jobs that go on from an earlier version: the next one from verdicts, and a refit to a new base model.

Each takes what the request leaves out from that version: its recipe, and the files of the job that made it.
"""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from plugat.errors import InputError
from plugat_service.errors import ConflictError, DamagedError, NotFoundError
from plugat_service.jobs.records import JobSpec
from plugat_service.jobs.submission import Submission
from plugat_service.jobs.verdict_rows import VerdictRow
from plugat_service.moderation.verdicts import training_rows
from plugat_service.rollout import Rollout, split_id
from plugat_service.service import Service
from plugat_service.storage.revisions import Version
from plugat_trainer.recipe import Recipe

_BUDGET = {"preset", "epochs", "minutes"}  # a request that gives one of these replaces them all


@dataclass(frozen=True)
class Request:
    given: Submission  # its options are not used
    changes: Mapping[str, Any]  # the fields of Recipe that were given
    own_files: frozenset[str]  # the roles of the files that were given, even as null. They are not inherited.


def next_version(service: Service, request: Request) -> Submission:
    name = request.given.name
    assert name is not None
    rollout = service.registry.read(name).require().rollout
    plugin_id = request.given.plugin_id or _first_version(name, rollout)
    earlier_name, version = service.registry.resolve(plugin_id) if plugin_id else (name, None)
    manifest = version and service.registry.manifest(earlier_name, version)
    wanted = {field.name for field in dataclasses.fields(Recipe)} - {"watch"}  # a label may have a new name
    if _BUDGET & request.changes.keys():
        wanted -= _BUDGET
    inherited = {key: value for key, value in (manifest.recipe if manifest else {}).items() if key in wanted}
    recipe = Recipe(**{**inherited, **request.changes})
    watch = recipe.watch or (
        manifest.labels.index(manifest.watch[0]) if manifest and manifest.watch else None
    )
    if not (verdicts := _verdict_rows(service, name, watch)):
        raise ConflictError(f"{name} has no verdicts to train on. Review some texts, or send /feedback.")
    submission = _with_earlier_files(service, request, version)
    return dataclasses.replace(submission, options=recipe, plugin_id=plugin_id, verdicts=verdicts)


def refit(service: Service, request: Request) -> Submission:
    from plugat import Plugin
    from plugat_trainer.refitting import plan_refit

    name = request.given.name
    assert name is not None
    history = service.registry.read(name).require()
    if (plugin_id := request.given.plugin_id) is None:
        rollouts = reversed(history.other_rollouts.values())  # the one that changed last comes first
        plugin_id = next(filter(None, (_first_version(name, rollout) for rollout in rollouts)), None)
    if plugin_id is None or split_id(plugin_id)[1] is None:
        raise ConflictError(
            f"Name the version to refit as start_from, such as {name}@1. It can be left out only if {name} "
            "has a rollout for another base model."
        )
    earlier_name, version = service.registry.resolve(plugin_id)
    assert version is not None
    submission = _with_earlier_files(service, request, version)
    recipe, _ = plan_refit(
        service.model,
        Plugin.from_bytes(service.registry.content(earlier_name, version)),
        changes=request.changes,
        has_synonyms=bool(submission.synonyms or submission.synonyms_id),
    )
    verdicts = _verdict_rows(service, name, recipe.watch)
    return dataclasses.replace(submission, options=recipe, plugin_id=plugin_id, verdicts=verdicts, refit=True)


def _first_version(name: str, rollout: Rollout | None) -> str | None:
    """The live one. While the base model is live, the canary or else the shadow."""
    roles = (rollout.live, rollout.canary and rollout.canary.version, rollout.shadow) if rollout else ()
    return next((f"{name}@{target}" for target in roles if isinstance(target, int)), None)


def _verdict_rows(service: Service, name: str, watch: str | int | None) -> list[VerdictRow]:
    task = service.model.task
    harmful = {*service.predictor.label_map, *([] if watch is None else [task.labels[task.index(watch)]])}
    return training_rows(service.records, name, task, harmful)


def _with_earlier_files(service: Service, request: Request, version: Version | None) -> Submission:
    given, spec = request.given, _job_of(service, version)
    earlier = spec.datasets if spec else {}
    if spec and spec.dataset_id:  # the first release noted only this one
        earlier = {"examples": spec.dataset_id, **earlier}
    kept = {role: dataset_id for role, dataset_id in earlier.items() if _exists(service, dataset_id)}
    wanted = {"examples", "evasions", "must_pass"} - given.files.keys() - request.own_files
    files = {role: kept[role] for role in sorted(wanted & kept.keys())}
    if "examples" not in files and "examples" not in given.files:
        raise InputError(
            "Give the examples to train on, as dataset_id. The service does not have a data set that the "
            "earlier version was trained on."
        )
    if spec and "must_pass" in (wanted & spec.columns.keys()) - kept.keys():
        raise InputError(
            "The earlier version had must-pass rows, and the service does not have them as a data set. "
            "Give them again as must_pass_id, or set that to null to go without."
        )
    changes: dict[str, Any] = {"files": {**files, **given.files}}
    if spec and "examples" in files:
        changes["columns"] = {**vars(spec.columns["examples"]), **given.columns}
    if spec and "synonyms" not in request.own_files:
        changes |= {"synonyms": "wordnet" if spec.wordnet else None, "synonyms_id": kept.get("synonyms")}
    return dataclasses.replace(given, **changes)


def _job_of(service: Service, version: Version | None) -> JobSpec | None:
    with suppress(NotFoundError, DamagedError):
        return service.jobs.get(version.job_id).spec if version and version.job_id else None
    return None


def _exists(service: Service, dataset_id: str) -> bool:
    with suppress(NotFoundError, DamagedError):
        return bool(service.datasets.get(dataset_id))
    return False
