"""What may be asked for with a run, an array or a single command."""

import shlex
from typing import Any

from executor.protocol.schema.faults import Invalid, Place, Read
from executor.protocol.schema.shapes import (
    BAD,
    Converted,
    Json,
    Key,
    Many,
    Number,
    Record,
    Table,
    Text,
    accepted_by,
    integer,
)
from framework.definitions import common
from framework.model.array import read_indexes

_INDEXES = Converted(accepted_by(read_indexes, Text()), lambda text, _: "".join(text.split()))
_ENV = Key(Table(Text(), name=common.ENV.name), about="They win over the job's own.")
_MAX_PARALLEL = Key(integer(1), about="The most runs that are active at once.")
RUN = Record({"env": _ENV}, closed=True)
RETRY = Record({"env": _ENV, "maxParallel": _MAX_PARALLEL}, closed=True)
ARRAY = Record(
    {
        "indexes": Key(_INDEXES, about="Such as 0-49,60.", required=True),
        **RETRY.keys,
    },
    closed=True,
)
_TEAM = Text(longest=140, pattern="[a-z0-9]+(-+[a-z0-9]+)*", meaning="a-z, 0-9 and inner hyphens")
EXEC = Record(
    {
        "args": Key(Many(Text(), least=1), about="The program, and its arguments.", required=True),
        "cpus": Key(Number(0.01)),
        "mem": Key(Number(32), about="MiB."),
        "gpus": Key(common.GPUS),
        "team": Key(_TEAM, about="The default is the caller's."),
        "directory": Key(Text(pattern="/[^\0]*", meaning="an absolute path")),
        "env": _ENV,
        "labels": Key(common.LABELS),
    },
    closed=True,
)
USUAL_CPUS, USUAL_MEM = 1, 1024


def read_options(record: Record, document: Any) -> Read[Json]:
    """The keys that are given. Raises Invalid."""
    place = Place()
    if (found := record.read(document, place)) is BAD:
        raise Invalid(place.faults)
    common.check_size(document, place)
    return place.outcome(found)


def job_for_exec(id: str, options: Json) -> Json:
    """A shell starts the program, for its search of PATH and its statuses 126 and 127.

    The arguments come first, as listings show only the start of a command.
    """
    steps = [f"set -- {shlex.join(options['args'])}"]
    if directory := options.get("directory"):
        warning = f"warning: this node cannot enter {directory}, so the command runs in its sandbox"
        enter = f"cd {shlex.quote(directory)} 2>/dev/null"
        steps.append(f"{enter} || printf '%s\\n' {shlex.quote(warning)} >&2")
    run = {
        "cmd": "; ".join([*steps, 'exec "$@"']),
        "cpus": options.get("cpus", USUAL_CPUS),
        "mem": options.get("mem", USUAL_MEM),
        "gpus": options.get("gpus", 0),
        "disk": 0,
        "env": {"PYTHONUNBUFFERED": "1", **options.get("env", {})},
    }
    return {"id": id, "labels": options.get("labels", {}), "run": run}
