"""Teams, which share a cluster's GPUs."""

from attrs import frozen

from framework.model import ids

DEFAULT_TEAM = "default"


@frozen
class TeamQuota:
    """Of GPUs. None sets no bound."""

    guarantee: int | None = None
    limit: int | None = None
    weight: float = 1.0
    max_priority: int | None = None


NO_QUOTA = TeamQuota()


def team_of(id: str) -> str:
    """The team of an app's id, a job's id or a run's key: its top-level group, or its first name.

    All ids with no group, such as `/web` and `backup`, are of one team. Were each its own, more
    ids would mean a larger share. Give it `Release.owner`: a run's `App.id` is not its job's id.
    """
    if id.startswith(ids.ROOT):
        return ids.top_group(id) or DEFAULT_TEAM
    name, dot, _ = id.partition("/")[0].partition(".")
    return name if dot else DEFAULT_TEAM
