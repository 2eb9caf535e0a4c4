"""Whatever any release has stored opens whole in this one."""

from contextlib import closing

import pytest

from framework.scheduling.state import State
from framework.store import backup, rows, sqlite
from framework.store.migrations import latest_format
from framework.store.session import Session
from framework.store.zookeeper import peek
from tests.support.formats import FOLDER, as_file, as_nodes
from tests.support.waiting import free_port, until

pytestmark = pytest.mark.parametrize("number", range(1, latest_format() + 1))


def exported(number):
    return backup.parse((FOLDER / f"{number}.json").read_bytes(), "the export", 0)


def test_every_row_is_loaded_and_written_again_byte_for_byte(number):
    state = State()
    rows.load(exported(number), state)
    written = {row[:2]: row[2] for row in rows.dump(state.tables())}
    assert written == {row[:2]: row[2] for row in exported(number)}
    assert len({name for name, _ in written}) >= 14


def test_an_export_of_the_latest_format_is_the_sample(number):
    text = "".join(backup.export(exported(number)))
    assert (text == (FOLDER / f"{number}.json").read_text()) == (number == latest_format())


@pytest.mark.parametrize(
    ("sound", "damaged", "message"),
    [
        ('"cpus": 0.1', '"cpus": []', r"releases '/shop/web@.*expected float @ \$\.app.*cpus"),
        ('"instances": 2', '"count": 2', r'later version wrote it: unknown key "count" @ \$.app$'),
        ('"mode": "RO"', '"mode": "RO", "x": 1', r'unknown key "x" @ .*volumes\[0\]$'),
        ('"host_path"', '"path"', r"none of the keys host_path, secret, .*volumes\[0\]$"),
        ('"TASK_RUNNING"', '"TASK_FLYING"', r'unknown value "TASK_FLYING" @ \$.state$'),
        ('"stretch"', '"squash"', r'unknown value "squash" @ \$.app.video.tensors.fit$'),
        ('"owner": "/shop/web", ', "", r"required field missing @ \$.owner$"),
        ('["next_runs"', '["shares"', r"shares 'nightly'.*: unknown table$"),
        ('"/shop/db", 1800000000000]', '"/shop/db", {}]', r"damaged at apps '/shop/db'"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(number, sound, damaged, message):
    text = (FOLDER / f"{number}.json").read_text().replace(sound, damaged, 1)
    with pytest.raises(rows.StoreError, match=message):
        backup.parse(text.encode(), "the export", 0)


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
    address = as_nodes(number, zookeeper, zk_url)
    with closing(Session(address, 20)) as session:
        assert peek(session) == exported(number)
