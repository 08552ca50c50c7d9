"""The bodies of the routes that start a job.

Their options are the fields of `Recipe` and `Settings`, so a new option there needs no change here.
"""

import dataclasses
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from plugat.data import Columns
from plugat_attacks.settings import Settings
from plugat_service.api.options import with_options
from plugat_service.api.plugins import Note
from plugat_service.jobs.inputs import KEPT_ROLES
from plugat_service.jobs.records import JobKind
from plugat_service.jobs.submission import Submission
from plugat_service.rollout import NAME, PLUGIN_ID
from plugat_service.storage.store import ID
from plugat_trainer.recipe import Recipe

DatasetId = Annotated[str, Field(pattern=ID)]
PluginId = Annotated[str, Field(pattern=PLUGIN_ID)]
Rows = Annotated[list[dict[str, Any]], Field(min_length=1, fail_fast=True)]
Table = Annotated[dict[str, Annotated[list[str], Field(fail_fast=True)]], Field(min_length=1, fail_fast=True)]
_OPTIONAL_FILES = ("synonyms", *KEPT_ROLES)


class JobRequest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    dataset_id: DatasetId | None = None
    examples: Rows | None = Field(None, description='In place of `dataset_id`: `{"text", "label"}` objects.')
    text_column: str | None = Field(None, description="By default, the column named at the upload.")
    label_column: str | None = None
    text_pair_column: str | None = None
    synonyms: Literal["wordnet"] | Table | None = Field(
        None, description="`wordnet`, or a table of `word: [words]`."
    )
    synonyms_id: DatasetId | None = Field(None, description="A data set uploaded with `kind=synonyms`.")
    note: Note = None

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if self.dataset_id is None and self.examples is None and not isinstance(self, TrainFields):
            raise ValueError("Give a dataset_id, or examples")
        pairs = ((role, f"{role}_id") for role in _OPTIONAL_FILES)
        for both in (("dataset_id", "examples"), *pairs):
            if all(getattr(self, name, None) is not None for name in both):
                raise ValueError(f"Give {' or '.join(both)}, not both")
        return self


class TrainFields(JobRequest):
    """Evasions, false alarms and must-pass rows are added to the live version's. Null goes without those.

    With neither `dataset_id` nor `examples`, a filter learns from the model's answers and plugat's own texts.
    """

    name: str = Field(pattern=NAME, description="The plugin becomes the next version of this name.")
    evasions: Rows | None = Field(None, description="Texts that got past the model, with their true labels.")
    evasions_id: DatasetId | None = None
    false_alarms: Rows | None = Field(None, description="Honest texts that were flagged. They need no label.")
    false_alarms_id: DatasetId | None = None
    must_pass: Rows | None = Field(None, description="Rows that it must get right, or fail its gate.")
    must_pass_id: DatasetId | None = None
    start_from: PluginId | None = Field(
        None, description="The version to go on from, or `base` for none. By default it is the live one."
    )


class SuccessorFields(TrainFields):
    """A file or an option that is left out is the earlier version's. Give a file as null to go without."""


class EvaluateFields(JobRequest):
    plugin_id: PluginId | None = Field(
        None, description="A name means its live version. Omit it to evaluate only the base model."
    )


TrainRequest = with_options("TrainRequest", TrainFields, Recipe)
SuccessorRequest = with_options("SuccessorRequest", SuccessorFields, Recipe)
EvaluateRequest = with_options("EvaluateRequest", EvaluateFields, Settings)


def submission_of(body: JobRequest, kind: JobKind) -> Submission:
    # Only what was given, since one option's default can depend on another's value.
    given = {name: getattr(body, name) for name in body.model_fields_set}
    options = {field.name for field in dataclasses.fields(Settings if kind == "evaluate" else Recipe)}
    files = {"examples": body.dataset_id or body.examples}
    files |= {role: given.get(f"{role}_id") or given.get(role) for role in KEPT_ROLES}
    return Submission(
        kind=kind,
        changes={name: value for name, value in given.items() if name in options},
        own_files=[role for role in _OPTIONAL_FILES if role in given or f"{role}_id" in given],
        files={role: rows for role, rows in files.items() if rows},
        columns={part: name for part in vars(Columns()) if (name := given.get(f"{part}_column"))},
        synonyms=body.synonyms_id or body.synonyms,
        note=body.note,
        plugin_id=given.get("plugin_id" if kind == "evaluate" else "start_from"),
        name=given.get("name", ""),
    )
