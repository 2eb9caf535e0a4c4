"""Marathon's and Metronome's JSON, to the model and back.

A reader takes parsed JSON and gives a `Read`: the value, with any warnings. If the definition is
refused, it raises `Invalid` with every fault, each at its path. It works in three steps:

1. Shapes (executor/protocol/schema) check each key's type, range and spelling. They also write it.
2. The keys that could be read are put together, with old spellings translated and defaults set.
3. Rules (rules.py) check the result. A rule is skipped when a key that it needs could not be read.
"""

from executor.protocol.schema.faults import Fault, Invalid, Read
from framework.definitions.context import Context
from framework.definitions.files import (
    Definition,
    json_schema,
    load,
    read_definition,
    write_definition,
)
from framework.definitions.marathon.apps import read_app, write_app
from framework.definitions.marathon.groups import (
    RollBack,
    ScaleBy,
    read_group,
    update_group,
    write_group,
)
from framework.definitions.marathon.updates import replacing, rollback_version, update_app
from framework.definitions.metronome.jobs import check_job, read_job, write_job
from framework.definitions.metronome.schedules import read_schedule, write_schedule
from framework.definitions.refusals import (
    NotJson,
    VersionWithChanges,
    marathon_reply,
    metronome_reply,
    report,
)
from framework.definitions.syntax import parse

__all__ = [
    "Context",
    "Definition",
    "Fault",
    "Invalid",
    "NotJson",
    "Read",
    "RollBack",
    "ScaleBy",
    "VersionWithChanges",
    "check_job",
    "json_schema",
    "load",
    "marathon_reply",
    "metronome_reply",
    "parse",
    "read_app",
    "read_definition",
    "read_group",
    "read_job",
    "read_schedule",
    "replacing",
    "report",
    "rollback_version",
    "update_app",
    "update_group",
    "write_app",
    "write_definition",
    "write_group",
    "write_job",
    "write_schedule",
]
