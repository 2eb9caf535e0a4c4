"""The event stream."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from aiohttp import web

from framework.api import threads
from framework.api.bus import EventReader
from framework.api.call import Call
from framework.api.routing import Routes, Who

route = Routes()

HEARTBEAT = 10.0  # seconds; proxies close a stream that is silent for long


@route("GET", "/v2/events", media_type="text/event-stream", who=Who.READERS)
async def stream_events(call: Call, *, event_type: Sequence[str] = ()) -> web.StreamResponse:
    """Follow events as they happen: all of Marathon's, or those of the given types."""
    request, bus = call.request, call.api.bus
    headers = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
    response = web.StreamResponse(headers=headers | {"X-Accel-Buffering": "no"})
    if request.method == "HEAD" or request.transport is None:
        return response
    reader = EventReader(frozenset(event_type), call.user, lambda: threads.abort(request))
    with bus.attached(reader, request.remote), suppress(ConnectionError):
        await threads.on_socket(request, response.prepare(request))
        while not bus.is_closed:
            await threads.on_socket(request, response.write(reader.take() or b":\n\n"))
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT):
                    await reader.has_frames.wait()
    return response
