"""The parts that apps, groups and jobs spell alike."""

import json
from collections.abc import Hashable, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from executor.protocol.schema.faults import Place
from executor.protocol.schema.shapes import (
    INT32_MAX,
    Converted,
    Either,
    Flag,
    Json,
    Key,
    Many,
    Number,
    Record,
    Shape,
    Table,
    Text,
    wrapped,
)
from framework.definitions.limits import LARGEST_APP
from framework.model import ids
from framework.model.app import App, Fetch

DOTTED_NAME = r"[a-z0-9]+((-+|\.)[a-z0-9]+)*"
LONGEST_ID = 180  # Mesos takes 255 for a task or executor id, which holds this and a UUID
PATH_ID = Text(
    shortest=1,
    longest=LONGEST_ID,
    pattern=rf"/*(({DOTTED_NAME}|\.\.?)(/+|$))*",
    meaning="names of a-z, 0-9 and inner hyphens or dots, joined by /",
)
JOB_ID = Text(
    shortest=1,
    longest=160,  # a task's id holds this, the run's id and a UUID
    pattern=DOTTED_NAME,
    meaning="names of a-z, 0-9 and inner hyphens, joined by dots",
)
WORD = Text(shortest=1)
URI = Text(shortest=1, longest=1024)
USER = Converted(Text(), lambda user, _: user or None)
LABELS = Table(Text())
SECRETS = Table(wrapped("source", WORD), name=WORD)
GPUS = Number(0, INT32_MAX, whole=True, remark=" (Mesos would answer TASK_ERROR)")
ENV = Table(
    Either(Text(), Record({"secret": Key(WORD, required=True)})),
    name=Text(shortest=1, pattern="[^=]*", meaning="a name without ="),
)
FETCH = Many(
    Record(
        {
            "uri": Key(URI, "uri", required=True),
            "extract": Key(Flag(), "extract", "Unpack it, if it is an archive."),
            "executable": Key(Flag(), "executable"),
            "cache": Key(Flag(), "cache", "Keep it in the agent's cache."),
            "destPath": Key(URI, "dest_path", "Its name in the sandbox."),
        },
        Fetch,
    )
)
_ARCHIVES = (".tar", ".tar.bz2", ".tar.xz", ".gz", ".tgz", ".tbz2", ".txz", ".zip")


def check_size(document: Json, place: Place) -> None:
    """Of an app, or of a job's run. A list of recordings may well be longer."""
    rest = {key: value for key, value in document.items() if key not in ("video", "tasks")}
    if len(json.dumps(rest, separators=(",", ":"))) > LARGEST_APP:
        place.refuse(f"is over {LARGEST_APP >> 20} MiB: put large data in a file, and fetch it")


def is_archive(uri: str) -> bool:
    return uri.partition("#")[0].partition("?")[0].endswith(_ARCHIVES)


def distinct(shape: Shape) -> Shape:
    """A list in which a repeat says nothing new."""
    return Converted(shape, lambda items, _: tuple(dict.fromkeys(items)))


def repeats(values: Iterable[Hashable]) -> Iterator[int]:
    """The positions of values that came before. None and 0 stand for no value."""
    seen = set()
    for index, value in enumerate(values):
        if value and value in seen:
            yield index
        seen.add(value)


def resolved(dependencies: Iterable[str], group: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(ids.resolve(id, group) for id in dependencies))


def cycle_in(needs: Mapping[str, Iterable[str]]) -> str | None:
    """One circle of dependencies, in words."""
    try:
        TopologicalSorter({id: sorted(others) for id, others in needs.items()}).prepare()
    except CycleError as error:
        return " needs ".join(reversed(error.args[1]))
    return None


def split_env(env: Json) -> Json:
    return {
        "env": {name: value for name, value in env.items() if isinstance(value, str)},
        "secret_env": {name: v["secret"] for name, v in env.items() if isinstance(v, dict)},
    }


def joined_env(app: App) -> Json:
    return {**app.env, **{name: {"secret": secret} for name, secret in app.secret_env.items()}}
