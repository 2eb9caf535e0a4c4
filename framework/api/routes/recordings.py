"""/v2/dashboard/recordings: what video work has written, for the dashboard's pages."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from os.path import normpath, realpath
from typing import Any, TypeVar

from aiohttp import web

from executor.protocol.locations import is_below, is_url
from executor.protocol.redact import masked
from framework.api import outputs
from framework.api.access import team_admins
from framework.api.access.credentials import User
from framework.api.access.privileges import Kind
from framework.api.call import OutputCall
from framework.api.output_files import AbsentError, UnreadableError
from framework.api.replies import HttpError, Json
from framework.api.routing import Routes, Who
from framework.api.views.dashboard import one_page
from framework.model.teams import team_of
from framework.scheduling.events import NotFoundError

route = Routes()

T = TypeVar("T")

PAGE_SIZE = 50
PATIENCE = 20.0  # seconds for an output to answer
PICTURE_HEADERS = {"Cache-Control": "private, max-age=60"}  # a recording may be redone

# Its own threads, so that storage that hangs cannot take those that the service needs.
_readers = ThreadPoolExecutor(2, "outputs")


async def _read(output: str, reader: Callable[..., T], *arguments: Any) -> T:
    reading = asyncio.wrap_future(_readers.submit(reader, output, *arguments))
    try:
        return await asyncio.wait_for(reading, PATIENCE)
    except (UnreadableError, TimeoutError) as error:
        cause = str(error) or f"no answer came in {PATIENCE:g} s"
        raise HttpError(502, masked(f"The scheduler cannot read {output} ({cause})")) from error


async def own_output(call: OutputCall, of: str) -> str:
    """For what only the work's admins may see."""
    call.require(of)
    output = call.output_of(of)
    if call.user.teams:
        await _read(output, _refuse_a_link, call.user, of)
    return output


def _refuse_a_link(output: str, user: User, owner: str) -> None:
    """A team's task could have made its output a link to another team's."""
    path = output.removeprefix("file://")
    if not is_url(path) and (real := realpath(path)) != normpath(path):
        tops = (each.value for each in user.allowed(team_of(owner)) if each.kind is Kind.OUTPUT)
        if not any(is_below(real, realpath(top.removeprefix("file://"))) for top in tops):
            raise team_admins.refusal(user, f"{output} is a link that leaves that team's outputs")


@route("GET", "/v2/dashboard/recordings")
async def list_recordings(
    call: OutputCall, *, of: str = "", text: str = "", failed: bool = False, page: int = 1
) -> Json:
    """For the dashboard: a page of the recordings in the output of an app or a job."""
    output, words = call.output_of(of), text.lower().split()
    try:
        rows, unread = await _read(output, outputs.recordings)
    except HttpError as refusal:  # usual enough: the scheduler need not share the agents' storage
        return {"trouble": str(refusal), "isAbsent": isinstance(refusal.__cause__, AbsentError)}
    failures = [row for row in rows if row["status"] != "ok"]
    chosen = [row for row in (failures if failed else rows) if not words or _has(row, words)]
    counts = {"all": len(rows), "failed": len(failures), "unread": unread, "total": len(chosen)}
    return counts | {"pageSize": PAGE_SIZE, "recordings": one_page(chosen, page, PAGE_SIZE)}


def _has(row: Json, words: list[str]) -> bool:
    """A search must not be a way to guess what a reply would hide."""
    name = masked(row["recording"]).lower()
    return all(word in name for word in words)


@route("GET", "/v2/dashboard/recordings/{key}")
async def get_recording(call: OutputCall, key: str, *, of: str = "") -> Json:
    """For the dashboard: one recording, with its motion and its scene cuts."""
    if found := await _read(call.output_of(of), outputs.recording, key):
        return found
    raise NotFoundError("The output has no such recording")


@route("GET", "/v2/dashboard/recordings/{key}/thumbnail", media_type="image/jpeg", who=Who.TEAMS)
async def get_thumbnail(
    call: OutputCall, key: str, *, of: str = "", frame: int = 0
) -> web.Response:
    """For the dashboard: the thumbnail of one frame."""
    content = await _read(await own_output(call, of), outputs.thumbnail, key, frame)
    if content is None:
        raise NotFoundError("The output has no such thumbnail")
    return web.Response(body=content, content_type="image/jpeg", headers=PICTURE_HEADERS)
