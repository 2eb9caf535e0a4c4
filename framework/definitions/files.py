"""Files that may hold an app, a group or a job."""

from pathlib import Path
from typing import Any

from executor.protocol.schema.faults import Fault, Invalid, Read
from executor.protocol.schema.shapes import Json
from framework.definitions.context import Context
from framework.definitions.limits import LARGEST_FILE
from framework.definitions.marathon.apps import APP, read_app, write_app
from framework.definitions.marathon.groups import GROUP, read_group, write_group
from framework.definitions.metronome.jobs import JOB, read_job, write_job
from framework.definitions.syntax import parse
from framework.model.app import App
from framework.model.group import Group
from framework.model.job import Job

Definition = App | Group | Job

_JOB_KEYS = ("run", "schedules")
_GROUP_KEYS = ("apps", "groups", "pods", "enforceRole", "scaleBy")


def load(path: str | Path, context: Context) -> Read[Definition]:
    """Raises Invalid, also for a file that cannot be read."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise Invalid([Fault((), f"cannot be read: {error.strerror}")]) from None
    if len(data) > LARGEST_FILE:
        raise Invalid([Fault((), f"is over {LARGEST_FILE >> 20} MiB, too large for a definition")])
    return read_definition(parse(data), context)


def read_definition(document: Any, context: Context) -> Read[Definition]:
    if isinstance(document, list):
        raise Invalid([Fault((), 'is a list: put apps in a group, {"id": "/", "apps": [...]}')])
    keys = document.keys() if isinstance(document, dict) else set()
    if keys == {"app"}:
        raise Invalid([Fault(("app",), "this is a reply of the API: keep only what is inside it")])
    if keys == {"apps"}:
        raise Invalid([Fault(("id",), 'is required: add "id": "/" to make a group of these apps')])
    if not keys.isdisjoint(_JOB_KEYS):
        return read_job(document, context)
    if not keys.isdisjoint(_GROUP_KEYS):
        return read_group(document, context)
    return read_app(document, context)


def write_definition(definition: Definition) -> Json:
    """The normal form: today's spellings and the defaults. It reads back as the same value."""
    match definition:
        case App():
            return write_app(definition, video=True)
        case Group():
            return write_group(definition, video=True)
        case Job():
            return write_job(definition, schedules=True)


def json_schema() -> Json:
    """For editors. It covers types, ranges and spellings, but not rules that span several keys."""

    def if_any(keys: tuple[str, ...], kind: str, otherwise: Json) -> Json:
        condition = {"anyOf": [{"required": [key]} for key in keys]}
        return {"if": condition, "then": {"$ref": f"#/$defs/{kind}"}, "else": otherwise}

    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "An app, a group of apps or a job",
        "type": "object",
        **if_any(_JOB_KEYS, "job", if_any(_GROUP_KEYS, "group", {"$ref": "#/$defs/app"})),
        "$defs": {"app": APP.schema(), "group": GROUP.schema(), "job": JOB.schema()},
    }
