"""Passing events to the readers of /v2/events, none of whom can hold up the scheduler."""

import asyncio
import time
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager

from aiohttp import web
from attrs import Factory, define

from framework.api.access.credentials import User
from framework.api.access.redaction import shown_to
from framework.api.dashboard_changes import DashboardChanges
from framework.api.replies import HttpError, Json, encode
from framework.api.views.apps import definition_json
from framework.api.views.common import instant
from framework.api.views.events import common_group, events_of
from framework.model.deployment import timestamp
from framework.scheduling.actions import AppChanged, Notice
from framework.scheduling.events import Connected, Deploy, RejectedError, Request
from framework.scheduling.state.view import View

LARGEST_BACKLOG = 32 * 2**20  # bytes; a reader that falls further behind is cut off
MOST_READERS = 500
DASHBOARD_EVENT = (
    "dashboard_event"  # only for those who name it: Marathon's clients fail on unknown types
)


@define(eq=False)
class EventReader:
    kinds: Set[str]  # of events; all of Marathon's, if empty
    user: User
    cut_off: Callable[[], None]
    frames: list[bytes] = Factory(list)  # shared with other readers, so many cost little more
    backlog: int = 0  # their size
    has_frames: asyncio.Event = Factory(asyncio.Event)

    def wants(self, kind: str) -> bool:
        return kind in self.kinds if self.kinds else kind != DASHBOARD_EVENT

    def take(self) -> bytes:
        frames, self.frames, self.backlog = b"".join(self.frames), [], 0
        self.has_frames.clear()
        return frames


class Bus:
    def __init__(self, state: View) -> None:
        self.is_closed = False
        self._state = state
        self._readers: set[EventReader] = set()
        self._changes: DashboardChanges | None = None  # only while it has a reader
        self._caller: web.Request | None = None
        self._framework_id = state.framework_id

    @contextmanager
    def attached(self, reader: EventReader, address: str | None) -> Iterator[None]:
        if len(self._readers) >= MOST_READERS:
            raise HttpError(503, f"The event stream already has {MOST_READERS} readers, its limit")
        self._readers.add(reader)
        self._follow_changes_if_wanted()
        self._publish("event_stream_attached", {"remoteAddress": address})
        try:
            yield
        finally:
            self._readers.discard(reader)
            self._follow_changes_if_wanted()
            self._publish("event_stream_detached", {"remoteAddress": address})

    def _follow_changes_if_wanted(self) -> None:
        is_wanted = any(reader.wants(DASHBOARD_EVENT) for reader in self._readers)
        if is_wanted and not self._changes:
            self._changes = DashboardChanges(
                self._state, lambda changed: self._publish(DASHBOARD_EVENT, {"changed": changed})
            )
        elif self._changes and not is_wanted:
            self._changes.stop()
            self._changes = None

    @contextmanager
    def on_behalf_of(self, caller: web.Request, request: Request) -> Iterator[None]:
        """Some events name who asked for a change, or tell that it was rejected."""
        self._caller = caller
        try:
            yield
        except RejectedError as error:
            if isinstance(request, Deploy):
                group = common_group({*request.apps, *request.restart}, request.folders)
                failure = {"version": timestamp(self._state.version), "reason": str(error)}
                self._publish("group_change_failed", {"groupId": group, **failure})
            raise
        finally:
            self._caller = None

    def note(self, notice: Notice) -> None:
        if isinstance(notice, Connected):
            again = "re" if notice.framework_id == self._framework_id else ""
            self._framework_id = notice.framework_id
            who = {"frameworkId": notice.framework_id, "master": notice.master}
            self._publish(f"scheduler_{again}registered_event", who)
        if self._changes:
            self._changes.note(notice)
        if any(
            reader.kinds != {DASHBOARD_EVENT} for reader in self._readers
        ):  # these are costly to make
            self._publish_marathons(notice)

    def _publish_marathons(self, notice: Notice) -> None:
        caller = self._caller
        if (
            isinstance(notice, AppChanged)
            and caller
            and (now := self._state.current(notice.app_id))
        ):
            post = {"clientIp": caller.remote, "uri": caller.path}
            self._publish(
                "api_post_event", post | {"appDefinition": definition_json(self._state, now)}
            )
        for kind, payload in events_of(notice):
            self._publish(kind, payload)

    def close(self) -> None:
        self.is_closed = True
        for reader in self._readers:
            reader.has_frames.set()

    def _publish(self, kind: str, payload: Json) -> None:
        readers = [each for each in self._readers if each.wants(kind)]
        if not readers:
            return
        event = payload | {"eventType": kind, "timestamp": instant(time.time())}
        frames = {
            role: f"event: {kind}\ndata: {encode(shown_to(user, event))}\n\n".encode()
            for role, user in {each.user.full_role: each.user for each in readers}.items()
        }
        for reader in readers:
            reader.frames.append(frames[reader.user.full_role])
            reader.backlog += len(reader.frames[-1])
            reader.has_frames.set()
            if reader.backlog > LARGEST_BACKLOG:
                self._readers.remove(reader)
                reader.cut_off()
