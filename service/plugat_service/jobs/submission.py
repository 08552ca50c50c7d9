"""From a request to a stored job. Everything that can be checked without running the job is checked here."""

import dataclasses
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json, to_jsonable_python

from plugat.data import Columns, read_examples
from plugat.errors import InputError
from plugat.example import LabelCounts
from plugat_attacks.settings import Settings
from plugat_service.errors import ConflictError
from plugat_service.jobs import verdict_rows
from plugat_service.jobs.inputs import KEPT_ROLES, learns_false_alarms, read_role, role_of
from plugat_service.jobs.job import Job
from plugat_service.jobs.jobs import Jobs
from plugat_service.jobs.records import JobKind, JobSpec
from plugat_service.jobs.verdict_rows import VERDICT_ROWS, VerdictRow, rows_in_role
from plugat_service.rollout import BASE, check_name
from plugat_service.storage.datasets import Datasets, inspect_upload
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import Store, now
from plugat_trainer.data.false_alarms import false_alarm_rows
from plugat_trainer.recipe import Recipe

if TYPE_CHECKING:
    from plugat import Classifier, Plugin
    from plugat.task import Task

Rows = list[dict[str, Any]]
FileColumns = Mapping[str, Columns]  # by each file's name
# Called as read(function, path, *more). It runs function(path, *more) where a bad file can do no harm.
Reader = Callable[..., Any]
WORDNET = "wordnet"
_SENT_ROWS = "rows sent with the request"


@dataclass(kw_only=True)
class Submission:
    """A request for a job. `successors.py` adds what it takes over from earlier versions."""

    kind: JobKind
    changes: Mapping[str, Any]  # the options that the request gave
    own_files: Collection[str]  # the roles of the files that it gave, even as null
    files: dict[str, str | Rows]  # by the names of inputs.py: a data set's id, or the rows themselves
    columns: dict[str, str]  # fields of Columns to change for "examples"
    synonyms: str | dict[str, list[str]] | None  # WORDNET, a data set's id, or a table
    note: str | None
    plugin_id: str | None  # to evaluate, or to start from
    name: str = ""  # to publish under. An evaluation has none, and no recipe or verdicts either.
    recipe: Recipe = field(default_factory=Recipe)
    live_id: str | None = None  # to compare with
    verdicts: Sequence[VerdictRow] = ()  # they are added to the files' rows

    @property
    def has_false_alarms(self) -> bool:
        return "false_alarms" in {*map(role_of, self.files), *(row.role for row in self.verdicts)}


@dataclass(frozen=True)
class _Files:
    """A job's files of rows, once they are in its folder."""

    folder: Path
    columns: FileColumns
    read: Reader

    def count(self, role: str, task: "Task", harmful: Sequence[int]) -> LabelCounts:
        if not (paths := [self.folder / name for name in self.columns if role_of(name) == role]):
            return Counter()
        largest = max(paths, key=lambda path: path.stat().st_size)  # it sets the time limit
        return Counter(self.read(count_labels_of_role, largest, self.columns, task, harmful))


@dataclass(frozen=True)
class Submitter:
    store: Store
    jobs: Jobs
    registry: Registry
    datasets: Datasets
    model: "Classifier"
    runs_jobs: bool  # False if workers do, whose packages are not known here

    def submit(
        self, build: Callable[[], Submission], read: Reader, *, request: str, idempotency_key: str | None
    ) -> Job:
        """`request` is as it was sent, to tell a retry from another use of its key."""
        key, digest = idempotency_key and _sha256(idempotency_key), _sha256(request)
        job = (key and self.jobs.by_key(key)) or self._create(build(), read, key=key, digest=digest)
        if job.spec.digest != digest:
            raise InputError(f"This Idempotency-Key was already used for another request, the job {job.id}.")
        return job

    def _create(self, submission: Submission, read: Reader, *, key: str | None, digest: str) -> Job:
        with self.store.scratch() as inputs:
            plugin_id, plugin = self._place_plugin(submission.plugin_id, inputs / "plugin")
            live_id, _ = self._place_plugin(submission.live_id, inputs / "live")
            datasets = {name: rows for name, rows in submission.files.items() if isinstance(rows, str)}
            if isinstance(submission.synonyms, dict):
                (inputs / "synonyms").write_bytes(to_json(submission.synonyms))
            elif submission.synonyms and submission.synonyms != WORDNET:
                self.datasets.fetch_to(submission.synonyms, "synonyms", inputs / "synonyms")
                datasets["synonyms"] = submission.synonyms
            columns = {name: self._place_rows(rows, inputs / name) for name, rows in submission.files.items()}
            if "examples" in columns:
                columns["examples"] = dataclasses.replace(columns["examples"], **submission.columns)
            if submission.verdicts:
                (inputs / verdict_rows.FILE).write_bytes(VERDICT_ROWS.dump_json(list(submission.verdicts)))

            check = self._check_evaluation if submission.kind == "evaluate" else self._check_training
            options = check(submission, plugin, _Files(inputs, columns, read))
            file_names = self._file_names(submission, datasets)
            for role in KEPT_ROLES:
                if role in submission.files and role not in datasets:
                    datasets[role] = self._keep_as_dataset(inputs / role, f"{role} of {submission.name}")
            spec = JobSpec(
                kind=submission.kind,
                created_at=now(),
                digest=digest,
                key=key,
                fingerprint=self.model.fingerprint,
                options=to_jsonable_python(options),
                columns=columns,
                wordnet=submission.synonyms == WORDNET,
                name=submission.name or None,
                plugin_id=plugin_id,
                live_id=live_id,
                dataset_id=datasets.get("examples"),
                datasets=datasets,
                files=file_names,
                note=submission.note,
            )
            return self.jobs.add(spec, inputs)

    def _keep_as_dataset(self, path: Path, filename: str) -> str:
        """Later versions need these rows. The id comes from the content, so the same rows are kept once."""
        info = inspect_upload(path, "examples", filename, Columns(), self.model.task, draft=False)
        dataset_id = _sha256(filename + path.read_text(encoding="utf-8"))[: len(info.dataset_id)]
        self.datasets.add(path, info.model_copy(update={"dataset_id": dataset_id}))
        return dataset_id

    def _file_names(self, submission: Submission, datasets: Mapping[str, str]) -> dict[str, str]:
        by_role = defaultdict(list)
        for name in dict.fromkeys([*submission.files, *datasets]):
            info = self.datasets.get(datasets[name]) if name in datasets else None
            by_role[role_of(name)].append(info.filename or info.dataset_id if info else _SENT_ROWS)
        names = {role: ", ".join(dict.fromkeys(files)) for role, files in by_role.items()}
        if roles := Counter(row.role for row in submission.verdicts):
            names["verdicts"] = (
                f"{roles.total():,} (evasions: {roles['evasions']:,}, must pass: {roles['must_pass']:,}, "
                f"false alarms: {roles['false_alarms']:,}, other examples: {roles['examples']:,})"
            )
        if isinstance(submission.synonyms, dict):
            names["synonyms"] = (
                f"a table sent with the request ({_sha256(json.dumps(submission.synonyms))[:8]})"
            )
        return names

    def _check_training(self, submission: Submission, plugin: "Plugin | None", files: _Files) -> Recipe:
        """Returns the options to store. They are checked with what they inherit from `plugin`."""
        from plugat_trainer.feasibility import check_training
        from plugat_trainer.parts.assembly import complete_recipe, recipe_without_data

        check_name(submission.name)
        recipe, task = submission.recipe, self.model.task
        start = None if submission.kind == "refit" else plugin  # a refit's is for another base model
        learns = learns_false_alarms(recipe, self.model)
        if "false_alarms" in submission.files and not learns:
            raise InputError(
                "False alarms are fixed by a filter's module. That needs a harmful label, the default "
                "method, and a model that plugat's own encoder runs."
            )
        if "examples" not in submission.files:
            has_synonyms, forgives = bool(submission.synonyms), learns and submission.has_false_alarms
            recipe = recipe_without_data(recipe, start, has_synonyms=has_synonyms, forgives=forgives)
        recipe = complete_recipe(recipe, self.model, start)

        counts = {role: files.count(role, task, recipe.harmful(task)) for role in ("examples", *KEPT_ROLES)}
        for role, counted in counts.items():
            counted.update(row.labels for row in rows_in_role(submission.verdicts, role))
        examples = counts["examples"] if "examples" in submission.files else None
        check_training(task, recipe, examples, counts["evasions"], counts["must_pass"])
        return submission.recipe

    def _check_evaluation(self, submission: Submission, plugin: "Plugin | None", files: _Files) -> Settings:
        """Returns the options to store."""
        from plugat_attacks.evaluation.feasibility import check_evaluation, require_plugin
        from plugat_attacks.textattack import Referee

        given, task = Settings(**submission.changes), self.model.task
        require_plugin(given, given=plugin is not None)
        plugin = self.model.transfer(plugin) if plugin and given.transfer else plugin
        settings = given.for_model(self.model.policy(plugin))
        if settings.engine == "textattack" and self.runs_jobs:
            Referee()  # it refuses if the extra is missing
        settings.check(task)
        path, columns = files.folder / "examples", files.columns["examples"]
        check_evaluation(task, settings, files.read(count_labels, path, task, columns, settings.slice_by))
        return given

    def _place_rows(self, rows: str | Rows, path: Path) -> Columns:
        """The job gets its own copy of a data set, so deleting the data set cannot harm the job."""
        if isinstance(rows, str):
            return self.datasets.fetch_to(rows, "examples", path).column_roles
        try:
            lines = [json.dumps(row, ensure_ascii=False, allow_nan=False) + "\n" for row in rows]
        except ValueError:  # as Infinity, it would be read as an empty cell
            raise InputError(f"The {path.name} hold a number that is too large.") from None
        path.write_text("".join(lines), encoding="utf-8")
        return Columns()

    def _place_plugin(self, plugin_id: str | None, path: Path) -> tuple[str | None, "Plugin | None"]:
        """Pin the id to a version, and give the job a copy of its file. None for the base model."""
        from plugat import Plugin

        if plugin_id is None or plugin_id == BASE:
            return None, None
        name, version = self.registry.resolve(plugin_id)
        if version is None:
            raise ConflictError(f"The base model is live as {name}. Name a version, such as {name}@1.")
        plugin = Plugin.from_bytes(content := self.registry.content(name, version))
        path.write_bytes(content)
        return f"{name}@{version.number}", plugin


def count_labels(path: Path, task: "Task", columns: Columns, keep: tuple[str, ...]) -> LabelCounts:
    """Reads the file as the job will, and so raises any error that the job would meet in it."""
    return Counter(example.labels for example in read_examples(path, task, columns=columns, keep=keep))


def count_labels_of_role(path: Path, files: FileColumns, task: "Task", harmful: Sequence[int]) -> LabelCounts:
    """Of the rows in `path`, and in the other files beside it that have its role."""
    role = role_of(path.name)
    rows = read_role(path.parent, role, files, task)
    is_checked = role == "false_alarms" and role in files
    return Counter(example.labels for example in (false_alarm_rows(rows, harmful) if is_checked else rows))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
