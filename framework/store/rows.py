"""The stored format: each row of each table of `Stored`, as JSON."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from cattrs import BaseValidationError, transform_error
from cattrs.preconf.json import make_converter

from framework.scheduling import core
from framework.scheduling.state import State, Stored, release_key

FORMAT = 1

Row = tuple[str, str, str]  # table, key, JSON
Change = tuple[str, str, str | None]  # None removes the row

_converter = make_converter()


class StoreError(Exception):
    """One line that names the cause."""


class Store(Protocol):
    def read(self) -> Iterable[Row]: ...

    def write(self, changes: Iterable[Change]) -> None:
        """All of them or none, and durable on return. Raises if it is no longer ours to write."""


def check_format(found: int, where: object) -> None:
    if found > FORMAT:
        raise StoreError(
            f"{where} is in format {found}, and this version reads up to {FORMAT}: "
            "upgrade the package"
        )


def load(rows: Iterable[Row], into: Stored) -> None:
    tables = into.tables()
    for name, key, text in rows:
        try:
            tables[name][key] = _converter.loads(text, tables[name].row_type)
        except (BaseValidationError, KeyError, TypeError, ValueError) as error:
            cause = transform_error(error)[0] if isinstance(error, BaseValidationError) else error
            raise StoreError(f"the stored state is damaged at {name} {key!r}: {cause}") from error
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
            yield name, key, None if row is None else _converter.dumps(row)
