"""The mappings that the state is made of."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping, Set, ValuesView
from operator import attrgetter
from typing import Generic, TypeVar

from framework.model.deployment import Deployment
from framework.model.resources import NOTHING, Resources
from framework.model.task import Task

Key = TypeVar("Key")
Row = TypeVar("Row")


class Rows(Mapping[str, Row], Generic[Row]):
    """A table, for those who may only read it."""

    def __init__(self) -> None:
        self._rows: dict[str, Row] = {}
        self._by_owner: dict[str, dict[str, Row]] = {}

    def __getitem__(self, key: str) -> Row:
        return self._rows[key]

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def values(self) -> ValuesView[Row]:
        return self._rows.values()

    def of(self, owner: str) -> list[Row]:
        return list(self._by_owner.get(owner, {}).values())


class Table(Rows[Row], MutableMapping[str, Row]):
    """Rows by key and, given `owner_of`, by owner too. It remembers which keys must be stored."""

    def __init__(self, row_type: type[Row], owner_of: Callable[[Row], str] | None = None) -> None:
        super().__init__()
        self.row_type = row_type
        self._owner_of = owner_of
        self._changed: dict[str, None] = {}

    def __setitem__(self, key: str, row: Row) -> None:
        if self._rows.get(key) == row:
            return
        self._changed[key] = None
        self.amend(key, row)

    def amend(self, key: str, row: Row) -> None:
        """For a change that may be lost. It is stored with the row's next real one."""
        self._rows[key] = row
        if self._owner_of:
            self._by_owner.setdefault(self._owner_of(row), {})[key] = row

    def __delitem__(self, key: str) -> None:
        row = self._rows.pop(key)
        self._changed[key] = None
        if self._owner_of:
            owner = self._owner_of(row)
            del self._by_owner[owner][key]
            if not self._by_owner[owner]:
                del self._by_owner[owner]

    def set(self, key: str, row: Row | None) -> None:
        """None removes the row, if there is one."""
        if row is None:
            self.pop(key, None)
        else:
            self[key] = row

    def take_changes(self) -> dict[str, Row | None]:
        changed, self._changed = self._changed, {}
        return {key: self._rows.get(key) for key in changed}


class TaskRows(Rows[Task]):
    """Also by node, and summed by role."""

    def __init__(self) -> None:
        super().__init__()
        self._by_node: dict[str, dict[str, None]] = {}
        self._by_role: dict[str, Resources] = {}
        self.by_role: Mapping[str, Resources] = self._by_role  # less those out of reach

    def on(self, node_id: str) -> list[Task]:
        return [self[id] for id in self._by_node.get(node_id, ())]


class Tasks(Table[Task], TaskRows):
    def __init__(self) -> None:
        super().__init__(Task, attrgetter("owner"))

    def amend(self, key: str, row: Task) -> None:
        before = self._rows.get(key)
        if before is None:
            self._by_node.setdefault(row.node.id, {})[key] = None
        if before is None or before.unreachable_since != row.unreachable_since:
            self._count(before, row)
        super().amend(key, row)

    def __delitem__(self, key: str) -> None:
        row = self[key]
        self._count(row, None)
        del self._by_node[row.node.id][key]
        if not self._by_node[row.node.id]:
            del self._by_node[row.node.id]
        super().__delitem__(key)

    def _count(self, before: Task | None, after: Task | None) -> None:
        if before and before.unreachable_since is None:
            self._by_role[before.role] -= before.resources
        if after and after.unreachable_since is None:
            self._by_role[after.role] = self._by_role.get(after.role, NOTHING) + after.resources


class Deployments(Table[Deployment]):
    """Those under way. Each locks its apps for as long as it is here."""

    def __init__(self) -> None:
        super().__init__(Deployment)
        self._locks: dict[str, str] = {}
        self._settled: set[str] = set()
        self.locks: Mapping[str, str] = self._locks  # app id: deployment id
        self.settled: Set[str] = self._settled  # apps that are done with the current step

    def amend(self, key: str, row: Deployment) -> None:
        if key not in self:
            self._locks.update(dict.fromkeys(row.apps_before, key))
        super().amend(key, row)

    def __delitem__(self, key: str) -> None:
        for app_id in self[key].apps_before:
            del self._locks[app_id]
            self._settled.discard(app_id)
        super().__delitem__(key)

    def mark(self, app_id: str, *, settled: bool) -> None:
        (self._settled.add if settled else self._settled.discard)(app_id)


class Overlay(dict[Key, Row]):
    """Looks a key up elsewhere at its first use. What is written stays here."""

    def __init__(self, look_up: Callable[[Key], Row]) -> None:
        self._look_up = look_up

    def __missing__(self, key: Key) -> Row:
        row = self[key] = self._look_up(key)
        return row
