"""Metronome's schedule JSON to a Schedule and back."""

from functools import cache
from typing import Any
from zoneinfo import available_timezones

from executor.protocol.schema.faults import Place, Read, shown
from executor.protocol.schema.shapes import (
    Choice,
    Converted,
    Flag,
    Json,
    Key,
    Record,
    Text,
    integer,
)
from executor.protocol.text import printable
from framework.definitions.common import JOB_ID
from framework.model import cron
from framework.model.job import Concurrency, Schedule

_time_zones = cache(available_timezones)


def _cron(expression: str, place: Place) -> str:
    try:
        cron.check(expression)
    except cron.CronError as error:
        wire = f"Can not read cron expression {shown(expression)}"
        place.refuse_as_marathon(wire, printable(str(error)))
    return expression


def _time_zone(name: str, place: Place) -> str:
    if name not in _time_zones():
        wire = f"No time zone found with this id: {shown(name)}"
        place.refuse_as_marathon(wire, "use an IANA name, such as Europe/Berlin")
    return name


SCHEDULE = Record(
    {
        "id": Key(JOB_ID, "id", "A name for the schedule.", required=True),
        "cron": Key(
            Converted(Text(longest=400), _cron),
            "cron",
            "`minute hour day month weekday`, with an optional year.",
            required=True,
        ),
        "timezone": Key(
            Converted(Text(), _time_zone), "timezone", "An IANA name, such as `Europe/Berlin`."
        ),
        "startingDeadlineSeconds": Key(
            integer(1),
            "starting_deadline",
            "A scheduled run fails if it waits longer than this for a node. A start that was "
            "missed in an outage is made up if it is no older.",
        ),
        "concurrencyPolicy": Key(
            Choice(Concurrency),
            "concurrency",
            "`FORBID` skips a scheduled start while a run is active.",
        ),
        "enabled": Key(Flag(), "enabled", "Whether it starts runs."),
    },
    Schedule,
    ignored=("nextRunAt",),
)


def read_schedule(document: Any) -> Read[Schedule]:
    place = Place()
    return place.outcome(SCHEDULE.read(document, place))


def write_schedule(schedule: Schedule) -> Json:
    return SCHEDULE.write(schedule)
