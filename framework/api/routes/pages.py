"""The dashboard's files."""

import hashlib
from functools import cache
from pathlib import Path

from aiohttp import web

from framework.api.call import Call
from framework.api.replies import HttpError
from framework.api.routing import Routes, Who

route = Routes()

FOLDER = Path(__file__).parents[2] / "ui"
# Not the system's table, which may call a script plain text.
MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}


@cache
def _files() -> dict[str, Path]:
    """A request only picks from these, so no path is ever made of what it says."""
    paths = (path for path in FOLDER.rglob("*") if path.suffix in MEDIA_TYPES)
    return {path.relative_to(FOLDER).as_posix(): path for path in paths}


@route("GET", "/ui", status=302, media_type="text/plain", who=Who.READERS)
async def go_to_dashboard(call: Call) -> web.Response:
    """Lead from the address of Marathon's dashboard to ours, under any prefix."""
    root = "../" if call.request.path.endswith("/") else "./"
    return web.Response(status=302, headers={"Location": root})


@route("GET", "/", media_type="text/html", who=Who.READERS)
@route("GET", "/ui/{id}", media_type="*/*", who=Who.READERS)
async def get_page_file(call: Call, id: str = "index.html") -> web.Response:
    """Serve the dashboard."""
    path = _files().get(id)
    if path is None:
        raise HttpError(404, f"The dashboard has no file {id}")
    content = path.read_bytes()
    tag = hashlib.sha256(content).hexdigest()[:16]
    headers = {"ETag": f'"{tag}"', "Cache-Control": "no-cache"}
    if any(each.value == tag for each in call.request.if_none_match or ()):
        return web.Response(status=304, headers=headers)
    media_type = MEDIA_TYPES[path.suffix]
    return web.Response(body=content, headers=headers, content_type=media_type, charset="utf-8")
