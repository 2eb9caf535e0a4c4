"""One request, as a handler sees it."""

import asyncio
import re
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar, cast

from aiohttp import web
from attrs import Factory, define, evolve, frozen

from framework import definitions
from framework.api.access import team_admins
from framework.api.access.credentials import Role, User
from framework.api.bus import Bus
from framework.api.replies import HttpError, Reply
from framework.api.routing import Routes
from framework.definitions import Context, Fault, Invalid, Read
from framework.model.deployment import Deployment, timestamp
from framework.scheduling.actions import DeploymentChanged, Notice, Phase
from framework.scheduling.events import Deploy, NotFoundError, Request, Submission
from framework.scheduling.state.view import View
from framework.scheduling.workloads.deployments import PAST_KEPT
from framework.service import submission
from framework.service.service import Service
from framework.store.election import Election

T = TypeVar("T")
R = TypeVar("R", bound=Request)

DEPLOYMENT_HEADER = "Marathon-Deployment-Id"
LARGE_BODY = 2**16  # bytes; a smaller one is read sooner than a thread gets its turn
REGISTRATION_PATIENCE = 10  # seconds
# Marathon's and Metronome's clients may send one of these to a route that takes no body.
_SAYS_NOTHING = re.compile(rb'\s*+(\{\s*+\}|null|"[^"]*+")?\s*+')


@frozen
class ApiContext:
    """What all requests share."""

    service: Service
    context: Context
    routes: Routes
    bus: Bus
    election: Election | None = None  # that this instance has won, if there is one
    # The state keeps those that began last, so it may forget a long one the moment that it ends.
    ended_last: deque[Deployment] = Factory(lambda: deque(maxlen=PAST_KEPT))
    changing: asyncio.Lock = Factory(asyncio.Lock)  # so no definition moves while an update is read

    async def registration(self) -> None:
        """Wait a while for the first, as a script may use the framework as soon as it starts."""
        deadline, service = time.monotonic() + REGISTRATION_PATIENCE, self.service
        while service.state.framework_id is None and time.monotonic() < deadline:
            service.vouch()
            await asyncio.sleep(0.02)

    async def vouch(self) -> None:
        """Raises unless the state is the latest. A leader that was paused may have a successor."""
        if self.election and not self.election.is_fresh:
            await asyncio.to_thread(self.election.confirm)
        self.service.vouch()

    def note(self, notice: Notice) -> None:
        match notice:
            case DeploymentChanged(deployment, Phase.SUCCEEDED | Phase.CANCELLED):
                self.ended_last.append(deployment)
        self.bus.note(notice)

    def deployment(self, id: str) -> Deployment:
        known = (*self.service.state.known_deployments(), *self.ended_last)
        if found := next((each for each in known if each.id == id), None):
            return found
        raise NotFoundError(f"DeploymentPlan {id} does not exist")


class OutputCall(Protocol):
    """What the routes of video outputs need of a call. They are also served with no scheduler."""

    @property
    def user(self) -> User: ...

    @property
    def reads_any_url(self) -> bool:
        """Whether a recording may be fetched from wherever an output says that it is."""

    def output_of(self, id: str) -> str: ...

    def require(self, owner: str) -> None: ...


@define
class Call:
    api: ApiContext
    request: web.Request
    user: User
    data: bytes = b""
    warnings: list[Fault] = Factory(list)
    changes: list[Request] = Factory(list)  # that have been stored
    is_checked: bool = False  # the caller has been compared with an owner of what it touches
    _parsed: Any = None
    _refusal: Invalid | None = None
    reads_any_url = False

    @property
    def state(self) -> View:
        return self.api.service.state

    @property
    def context(self) -> Context:
        return submission.context_of(self.state, self.api.context)

    def output_of(self, id: str) -> str:
        release, job = self.state.current(id), self.state.jobs.get(id)
        video = release.app.video if release else job.run.video if job else None
        if video is None:
            raise NotFoundError(f"No video work is called '{id}'")
        return video.output

    async def aside(self, read: Callable[..., T], *arguments: Any) -> T:
        """For work that grows with the body. The scheduler goes on while a large one is read."""
        if len(self.data) < LARGE_BODY:
            return read(*arguments)
        return await asyncio.to_thread(read, *arguments)

    async def parse(self) -> None:
        try:
            self._parsed = await self.aside(definitions.parse, self.data)
        except Invalid as refusal:
            self._refusal = refusal  # a fault of the path comes first

    def document(self) -> Any:
        if self._refusal:
            raise self._refusal
        return self._parsed

    def options(self) -> Any:
        """A body that may be left out."""
        return {} if _SAYS_NOTHING.fullmatch(self.data) else self.document()

    def refuse_a_body(self) -> None:
        if not _SAYS_NOTHING.fullmatch(self.data):
            raise HttpError(400, "This route takes no body, so nothing in it would take effect")

    def accept(self, read: Read[T]) -> T:
        """The value of a definition. Its warnings go out with the reply."""
        self.warnings += read.warnings
        return read.value

    def require(self, owner: str) -> None:
        """Refuse all but the admins of this app, job or run."""
        team_admins.require(self.user, owner)
        self.is_checked = True

    def require_group(self, group_id: str) -> None:
        team_admins.require_group(self.user, group_id)
        self.is_checked = True

    def require_path(self, names: Mapping[str, str]) -> None:
        for name, id in names.items():
            if name in ("app_id", "job_id"):
                self.require(id)
            elif name == "group_id":
                self.require_group(id)

    def permitted(self, request: R) -> R:
        """The request as this caller may make it. Raises an HttpError."""
        if self.user.role is not Role.ADMIN:
            admin = team_admins.TeamAdmin(self.user, self.state, self.api.context.embedded)
            request = cast(R, admin.permitted(request))
        self.is_checked = True
        return request

    def change(self, request: Request) -> list[Notice]:
        """On return it is stored."""
        request = self.permitted(request)
        if isinstance(request, Submission):
            request = evolve(request, user=self.user.name)
        if self.state.framework_id is None:
            raise HttpError(503, "The framework has not yet registered with its cluster: try again")
        with self.api.bus.on_behalf_of(self.request, request):
            notices = self.api.service.request(request)
        self.changes.append(request)
        return notices

    def deploy(self, request: Deploy, status: int | None = None) -> Reply:
        self.change(request)
        return self.deployed(request.id, status)

    def deployed(self, id: str, status: int | None = None) -> Reply:
        body = {"deploymentId": id, "version": timestamp(self.api.deployment(id).version)}
        return Reply(body, status, {DEPLOYMENT_HEADER: id})
