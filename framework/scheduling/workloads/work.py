"""The record of work that ends, a job's run or finite video work: its progress and its result."""

from itertools import chain

from attrs import evolve

from executor.protocol.video_work import Progress
from framework.model.work import Work
from framework.scheduling.actions import WorkEnded
from framework.scheduling.events import NotFoundError
from framework.scheduling.state import State
from framework.scheduling.state.leases import combined
from framework.scheduling.state.view import View


def end(state: State, work: Work, error: str | None) -> None:
    work = evolve(work, progress=progress_of(state, work.owner), error=error, ended_at=state.now)
    state.work[work.owner] = work
    state.leases.pop(work.owner, None)
    state.notices.append(WorkEnded(work))
    state.reconcile_soon(work.owner)


def stop(state: State, owner: str, cause: str) -> None:
    if owner not in state.work:
        raise NotFoundError(f"No finite work belongs to '{owner}'")
    if state.work[owner].ended_at is None:
        end(state, state.work[owner], cause)


def forget(state: State, owner: str) -> None:
    state.work.pop(owner, None)
    state.leases.pop(owner, None)


def progress_of(state: View, owner: str) -> Progress:
    work, leases = state.work.get(owner), state.leases.get(owner)
    ended = [work.progress] if work and work.progress else []
    if leases is None or (work and work.ended_at is not None):
        return combined(ended)
    return combined([*ended, *leases.progress.values()])


def warnings_of(state: View, owner: str) -> list[str]:
    work, leases = state.work.get(owner), state.leases.get(owner)
    live = leases.warnings.values() if leases else ()
    warnings = list(dict.fromkeys(chain(work.warnings if work else (), *live)))
    if (progress := progress_of(state, owner)).other_frames is None:
        return warnings
    # A recording that once failed may have been repaired since.
    outdated = set(chain(*leases.failure_lines.values())) if leases else ()
    return [*progress.failures, *(each for each in warnings if each not in outdated)]
