"""Which video worker has which unit of work.

None of this is stored. Leases only save effort, and the workers' reports bring back what matters.
"""

from collections.abc import Iterable, Sequence

from attrs import Factory, define, evolve

from executor.protocol.video_work import Progress


@define
class WorkerLeases:
    """The live workers of one owner, by task id."""

    holders: dict[str, str] = Factory(dict)  # unit: task id
    markers: dict[str, str] = Factory(dict)
    progress: dict[str, Progress] = Factory(dict)
    warnings: dict[str, tuple[str, ...]] = Factory(dict)  # the first and the latest few
    failure_lines: dict[str, tuple[str, ...]] = Factory(dict)  # among those
    warned: dict[str, int] = Factory(dict)  # how often in all
    silences: dict[str, int] = Factory(dict)  # checks in a row that found no word from it

    def first_marker(self, task_id: str, marker: str) -> str:
        self.markers[task_id] = marker
        return next(iter(self.markers.values()))

    def lease(self, task_id: str, units: Iterable[str]) -> str | None:
        return next((u for u in units if self.holders.setdefault(u, task_id) == task_id), None)

    def report(self, task_id: str, progress: Progress, units: Iterable[str]) -> None:
        self.progress[task_id] = progress
        for unit in units:
            self.holders.setdefault(unit, task_id)

    def new_warnings(self, task_id: str, some: tuple[str, ...], count: int) -> list[str]:
        """Every report repeats some, as any may be lost. A burst does not fit in one."""
        new = [text for text in some if text not in self.warnings.get(task_id, ())]
        unseen = count - self.warned.get(task_id, 0) - len(new)
        self.warnings[task_id], self.warned[task_id] = some, count
        return [*new, f"and {unseen} more, in its stderr"] if unseen > 0 else new

    def leave(self, task_id: str) -> None:
        self.holders = {unit: holder for unit, holder in self.holders.items() if holder != task_id}
        of_warnings = (self.warnings, self.failure_lines, self.warned)
        for table in (self.markers, self.progress, self.silences, *of_warnings):
            table.pop(task_id, None)


def combined(workers: Sequence[Progress]) -> Progress:
    """Several workers' progress, as if one had made it all."""
    added = _added(workers)
    # Workers that watch all count the whole output, and the newest knows best.
    for each in reversed(workers):
        if each.other_frames is not None:
            frames = each.other_frames + each.frames
            return evolve(added, frames=frames, other_frames=0, failures=each.failures)
    return added


def _added(workers: Sequence[Progress]) -> Progress:
    begun = [each for each in workers if each.recordings]
    if not begun:
        return Progress()
    total = max(each.total for each in begun)
    before = min(each.done_before for each in begun)
    # What a worker that died had committed shows only in the head start of those after it.
    furthest = max(each.done_before + each.done_here for each in begun)
    done = min(max(before + sum(each.done_here for each in begun), furthest), total)
    return Progress(
        recordings=max(each.recordings for each in begun),
        total=total,
        done_before=before,
        done_here=done - before,
        frames=sum(each.frames for each in begun),
        decoders=tuple(sorted({decoder for each in begun for decoder in each.decoders})),
        recording=begun[-1].recording,
    )
