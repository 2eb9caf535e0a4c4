"""Mappings that remember which of their keys changed, so that only those are stored."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Generic, TypeVar

Row = TypeVar("Row")


class Table(MutableMapping[str, Row], Generic[Row]):
    """Rows by key and, given `owner_of`, by owner too."""

    def __init__(self, row_type: type[Row], owner_of: Callable[[Row], str] | None = None) -> None:
        self.row_type = row_type
        self._rows: dict[str, Row] = {}
        self._owner_of = owner_of
        self._by_owner: dict[str, dict[str, Row]] = {}
        self._changed: dict[str, None] = {}

    def __getitem__(self, key: str) -> Row:
        return self._rows[key]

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

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def set(self, key: str, row: Row | None) -> None:
        """None removes the row, if there is one."""
        if row is None:
            self.pop(key, None)
        else:
            self[key] = row

    def of(self, owner: str) -> list[Row]:
        return list(self._by_owner.get(owner, {}).values())

    def take_changes(self) -> dict[str, Row | None]:
        changed, self._changed = self._changed, {}
        return {key: self._rows.get(key) for key in changed}
