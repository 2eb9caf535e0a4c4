"""A team's quota, from JSON and back."""

from typing import Any

from attrs import evolve

from executor.protocol.schema.faults import Invalid, Place, Read
from executor.protocol.schema.shapes import BAD, INT32_MAX, Json, Key, Number, Record, Text, integer
from framework.definitions.common import DOTTED_NAME, LONGEST_ID
from framework.model.teams import NO_QUOTA, TeamQuota

TEAM = Text(
    longest=LONGEST_ID,
    pattern=DOTTED_NAME,
    meaning="a team's name, of a-z, 0-9 and inner hyphens or dots",
)
QUOTA = Record(
    {
        "gpus": Key(integer(), "guarantee", "The team's guarantee."),
        "limit": Key(integer(), "limit", "The most GPUs that its apps and jobs hold together."),
        "weight": Key(Number(0.001, 1000), "weight", "Its share is in proportion to this."),
        "maxPriority": Key(integer(-INT32_MAX), "max_priority", "A higher one counts as this."),
    },
    TeamQuota,
    closed=True,
    ignored=("team", "hasQuota", "heldGpus", "borrowedGpus", "waitingGpus", "waitingTasks"),
    hints={"guarantee": "gpus"},
)


def read_quota(team: str, document: Any, before: TeamQuota = NO_QUOTA) -> Read[TeamQuota]:
    """A key that is left out stays as it was, and null sets it back to its default."""
    place = Place()
    TEAM.read(team, place / "team")
    if (given := QUOTA.read(document, place)) is BAD:
        raise Invalid(place.faults)
    named = (key.attribute for name, key in QUOTA.keys.items() if name in document)
    quota = evolve(before, **{each: getattr(given, each) for each in named if each})
    if quota.limit is not None and quota.limit < (quota.guarantee or 0):
        place.refuse(f"the guarantee of {quota.guarantee} is above the limit of {quota.limit}")
    return place.outcome(quota)


def write_quota(quota: TeamQuota) -> Json:
    """With null for what is not set."""
    return QUOTA.values(quota)
