"""The console's page and files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from plugat_service.api.access import OpenRoute
from plugat_service.errors import NotFoundError

router = APIRouter(route_class=OpenRoute, include_in_schema=False)

_FOLDER = Path(__file__).parents[1] / "console"
# Not the mimetypes module: it reads the machine's own tables, and a module of the wrong type does not run.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # With no Trusted Types policy allowed, the browser refuses any attempt to set a string as markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # or an upgrade could mix old modules with new
}


@router.api_route("/", methods=["GET", "HEAD"])
def console_page() -> FileResponse:
    return console_file("index.html")


@router.get("/console/{name}")
def console_file(name: str) -> FileResponse:
    for path in _FOLDER.iterdir():
        if path.name == name and path.suffix in _MEDIA_TYPES:
            return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix], headers=_HEADERS)
    raise NotFoundError("The console has no such file.")
