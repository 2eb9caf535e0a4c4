"""The scheduler's tables as the rows that a store holds, and back."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from framework.scheduling import core
from framework.scheduling.state import State, Stored
from framework.scheduling.state.view import release_key
from framework.store import pins
from framework.store.codec import Codec, check_names

Row = tuple[str, str, str]  # table, key, JSON
Change = tuple[str, str, str | None]  # None removes the row

_codec = Codec(pins.KEYS, pins.VALUES, pins.TAGS)
_STORED_NAMES = {name: word for word, name in pins.TABLES.names().items()}


class StoreError(Exception):
    """One line that names the cause."""


class Store(Protocol):
    def read(self) -> Iterable[Row]: ...

    def write(self, changes: Iterable[Change]) -> None:
        """All of them or none, and durable on return. Raises if it is no longer ours to write."""


def load(rows: Iterable[Row], into: Stored) -> None:
    """Every start comes this way, so none goes ahead with a field that could not be stored."""
    by_name = into.tables()
    check_names("the state", by_name, pins.TABLES)
    for table in by_name.values():
        _codec.check(table.row_type)
    tables = {_STORED_NAMES[name]: table for name, table in by_name.items()}
    for name, key, text in rows:
        try:
            if name not in tables:
                raise ValueError("unknown table")
            tables[name][key] = _codec.loads(text, tables[name].row_type)
        except ValueError as error:
            damaged = f"the stored state is damaged at {name} {key!r}"
            raise StoreError(f"{damaged}, or a later version wrote it: {error}") from error
    for table in tables.values():
        table.take_changes()


def revive(rows: Iterable[Row], state: State, now: float) -> State:
    """Fill an empty state, and make it ready for events."""
    load(rows, state)
    needed = [
        *state.apps.items(),
        *((task.owner, task.version) for task in state.tasks.values()),
        *((run.key, run.version) for run in state.runs.values()),
        *(each for d in state.deployments.values() for each in d.apps_before.items()),
    ]
    for owner, version in needed:
        if version is not None and release_key(owner, version) not in state.releases:
            raise StoreError(f"the stored state is damaged: it lacks version {version} of {owner}")
    core.resume(state, now)
    return state


def dump(changes: Mapping[str, Mapping[str, Any]]) -> Iterator[Change]:
    for name, rows in changes.items():
        for key, row in rows.items():
            yield _STORED_NAMES[name], key, None if row is None else _codec.dumps(row)
