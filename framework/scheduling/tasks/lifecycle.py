"""A task from its launch to its end: updates, kills and deadlines."""

from attrs import evolve

from framework.model.node import Node
from framework.model.resources import Resources
from framework.model.task import PROGRESSION, Health, Move, Reservation, Task, TaskState
from framework.scheduling.actions import Kill, TaskChanged
from framework.scheduling.events import PauseDue, Status, TaskDue
from framework.scheduling.nodes import gpu_binding, node_capacity
from framework.scheduling.offers import reservations
from framework.scheduling.state import State, backoffs
from framework.scheduling.state.queue import PendingTasks

LAUNCH_TIMEOUT = 600.0  # seconds to reach RUNNING; a CUDA image takes minutes to pull
KILL_AGAIN_AFTER = 30.0


def stage(
    state: State,
    pending: PendingTasks,
    node: Node,
    resources: Resources,
    ports: tuple[int | None, ...],
    reservation: Reservation | None,
) -> Task:
    release = pending.release
    name = release.owner.removeprefix("/").replace("/", "_")
    task = Task(
        id=f"{name}.instance-{state.new_uuid()}._app.1",
        owner=release.owner,
        version=release.version,
        configured=release.configured,
        node=node,
        role=pending.requirements.role,
        resources=resources,
        staged_at=state.now,
        ports=ports,
        reservation=reservation.id if reservation else None,
        health=(Health(),) * len(release.app.health_checks),
        ready=not release.app.readiness_checks,
        devices=gpu_binding.settled(state, release.app, node.id) if resources.gpus else None,
    )
    state.tasks[task.id] = task
    node_capacity.note_launch(state, task)
    if pending.requirements.preemptible:
        note_borrower(state, task)
    state.start_by[task.id] = state.now + LAUNCH_TIMEOUT
    state.timers.set(TaskDue(task.id), state.start_by[task.id])
    state.notices.append(TaskChanged(task))
    return task


def note_borrower(state: State, task: Task) -> None:
    if not task.reservation:  # evicting it would free nothing
        state.lent.setdefault(task.node.id, set()).add(task.id)


def advance(state: State, task: Task, status: Status) -> Task:
    """Apply an update that does not end the task. Updates may come late, or twice."""
    before, details = task, (status.addresses or task.addresses, status.check or task.check)
    if status.state is task.state and details == (task.addresses, task.check):
        return task  # as reconciliation says of nearly all
    if status.state is TaskState.UNREACHABLE:
        since = state.now if task.unreachable_since is None else task.unreachable_since
        task = evolve(task, state=status.state, unreachable_since=since)
    elif task.state is TaskState.UNREACHABLE:
        task = evolve(task, state=status.state, unreachable_since=None, written_off=False)
    else:
        task = evolve(task, state=max(task.state, status.state, key=PROGRESSION.index))
    if task.state is TaskState.RUNNING and task.started_at is None:
        task = evolve(task, started_at=state.now)
    task = evolve(task, addresses=details[0], check=details[1])
    state.tasks[task.id] = task
    if task.state is not before.state:
        if task.state is not TaskState.STARTING:
            state.start_by.pop(task.id, None)
        reservations.follow(state, task)
        state.notices.append(TaskChanged(task, status.message))
        state.timers.set(TaskDue(task.id), state.now)
        state.reconcile_soon(task.owner)
    return task


def forget(state: State, task: Task, last_state: TaskState, message: str) -> Task:
    """Returns the task as it ended."""
    del state.tasks[task.id]
    state.timers.cancel(TaskDue(task.id))
    state.unconfirmed.discard(task.id)
    state.start_by.pop(task.id, None)
    state.readiness.pop(task.id, None)
    state.usage.pop(task.id, None)
    if crew := state.leases.get(task.owner):
        crew.leave(task.id)
    task = evolve(task, state=last_state)
    node_capacity.note_end(state, task)
    if task.resources.gpus:
        state.vacated.add(task.node.id)
    if task.id in state.lent.get(task.node.id, ()):
        _end_loan(state, task)
    reservations.follow(state, task)
    state.notices.append(TaskChanged(task, message))
    state.market.look_again = True  # a node that a constraint ruled out may do now
    state.reconcile_soon(task.owner)
    return task


def _end_loan(state: State, task: Task) -> None:
    state.lent[task.node.id].remove(task.id)
    if not state.lent[task.node.id]:
        del state.lent[task.node.id]
    pause = state.pauses.get(task.owner, {}).get(task.node.id)
    if task.moving is Move.EVICTED and not (pause and state.now < pause.until):
        pause = backoffs.after_failure(pause, backoffs.AFTER_EVICTION, task.configured, state.now)
        state.pauses.setdefault(task.owner, {})[task.node.id] = pause
        state.timers.set(PauseDue(task.owner, task.node.id), pause.until)


def end_pause(state: State, due: PauseDue) -> None:
    """Its length is remembered a while longer, so that the next one can be longer."""
    pauses = state.pauses[due.owner]
    forget_at = pauses[due.node_id].until + backoffs.AFTER_EVICTION.max_seconds
    if state.now < forget_at:
        state.timers.set(due, forget_at)
        state.market.look_again = True
    else:
        del pauses[due.node_id]
    if not pauses:
        del state.pauses[due.owner]


def move(state: State, task: Task, why: Move) -> None:
    """Have it replaced and ended, in the order that its app's minimum health asks for."""
    if task.moving is None:
        state.tasks[task.id] = evolve(task, moving=why)
        state.reconcile_soon(task.owner)


def kill(state: State, task: Task) -> None:
    if task.killed_at is None:
        state.tasks[task.id] = evolve(task, killed_at=state.now)
        state.timers.set(TaskDue(task.id), state.now)
        state.reconcile_soon(task.owner)


def was_too_slow(task: Task) -> bool:
    """Whether it was killed with its time to start used up."""
    return task.started_at is None and (task.killed_at or 0) >= task.staged_at + LAUNCH_TIMEOUT


def is_lost(state: State, task_id: str) -> bool:
    """Act on the task's deadlines, and set its timer for the next. True: it must be given up."""
    task = state.tasks[task_id]
    app = state.app_of(task)
    timer = TaskDue(task_id)
    if task.killed_at is not None:
        state.actions.append(Kill(task.id, task.node.id, app.kill_grace))
        state.timers.set(timer, state.now + KILL_AGAIN_AFTER + (app.kill_grace or 0))
        # Nobody can confirm the end of an unreachable task. If it comes back, it is killed then.
        return task.unreachable_since is not None
    if task.unreachable_since is not None:
        if app.unreachable is None:
            return False
        inactive_at = task.unreachable_since + app.unreachable.inactive_after
        expunge_at = task.unreachable_since + app.unreachable.expunge_after
        if state.now >= inactive_at:
            state.tasks[task_id] = evolve(task, written_off=True)
            state.market.look_again = True
            state.reconcile_soon(task.owner)
        state.timers.set(timer, expunge_at if state.now >= inactive_at else inactive_at)
        return state.now >= expunge_at
    if task.started_at is None:
        # Only time in sight counts. Out of it, the task may have been running all along, and the
        # first word of it afterwards is still its oldest update that was never acknowledged.
        if state.connection is None or task_id in state.unconfirmed:
            state.timers.set(timer, state.now + KILL_AGAIN_AFTER)
        elif state.now < (at := state.start_by.setdefault(task_id, state.now + LAUNCH_TIMEOUT)):
            state.timers.set(timer, at)
        else:
            kill(state, task)
    return False
