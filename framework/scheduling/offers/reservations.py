"""Resources kept for apps with persistent volumes.

A reservation outlives its tasks and a scale-down. Only removing the app, or a wipe, releases it,
and only what was released in so many words is ever destroyed.
"""

from collections.abc import Iterable

from attrs import evolve

from framework.model.deployment import Release
from framework.model.offer import Offer, ResourceSlice
from framework.model.task import Reservation, Task, TaskState
from framework.scheduling.state import State
from framework.scheduling.state.view import View

PRESUMED_GONE_AFTER = 600.0  # seconds in which an unconfirmed one has been in no offer
FROM_THE_AGENT = (TaskState.STARTING, TaskState.RUNNING, TaskState.FINISHED, TaskState.FAILED)


def kept(state: View, owner: str) -> list[Reservation]:
    return [each for each in state.reservations.of(owner) if each.released_at is None]


def idle(reservations: Iterable[Reservation], tasks: Iterable[Task]) -> list[Reservation]:
    busy = {task.reservation for task in tasks}
    return [each for each in reservations if each.id not in busy]


def launchable(state: View, release: Release) -> int:
    """An instance cannot start again until its last task has let go of its volumes."""
    its_own = kept(state, release.owner)
    new = max(release.app.instances - len(its_own), 0)
    return new + len(idle(its_own, state.tasks.of(release.owner)))


def made_for(task: Task) -> Reservation:
    """The one that an instance's first launch makes."""
    assert task.reservation
    return Reservation(task.reservation, task.owner, task.node, task.role)


def follow(state: State, task: Task) -> None:
    """Learn from a task's new state whether the reservation made with it exists."""
    reservation = state.reservations.get(task.reservation or "")
    if reservation is None or reservation.confirmed:
        return
    if task.state in FROM_THE_AGENT:
        state.reservations[reservation.id] = evolve(reservation, confirmed=True)
    elif task.state.ended:
        release(state, reservation.id)  # nothing ran, so it holds no data


def release(state: State, id: str) -> None:
    state.reservations[id] = evolve(state.reservations[id], released_at=state.now)
    state.offers.look_again()


def release_all(state: State, owner: str) -> None:
    for reservation in kept(state, owner):
        release(state, reservation.id)


def to_undo(state: State, offer: Offer) -> tuple[ResourceSlice, ...]:
    """The offer's released slices. Their record stays a while, in case the undoing is lost."""
    slices = []
    for part in offer.slices:
        reservation = state.reservations.get(part.reservation or "")
        if reservation and reservation.released_at is not None:
            undone = evolve(reservation, confirmed=False, released_at=state.now)
            state.reservations[reservation.id] = undone
            slices.append(part)
    return tuple(slices)


def roles_with_leftovers(state: State) -> set[str]:
    roles = set()
    for each in list(state.reservations.values()):
        if each.released_at is None:
            continue
        if each.confirmed or state.now < each.released_at + PRESUMED_GONE_AFTER:
            roles.add(each.role)
        else:
            del state.reservations[each.id]
    return roles
