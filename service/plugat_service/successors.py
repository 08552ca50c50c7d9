"""The jobs that make a name's next version: a training, one from verdicts, and a refit to a new base model.

Each goes on from an earlier version. It keeps that version's evasions, false alarms and must-pass rows, and
adds its own, so that a fix cannot undo the one before it. Each function here completes the
submission that it is given.
"""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress

from plugat.errors import InputError
from plugat.manifest import Manifest
from plugat_service.errors import ConflictError, DamagedError, NotFoundError
from plugat_service.jobs.inputs import KEPT_ROLES, earlier_name, learns_false_alarms, role_of
from plugat_service.jobs.records import JobSpec
from plugat_service.jobs.submission import WORDNET, Submission
from plugat_service.moderation.verdicts import training_rows
from plugat_service.rollout import BASE, Rollout, split_id
from plugat_service.service import Service
from plugat_trainer.recipe import Recipe


def train(service: Service, submission: Submission) -> None:
    """The recipe is the request's. Training fills it in from the plugin that it starts from."""
    history = service.registry.read(submission.name)
    if history.is_live and history.rollout is None and submission.plugin_id is None:
        raise ConflictError(
            f"{submission.name} is live for another base model, and a new training would lose what it has "
            "learned. Refit it, or set start_from to base to start from nothing."
        )
    _start_from_live(submission, history.rollout)
    jobs = _jobs_before(service, submission)
    submission.recipe = Recipe(**submission.changes)
    _add_mapped_labels(service, submission)
    _add_earlier_rows(service, submission, jobs)
    if any("verdicts" in job.files for job in jobs):
        _add_verdicts(service, submission)


def train_from_verdicts(service: Service, submission: Submission) -> None:
    _start_from_live(submission, service.registry.read(submission.name).require().rollout)
    manifest = _manifest(service, submission.plugin_id)
    stored = manifest.recipe if manifest else {}
    # The harmful labels come with the plugin, since the model's labels may have new names.
    changes = {"watch": None, **_so_that_it_learns(Recipe.read(stored)), **submission.changes}
    submission.recipe = Recipe.read(stored, **changes)
    _add_mapped_labels(service, submission)
    _add_verdicts(service, submission)
    if not submission.verdicts:
        raise ConflictError(
            f"{submission.name} has no verdicts to train on. Review some texts, or send /feedback."
        )
    _add_earlier_files(service, submission)


def refit(service: Service, submission: Submission) -> None:
    from plugat import Plugin
    from plugat_trainer.refitting import plan_refit

    name, history = submission.name, service.registry.read(submission.name).require()
    rollouts = reversed(history.other_rollouts.values())  # the one that changed last comes first
    live_ids = filter(None, (_live_id(name, rollout) for rollout in rollouts))
    submission.plugin_id = submission.plugin_id or next(live_ids, None)
    if submission.plugin_id is None or split_id(submission.plugin_id)[1] is None:
        raise ConflictError(
            f"Name the version to refit as start_from, such as {name}@1. It can be left out only if {name} "
            "has a rollout for another base model."
        )
    owner, version = service.registry.resolve(submission.plugin_id)
    assert version is not None
    plugin = Plugin.from_bytes(service.registry.content(owner, version))
    submission.live_id = _live_id(name, history.rollout)
    _add_earlier_files(service, submission)
    submission.recipe, _ = plan_refit(
        service.model, plugin, changes=submission.changes, has_synonyms=bool(submission.synonyms)
    )
    _add_mapped_labels(service, submission)
    _add_verdicts(service, submission)


def evaluate(service: Service, evaluation: Submission) -> None:
    """A version is set beside the live one, if that is another. The labels of --label-map are harmful."""
    name, version = service.registry.resolve(evaluation.plugin_id or BASE)
    rollout = service.registry.read(name).rollout if version else None
    if version and rollout and isinstance(rollout.live, int) and rollout.live != version.number:
        evaluation.live_id = f"{name}@{rollout.live}"
    if evaluation.changes.get("watch") is None and service.predictor.label_map:
        watch = mapped_labels(service, _harmful_labels(service, evaluation))
        evaluation.changes = {**evaluation.changes, "watch": watch}


def mapped_labels(service: Service, harmful: Sequence[str]) -> tuple[str, ...] | None:
    """The labels of --label-map, which are among the `harmful`. None if it renames a harmless label too."""
    task = service.model.task
    return tuple(service.predictor.label_map) if task.multi_label or len(harmful) < len(task.labels) else None


def _so_that_it_learns(earlier: Recipe) -> dict[str, None]:
    """The options to put back to their defaults, because with them no module would learn from a verdict."""
    return {
        name: None for name, off in {"method": "none", "strength": 0}.items() if getattr(earlier, name) == off
    }


def _start_from_live(submission: Submission, rollout: Rollout | None) -> None:
    """The gate compares the new version with the live one, even if the request starts from another."""
    submission.live_id = _live_id(submission.name, rollout)
    submission.plugin_id = submission.plugin_id or submission.live_id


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

    recipe, model = submission.recipe, service.model
    earlier = None if submission.kind == "refit" else _manifest(service, submission.plugin_id)
    watch = None
    if recipe.watch is not None:
        watch = tuple(model.labels[label] for label in recipe.harmful(model.task))
    elif earlier and earlier.base.fingerprint == model.fingerprint and earlier.watch is not None:
        watch = tuple(model.labels[earlier.labels.index(label)] for label in earlier.watch)
    return service.predictor.policy(Plugin(Manifest(model.base, model.labels, watch=watch))).harmful_names


def _add_mapped_labels(service: Service, submission: Submission) -> None:
    """The labels of --label-map are harmful in training too, unless the request names its own."""
    if submission.changes.get("watch") is None and service.predictor.label_map:
        watch = _harmful_labels(service, submission)
        if mapped_labels(service, watch):
            submission.recipe = dataclasses.replace(submission.recipe, watch=watch)


def _add_verdicts(service: Service, submission: Submission) -> None:
    harmful, learns = (
        _harmful_labels(service, submission),
        learns_false_alarms(submission.recipe, service.model),
    )
    submission.verdicts = training_rows(
        service.records, submission.name, service.model.task, harmful, learns_false_alarms=learns
    )


def _add_earlier_files(service: Service, submission: Submission) -> None:
    """The earlier version's rows, and its examples and synonyms unless the request has its own."""
    jobs = _jobs_before(service, submission)
    _add_earlier_rows(service, submission, jobs)
    job = jobs[-1] if jobs else None
    had_no_data = job is not None and "examples" not in job.columns
    needs_no_data = had_no_data and (submission.kind == "refit" or submission.has_false_alarms)
    if "examples" not in submission.files and not needs_no_data:
        if job is None or not (dataset_id := _if_kept(service, job.dataset_id)):
            raise InputError(
                "Give the examples to train on, as dataset_id (--dataset). They need no labels. The service "
                "does not have a data set that the earlier version was trained on."
            )
        submission.files = {"examples": dataset_id, **submission.files}
        submission.columns = vars(job.columns["examples"]) | submission.columns
    if job and "synonyms" not in submission.own_files:
        submission.synonyms = WORDNET if job.wordnet else _if_kept(service, job.datasets.get("synonyms"))


def _add_earlier_rows(service: Service, submission: Submission, jobs: Sequence[JobSpec]) -> None:
    """The files that these jobs hand on, but for a role that the request sets to null."""
    earlier: dict[str, str] = {}
    for role in KEPT_ROLES:
        if role in submission.own_files and role not in submission.files:
            continue
        ids = dict.fromkeys(each for job in jobs for each in _datasets_in_role(job, role))
        kept = [dataset_id for each in ids if (dataset_id := _if_kept(service, each))]
        if role == "must_pass" and len(kept) < len(ids) and role not in submission.files:
            raise InputError(
                "The earlier version had must-pass rows, and the service no longer has them as a data set. "
                "Give them again as must_pass_id, or set that to null to go without."
            )
        earlier |= {earlier_name(role, number): each for number, each in enumerate(kept, 1)}
    submission.files = {**earlier, **submission.files}


def _datasets_in_role(job: JobSpec, role: str) -> list[str | None]:
    """Oldest first. One that was given twice has its later place, since a later file's labels count."""
    ids = [job.datasets.get(name) for name in job.columns if role_of(name) == role]
    return [each for at, each in enumerate(ids) if each not in ids[at + 1 :]]


def _jobs_before(service: Service, submission: Submission) -> list[JobSpec]:
    """Those that made the live version and, last, the version to start from. An upload has none."""
    ids = filter(None, (submission.live_id, submission.plugin_id))
    versions = map(service.registry.resolve, ids)
    specs = (service.jobs.spec_of(name, version) for name, version in versions if version)
    return list(filter(None, specs))


def _if_kept(service: Service, dataset_id: str | None) -> str | None:
    with suppress(NotFoundError, DamagedError):
        return dataset_id and service.datasets.get(dataset_id).dataset_id
    return None
