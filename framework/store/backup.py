"""A whole state as one JSON document, with a row on each line."""

import json
from collections.abc import Iterable, Iterator

from framework.scheduling import core
from framework.scheduling.state import State
from framework.store import rows
from framework.store.migrations import check_format, latest_format, migrate
from framework.store.rows import Row, Store, StoreError


def export(stored: Iterable[Row]) -> Iterator[str]:
    yield f'{{"format": {latest_format()}, "rows": ['
    for index, (name, key, row) in enumerate(stored):
        yield f"{',' if index else ''}\n[{json.dumps(name)}, {json.dumps(key)}, {row}]"
    yield "\n]}\n"


def parse(data: bytes, source: str, now: float) -> list[Row]:
    """Refuses whatever a scheduler could not start from."""
    try:
        document = json.loads(data, parse_constant=_unless_nan)
        check_format(document["format"], source)
        found = [(name, key, json.dumps(row)) for name, key, row in document["rows"]]
        if not all(isinstance(name, str) and isinstance(key, str) for name, key, _ in found):
            raise TypeError
        found = migrate(found, document["format"], source)
    except json.JSONDecodeError as error:
        raise StoreError(f"{source} is not JSON, or is cut short: {error}") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise StoreError(f"{source} was not written by `framework state export`") from None
    try:
        core.conclude(rows.revive(found, State(), now), now)
    except LookupError as error:
        raise StoreError(f"{source} is damaged: a row refers to a missing one, {error}") from None
    return found


def _unless_nan(constant: str) -> float:
    """NaN would make every comparison false."""
    if constant == "NaN":
        raise ValueError(constant)
    return float(constant)


def restore(store: Store, backup: Iterable[Row]) -> None:
    """In place of all that the store holds, in one write."""
    store.write([*((name, key, None) for name, key, _ in store.read()), *backup])
