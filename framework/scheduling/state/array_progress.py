"""How far an array has come. It follows from the array's results and its active runs."""

from collections import deque
from collections.abc import Iterable
from typing import Self

from attrs import Factory, define

from framework.model.array import Array, ArrayResult, read_indexes
from framework.model.work import Run


@define
class ArrayProgress:
    size: int
    due: deque[int] = Factory(deque)  # the indexes that have yet to get a run
    active: dict[int, str] = Factory(dict)  # the keys of its runs, by index
    unlaunched: set[int] = Factory(set)  # active, and with no task so far
    successes: int = 0
    failed: set[int] = Factory(set)  # and not to be tried again

    @classmethod
    def of(cls, array: Array, results: Iterable[ArrayResult], runs: Iterable[Run]) -> Self:
        """`runs` are those of its job."""
        indexes, ended = read_indexes(array.indexes), {each.index: each for each in results}
        progress = cls(len(indexes))
        for run in runs:
            if run.array_id == array.id and run.index is not None:
                progress.active[run.index] = run.key
                progress.unlaunched.update(() if run.tasks else (run.index,))
        for index in (each for each in indexes if each not in progress.active):
            result = ended.get(index)
            if result and result.run.error is None:
                progress.successes += 1
            elif result and (array.is_stopped or result.retries == array.retries):
                progress.failed.add(index)
            elif not array.is_stopped:
                progress.due.append(index)
        return progress

    @property
    def cancelled(self) -> int:
        """Those that were never started."""
        return self.size - len(self.due) - len(self.active) - self.successes - len(self.failed)
