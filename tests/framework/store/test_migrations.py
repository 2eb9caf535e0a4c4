"""A later release, played by two trial migrations, opens the samples of format 1."""

import json
from contextlib import closing

import pytest

from framework.store import backup, migrations, sqlite, zookeeper
from framework.store.election import Election
from framework.store.rows import StoreError
from framework.store.session import Session
from tests.support.formats import FOLDER, as_file, as_nodes

EXPORT = (FOLDER / "1.json").read_bytes()


def double_instances(tables):
    for release in tables.get("releases", {}).values():
        release["app"]["instances"] *= 2


def add_one_and_drop_failures(tables):
    for release in tables.get("releases", {}).values():
        release["app"]["instances"] += 1
    tables.pop("failures", None)


def expects_too_much(tables):
    tables["releases"].clear()
    del tables["quotas"]


@pytest.fixture
def release(monkeypatch):
    """Become a release that has these migrations after the real ones."""
    real = migrations.MIGRATIONS
    return lambda *more: monkeypatch.setattr(migrations, "MIGRATIONS", [*real, *more])


@pytest.fixture(params=["sqlite", "zookeeper"])
def stored(request, tmp_path):
    """Two ways to the rows of one state: a peek, and a scheduler's start."""
    if request.param == "sqlite":
        path = as_file(1, tmp_path / "state.db")

        def start():
            with closing(sqlite.SqliteStore(path)) as store:
                return list(store.read())

        return lambda: sqlite.peek(path), start
    address = as_nodes(1, *map(request.getfixturevalue, ("zookeeper", "zk_url")))

    def in_session(read):
        with closing(Session(address, 20)) as session:
            return list(read(session))

    return (
        lambda: in_session(zookeeper.peek),
        lambda: in_session(lambda session: zookeeper.take(Election(session)).read()),
    )


def facts(rows):
    """The instances of /shop/web, and whether there are failures."""
    found = {(name, key): json.loads(row) for name, key, row in rows}
    web = found["releases", "/shop/web@1800000000000"]
    return web["app"]["instances"], ("failures", "/trainer") in found


def test_a_start_migrates_once_and_a_peek_changes_nothing(stored, release):
    peek, start = stored
    before = peek()
    release(double_instances, add_one_and_drop_failures)
    assert facts(peek()) == (5, False)
    release()
    assert peek() == before and facts(before) == (2, True)

    release(double_instances)
    assert facts(start()) == facts(start()) == (4, True)
    release(double_instances, add_one_and_drop_failures)
    assert facts(start()) == (5, False) and peek() == start() and len(peek()) == len(before) - 1
    release()
    for read in stored:
        with pytest.raises(StoreError, match="upgrade the package"):
            read()


def test_a_migration_that_fails_leaves_the_state_as_it_was(stored, release):
    peek, start = stored
    before = peek()
    release(double_instances, expects_too_much)
    with pytest.raises(StoreError, match=r"stays in format 1: KeyError\('quotas'\)"):
        start()
    release()
    assert peek() == before


def test_an_old_export_is_migrated_and_a_new_one_is_not(release):
    release(double_instances)
    rows = backup.parse(EXPORT, "old.json", 0)
    again = backup.parse("".join(backup.export(rows)).encode(), "new.json", 0)
    assert facts(rows) == (4, True) and again == rows


@pytest.mark.parametrize("number", [b"0", b"-1", b"0.5"])
def test_a_format_that_never_was_is_refused(number):
    with pytest.raises(StoreError, match="there is no format"):
        backup.parse(EXPORT.replace(b"1", number, 1), "old.json", 0)
