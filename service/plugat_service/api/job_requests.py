"""The bodies of /train-plugin and /evaluate, and how one becomes a job.

Their options are the fields of `Recipe` and `Settings`, so a new option there needs no change here.
"""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from anyio import from_thread
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import to_json, to_jsonable_python

from plugat.data import Columns
from plugat.errors import InputError
from plugat_attacks.settings import Settings
from plugat_service.api.options import with_options
from plugat_service.api.plugins import Note
from plugat_service.api.uploads import apart
from plugat_service.errors import ConflictError, NotFoundError
from plugat_service.jobs.records import Job, Order
from plugat_service.rollout import BASE, NAME, PLUGIN_ID, check_name
from plugat_service.service import Service
from plugat_service.storage.datasets import LabelCounts, check_examples
from plugat_service.storage.store import ID, now
from plugat_trainer.recipe import Recipe

if TYPE_CHECKING:
    from plugat import Plugin

DatasetId = Annotated[str, Field(pattern=ID)]
PluginId = Annotated[str, Field(pattern=PLUGIN_ID)]
Rows = Annotated[list[dict[str, Any]], Field(min_length=1, fail_fast=True)]
Table = Annotated[dict[str, list[str]], Field(min_length=1)]


class JobRequest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    dataset_id: DatasetId | None = None
    examples: Rows | None = Field(None, description='In place of `dataset_id`: `{"text", "label"}` objects.')
    text_column: str | None = Field(None, description="By default, as the data set was uploaded.")
    label_column: str | None = None
    text_pair_column: str | None = None
    synonyms: Literal["wordnet"] | Table | None = Field(None, description="Or a table of `word: [words]`.")
    synonyms_id: DatasetId | None = Field(None, description="A data set uploaded with `kind=synonyms`.")
    note: Note = None

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if self.dataset_id is None and self.examples is None:
            raise ValueError("Give a dataset_id, or examples")
        for both in (("dataset_id", "examples"), ("synonyms", "synonyms_id"), ("evasions", "evasions_id")):
            if all(getattr(self, name, None) is not None for name in both):
                raise ValueError(f"Give {' or '.join(both)}, not both")
        return self


class TrainFields(JobRequest):
    name: str = Field(pattern=NAME, description="The plugin gets this name's next version.")
    evasions: Rows | None = Field(None, description="Texts that got past the model, with their true labels.")
    evasions_id: DatasetId | None = None
    start_from: PluginId | None = Field(None, description="An earlier plugin to go on training.")


class EvaluateFields(JobRequest):
    plugin_id: PluginId | None = Field(
        None, description="A name means its live version. Absent: the base alone."
    )


TrainRequest = with_options("TrainRequest", TrainFields, Recipe)
EvaluateRequest = with_options("EvaluateRequest", EvaluateFields, Settings)


def submit(service: Service, body: TrainFields | EvaluateFields, idempotency_key: str | None) -> Job:
    """Check all that can be checked without running the job, then store it. Call it in a worker thread."""
    digest = _sha256(body.model_dump_json(exclude_unset=True))
    key = idempotency_key and _sha256(idempotency_key)
    job = (key and service.jobs.by_key(key)) or _create(service, body, digest, key)
    if job.order.digest != digest:
        raise InputError(f"This Idempotency-Key was already used for another request, the job {job.id}.")
    return job


def _create(service: Service, body: TrainFields | EvaluateFields, digest: str, key: str | None) -> Job:
    train = body if isinstance(body, TrainFields) else None
    kind = Recipe if train else Settings
    # Only what was given, since one option's default can depend on another's value.
    given = body.model_fields_set & {field.name for field in dataclasses.fields(kind)}
    options = kind(**{name: getattr(body, name) for name in given})
    task = service.model.task
    if train:
        check_name(train.name)

    with service.store.scratch() as draft:
        inputs = draft / "inputs"
        inputs.mkdir()
        plugin_id = body.start_from if isinstance(body, TrainFields) else body.plugin_id
        plugin_id, plugin = _lend_plugin(service, plugin_id or BASE, inputs / "plugin")
        effective = _check_options(service, options, plugin)
        if body.synonyms_id:
            service.datasets.lend(body.synonyms_id, "synonyms", inputs / "synonyms")
        elif isinstance(body.synonyms, dict):
            (inputs / "synonyms").write_bytes(to_json(body.synonyms))

        renamed = {role: name for role in vars(Columns()) if (name := getattr(body, f"{role}_column"))}
        uploaded = _place_examples(service, body.dataset_id, body.examples, inputs / "examples")
        columns = {"examples": dataclasses.replace(uploaded, **renamed)}
        if train and (train.evasions_id or train.evasions):
            columns["evasions"] = _place_examples(
                service, train.evasions_id, train.evasions, inputs / "evasions"
            )
        keep = options.slice_by if isinstance(options, Settings) else ()
        counts = {
            name: from_thread.run(
                apart, service.config.worker, check_examples, inputs / name, task, roles, keep
            )
            for name, roles in columns.items()
        }
        from plugat_attacks.evaluation.feasibility import check_evaluation
        from plugat_trainer.feasibility import check_training

        if isinstance(effective, Recipe):
            check_training(task, effective, counts["examples"], counts.get("evasions", LabelCounts()))
        else:
            check_evaluation(task, effective, counts["examples"])

        order = Order(
            kind="train" if train else "evaluate",
            created_at=now(),
            digest=digest,
            key=key,
            fingerprint=service.model.fingerprint,
            options=to_jsonable_python(options),
            columns=columns,
            wordnet=body.synonyms == "wordnet",
            name=train.name if train else None,
            plugin_id=plugin_id,
            dataset_id=body.dataset_id,
            note=body.note,
        )
        return service.jobs.add(draft, order)


def _check_options(
    service: Service, options: Recipe | Settings, plugin: "Plugin | None"
) -> Recipe | Settings:
    """Returns them as the job will use them: a recipe inherits from the plugin that it starts from."""
    from plugat_attacks.textattack import Referee
    from plugat_trainer.parts.assembly import inherit

    if isinstance(options, Recipe):
        options = inherit(options, plugin, service.model) if plugin else options
    elif plugin is None and (options.ablate or options.transfer):
        raise InputError("There is no plugin to ablate or transfer. Give a plugin_id.")
    elif options.engine == "textattack" and not service.config.redis_url:
        Referee()  # it refuses if the extra is missing; a worker's packages are not known here
    options.check(service.model.task)
    return options


def _place_examples(service: Service, dataset_id: str | None, rows: Rows | None, path: Path) -> Columns:
    if dataset_id:
        return service.datasets.lend(dataset_id, "examples", path).column_roles
    try:
        lines = [json.dumps(row, ensure_ascii=False, allow_nan=False) + "\n" for row in rows or ()]
    except ValueError:  # as Infinity, it would be read as an empty cell
        raise InputError(f"The {path.name} hold a number that is too large.") from None
    path.write_text("".join(lines), encoding="utf-8")
    return Columns()


def _lend_plugin(service: Service, plugin_id: str, path: Path) -> tuple[str | None, "Plugin | None"]:
    """Pin the id to a version, and give the job its own link to that file. None for the base model."""
    if plugin_id == BASE:
        return None, None
    name, version = service.version(plugin_id)
    if version is None:
        raise ConflictError(f"The base model is live as {name}. Name a version, such as {name}@1.")
    plugin = service.cache.load(name, version)
    try:
        path.hardlink_to(service.registry.path(name, version))
    except FileNotFoundError:
        raise NotFoundError(f"{name}@{version.number} was deleted.") from None
    return f"{name}@{version.number}", plugin


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
