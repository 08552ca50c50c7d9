"""/plugins: versions, rollouts and their history."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

from anyio import to_thread
from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel, Field

from plugat.errors import InputError
from plugat_service.api.access import AdminRoute, ThisService
from plugat_service.api.uploads import FILE_BODY, receive_file
from plugat_service.errors import ConflictError, DamagedError, NotFoundError
from plugat_service.logs import log
from plugat_service.rollout import BASE, NAME, PLUGIN_ID, Rollout, check_name, split_id
from plugat_service.service import Service
from plugat_service.storage.revisions import PluginHistory, Revision
from plugat_service.storage.store import in_parallel
from plugat_service.traffic import Traffic

router = APIRouter(route_class=AdminRoute, tags=["plugins"])

MAX_NOTE = 1000
Note = Annotated[str | None, Field(max_length=MAX_NOTE, description="A note to keep in the history.")]
Seen = Annotated[
    int | None,
    Field(
        strict=True,
        description="The revision that you last read. If the plugin has changed since, the request fails "
        "with 409. Omit it to skip the check.",
    ),
]
QueryNote = Annotated[str, Query(max_length=MAX_NOTE, description="A note to keep in the history.")]
# The four routes at /plugins/{id} share one path, and so one parameter name.
Name = Annotated[str, Path(alias="id", pattern=NAME, description="A name, such as `reviews`.")]
Id = Annotated[str, Path(alias="id", pattern=PLUGIN_ID, description="`reviews`, or `reviews@3`.")]


class VersionView(BaseModel):
    plugin_id: str
    version: int
    created_at: datetime
    note: str | None
    bytes: int
    sha256: str
    job_id: str | None = Field(description="The job of this service that trained it.")
    failed: bool = Field(description="True if it failed its gate: the checks at the end of its training.")
    base: str | None = Field(description="The fingerprint of the base model that it was made for.")
    roles: list[Literal["live", "canary", "shadow"]]
    manifest: dict[str, Any] | None = Field(
        description="Its parts, recipe and `metrics`. Null if its file is damaged."
    )
    traffic: Traffic


class RollbackView(BaseModel):
    without: int | None = Field(description="The value to send as `without`. Null for a plain rollback.")
    rollout: Rollout = Field(description="The rollout that it would leave.")
    failed_gate: list[int] = Field(
        description="The versions that failed their gate, and that would then answer more callers than now."
    )


class PluginView(BaseModel):
    name: str
    revision: int
    rollout: Rollout | None = Field(
        description="For this replica's base model. Null until a version for it has passed its gate."
    )
    other_bases: dict[str, Rollout] = Field(description="The rollouts of other base models, by fingerprint.")
    rollback_to: Rollout | None = Field(description="What a rollback would restore. Null if it would fail.")
    rollbacks: list[RollbackView] = Field(description="Each rollback that is possible now.")
    versions: list[VersionView]
    base_traffic: Traffic = Field(description="Where this name's rollout chose the base model.")


class PluginList(BaseModel):
    plugins: list[PluginView]
    damaged: dict[str, str] = Field(
        description="The names whose history cannot be read, each with the cause."
    )


class HistoryView(BaseModel):
    revisions: list[Revision]


class RolloutRequest(Rollout, extra="forbid"):
    """The whole rollout. A canary or a shadow ends if it is left out, or if it is also the live version."""

    force: bool = Field(False, description="Let a version that failed its gate answer callers.")
    note: Note = None
    revision: Seen = None


class RollbackRequest(BaseModel, extra="forbid"):
    without: int | None = Field(
        default=None,
        strict=True,
        ge=1,
        description="A version to take out of every role. It undoes as many rollouts as that needs, and no "
        "later rollback brings the version back.",
    )
    note: Note = None
    revision: Seen = None


@router.get("/plugins")
def list_plugins(service: ThisService) -> PluginList:
    registry = service.registry
    registry.follow()
    damaged = registry.damaged.copy()
    histories = [registry.known(name) for name in registry.names() if name not in damaged]
    return PluginList(
        plugins=in_parallel(lambda history: _plugin(service, history), histories), damaged=damaged
    )


@router.get("/plugins/{id}")
def get_plugin(plugin_id: Id, service: ThisService) -> PluginView | VersionView:
    """A name with its rollout and versions, or one version."""
    name, number = split_id(plugin_id)
    history = service.registry.read(name).require()
    return _version(service, history, number) if number else _plugin(service, history)


@router.post("/plugins/{id}", status_code=201, openapi_extra=FILE_BODY)
async def upload_plugin(
    name: Name,
    request: Request,
    service: ThisService,
    transfer: Annotated[
        bool, Query(description="Accept a plugin for another fine-tune of this model.")
    ] = False,
    note: QueryNote = "",
) -> VersionView:
    """Add a version. A name's first for this base model goes live, and later ones wait for a rollout."""
    check_name(name)

    def publish() -> VersionView:
        version, _ = service.publish(
            name, (folder / "upload").read_bytes(), transfer=transfer, note=note or None
        )
        log("published", plugin_id=f"{name}@{version.number}")
        return _version(service, service.registry.known(name), version.number)

    with service.store.scratch() as folder:
        await receive_file(request, folder / "upload", limit="max_plugin_mb")
        return await to_thread.run_sync(publish)


@router.delete("/plugins/{id}", status_code=204)
def delete_version(
    plugin_id: Id,
    service: ThisService,
    note: QueryNote = "",
    force: Annotated[
        bool, Query(description="Delete it even if another base model's rollout has it. That rollout ends.")
    ] = False,
) -> None:
    """Delete a version that is not in the rollout. Its number is never used again."""
    name, number = split_id(plugin_id)
    if number is None:
        raise InputError(f"Name the version to delete, such as {name}@1.")
    service.registry.delete(name, number, note=note or None, force=force)
    log("deleted", plugin_id=plugin_id)


@router.get(
    "/plugins/{id}/file",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
def download_plugin(plugin_id: Id, service: ThisService) -> Response:
    """A version's file, or for a name, that of its live version."""
    name, version = service.registry.resolve(plugin_id)
    if version is None:
        raise NotFoundError(f"{name} stands for the base model, which has no plugin file.")
    headers = {"Content-Disposition": f'attachment; filename="{name}.safetensors"'}
    return Response(
        service.registry.content(name, version), headers=headers, media_type="application/octet-stream"
    )


@router.put("/plugins/{id}/rollout")
def roll_out(name: Name, body: RolloutRequest, service: ThisService) -> PluginView:
    """Say which versions are live, canary and shadow. `"base"` can be any of them."""
    rollout = Rollout(live=body.live, canary=body.canary, shadow=body.shadow)
    history = service.change_rollout(
        name, lambda newest: newest.roll_out(rollout, force=body.force, note=body.note), seen=body.revision
    )
    log("rolled out", name=name, rollout=rollout.simplified().model_dump())
    return _plugin(service, history)


@router.post("/plugins/{id}/rollback")
def roll_back(name: Name, service: ThisService, body: RollbackRequest | None = None) -> PluginView:
    """Go back to the rollout before this one. `rollbacks`, in GET /plugins/{id}, shows what it would do."""
    body = body or RollbackRequest()
    history = service.change_rollout(
        name, lambda newest: newest.roll_back(note=body.note, without=body.without), seen=body.revision
    )
    log("rolled back", name=name, rollout=history.rollout and history.rollout.model_dump())
    return _plugin(service, history)


@router.get("/plugins/{id}/history")
def get_history(name: Name, service: ThisService) -> HistoryView:
    """Every change to a name, oldest first."""
    return HistoryView(revisions=list(service.registry.read(name).require().revisions))


def _plugin(service: Service, history: PluginHistory) -> PluginView:
    rollbacks = list(_rollbacks(history))
    return PluginView(
        name=history.name,
        revision=len(history.revisions),
        rollout=history.rollout,
        other_bases=history.other_rollouts,
        rollback_to=next((each.rollout for each in rollbacks if each.without is None), None),
        rollbacks=rollbacks,
        versions=[_version(service, history, n) for n in history.published if n not in history.deleted],
        base_traffic=service.traffic.of(history, BASE),
    )


def _rollbacks(history: PluginHistory) -> Iterator[RollbackView]:
    for without in (None, *sorted(history.rollout.versions if history.rollout else ())):
        with suppress(ConflictError):
            rollout = history.roll_back(note=None, without=without).rollout
            assert rollout is not None
            yield RollbackView(
                without=without, rollout=rollout, failed_gate=history.failed_and_growing(rollout)
            )


def _version(service: Service, history: PluginHistory, number: int) -> VersionView:
    version, revision, rollout = history.version(number), history.published[number], history.rollout
    manifest = None
    with suppress(DamagedError):
        manifest = service.registry.manifest(history.name, version).to_dict()
    roles = (
        {"live": rollout.live, "canary": rollout.canary and rollout.canary.version, "shadow": rollout.shadow}
        if rollout
        else {}
    )
    plugin_id = f"{history.name}@{number}"
    return VersionView.model_validate(
        {
            **version.model_dump(),
            "plugin_id": plugin_id,
            "version": number,
            "created_at": revision.at,
            "note": revision.note,
            "roles": [role for role, target in roles.items() if target == number],
            "manifest": manifest,
            "traffic": service.traffic.of(history, number),
        }
    )
