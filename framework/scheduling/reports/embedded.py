"""What helps without Mesos, where no node can be added but the machine can be divided anew."""

import math
from collections.abc import Sequence

from framework.model.behavior import Behavior
from framework.model.node import Capacity
from framework.model.resources import NOTHING, Resources
from framework.scheduling.events import EMBEDDED
from framework.scheduling.offers import matching
from framework.scheduling.placement.draft import Draft
from framework.scheduling.reports.explanation import OR, Explanation, is_exec
from framework.scheduling.state.queue import PendingTasks

LEAST = Resources(cpus=0.01, mem=32)  # that a job may ask for


def is_in_use(draft: Draft) -> bool:
    connection = draft.state.connection
    return connection is not None and connection.master == EMBEDDED


def another_share(draft: Draft, wanted: Resources) -> list[str]:
    """That cure, if any share would do."""
    totals = [each.total for each in draft.capacities()]
    whole = sum(totals, NOTHING)
    if not matching.is_enough(whole, wanted) or wanted.disk > max(each.disk for each in totals):
        return []
    # One hundredth more than is needed, since the nodes' amounts are rounded.
    part = math.floor(100 * max(wanted.cpus / whole.cpus, wanted.mem / whole.mem) + 1) / 100
    share = min(part, 1) if wanted.gpus else 1 - part
    return [f"start the scheduler with --gpu-node-share {share:.2g}"] if share > 0 else []


def small_cpu_node(
    draft: Draft, pending: PendingTasks, nodes: Sequence[Capacity], scarce: Explanation
) -> Explanation:
    """`scarce` says that the GPU node is kept for GPU work. This adds why the other will not do."""
    wanted = pending.requirements.resources
    if not is_in_use(draft) or len(nodes) < 2:
        return scarce
    small, with_gpus = sorted(nodes, key=lambda each: each.total.gpus)
    amounts = [(name, getattr(small.total, name), unit) for name, _, unit in matching.SCALARS]
    short = [(name, has, unit) for name, has, unit in amounts if has < getattr(wanted, name)]
    if not short:
        return scarce
    needs = " and ".join(matching.amount(getattr(wanted, name), unit) for name, _, unit in short)
    most = " and ".join(matching.amount(has, unit) for _, has, unit in short)
    options = " ".join(f"--{name} {has:.10g}" for name, has, _ in short)
    less = f"use {options}" if is_exec(draft, pending) else f"ask for at most {most}"
    edits = [less] if matching.is_enough(small.total, LEAST) else []
    return Explanation(
        f"needs {needs}, and {small.node.id} has {most} in all; {scarce.reason}",
        OR.join([*edits, *another_share(draft, wanted), scarce.cure]),
        never=not _gpu_node_may_open(draft, pending, with_gpus),
    )


def _gpu_node_may_open(draft: Draft, pending: PendingTasks, node: Capacity) -> bool:
    """By the work that there is: once it takes the last free GPU, or leaves enough headroom."""
    if pending.requirements.behavior is Behavior.HEADROOM and node.used != NOTHING:
        return True
    return sum(draft.state.waiting_gpus.values()) >= node.free.gpus
