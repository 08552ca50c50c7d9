"""The routes that start a job, and /jobs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from anyio import from_thread
from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, Field

from plugat_service import successors
from plugat_service.api.access import AdminRoute, ThisService, service_of
from plugat_service.api.job_requests import (
    EvaluateRequest,
    JobRequest,
    SuccessorFields,
    SuccessorRequest,
    TrainRequest,
    submission_of,
)
from plugat_service.api.uploads import read_file
from plugat_service.errors import ConflictError, DamagedError, NotFoundError, UnavailableError
from plugat_service.jobs.job import Job
from plugat_service.jobs.records import JobKind, JobProgress, JobState, JobStatus
from plugat_service.jobs.submission import Submission
from plugat_service.jobs.training_report import render
from plugat_service.jobs.verdict_rows import FAILING_ROWS, FailingRow
from plugat_service.jobs.workspace import MUST_PASS_REPORT, REPORTS
from plugat_service.logs import log
from plugat_service.rollout import split_id
from plugat_service.service import Service
from plugat_service.storage.store import in_parallel

router = APIRouter(route_class=AdminRoute, tags=["jobs"])

_MEDIA_TYPES = {"json": "application/json", "html": "text/html", "jsonl": "application/x-ndjson"}
_PAGE_JOBS = 100  # how many jobs a list reads at a time
_OTHER_BASE = "It waits for a replica that has the base model for which it was submitted."
# A report quotes attackers' texts. It escapes them; this also cuts it off from the service's origin.
_SANDBOX = {
    "Content-Security-Policy": "sandbox allow-scripts; default-src 'none'; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'; img-src data:"
}


class JobView(BaseModel):
    job_id: str
    kind: JobKind
    status: JobStatus
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    attempts: int = Field(description="How many times it has started. It fails at its third crash.")
    cancel_requested: bool
    progress: JobProgress | None
    error: str | None = Field(description="Why it failed. Until it ends: why its last attempt failed.")
    name: str | None = Field(description="The plugin name for which it trains a version.")
    plugin_id: str | None = Field(description="The version that it published, or that it evaluates.")
    failures: list[str] = Field(description="Why the version that it published failed its gate, if it did.")
    start_from: str | None
    dataset_id: str | None
    files: dict[str, str] = Field(
        description="What its `examples`, `evasions`, `false_alarms`, `must_pass`, `verdicts` and `synonyms` "
        "are."
    )
    options: dict[str, Any]
    note: str | None


class JobList(BaseModel):
    jobs: list[JobView]


@dataclass(frozen=True)
class _Submitting:
    """A request that starts a job."""

    request: Request
    idempotency_key: Annotated[
        str | None,
        Header(
            max_length=255, description="With the same key and body, a retry gets the first request's job."
        ),
    ] = None

    def submit(
        self, body: JobRequest, kind: JobKind, complete: Callable[[Service, Submission], None]
    ) -> JobView:
        """`complete` adds what the job takes from other versions."""
        service = service_of(self.request)
        if service.queue and service.queue.refusal:
            raise UnavailableError(service.queue.refusal)

        def build() -> Submission:
            complete(service, submission := submission_of(body, kind))
            return submission

        def read(*arguments: Any) -> Any:
            return from_thread.run(read_file, self.request, *arguments)

        sent = body.model_dump_json(exclude_unset=True)
        if isinstance(body, SuccessorFields):  # two routes take that body
            sent += self.request.url.path
        job = service.submitter.submit(build, read, request=sent, idempotency_key=self.idempotency_key)
        log("job accepted", job_id=job.id, kind=job.spec.kind)
        return _view(service, *job.summary())


Submitting = Annotated[_Submitting, Depends()]


@router.post("/train-plugin", status_code=202)
def train_plugin(body: TrainRequest, job: Submitting) -> JobView:  # type: ignore[valid-type]
    """Train the next version of a name. By default it goes on from the live one."""
    return job.submit(body, "train", successors.train)


@router.post("/train-from-verdicts", status_code=202)
def train_from_verdicts(body: SuccessorRequest, job: Submitting) -> JobView:  # type: ignore[valid-type]
    """Train a name's next version from people's verdicts. By default it starts from the live version."""
    return job.submit(body, "train", successors.train_from_verdicts)


@router.post("/refit", status_code=202)
def refit(body: SuccessorRequest, job: Submitting) -> JobView:  # type: ignore[valid-type]
    """Make a version again for this replica's base model: by default, the one that is live for another."""
    return job.submit(body, "refit", successors.refit)


@router.post("/evaluate", status_code=202)
def evaluate(body: EvaluateRequest, job: Submitting) -> JobView:  # type: ignore[valid-type]
    """Attack the base model and a plugin, side by side with the live version of its name."""
    return job.submit(body, "evaluate", successors.evaluate)


@router.get("/jobs")
def list_jobs(
    service: ThisService,
    status: JobStatus | None = None,
    plugin_id: Annotated[
        str | None, Query(description="Only jobs that made or evaluate this version.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> JobList:
    """Newest first, and without their loss curves."""
    ids = service.jobs.ids()
    found: list[JobView] = []
    while ids and len(found) < limit:
        size = _PAGE_JOBS if status or plugin_id else limit
        page, ids = ids[:size], ids[size:]
        for summary in filter(None, in_parallel(service.jobs.summary, page)):
            view = _view(service, *summary)
            if status in (None, view.status) and plugin_id in (None, view.plugin_id):
                found.append(view)
    return JobList(jobs=found[:limit])


@router.get("/jobs/{job_id}")
def get_job(job_id: str, service: ThisService) -> JobView:
    return _view(service, *service.jobs.get(job_id).summary())


@router.post("/jobs/{job_id}/cancel")
def cancel_job(job_id: str, service: ThisService) -> JobView:
    """A queued job is cancelled at once, and a running one within about two seconds."""
    job = service.jobs.get(job_id)
    job.cancel()
    return _view(service, *job.summary())


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(job_id: str, service: ThisService) -> None:
    """Delete a finished job and its report. Its version stays, with the record of what it was trained on."""
    service.jobs.delete(job_id)
    if service.queue:
        service.queue.forget(job_id)


@router.get(
    "/jobs/{job_id}/report",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
def get_report(
    job_id: str, service: ThisService, format: Literal["json", "html", "jsonl"] = "json"
) -> Response:
    """What a job measured. For an evaluation, `jsonl` lists the attacks that succeeded."""
    job = service.jobs.get(job_id)
    view = _view(service, *job.summary())
    if view.status != "succeeded":
        raise ConflictError(f"The job {job_id} has no report: its status is {view.status}.")
    if view.kind == "evaluate":
        if (content := job.report(REPORTS[format])) is None:
            raise NotFoundError(f"The store no longer has this job's {REPORTS[format]}.")
        return Response(content, media_type=_MEDIA_TYPES[format], headers=_SANDBOX)
    if format == "jsonl":
        raise NotFoundError("Only an evaluation has a list of attacks.")
    report = _training_report(service, job, view)
    return HTMLResponse(render(report), headers=_SANDBOX) if format == "html" else JSONResponse(report)


def _training_report(service: Service, job: Job, view: JobView) -> dict[str, Any]:
    assert view.plugin_id is not None
    name, version = service.registry.resolve(view.plugin_id)
    assert version is not None
    losses = view.progress.losses if view.progress else []
    return {
        "plugin_id": view.plugin_id,
        **service.registry.manifest(name, version).to_dict(),
        "losses": losses,
        "must_pass_failing": [row.model_dump() for row in _failing_rows(service, job)],
        "files": view.files,
        "date": view.finished_at and view.finished_at.date().isoformat(),
    }


def _failing_rows(service: Service, job: Job) -> list[FailingRow]:
    """A verdict's text is looked up now, so it is shown only for as long as it is kept."""
    rows = FAILING_ROWS.validate_json(job.report(MUST_PASS_REPORT) or b"[]")
    verdicts, ids = service.records.verdicts, {row.verdict_id for row in rows} - {None}
    found = verdicts.read_all([tag for tag in verdicts.current() if tag.id in ids]) if ids else {}
    texts = {tag.id: each.capture.model_dump(include={"text", "text_pair"}) for tag, each in found.items()}
    return [row.model_copy(update=texts.get(row.verdict_id or "")) for row in rows]


def _gate_failures(service: Service, plugin_id: str) -> list[str]:
    name, number = split_id(plugin_id)
    assert number is not None
    history = service.registry.known(name)
    with suppress(NotFoundError, DamagedError):  # the version may have been deleted since
        version = (history if number in history.published else service.registry.read(name)).version(number)
        if version.failed:
            return list(service.registry.manifest(name, version).metrics.get("failures") or ["It failed."])
    return []


def _view(service: Service, job: Job, state: JobState, progress: JobProgress | None) -> JobView:
    spec, status, attempts, result = job.spec, state.status, state.attempts, state.result
    if progress and status != "running":
        done = {"stage": "done", "fraction": 1.0} if status == "succeeded" else {}
        progress = progress.model_copy(update={"seconds_left": None, **done})
    error = result.error if result else next((each.error for each in reversed(attempts) if each.error), None)
    if status == "queued" and not service.queue and spec.fingerprint != service.model.fingerprint:
        error = _OTHER_BASE
    training, published = spec.kind != "evaluate", result.plugin_id if result else None
    return JobView(
        job_id=job.id,
        kind=spec.kind,
        status=status,
        created_at=spec.created_at,
        started_at=attempts[0].started_at if attempts else None,
        finished_at=result.at if result else None,
        attempts=len(attempts),
        cancel_requested=state.cancel_requested,
        progress=progress,
        error=error,
        name=spec.name,
        plugin_id=published if training else spec.plugin_id,
        failures=_gate_failures(service, published) if published else [],
        start_from=spec.plugin_id if training else None,
        dataset_id=spec.dataset_id,
        files=spec.files,
        options=spec.options,
        note=spec.note,
    )
