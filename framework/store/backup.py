"""A whole state as one JSON document, with a row on each line."""

import json
from collections.abc import Iterable, Iterator, Sequence

from framework.scheduling import core
from framework.scheduling.state import State
from framework.scheduling.state.view import RESTORED_TASKS
from framework.store import rows
from framework.store.migrations import check_format, latest_format, migrate
from framework.store.rows import Row, Store, StoreError

MOST_NAMED = 10


def export(stored: Iterable[Row]) -> Iterator[str]:
    yield f'{{"format": {latest_format()}, "rows": ['
    kept = (row for row in stored if row[:2] != ("facts", RESTORED_TASKS))  # an import sets it anew
    for index, (name, key, row) in enumerate(kept):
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


def restore(store: Store, backup: Sequence[Row]) -> list[str]:
    """In place of all that the store holds, in one write. Returns warnings of what may follow."""
    state = State()
    rows.load(backup, state)
    if of_runs := [task.id for task in state.tasks.values() if task.owner in state.runs]:
        state.facts[RESTORED_TASKS] = " ".join(of_runs)
    marks = rows.dump({"facts": state.facts.take_changes()})
    store.write([*((name, key, None) for name, key, _ in store.read()), *backup, *marks])
    return list(_consequences(state))


def _consequences(state: State) -> Iterator[str]:
    if state.framework_id is None:
        return
    yield (
        "if the framework has run since this backup, the tasks that it launched since will be "
        "killed, and apps will go back to these definitions"
    )
    launched = [key for key in state.runs if state.tasks.of(key)]
    waiting = [key for key in state.runs if not state.tasks.of(key)]
    for names, warning in (
        (launched, "a run that has ended since will be filed as unknown, and not repeated"),
        (waiting, "a run that was waiting will start, even if it has run since"),
        (list(state.next_runs), "a scheduled time that has passed is made up, within its deadline"),
    ):
        if names:
            more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
            yield f"{warning}: {', '.join(names[:MOST_NAMED])}{more}"
