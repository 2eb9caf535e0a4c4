"""Many runs of one job, which differ only in their index."""

import re
from collections.abc import Iterable, Mapping

from attrs import frozen

from framework.model.job import Job
from framework.model.work import Run, run_key

INDEX_VARIABLE = "ARRAY_INDEX"
LARGEST = 10_000  # runs
HIGHEST_INDEX = 9_999_999  # a task's id holds it
_PART = re.compile(r"([0-9]{1,20})(?:\s*-\s*([0-9]{1,20})(?:\s*:\s*([0-9]{1,20}))?)?")
_RUN_KEY = re.compile(r"(.+-[0-9]+)-r[0-9]+")


@frozen
class Array:
    id: str
    job: Job  # as its runs are started, so with `env` in it
    indexes: str  # such as 0-49
    max_parallel: int | None
    env: Mapping[str, str]
    version: int
    created_at: float
    origins: Mapping[str, int]  # as a run's
    submitter: str | None = None
    retries: int = 0
    is_stopped: bool = False
    ended_at: float | None = None

    @property
    def key(self) -> str:
        return run_key(self.job.id, self.id)

    def run_id(self, index: int) -> str:
        return f"{self.id}-{index}" + (f"-r{self.retries}" if self.retries else "")


@frozen
class ArrayResult:
    """The latest run of one index that has ended."""

    array_key: str
    index: int
    retries: int  # of the array, at the time
    run: Run


def result_key(run_key: str) -> str:
    """The key of the index's first run, whichever of its runs is given."""
    return found[1] if (found := _RUN_KEY.fullmatch(run_key)) else run_key


def read_indexes(text: str) -> list[int]:
    """Sorted, from `0-49`, `1,5,7` or `0-100:10`. Raises a ValueError that says what is wrong."""
    indexes: set[int] = set()
    named = 0
    for part in text.split(","):
        if not (found := _PART.fullmatch(part.strip())):
            raise ValueError("must be numbers and ranges, such as 0-49, 1,5,7 or 0-100:10")
        first, last, step = int(found[1]), int(found[2] or found[1]), int(found[3] or 1)
        if last < first or not step:
            raise ValueError(f"{found[0]} is an empty range")
        if last > HIGHEST_INDEX:
            raise ValueError(f"may go up to {HIGHEST_INDEX:,}, and not to {last:,}")
        if (named := named + len(span := range(first, last + 1, step))) > LARGEST:
            raise ValueError(f"may name at most {LARGEST:,} runs")
        indexes.update(span)
    return sorted(indexes)


def write_indexes(indexes: Iterable[int]) -> str:
    spans: list[list[int]] = []
    for index in sorted(indexes):
        if spans and spans[-1][1] == index - 1:
            spans[-1][1] = index
        else:
            spans.append([index, index])
    return ",".join(f"{first}-{last}" if first < last else str(first) for first, last in spans)
