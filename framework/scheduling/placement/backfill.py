"""For how long a held node may be used by others, with no delay to the task that it is held for.

Only a time limit tells how long a task will stay. Any other might end now, and is taken to.
"""

from attrs import evolve

from framework.model.resources import Ports
from framework.model.task import Task
from framework.scheduling.placement import room
from framework.scheduling.placement.draft import Draft
from framework.scheduling.state.node_holds import NodeHold
from framework.scheduling.tasks import time_limits


def window(draft: Draft, hold: NodeHold, node_id: str) -> float:
    """Seconds until the last of the runs that keep the holder waiting has had its time."""
    if hold.evicts:
        return 0.0
    wanted = hold.requirements
    its_own = (id for id, each in draft.holds().items() if each.pending_id == hold.pending_id)
    node_ids = list(its_own) if hold.is_for_a_gang else [node_id]
    ends = sorted((end, t.id) for id in node_ids for t, end in _sure_to_stay(draft, id))
    staying: list[Task] = []
    for end, task_id in reversed(ends):
        staying.append(draft.state.tasks[task_id])
        if sum(_room_beside(draft, hold, id, staying) for id in node_ids) < wanted.gang_size:
            return max(end - draft.now, 0.0)
    return 0.0


def _sure_to_stay(draft: Draft, node_id: str) -> list[tuple[Task, float]]:
    """As the round began, so that no launch lets more tasks in."""
    state = draft.state
    evictable = state.task_notes.preemptible.get(node_id, ())
    tasks = (t for t in state.tasks.on(node_id) if t.counts and t.id not in evictable)
    return [(task, end) for task in tasks if (end := _end_of_run(draft, task))]


def _end_of_run(draft: Draft, task: Task) -> float | None:
    """The first of its tasks to reach the limit ends them all."""
    state = draft.state
    return time_limits.deadline(state, task) and min(
        time_limits.deadline(state, each) or 0 for each in state.tasks.of(task.owner)
    )


def _room_beside(draft: Draft, hold: NodeHold, node_id: str, staying: list[Task]) -> int:
    """For how many of the holder's tasks, if the node had no others than these."""
    if (capacity := draft.capacity(node_id)) is None:
        return 0
    ours = draft.tasks_on(node_id)
    leaving = [task for task in ours if task not in staying]
    only_ours = evolve(capacity, used=room.total_of(ours), used_ports=Ports(), reserved=())
    return room.count(draft, hold.requirements, only_ours, leaving)
