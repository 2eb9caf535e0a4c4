"""/v2/dashboard/cameras: each camera's days, and the picture and the clip of a moment in them."""

import shlex
from os.path import dirname
from typing import Any

from aiohttp import web

from executor.protocol.locations import is_stored, is_url
from framework.api import viewing
from framework.api.access import team_admins
from framework.api.access.privileges import Kind
from framework.api.call import OutputCall
from framework.api.output_files import NO_SUCH_URL
from framework.api.replies import HttpError, Json
from framework.api.routes.recordings import PICTURE_HEADERS, get_thumbnail, own_output
from framework.api.routing import Routes, Who
from framework.model.teams import team_of

route = Routes()

LEAD_HEADER = "Clip-Lead"  # seconds that come before what was asked for, back to a keyframe
CLIP_TYPES = {".mp4": "video/mp4", ".mkv": "video/x-matroska", ".avi": "video/x-msvideo"}
# What a team's tasks may have mounted, or may write. The scheduler itself can read much more.
_READABLE = (Kind.VOLUME, Kind.READ_ONLY_VOLUME, Kind.OUTPUT)


async def _ask(process: viewing.Process, output: str, question: str, **arguments: Any) -> Any:
    if not is_stored(output):
        raise HttpError(422, NO_SUCH_URL)
    return await process.ask(output, question, **arguments)


async def _decode(call: OutputCall, of: str, question: str, **arguments: Any) -> tuple[Json, bytes]:
    output, user, team = await own_output(call, of), call.user, team_of(of)
    within = [each.value for each in user.allowed(team) if each.kind in _READABLE]
    limits = {"within": within if user.teams else None, "urls": call.reads_any_url}
    try:
        found, content = await _ask(viewing.decoding, output, question, **arguments, **limits)
    except HttpError as refusal:
        if refusal.reply.status != 403:
            raise
        folder = dirname(str(refusal))  # noqa: PTH120, as it may be a URL
        kind = Kind.OUTPUT if is_url(folder) else Kind.READ_ONLY_VOLUME
        line = shlex.join(["allow", f"/{team}", kind, folder])
        cause = f"this recording needs a line such as this in the credentials file: {line}"
        raise team_admins.refusal(user, cause) from None
    return found, content


@route("GET", "/v2/dashboard/cameras")
async def list_cameras(call: OutputCall, *, of: str = "") -> Any:
    """For the dashboard: the cameras in the output of an app or a job, with their days."""
    output = call.output_of(of)
    try:
        return (await _ask(viewing.tables, output, "cameras"))[0]
    except HttpError as refusal:
        return {"trouble": str(refusal)}


@route("GET", "/v2/dashboard/cameras/timeline")
async def get_timeline(
    call: OutputCall, *, of: str = "", camera: str = "", day: str = "", start: int = 0, end: int = 0
) -> Any:
    """For the dashboard: one camera's day. Only the work's admins get what its plugins found."""
    is_admin = call.user.administers(of)
    output = await own_output(call, of) if is_admin else call.output_of(of)
    view = {"camera": camera, "day": day, "start": start, "end": end, "with_findings": is_admin}
    found, _ = await _ask(viewing.tables, output, "timeline", **view)
    if is_admin:
        viewing.filters.warm_up(output, "events", camera=camera, day=day, where="false")
    return found


@route("GET", "/v2/dashboard/cameras/events", who=Who.TEAMS)
async def list_camera_events(
    call: OutputCall, *, of: str = "", camera: str = "", day: str = "", where: str = "false"
) -> Any:
    """For the dashboard: the events of one camera's day whose rows meet an SQL condition."""
    output = await own_output(call, of)
    return (await _ask(viewing.filters, output, "events", camera=camera, day=day, where=where))[0]


@route("GET", "/v2/dashboard/recordings/{key}/row", who=Who.TEAMS)
async def get_row(call: OutputCall, key: str, *, of: str = "", frame: int = 0) -> Any:
    """For the dashboard: the boxes and the other values that plugins gave one frame."""
    output = await own_output(call, of)
    return (await _ask(viewing.tables, output, "row", key=key, frame=frame))[0]


@route("GET", "/v2/dashboard/recordings/{key}/picture", media_type="image/jpeg", who=Who.TEAMS)
async def get_picture(call: OutputCall, key: str, *, of: str = "", frame: int = 0) -> web.Response:
    """For the dashboard: one frame from its recording, or failing that its thumbnail."""
    call.require(of)
    try:
        _, content = await _decode(call, of, "picture", key=key, frame=frame)
    except HttpError as refusal:
        try:
            return await get_thumbnail(call, key, of=of, frame=frame)
        except Exception:
            raise refusal from None
    return web.Response(body=content, content_type="image/jpeg", headers=PICTURE_HEADERS)


@route("GET", "/v2/dashboard/recordings/{key}/clip", media_type="video/*", who=Who.TEAMS)
async def get_clip(
    call: OutputCall,
    key: str,
    *,
    of: str = "",
    frame: int = 0,
    seconds: int = 0,
    convert: bool = False,
) -> web.Response:
    """For the dashboard: a clip around one frame and the `seconds` after it; as H.264 if asked."""
    asked = {"key": key, "frame": frame, "seconds": seconds, "convert": convert}
    found, content = await _decode(call, of, "clip", **asked)
    headers = {LEAD_HEADER: f"{found['lead']:.3f}"}
    return web.Response(body=content, content_type=CLIP_TYPES[found["suffix"]], headers=headers)
