"""Whatever any release has stored opens whole in this one."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from framework.scheduling.state import State
from framework.store import backup, rows, sqlite
from framework.store.rows import FORMAT
from framework.store.session import Address, Session
from framework.store.zookeeper import peek
from tests.support.formats import FOLDER
from tests.support.waiting import free_port, until

pytestmark = pytest.mark.parametrize("number", range(1, FORMAT + 1))


def exported(number):
    return backup.parse((FOLDER / f"{number}.json").read_bytes(), "the export", 0)


def as_file(number, path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript((FOLDER / f"{number}.sql").read_text())
    return path


def holds(new, old):
    """Fields may have been added since, but none dropped or changed."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_every_field_of_every_row_is_still_understood(number):
    state = State()
    rows.load(exported(number), state)
    now = {(name, key): json.loads(row) for name, key, row in rows.dump(state.tables())}
    changed = [row[:2] for row in exported(number) if not holds(now[row[:2]], json.loads(row[2]))]
    assert not changed and len({name for name, _ in now}) >= 14


def test_a_damaged_row_is_named_with_its_field(number):
    damaged = (FOLDER / f"{number}.json").read_bytes().replace(b'"cpus": ', b'"cpus": [], "x": ', 1)
    with pytest.raises(rows.StoreError, match=r"damaged at \w+ '.*expected float @ \$\..*cpus"):
        backup.parse(damaged, "the export", 0)


def test_the_sqlite_file_is_served(number, serve, tmp_path):
    path = as_file(number, tmp_path / "state.db")
    assert sqlite.peek(path) == exported(number)
    framework = serve("--master", f"127.0.0.1:{free_port()}", state=path, wait=False)
    until(lambda: "cannot reach" in framework.log.read_text())
    web = framework.app("/shop/web")
    assert (web["tasksHealthy"], web["env"]["GREETING"]) == (2, "héllo\t'")
    assert framework.app("/trainer")["lastTaskFailure"]["state"] == "TASK_FAILED"
    assert [each["affectedApps"] for each in framework.get("/v2/deployments")] == [["/unready"]]
    job = framework.get("/v1/jobs/nightly", embed=["activeRuns", "history"])
    assert len(job["activeRuns"]) == job["history"]["successCount"] == 1


def test_the_zookeeper_nodes_are_read(number, zookeeper, zk_url):
    head, first, rest = (FOLDER / f"{number}.zookeeper").read_bytes().split(b"\n", 2)
    address = Address.of(zk_url)
    with zookeeper.client() as client:
        client.create(f"{address.path}/state", head, makepath=True)
        for index, text in enumerate((first + b"\n", rest)):
            client.create(f"{address.path}/state/{index}", gzip.compress(text))
    with closing(Session(address, 20)) as session:
        assert peek(session) == exported(number)
