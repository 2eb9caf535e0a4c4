"""Why something waits, and what would help."""

from collections.abc import Sequence

from attrs import frozen

from framework.model.node import Capacity
from framework.model.resources import Resources
from framework.scheduling.offers import matching
from framework.scheduling.placement.draft import Draft
from framework.scheduling.state.queue import PendingTasks

OR = "; or "


@frozen
class Explanation:
    reason: str
    cure: str = ""  # alternatives, joined by OR. Each must work alone, when followed as written
    never: bool = False  # on the cluster as it is, however long it waits

    def __str__(self) -> str:
        return f"{self.reason}: {self.cure}" if self.cure else self.reason


def cures(draft: Draft, pending: PendingTasks, edits: Sequence[str], *others: str) -> str:
    """`edits` change the definition, which may take more than that."""
    state, is_real, note = draft.state, pending.id >= 0, ""
    if edits and is_real and pending.owner in state.runs:
        note = " (a change to the job applies to its next run)"
    elif edits and is_real and pending.owner in state.locks:
        note = " (a change to the app needs --force)"
    return OR.join([*edits, *others]) + note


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
