"""Why something waits, and what would help."""

import math
from collections.abc import Sequence

from attrs import frozen

from framework.model.node import Capacity
from framework.model.resources import Resources
from framework.model.task import Task
from framework.model.work import is_run
from framework.scheduling.offers import matching
from framework.scheduling.placement.draft import Draft
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.workloads import services

OR = "; or "


@frozen
class Explanation:
    reason: str
    cure: str = ""  # alternatives, joined by OR. Each must work alone, when followed as written
    never: bool = False  # on the cluster as it is, however long it waits

    def __str__(self) -> str:
        return f"{self.reason}: {self.cure}" if self.cure else self.reason


def is_exec(draft: Draft, pending: PendingTasks) -> bool:
    job = draft.state.jobs.get(pending.owner.partition("/")[0])
    return job is not None and job.is_exec


def cures(draft: Draft, pending: PendingTasks, edits: Sequence[str], *others: str) -> str:
    """`edits` change the definition, which may take more than that."""
    state, is_real, note = draft.state, pending.id >= 0, ""
    if edits and is_real and pending.owner in state.runs:
        note = "" if is_exec(draft, pending) else " (a change to the job applies to its next run)"
    elif edits and is_real and pending.owner in state.locks:
        note = " (a change to the app needs --force)"
    return OR.join([*edits, *others]) + note


def as_preemptible(pending: PendingTasks) -> list[str]:
    """That edit, if it can be made."""
    label = "use the label PREEMPTIBLE=true"
    if is_run(pending.owner) or pending.release.app.video:
        return [label]
    has_volumes = pending.release.app.persistent_volumes
    return [] if has_volumes else [f"{label} with upgradeStrategy.minimumHealthCapacity=0"]


def old_version_holds_it(draft: Draft, pending: PendingTasks, lack: str, other: str) -> Explanation:
    app = pending.release.app
    fewest = min(services.upgrade_limits(app)[0], len(draft.tasks_of(pending.owner)))
    lower = max(math.floor(100 * (fewest - 1) / app.instances) / 100, 0)
    edit = f"set upgradeStrategy.minimumHealthCapacity to {lower:g} so that an old task goes first"
    return Explanation(
        f"the new version {lack}. The old version holds what it needs, and is kept until the new "
        "one is healthy",
        cures(draft, pending, [edit], other, f"run `framework app rollback {pending.owner}`"),
    )


def stays(draft: Draft, task: Task) -> bool:
    is_finite = task.owner in draft.state.work
    return task.counts and not task.moving and not is_finite


def shortage(wanted: Resources, nodes: Sequence[Capacity], of: str) -> str | None:
    """What no node has enough of, in all or free."""
    if any(matching.is_enough(getattr(node, of), wanted) for node in nodes):
        return None
    superlative = "the most that any has" if of == "total" else "the most free"
    for name, _, unit in reversed(matching.SCALARS):
        need = getattr(wanted, name)
        most, host = max((getattr(getattr(n, of), name), n.node.hostname) for n in nodes)
        if need > most:
            where = f", on {host}" if most else ""
            needed = matching.amount(need, unit)
            return f"needs {needed} on one node; {superlative} is {most:.10g}{where}"
    needs = [
        matching.amount(need, unit)
        for name, _, unit in matching.SCALARS
        if (need := getattr(wanted, name))
    ]
    return f"needs {', '.join(needs)} on one node; none has all of that{' free' * (of == 'free')}"
