"""The order that dependencies give to apps.

A thousand apps may each depend on a group of a thousand. So groups are nodes of the graph too, and
its size follows what was written, not the number of pairs.
"""

from collections.abc import Callable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from framework.model import ids

# An app; all that a group depends on; all the apps that an id stands for.
Node = tuple[Literal["app", "needs", "within"], str]
Lookup = Callable[[str], Iterable[str]]


class CircleError(Exception):
    def __init__(self, apps: list[str]) -> None:
        self.apps = apps  # each is needed by the next, and the last is the first again


def depths(
    app_ids: Sequence[str], *, of_app: Lookup, of_group: Lookup, within: Lookup
) -> dict[str, int]:
    """For these apps and all that they need, the length of the longest chain of apps below each.

    `of_app` and `of_group` give the ids that one names as dependencies. Raises CircleError.
    """

    def needs(node: Node) -> list[Node]:
        kind, id = node
        if kind == "within":
            return [("app", each) for each in sorted(within(id))]
        if kind == "needs":
            return [("within", each) for each in of_group(id)]
        own: list[Node] = [("within", each) for each in of_app(id)]
        return own + [("needs", above) for above in ids.ancestors(id)]

    graph: dict[Node, list[Node]] = {}
    todo: list[Node] = [("app", id) for id in reversed(app_ids)]
    while todo:
        if (node := todo.pop()) not in graph:
            graph[node] = needs(node)
            todo += graph[node]
    chain: dict[Node, int] = {}  # how many apps it holds
    try:
        for node in TopologicalSorter(graph).static_order():
            chain[node] = max(map(chain.__getitem__, graph[node]), default=0) + (node[0] == "app")
    except CycleError as error:
        apps = [id for kind, id in error.args[1][:-1] if kind == "app"]
        raise CircleError([*apps, apps[0]]) from None
    return {id: length - 1 for (kind, id), length in chain.items() if kind == "app"}
