"""Versions of apps, and the changes between them.

A version is the millisecond in which it was made, and no two changes share one.
"""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from attrs import frozen

from framework.model.app import App

EPOCH = datetime.fromtimestamp(0, UTC)


def timestamp(milliseconds: float) -> str:
    """A version, or any other instant, as Marathon writes it."""
    instant = EPOCH + timedelta(milliseconds=milliseconds)
    return instant.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@frozen
class Release:
    """One version of an app, or what one run of a job launches."""

    owner: str
    app: App
    version: int
    configured: int  # the version that last changed anything but `instances`
    served: bool | None = None  # True once all its tasks have lasted; False if it was given up
    erased: bool = False  # of an earlier app with this id, and kept only until its tasks end
    steady: bool | None = None  # True once a task has stayed up long; False if one failed before
    submitter: str | None = None  # who last changed the definition, or started the run


@frozen
class Folder:
    """A group without its members, which are the ids below its own."""

    id: str
    dependencies: tuple[str, ...] = ()
    enforce_role: bool = False


class Verb(StrEnum):
    START = "StartApplication"
    SCALE = "ScaleApplication"
    RESTART = "RestartApplication"
    STOP = "StopApplication"


@frozen
class Deployment:
    id: str
    version: int
    steps: tuple[Mapping[str, Verb], ...]  # by app id; one step's apps change together
    apps_before: Mapping[str, int | None]  # the version that each had, if it existed
    folders_before: Mapping[str, Folder | None]
    step: int = 0

    def has_reached(self, app_id: str) -> bool:
        return any(app_id in step for step in self.steps[: self.step + 1])
