"""The table of routes. It is read off the handlers, so /openapi.json cannot drift from them.

A handler takes a `Call`, then the names in its path, then, as keywords only, its query
parameters: `dry_run: bool = False` reads `?dryRun=`. Its docstring describes it to users.
"""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from typing import Any, TypeVar

from aiohttp import web
from attrs import Factory, define, frozen

from executor.protocol.text import camel_case
from framework.api.replies import HttpError
from framework.model import ids

Handler = Callable[..., Awaitable[Any]]
Decorated = TypeVar("Decorated", bound=Handler)

JSON = "application/json"
TREE_IDS = ("app_id", "group_id")  # made absolute
WITH_SLASHES = (*TREE_IDS, "id")
PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Who(StrEnum):
    """Who may call a route."""

    READERS = "readers"  # all who are let in; secrets are taken out of a JSON reply
    TEAMS = "teams"  # an operator, or an admin of the team whose work it touches
    ADMINS = "admins"  # of everything


@frozen
class Parameter:
    keyword: str
    kind: Any  # bool, int, str, or Sequence[str] for one that may repeat
    default: Any

    @property
    def name(self) -> str:
        return self.keyword if self.keyword == "event_type" else camel_case(self.keyword)

    def read(self, given: Sequence[str]) -> Any:
        if self.kind == Sequence[str]:
            return given
        text = given[-1]
        if self.kind is bool:
            if text.lower() not in ("true", "false"):  # Python clients send True and False
                raise HttpError(400, f"?{self.name}= must be true or false")
            return text.lower() == "true"
        if self.kind is int:
            if not re.fullmatch("-?[0-9]{1,18}", text):
                raise HttpError(400, f"?{self.name}= must be a whole number")
            return int(text)
        return text


@frozen
class Route:
    method: str
    path: str
    handler: Handler
    status: int  # of success
    body: str | None  # the name of its schema
    reply: str | None  # likewise
    media_type: str
    query: tuple[Parameter, ...]
    changes: bool  # so it is audited
    who: Who
    optional: bool = False  # its body may be left out

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return _pattern(self.path)

    def options(self, request: web.Request) -> dict[str, Any]:
        """The handler's keywords. Raises an HttpError."""
        given = (each for each in self.query if each.name in request.query)
        return {each.keyword: each.read(request.query.getall(each.name)) for each in given}


@define
class Routes:
    """In order of precedence."""

    table: list[Route] = Factory(list)

    def __call__(
        self,
        method: str,
        path: str,
        *,
        status: int = 200,
        body: str | None = None,
        optional: bool = False,
        reply: str | None = None,
        media_type: str = JSON,
        only_reads: bool = False,
        who: Who | None = None,
    ) -> Callable[[Decorated], Decorated]:
        """`only_reads` is for a route that changes nothing, though its method is not GET.

        Unless `who` says otherwise, only a GET whose reply can be redacted is for more than admins.
        """
        changes = method != "GET" and not only_reads
        who = who or (Who.READERS if (method, media_type) == ("GET", JSON) else Who.ADMINS)

        def add(handler: Decorated) -> Decorated:
            query = tuple(
                Parameter(each.name, each.annotation, each.default)
                for each in inspect.signature(handler).parameters.values()
                if each.kind is each.KEYWORD_ONLY
            )
            route = Route(
                method,
                path,
                handler,
                status,
                body,
                reply,
                media_type,
                query,
                changes,
                who,
                optional,
            )
            self.table.append(route)
            return handler

        return add

    def matching(self, path: str) -> Iterator[tuple[Route, dict[str, str]]]:
        """Clients put absolute ids in paths, so slashes may be doubled."""
        path = "/" + "/".join(filter(None, path.split("/")))
        for route in self.table:
            if found := route.pattern.fullmatch(path):
                names = found.groupdict()
                yield route, names | {k: ids.resolve(names[k]) for k in TREE_IDS if k in names}


def _pattern(path: str) -> re.Pattern[str]:
    parts = PLACEHOLDER.split(path)
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = (
        f"(?P<{name}>{'.' if name in WITH_SLASHES else '[^/]'}+)" for name in parts[1::2]
    )
    return re.compile("".join(parts), re.DOTALL)
