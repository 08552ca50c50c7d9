"""The jobs that make a name's next version: a training, one from verdicts, and a refit to a new base model.

Each goes on from an earlier version. It keeps that version's evasions, false alarms and must-pass rows, and
adds its own, so that a fix cannot undo the one before it.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from plugat.errors import InputError
from plugat.manifest import Manifest
from plugat_service.errors import ConflictError, DamagedError, NotFoundError
from plugat_service.jobs.inputs import KEPT_ROLES, earlier_name, learns_false_alarms, role_of
from plugat_service.jobs.records import JobSpec
from plugat_service.jobs.submission import Submission
from plugat_service.moderation.verdicts import training_rows
from plugat_service.rollout import BASE, Rollout, split_id
from plugat_service.service import Service
from plugat_trainer.recipe import Recipe


@dataclass(frozen=True)
class VersionRequest:
    name: str
    given: Submission  # its options are not used
    changes: Mapping[str, Any]  # the fields of Recipe that were given
    own_files: frozenset[str]  # the roles of the files that were given, even as null


def train(service: Service, request: VersionRequest) -> Submission:
    """The recipe is the request's. Training fills it in from the plugin that it starts from."""
    history = service.registry.read(request.name)
    if history.is_live and history.rollout is None and request.given.plugin_id is None:
        raise ConflictError(
            f"{request.name} is live for another base model, and a new training would lose what it has "
            "learned. Refit it, or set start_from to base to start from nothing."
        )
    submission = _from_live(service, request, history.rollout)
    jobs = _jobs_before(service, submission)
    submission = dataclasses.replace(submission, options=Recipe(**request.changes))
    submission = _with_earlier_rows(service, request, _with_mapped_labels(service, submission), jobs)
    return (
        _with_verdicts(service, request, submission)
        if any("verdicts" in job.files for job in jobs)
        else submission
    )


def train_from_verdicts(service: Service, request: VersionRequest) -> Submission:
    submission = _from_live(service, request, service.registry.read(request.name).require().rollout)
    manifest = _manifest(service, submission.plugin_id)
    stored = manifest.recipe if manifest else {}
    # The harmful labels come with the plugin, since the model's labels may have new names.
    changes = {"watch": None, **_so_that_it_learns(Recipe.read(stored)), **request.changes}
    submission = dataclasses.replace(submission, options=Recipe.read(stored, **changes))
    submission = _with_verdicts(service, request, _with_mapped_labels(service, submission))
    if not submission.verdicts:
        raise ConflictError(
            f"{request.name} has no verdicts to train on. Review some texts, or send /feedback."
        )
    return _with_earlier_files(service, request, submission)


def refit(service: Service, request: VersionRequest) -> Submission:
    from plugat import Plugin
    from plugat_trainer.refitting import plan_refit

    name, history = request.name, service.registry.read(request.name).require()
    rollouts = reversed(history.other_rollouts.values())  # the one that changed last comes first
    live_ids = filter(None, (_live_id(name, rollout) for rollout in rollouts))
    plugin_id = request.given.plugin_id or next(live_ids, None)
    if plugin_id is None or split_id(plugin_id)[1] is None:
        raise ConflictError(
            f"Name the version to refit as start_from, such as {name}@1. It can be left out only if {name} "
            "has a rollout for another base model."
        )
    owner, version = service.registry.resolve(plugin_id)
    assert version is not None
    plugin = Plugin.from_bytes(service.registry.content(owner, version))
    submission = dataclasses.replace(request.given, plugin_id=plugin_id, refit=True)
    submission = _with_earlier_files(service, request, submission)
    recipe, _ = plan_refit(
        service.model,
        plugin,
        changes=request.changes,
        has_synonyms=bool(submission.synonyms or submission.synonyms_id),
    )
    return _with_verdicts(service, request, dataclasses.replace(submission, options=recipe))


def beside_live(service: Service, evaluation: Submission) -> Submission:
    """An evaluation of a version, with the live one to compare it with, if that is another."""
    name, version = service.registry.resolve(evaluation.plugin_id or BASE)
    rollout = service.registry.read(name).rollout if version else None
    if version and rollout and isinstance(rollout.live, int) and rollout.live != version.number:
        return dataclasses.replace(evaluation, live_id=f"{name}@{rollout.live}")
    return evaluation


def _so_that_it_learns(earlier: Recipe) -> dict[str, None]:
    """The options to put back to their defaults, because with them no module would learn from a verdict."""
    return {
        name: None for name, off in {"method": "none", "strength": 0}.items() if getattr(earlier, name) == off
    }


def _from_live(service: Service, request: VersionRequest, rollout: Rollout | None) -> Submission:
    """The gate compares the new version with the live one, even if the request starts from another."""
    live_id = _live_id(request.name, rollout)
    return dataclasses.replace(request.given, plugin_id=request.given.plugin_id or live_id, live_id=live_id)


def _live_id(name: str, rollout: Rollout | None) -> str | None:
    """While the base model is live, the canary stands in, or else the shadow."""
    roles = (rollout.live, rollout.canary and rollout.canary.version, rollout.shadow) if rollout else ()
    return next((f"{name}@{target}" for target in roles if isinstance(target, int)), None)


def _manifest(service: Service, plugin_id: str | None) -> Manifest | None:
    name, version = service.registry.resolve(plugin_id or BASE)
    return service.registry.manifest(name, version) if version else None


def _harmful_labels(service: Service, submission: Submission) -> tuple[str, ...]:
    """Those that the job's plugin will be served with, so those of --label-map too."""
    from plugat import Plugin

    recipe, model = submission.options, service.model
    assert isinstance(recipe, Recipe)
    earlier = None if submission.refit else _manifest(service, submission.plugin_id)
    watch = None
    if recipe.watch is not None:
        watch = tuple(model.labels[label] for label in recipe.harmful(model.task))
    elif earlier and earlier.base.fingerprint == model.fingerprint and earlier.watch is not None:
        watch = tuple(model.labels[earlier.labels.index(label)] for label in earlier.watch)
    return service.policy(Plugin(Manifest(model.base, model.labels, watch=watch))).harmful_names


def _with_mapped_labels(service: Service, submission: Submission) -> Submission:
    """The labels of --label-map are harmful in training too, unless the request names its own."""
    recipe, task = submission.options, service.model.task
    assert isinstance(recipe, Recipe)
    if recipe.watch is not None or not service.predictor.label_map:
        return submission
    watch = _harmful_labels(service, submission)
    if len(watch) == len(task.labels) and not task.multi_label:  # the map renames a harmless label too
        return submission
    return dataclasses.replace(submission, options=dataclasses.replace(recipe, watch=watch))


def _with_verdicts(service: Service, request: VersionRequest, submission: Submission) -> Submission:
    assert isinstance(submission.options, Recipe)
    verdicts = training_rows(
        service.records,
        request.name,
        service.model.task,
        _harmful_labels(service, submission),
        learns_false_alarms=learns_false_alarms(submission.options, service.model),
    )
    return dataclasses.replace(submission, verdicts=verdicts)


def _with_earlier_files(service: Service, request: VersionRequest, submission: Submission) -> Submission:
    """With the earlier version's examples and synonyms, unless the request has its own, and with its rows."""
    jobs = _jobs_before(service, submission)
    submission = _with_earlier_rows(service, request, submission, jobs)
    job = jobs[-1] if jobs else None
    had_no_data = job is not None and "examples" not in job.columns
    needs_no_data = had_no_data and (submission.refit or submission.has_false_alarms)
    if "examples" not in submission.files and not needs_no_data:
        if job is None or not _exists(service, job.dataset_id):
            raise InputError(
                "Give the examples to train on, as dataset_id. The service does not have a data set that the "
                "earlier version was trained on."
            )
        assert job.dataset_id is not None
        submission = dataclasses.replace(
            submission,
            files={"examples": job.dataset_id, **submission.files},
            columns={**vars(job.columns["examples"]), **submission.columns},
        )
    if job is None or "synonyms" in request.own_files:
        return submission
    synonyms_id = job.datasets.get("synonyms")
    return dataclasses.replace(
        submission,
        synonyms="wordnet" if job.wordnet else None,
        synonyms_id=synonyms_id if _exists(service, synonyms_id) else None,
    )


def _with_earlier_rows(
    service: Service, request: VersionRequest, submission: Submission, jobs: Sequence[JobSpec]
) -> Submission:
    """With the files that these jobs hand on, but for a role that the request sets to null."""
    earlier: dict[str, str] = {}
    for role in KEPT_ROLES:
        if role in request.own_files and role not in submission.files:
            continue
        ids = [job.datasets.get(name) for job in jobs for name in job.columns if role_of(name) == role]
        kept = [each for each in dict.fromkeys(ids) if each and _exists(service, each)]
        if role == "must_pass" and set(ids) != set(kept) and role not in submission.files:
            raise InputError(
                "The earlier version had must-pass rows, and the service no longer has them as a data set. "
                "Give them again as must_pass_id, or set that to null to go without."
            )
        earlier |= {earlier_name(role, number): each for number, each in enumerate(kept, 1)}
    return dataclasses.replace(submission, files={**earlier, **submission.files})


def _jobs_before(service: Service, submission: Submission) -> list[JobSpec]:
    """Those that made the live version and, last, the version to start from. An upload has none."""
    ids = filter(None, (submission.live_id, submission.plugin_id))
    versions = map(service.registry.resolve, ids)
    specs = (service.jobs.spec_of(name, version) for name, version in versions if version)
    return list(filter(None, specs))


def _exists(service: Service, dataset_id: str | None) -> bool:
    with suppress(NotFoundError, DamagedError):
        return bool(dataset_id and service.datasets.get(dataset_id))
    return False
