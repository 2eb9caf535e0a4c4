"""What handlers answer with, and how it becomes HTTP."""

import asyncio
import json
import time
from collections.abc import Iterator, Mapping
from types import GeneratorType
from typing import Any

from aiohttp import web
from attrs import field, frozen

Json = dict[str, Any]

LONGEST_TURN = 0.005  # seconds of encoding, before the scheduler and other requests get theirs

encode = json.JSONEncoder(separators=(",", ":")).encode


@frozen
class Reply:
    """For a handler that has more to say than a body. A body of None is no body."""

    body: Any
    status: int | None = None  # None: the route's
    headers: Mapping[str, str] = field(factory=dict)


class HttpError(Exception):
    def __init__(self, status: int, message: str, **more: Any) -> None:
        super().__init__(message)
        self.reply = Reply({**more, "message": message}, status)


def pong(request: web.Request) -> web.Response:
    if "application/json" in request.headers.get("Accept", ""):
        return web.Response(body=b'"pong"', content_type="application/json")
    return web.Response(text="pong")


async def response(reply: Reply, usual_status: int = 200) -> web.Response:
    """A generator in the body is written as a list, in turns: it must expect the state to move."""
    status = reply.status or usual_status
    if reply.body is None:
        return web.Response(status=status, headers=reply.headers)
    pieces = []
    pause_at = time.monotonic() + LONGEST_TURN
    for piece in _pieces(reply.body):
        pieces.append(piece)
        if time.monotonic() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.monotonic() + LONGEST_TURN
    body = "".join(pieces).encode()
    return web.Response(
        body=body, status=status, headers=reply.headers, content_type="application/json"
    )


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, GeneratorType):
        yield "["
        for index, item in enumerate(value):
            yield "," if index else ""
            yield from _pieces(item)
        yield "]"
    elif isinstance(value, dict) and GeneratorType in map(type, value.values()):
        for index, (key, item) in enumerate(value.items()):
            yield f"{',' if index else '{'}{encode(key)}:"
            yield from _pieces(item)
        yield "}"
    else:
        yield encode(value)
