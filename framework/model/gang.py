"""A job's run of several tasks, its members, which start, fail and are evicted together."""

from attrs import evolve

from framework.model.app import App
from framework.model.app_parts.network import Port
from framework.model.labels import GANG_SIZE


def size_of(run: App) -> int:
    """1 where the label is missing, or cannot be used."""
    return 1 if run.video else GANG_SIZE.of(run.labels) or 1


def is_gang(run: App) -> bool:
    """A gang of one gets its variables too, so that one command does for every size."""
    return GANG_SIZE.of(run.labels) is not None and not run.video


def as_launched(run: App) -> App:
    """Each member has a port, on which the others can reach it."""
    return evolve(run, instances=size_of(run), ports=(Port(),)) if is_gang(run) else run
