"""The format's number, and the way from each earlier format to the next."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from framework.store.rows import Row, StoreError

Tables = dict[str, dict[str, Any]]  # parsed rows, by table and key, in the stored words

# The first turns format 1 into format 2, and so on: appending one makes a new format. Each changes
# the tables in place, and must not use the model, which will have moved on.
MIGRATIONS: list[Callable[[Tables], None]] = []


def latest_format() -> int:
    return len(MIGRATIONS) + 1


def check_format(found: int, where: object) -> None:
    if found > latest_format():
        raise StoreError(
            f"{where} is in format {found}, and this version reads up to {latest_format()}: "
            "upgrade the package"
        )
    if found not in range(1, latest_format() + 1):
        raise StoreError(f"{where} is damaged: there is no format {found}")


def migrate(rows: Iterable[Row], found: int, where: object) -> list[Row]:
    """Rows of the format `found`, in the latest one."""
    if found == latest_format():
        return list(rows)
    tables: Tables = {}
    try:
        for name, key, text in rows:
            tables.setdefault(name, {})[key] = json.loads(text)
        for migration in MIGRATIONS[found - 1 :]:
            migration(tables)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise StoreError(f"{where} is damaged, and stays in format {found}: {error!r}") from error
    return [(name, key, json.dumps(row)) for name in tables for key, row in tables[name].items()]
