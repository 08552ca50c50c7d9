"""/train-plugin, /evaluate and /jobs."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Header, Query, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from pydantic import BaseModel, Field

from plugat.errors import PluginError
from plugat.plugin.manifest import read_manifest
from plugat_service.api.access import admin_router, service_of
from plugat_service.api.job_requests import EvaluateRequest, TrainRequest, submit
from plugat_service.errors import ConflictError, NotFoundError, UnavailableError
from plugat_service.jobs.records import Job, Kind, Progress, Status
from plugat_service.jobs.training_report import render
from plugat_service.logs import log
from plugat_service.service import Service

router = admin_router("jobs")

IdempotencyKey = Annotated[
    str | None,
    Header(max_length=255, description="With the same key and body, a retry gets the first request's job."),
]
_REPORT_FILES = {
    "json": ("report.json", "application/json"),
    "html": ("report.html", "text/html"),
    "jsonl": ("adversarial.jsonl", "application/x-ndjson"),
}
# A report quotes attackers' texts. It escapes them; this also cuts it off from the service's origin.
_SANDBOX = {
    "Content-Security-Policy": "sandbox allow-scripts; default-src 'none'; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'; img-src data:"
}


class JobView(BaseModel):
    job_id: str
    kind: Kind
    status: Status
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    attempts: int = Field(description="How often it has started. The third crash fails it.")
    cancel_requested: bool
    progress: Progress | None
    error: str | None = Field(description="Why it failed, or while it is retried, why its last attempt did.")
    name: str | None = Field(description="The name that it trains a version of.")
    plugin_id: str | None = Field(description="The version that it published, or that it evaluates.")
    start_from: str | None
    dataset_id: str | None
    options: dict[str, Any]
    note: str | None


class JobList(BaseModel):
    jobs: list[JobView]


@router.post("/train-plugin", status_code=202)
def train_plugin(
    body: TrainRequest,  # type: ignore[valid-type]
    request: Request,
    idempotency_key: IdempotencyKey = None,
) -> JobView:
    """Train the next version of a name."""
    return _accepted(submit(service_of(request), body, idempotency_key))


@router.post("/evaluate", status_code=202)
def evaluate(
    body: EvaluateRequest,  # type: ignore[valid-type]
    request: Request,
    idempotency_key: IdempotencyKey = None,
) -> JobView:
    """Attack the base model and a plugin, side by side."""
    return _accepted(submit(service_of(request), body, idempotency_key))


@router.get("/jobs")
def list_jobs(
    request: Request,
    status: Status | None = None,
    plugin_id: Annotated[
        str | None, Query(description="Only jobs that made or evaluate this version.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> JobList:
    """Newest first, and without their loss curves."""
    found: list[JobView] = []
    for job in reversed(service_of(request).jobs.all()):
        with suppress(FileNotFoundError, UnavailableError):  # just deleted, or damaged: its own page says so
            view = _view(job, curve=False)
            if status in (None, view.status) and plugin_id in (None, view.plugin_id):
                found.append(view)
        if len(found) == limit:
            break
    return JobList(jobs=found)


@router.get("/jobs/{job_id}")
def get_job(job_id: str, request: Request) -> JobView:
    return _view(service_of(request).jobs.get(job_id))


@router.post("/jobs/{job_id}/cancel")
def cancel_job(job_id: str, request: Request) -> JobView:
    """A queued job is cancelled at once, and a running one within about a second."""
    job = service_of(request).jobs.get(job_id)
    job.cancel()
    return _view(job)


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(job_id: str, request: Request) -> None:
    """Delete a finished job and its report. A version that it published stays."""
    service_of(request).jobs.get(job_id).delete()


@router.get(
    "/jobs/{job_id}/report",
    response_class=Response,
    responses={200: {"content": {media_type: {} for _, media_type in _REPORT_FILES.values()}}},
)
def get_report(job_id: str, request: Request, format: Literal["json", "html", "jsonl"] = "json") -> Response:
    """What a job measured. For an evaluation, `jsonl` is the attacks that succeeded."""
    service = service_of(request)
    job = service.jobs.get(job_id)
    if (status := job.status()) != "succeeded":
        raise ConflictError(f"The job {job_id} has no report: its status is {status}.")
    if job.order.kind == "evaluate":
        name, media_type = _REPORT_FILES[format]
        if not (job.report / name).exists():
            raise NotFoundError(f"The store no longer has this job's {name}.")
        return FileResponse(job.report / name, media_type=media_type, headers=_SANDBOX)
    if format == "jsonl":
        raise NotFoundError("Only an evaluation has a list of attacks.")
    report = _training_report(service, _view(job))
    return HTMLResponse(render(report), headers=_SANDBOX) if format == "html" else JSONResponse(report)


def _training_report(service: Service, view: JobView) -> dict[str, Any]:
    assert view.plugin_id is not None
    name, version = service.version(view.plugin_id)
    assert version is not None
    try:
        manifest = read_manifest(service.registry.path(name, version))
    except PluginError:
        raise UnavailableError(
            f"The file of {view.plugin_id}, which holds its figures, is damaged."
        ) from None
    losses = view.progress.losses if view.progress else []
    return {"plugin_id": view.plugin_id, **manifest.to_dict(), "losses": losses}


def _accepted(job: Job) -> JobView:
    log("job accepted", job_id=job.id, kind=job.order.kind)
    return _view(job)


def _view(job: Job, *, curve: bool = True) -> JobView:
    order, status = job.order, job.status()
    attempts, progress = job.attempts(), job.progress()
    outcome = None if status in ("queued", "running") else job.outcome()
    if progress:
        changes: dict[str, Any] = {} if curve else {"losses": []}
        if status != "running":
            changes["seconds_left"] = None
        if status == "succeeded":
            changes |= {"stage": "done", "fraction": 1.0}
        progress = progress.model_copy(update=changes)
    training, published = order.kind == "train", outcome.plugin_id if outcome else None
    return JobView(
        job_id=job.id,
        kind=order.kind,
        status=status,
        created_at=order.created_at,
        started_at=attempts[0].started_at if attempts else None,
        finished_at=outcome.at if outcome else None,
        attempts=len(attempts),
        cancel_requested=job.cancel_requested(),
        progress=progress,
        error=outcome.error if outcome else next((a.error for a in reversed(attempts) if a.error), None),
        name=order.name,
        plugin_id=published if training else order.plugin_id,
        start_from=order.plugin_id if training else None,
        dataset_id=order.dataset_id,
        options=order.options,
        note=order.note,
    )
