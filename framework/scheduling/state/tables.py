"""The mappings that the state is made of."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping, Set, ValuesView
from typing import Generic, TypeVar

from framework.model.deployment import Deployment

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
