"""A job's run of several tasks, its members, which start, fail and are evicted together."""

from attrs import evolve

from framework.model.app import App, whole_number
from framework.model.app_parts.network import Port

SIZE_LABEL = "GANG_SIZE"
LARGEST = 256


def size_of(run: App) -> int:
    """1 where the label is missing, or cannot be used."""
    size = whole_number(run.labels.get(SIZE_LABEL, "")) or 1
    return size if 1 <= size <= LARGEST and not run.video else 1


def is_gang(run: App) -> bool:
    """A gang of one gets its variables too, so that one command does for every size."""
    return whole_number(run.labels.get(SIZE_LABEL, "")) == size_of(run) and not run.video


def as_launched(run: App) -> App:
    """Each member has a port, on which the others can reach it."""
    return evolve(run, instances=size_of(run), ports=(Port(),)) if is_gang(run) else run
