"""/v2/dashboard/recordings: what video work has written, for the dashboard's pages."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from os.path import normpath, realpath
from typing import Any, TypeVar

from aiohttp import web

from executor.protocol.locations import is_url
from executor.protocol.redact import masked
from framework.api import outputs
from framework.api.access import team_admins
from framework.api.access.credentials import User
from framework.api.access.privileges import Kind, is_below
from framework.api.call import Call
from framework.api.output_files import UnreadableError
from framework.api.replies import HttpError, Json
from framework.api.routing import Routes, Who
from framework.api.views.dashboard import one_page
from framework.model.teams import team_of
from framework.scheduling.events import NotFoundError
from framework.scheduling.state.view import View

route = Routes()

T = TypeVar("T")

PAGE_SIZE = 50
PATIENCE = 20.0  # seconds for an output to answer

# Its own threads, so that storage that hangs cannot take those that the service needs.
_readers = ThreadPoolExecutor(2, "outputs")


def _output(state: View, id: str) -> str:
    release, job = state.current(id), state.jobs.get(id)
    video = release.app.video if release else job.run.video if job else None
    if video is None:
        raise NotFoundError(f"No video work is called '{id}'")
    return video.output


async def _read(call: Call, of: str, reader: Callable[..., T], *arguments: Any) -> T:
    output = _output(call.state, of)
    reading = asyncio.wrap_future(_readers.submit(reader, output, *arguments))
    try:
        return await asyncio.wait_for(reading, PATIENCE)
    except (UnreadableError, TimeoutError) as error:
        cause = str(error) or f"no answer came in {PATIENCE:g} s"
        raise HttpError(502, masked(f"The scheduler cannot read {output} ({cause})")) from error


def _thumbnail(output: str, user: User, owner: str, key: str, frame: int) -> bytes | None:
    """A team's task could have made its output a link to another team's."""
    path = output.removeprefix("file://")
    if user.teams and not is_url(path) and (real := realpath(path)) != normpath(path):
        tops = (each.value for each in user.allowed(team_of(owner)) if each.kind is Kind.OUTPUT)
        if not any(is_below(real, realpath(top.removeprefix("file://"))) for top in tops):
            raise team_admins.refusal(user, f"{output} is a link that leaves that team's outputs")
    return outputs.thumbnail(output, key, frame)


@route("GET", "/v2/dashboard/recordings")
async def list_recordings(
    call: Call, *, of: str = "", text: str = "", failed: bool = False, page: int = 1
) -> Json:
    """For the dashboard: a page of the recordings in the output of an app or a job."""
    try:
        rows, unread = await _read(call, of, outputs.recordings)
    except HttpError as refusal:  # usual enough: the scheduler need not share the agents' storage
        return {"trouble": str(refusal)}
    failures = [row for row in rows if row["status"] != "ok"]
    # A search must not be a way to guess what a reply would hide.
    chosen = [
        row
        for row in (failures if failed else rows)
        if not text or text.lower() in masked(row["recording"]).lower()
    ]
    counts = {"all": len(rows), "failed": len(failures), "unread": unread, "total": len(chosen)}
    return counts | {"pageSize": PAGE_SIZE, "recordings": one_page(chosen, page, PAGE_SIZE)}


@route("GET", "/v2/dashboard/recordings/{key}")
async def get_recording(call: Call, key: str, *, of: str = "") -> Json:
    """For the dashboard: one recording, with its motion and its scene cuts."""
    if found := await _read(call, of, outputs.recording, key):
        return found
    raise NotFoundError(f"The output of '{of}' has no such recording")


@route("GET", "/v2/dashboard/recordings/{key}/thumbnail", media_type="image/jpeg", who=Who.TEAMS)
async def get_thumbnail(call: Call, key: str, *, of: str = "", frame: int = 0) -> web.Response:
    """For the dashboard: the thumbnail of one frame."""
    call.require(of)
    content = await _read(call, of, _thumbnail, call.user, of, key, frame)
    if content is None:
        raise NotFoundError(f"The output of '{of}' has no such thumbnail")
    headers = {"Cache-Control": "private, max-age=60"}  # a recording may be redone
    return web.Response(body=content, content_type="image/jpeg", headers=headers)
