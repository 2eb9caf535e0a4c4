"""The store and its election, on a real ZooKeeper with its default size limit."""

import json
import threading
from contextlib import ExitStack, closing
from random import Random

import pytest

from framework.clusters.mesos.master import check_address
from framework.store import zookeeper as store_module
from framework.store.election import DeposedError, Election
from framework.store.rows import StoreError
from framework.store.session import Address, Session
from framework.store.sqlite import SqliteStore
from framework.store.zookeeper import peek, take
from tests.support.relay import Relay
from tests.support.waiting import until

ROW = ("facts", "a", '"1"')


@pytest.fixture
def connect(zk_url):
    with ExitStack() as stack:
        yield lambda url=zk_url, timeout=20: stack.enter_context(
            closing(Session(Address.of(url), timeout))
        )


@pytest.fixture
def lead(connect):
    return lambda *url, **options: take(Election(connect(*url, **options)))


@pytest.fixture
def client(zookeeper, zk_url):
    """Another hand in the same place."""
    with zookeeper.client() as client:
        client.chroot = Address.of(zk_url).path
        yield client


def noise(size, seed=0):
    """A row that packs to about this many bytes."""
    return json.dumps(Random(seed).randbytes(size).hex())


def test_it_holds_what_sqlite_holds_through_new_leaders_and_shortened_logs(
    lead, connect, client, monkeypatch, tmp_path
):
    monkeypatch.setattr(store_module, "MOST_PIECES", 20)
    random, store = Random(1), lead()
    keys = ["/a", "tab\there", "line\nbreak", "é\u2028", '"', *map(str, range(20))]
    with closing(SqliteStore(tmp_path / "oracle.db")) as oracle:
        for step in range(150):
            changes = [
                (
                    random.choice(["apps", "tasks"]),
                    key,
                    random.choice([None, json.dumps(key * step)]),
                )
                for key in random.choices(keys, k=random.randint(0, 12))
            ]
            store.write(changes)
            oracle.write(changes)
            if step % 37 == 0:
                store.election.session.close()
                store = lead()
            assert list(store.read()) == list(oracle.read())
        assert peek(connect()) == list(oracle.read()) != []
    assert len(client.get_children("/state")) <= 22


def test_a_huge_row_is_cut_to_fit_and_its_old_versions_do_not_pile_up(lead, connect, client):
    store = lead()
    for version in range(8):
        store.write([("releases", "/huge", noise(1_500_000, version))])
    assert peek(connect()) == [("releases", "/huge", noise(1_500_000, 7))]
    sizes = [client.exists(f"/state/{name}").dataLength for name in client.get_children("/state")]
    assert max(sizes) < 2**20 and sum(sizes) < 6 * 1_500_000


@pytest.mark.parametrize("shortens", [False, True])
@pytest.mark.parametrize("dies_at", [1, 2, 3])
def test_a_huge_step_that_is_cut_short_counts_whole_or_not_at_all(
    lead, dies_at, shortens, monkeypatch
):
    store, step = lead(), [("tasks", str(n), noise(100_000, n)) for n in range(11)]
    store.write([ROW])
    commit, left = store.election.commit, iter(range(dies_at - 1))

    def dying(fill):
        commit(fill)
        next(left)

    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(store_module, "MOST_PIECES", 0 if shortens else 100)
        patch.setattr(store.election, "commit", dying)
        store.write(step)
    store.election.session.close()
    successor = lead()
    assert list(successor.read()) == [ROW, *(step if dies_at == 3 else ())]
    successor.write([("facts", "b", '"2"')])
    assert peek(successor.election.session) == list(successor.read())


def test_a_deposed_leader_cannot_write_even_on_a_live_connection(lead, client):
    old = lead()
    old.write([ROW])
    client.delete(f"/candidates/{client.get_children('/candidates')[0]}")
    new = lead()
    for changes in ([("facts", "a", '"stale"')], []):
        with pytest.raises(DeposedError):
            old.write(changes)
    assert peek(new.election.session) == [ROW] and not old.election.is_fresh


def test_a_write_whose_reply_is_lost_is_stored_once_and_the_leader_stays(
    lead, connect, zookeeper, zk_url
):
    with Relay(zookeeper.port) as relay:
        store, reader = lead(zk_url.replace(zookeeper.address, relay.address)), connect()
        relay.stall()
        threading.Thread(target=lambda: until(lambda: peek(reader)) and relay.cut()).start()
        store.write([ROW])
        store.write([("facts", "b", '"2"')])
        assert len(peek(reader)) == len(store_module.read_head(reader).pieces) == 2


def test_a_leader_that_is_cut_off_gives_up_and_the_next_in_line_leads(
    lead, connect, zookeeper, zk_url
):
    second, third = Election(connect(), "http://second"), Election(connect(), "http://third")
    with Relay(zookeeper.port) as relay:
        first = lead(zk_url.replace(zookeeper.address, relay.address), timeout=2)
        assert not second.poll() and not third.poll()
    with pytest.raises(DeposedError, match="does not answer"):
        first.write([ROW])
    until(second.poll)
    assert not third.poll() and third.leader == "http://second"


def test_with_a_login_nobody_else_can_read_the_state(lead, connect, zk_url):
    lead(zk_url.replace("//", "//us:p%2Fss@")).write([ROW])
    assert peek(connect(zk_url.replace("//", "//us:p/ss@"))) == [ROW]
    for stranger in (zk_url, zk_url.replace("//", "//us:other@")):
        with pytest.raises(StoreError, match="denies access"):
            peek(connect(stranger))


@pytest.mark.parametrize(
    ("head", "cause"),
    [(b'{"format": 99, "pieces": "new"}', "format 99.*upgrade"), (b"", "another program's")],
)
def test_a_newer_or_foreign_state_is_refused_untouched(lead, zookeeper, zk_url, head, cause):
    path = Address.of(zk_url).path
    with zookeeper.client() as client:
        client.create(f"{path}/state", head, makepath=True)
        with pytest.raises(StoreError, match=cause):
            lead()
        assert client.get_children(path) == ["state"] and client.get(f"{path}/state")[0] == head


def test_damage_is_named(lead, connect, client):
    lead().write([ROW])
    client.set("/state/0", client.get("/state/0")[0][:-9])
    with pytest.raises(StoreError, match="is damaged"):
        peek(connect())
    client.delete("/state/0")
    with pytest.raises(StoreError, match="state/0 is missing"):
        peek(connect())


@pytest.mark.parametrize(
    "url", ["zk://h:1", "zk:///p", "zk://h:x/p", "zk://h/a//b", "zk://s3cret@h/p", "etcd://h/p"]
)
def test_a_bad_address_is_refused_without_being_repeated(url):
    with pytest.raises(ValueError, match=r"^a ZooKeeper address is \S+$"):
        Address.of(url)


@pytest.mark.parametrize("url", ["zk://h:x/p", "zk://s3cret@h/p", "http://me:s3cret/x@h"])
def test_so_is_a_bad_address_of_a_master(url):
    with pytest.raises(ValueError) as refusal:
        check_address(url)
    assert "s3cret" not in str(refusal.value)
