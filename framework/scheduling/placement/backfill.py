"""What others may use of a held node, with no delay to the task that it is held for.

Only a time limit tells how long a task will stay. Any other might end now, and is taken to.
"""

from attrs import evolve

from framework.model.resources import Ports
from framework.model.task import Task
from framework.scheduling.nodes import slices
from framework.scheduling.placement import room
from framework.scheduling.placement.draft import Draft
from framework.scheduling.state.node_holds import NodeHold
from framework.scheduling.state.queue import PendingTasks, Requirements
from framework.scheduling.tasks import time_limits

WORTH_WAITING = 3600.0  # seconds. A generous limit must not keep GPUs empty for days


def window(draft: Draft, hold: NodeHold, node_id: str) -> float:
    """Seconds until the last of the runs that keep the holder waiting has had its time."""
    if hold.evicts:
        return 0.0
    wanted, node_ids = hold.requirements, _nodes_of(draft, hold, node_id)
    ends = sorted((end, t.id) for id in node_ids for t, end in _sure_to_stay(draft, id))
    staying: list[Task] = []
    for end, task_id in reversed(ends):
        staying.append(draft.state.tasks[task_id])
        if sum(_room_beside(draft, hold, id, staying) for id in node_ids) < wanted.gang_size:
            return max(end - draft.now, 0.0)
    return 0.0


def fillers(draft: Draft, pending: PendingTasks, node_id: str) -> list[Task]:
    """The runs on a node that is held for these tasks which will be gone before that matters.

    Their room counts as free when nodes are compared, or they would cost the holder its node.
    """
    if not ((hold := draft.hold_on(node_id)) and hold.pending_id == pending.id):
        return []
    seconds = window(draft, hold, node_id)
    return [task for task, end in _sure_to_stay(draft, node_id) if end - draft.now < seconds]


def fits_beside(draft: Draft, hold: NodeHold, node_id: str, wanted: Requirements) -> bool:
    """Whether a task for another kind of GPU leaves the holder all else that it needs."""
    holder, node = hold.requirements, draft.capacity(node_id)
    is_other_kind = wanted.resources.gpus and wanted.gpu_profile != holder.gpu_profile
    if not (is_other_kind and node) or hold.evicts or room.exact_ports(wanted):
        return False
    rivals = [t for t in draft.state.tasks.on(node_id) if slices.held([t], holder.gpu_profile)]
    needed = min(slices.only(draft.state, node, holder.gpu_profile).total.gpus, holder.gpus_at_once)
    members = room.count(draft, holder, node.using(node.used + room.size(wanted)), rivals)
    return members > 0 and (members + 1) * holder.resources.gpus > needed


def is_due_soon(draft: Draft, hold: NodeHold, node_id: str) -> bool:
    """Whether the holder lacks room, and time limits alone will make it. Its hold then lasts."""

    def has_room(by: float) -> bool:
        count = 0
        for node in filter(None, map(draft.capacity, _nodes_of(draft, hold, node_id))):
            ends = ((t, _end_of_run(draft, t)) for t in draft.state.tasks.on(node.node.id))
            leaving = [task for task, end in ends if end and draft.now < end <= by]
            count += room.count(draft, hold.requirements, node, leaving)
        return count >= hold.requirements.gang_size

    return not (hold.evicts or has_room(draft.now)) and has_room(draft.now + WORTH_WAITING)


def _nodes_of(draft: Draft, hold: NodeHold, node_id: str) -> list[str]:
    its_own = (id for id, each in draft.holds().items() if each.pending_id == hold.pending_id)
    return list(its_own) if hold.is_for_a_gang else [node_id]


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
