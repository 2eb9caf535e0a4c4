"""What has happened since the scheduler started. No decision reads it, and it is not stored."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable

from attrs import Factory, define, frozen

from executor.protocol.video_work import Progress
from framework.model.task import Task, TaskState
from framework.scheduling.refusals import Reason, RefusedOffer

WAIT_LIMITS = (1, 5, 15, 60, 300, 900, 3600, 14400)  # seconds
SMOOTHING = 3.0  # seconds over which a worker's pace is averaged
SILENCE = 10.0  # seconds without a report, after which it is not known


@frozen
class Pace:
    at: float
    frames: int
    per_second: float | None = None  # None until a second report


@define
class Waits:
    counts: Counter[int] = Factory(Counter)  # by the index of the first limit that is not passed
    seconds: float = 0.0


@define
class Metrics:
    began: float | None = None  # when the first task was launched
    frames: Counter[str] = Factory(Counter)  # by decoder
    paces: dict[str, Pace] = Factory(dict)  # by the task id of a live worker
    waits: dict[bool, Waits] = Factory(lambda: {True: Waits(), False: Waits()})  # by needing GPUs
    ended: Counter[TaskState] = Factory(Counter)
    refused: Counter[Reason] = Factory(Counter)  # offers, each under its first reason

    def note_refusals(self, offers: Iterable[RefusedOffer]) -> None:
        self.refused.update(each.refusals[0].reason for each in offers)

    def note_launch(self, task: Task, waiting_since: float) -> None:
        waits, seconds = self.waits[task.resources.gpus > 0], max(task.staged_at - waiting_since, 0)
        waits.counts[bisect_left(WAIT_LIMITS, seconds)] += 1
        waits.seconds += seconds
        if self.began is None:
            self.began = task.staged_at

    def note_progress(self, task: Task, progress: Progress, now: float) -> None:
        last = self.paces.get(task.id)
        if last is None:  # what it made under an earlier scheduler was counted there
            is_inherited = self.began is None or task.staged_at < self.began
            before, self.paces[task.id] = progress.frames * is_inherited, Pace(now, progress.frames)
        else:
            before, self.paces[task.id] = last.frames, _next(last, progress.frames, now)
        if progress.frames > before:
            self.frames["+".join(sorted(progress.decoders)) or "unknown"] += (
                progress.frames - before
            )

    def note_end(self, task: Task, progress: Progress | None, now: float) -> None:
        if progress:
            self.note_progress(task, progress, now)
        self.paces.pop(task.id, None)
        self.ended[task.state] += 1

    def frames_per_second(self, task_id: str, now: float) -> float | None:
        pace = self.paces.get(task_id)
        return pace.per_second if pace and now - pace.at < SILENCE else None


def _next(last: Pace, frames: int, now: float) -> Pace:
    """A moving average that stays right when reports are lost, or arrive together."""
    frames, seconds = max(frames, last.frames), max(now - last.at, 0)
    if last.per_second is None:
        return Pace(now, frames, (frames - last.frames) / seconds if seconds else None)
    rate = (last.per_second * SMOOTHING + frames - last.frames) / (SMOOTHING + seconds)
    return Pace(now, frames, rate)
