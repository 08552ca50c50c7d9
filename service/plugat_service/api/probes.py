"""/health, /ready, /info and /metrics."""

from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from plugat.task import Kind
from plugat_service.api.access import OpenRoute, PredictRoute, ThisService, is_admin
from plugat_service.errors import DamagedError, NoDefaultError, UnavailableError

router = APIRouter(route_class=OpenRoute, tags=["probes"])
keyed = APIRouter(route_class=PredictRoute, tags=["probes"])


class Ok(BaseModel):
    status: Literal["ok"] = "ok"


class Info(BaseModel):
    version: str
    model: str
    fingerprint: str
    labels: list[str]
    task: Kind
    window_tokens: int
    device: str
    precision: str
    threads: int
    default_plugin: str | None = Field(description="It answers a request that has no `plugin_id`.")
    hide_scores: bool
    jobs: Literal["local", "redis"]
    redis_up: bool | None = Field(description="Null without Redis. Predictions never depend on it.")
    queue: str | None = Field(description="The name of the RQ queue. Null without Redis.")
    limits: dict[str, int | float]


@router.get("/health")
async def health(service: ThisService) -> Ok:
    """200 unless the process needs a restart."""
    service.scheduler.check_device()
    return Ok()


@router.get("/ready")
async def ready(request: Request, service: ThisService) -> Ok:
    """200 if every live plugin can be served. An outage of Redis or of the store does not change it."""
    service.scheduler.check_device()
    if reasons := service.readiness.reasons():
        hidden = "This replica cannot serve a plugin that is live. Its log says why, under `not ready`."
        raise UnavailableError(reasons[0] if is_admin(request) else hidden)
    if service.config.default_plugin:
        try:
            await service.router.live(None)
        except NoDefaultError:
            # A first install must be reachable, to be given its plugin. Later, the name may be misspelt.
            if service.started_with_live_plugin:
                raise
    return Ok()


@keyed.get("/info")
async def info(service: ThisService) -> Info:
    import torch

    model, config = service.model, service.config
    default = None
    with suppress(DamagedError):  # the console needs the rest, to show the damage
        default = service.router.default()
    return Info(
        version=version("plugat"),
        model=model.name,
        fingerprint=model.fingerprint,
        labels=list(model.labels),
        task=model.task.kind,
        window_tokens=model.max_tokens,
        device=str(model.device),
        precision=model.precision,
        threads=torch.get_num_threads(),
        default_plugin=default,
        hide_scores=config.hide_scores,
        jobs="redis" if service.queue else "local",
        redis_up=bool(service.queue.connected) if service.queue else None,
        queue=service.queue.rq.name if service.queue else None,
        limits=asdict(config.limits) | {"max_batch_tokens": service.max_batch_tokens},
    )


@keyed.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request, service: ThisService) -> PlainTextResponse:
    """For Prometheus. With `--hide-scores`, only the admin key gets repairs, reasons and tamper scores."""
    exposition = service.metrics.exposition(hide_scores=service.config.hide_scores and not is_admin(request))
    return PlainTextResponse(exposition, media_type="text/plain; version=0.0.4")
