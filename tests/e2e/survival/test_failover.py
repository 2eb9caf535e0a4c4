"""Several instances on one state in ZooKeeper."""

import json
import signal
import socket
import sys
from unittest.mock import Mock

import pytest
import requests
import trustme

from framework.clusters.cluster import ClusterError
from framework.clusters.mesos.cluster import Identity, MesosCluster
from framework.clusters.mesos.driver import Driver
from framework.clusters.mesos.master import Master, MasterAccess
from framework.scheduling import events
from framework.store.election import DeposedError
from tests.support.api.people import READER, credentials_file
from tests.support.relay import Relay
from tests.support.running import is_alive, lines_of, run, write
from tests.support.waiting import free_port, until

SUBSCRIBE = b'"type": "SUBSCRIBE"'


@pytest.fixture
def join(serve, zk_url):
    """Starts an instance, and waits until it leads or stands by."""

    def start(*arguments, **options):
        instance = serve("--zk-session-timeout", 3, *arguments, state=zk_url, wait=False, **options)
        until(lambda: said(instance, "connected to") or said(instance, "standing by"))
        return instance

    return start


def said(instance, words):
    return instance.log.read_text().count(words)


HANGS_ON_A_SIGNAL = """
import signal, sys
from framework.cli import main
from framework.service import heartbeat
heartbeat.HUNG_AFTER = 3
signal.signal(signal.SIGUSR1, lambda *_: signal.sigwait([signal.SIGUSR2]))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
main(sys.argv[2:])
"""


def test_a_leader_whose_loop_hangs_gives_up_the_lead_and_later_stands_by(join):
    old, new = join(under=[sys.executable, "-c", HANGS_ON_A_SIGNAL]), join()
    old.process.send_signal(signal.SIGUSR1)
    until(lambda: said(new, "this instance leads"))
    until(lambda: old.call("GET", "/ping").status_code == 503)
    old.process.send_signal(signal.SIGUSR2)
    until(lambda: said(old, f"standing by for the leader at {new.url}"))


def test_a_standby_passes_everything_on_and_takes_over_from_a_paused_leader(mesos, join, tmp_path):
    mesos.add_agent("a", "cpus:1;mem:512")
    with Relay(mesos.master.port) as link:
        old, new = join("--master", link.address), join("--master", mesos.address)
        assert old.url.endswith(new.get("/v2/leader")["leader"])
        stream = requests.get(f"{new.url}/v2/events", stream=True, timeout=60)
        created = new.call(
            "POST", "/v2/apps", {"id": "/a", "cmd": "sleep 600", "cpus": 0.1, "x": 1}
        )
        assert (created.status_code, created.headers["Location"]) == (201, "/v2/apps/a")
        assert "/x" in created.headers["Framework-Warnings"]
        assert b"event: api_post_event" in stream.iter_lines(1)
        assert new.call("POST", "/v2/apps", {"id": "/b", "gpus": 0.5}).status_code == 422
        (task,), id = new.await_running("/a"), new.get("/v2/info")["frameworkId"]

        with socket.create_connection(("127.0.0.1", old.port)) as waiting:
            old.process.send_signal(signal.SIGSTOP)
            body = json.dumps({"id": "/stale", "cmd": "sleep 600", "cpus": 0.1})
            head = f"POST /v2/apps HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
            waiting.sendall((head + body).encode())
            assert new.call("GET", "/v2/apps").status_code == 503  # given up at the takeover
            assert new.call("GET", "/ping").text == "pong"
            until(lambda: said(new, "connected to"))
            new.add("/later")
            later = new.await_running("/later")
            old.process.send_signal(signal.SIGCONT)
            assert b" 503 " in waiting.recv(100)
        until(lambda: said(old, f"standing by for the leader at {new.url}"))
        assert link.sent.count(SUBSCRIBE) == 1 and said(new, "connected to") == 1
    assert [app["id"] for app in old.get("/v2/apps")["apps"]] == ["/a", "/later"]
    assert {each["task_id"]["value"] for each in mesos.tasks()} == {task["id"], later[0]["id"]}
    (info,) = (each["framework_info"] for each in mesos.frameworks())
    assert (info["id"]["value"], info["webui_url"]) == (id, new.url)

    assert old.delete("/v2/leader") == {"message": "Leadership abdicated"}
    until(lambda: said(new, f"standing by for the leader at {old.url}") == 2)
    until(lambda: new.call("GET", "/v2/leader").ok)
    assert old.url.endswith(new.get("/v2/leader")["leader"])
    assert new.running("/a")[0]["id"] == task["id"]

    options = ["--master", mesos.address, "--state", old.arguments[1], "--zk-session-timeout", 1]
    assert "another framework is running" in run("teardown", *options).stderr
    assert (new.stop(), old.stop()) == (0, 0)
    assert "ended 2 tasks" in run("teardown", *options[:4]).stdout


def test_a_takeover_neither_doubles_embedded_tasks_nor_applies_an_old_file(join, tmp_path):
    app = {"id": "/a", "cmd": f"echo $$ >> {tmp_path}/pids; exec sleep 600", "cpus": 0.1}
    first, second = (join(write(tmp_path / "app.json", app), "--cpus", 1) for _ in range(2))
    pid = int(lines_of(tmp_path / "pids")[0])
    first.await_deployments()
    second.put("/v2/apps/a", {"instances": 2})
    lines_of(tmp_path / "pids", 2)
    first.stop(signal.SIGKILL)
    lines_of(tmp_path / "pids", 4)
    assert not is_alive(pid) and second.app("/a")["instances"] == 2
    assert said(second, "FILEs are not applied")


def test_a_standby_takes_credentials_to_an_https_leader(serve, zk_url, tmp_path):
    authority, chain, bundle = trustme.CA(), tmp_path / "chain.pem", tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(chain)
    authority.cert_pem.write_to_path(bundle)
    users, port = ("--credentials", credentials_file(tmp_path)), free_port()
    with Relay(port) as front:
        url = f"https://{front.address}"
        own = ("--listen", f"127.0.0.1:{port}", "--advertise", url, "--tls-cert", chain)
        leader = serve(*users, *own, state=zk_url)
        trusting = serve(*users, "--ca-bundle", bundle, state=zk_url, wait=False)
        doubting = serve(*users, state=zk_url, wait=False)
        until(lambda: said(trusting, url) and said(doubting, url))
        trusting.session.auth = doubting.session.auth = READER
        assert trusting.get("/v2/whoami")["name"] == READER[0]
        assert trusting.get("/v2/leader") == {"leader": front.address}
        assert trusting.call("DELETE", "/v2/leader").status_code == 403
        assert trusting.call("GET", "/v2/apps/a%20é%3F").json()["message"].startswith("App '/a é?'")
        assert said(leader, f"user={READER[0]} from=127.0.0.1 for=127.0.0.1 method=DELETE")
        refused = doubting.call("GET", "/v2/apps")
        assert refused.status_code == 503 and "certificate verify failed" in refused.text


def test_with_no_zookeeper_it_says_so_keeps_its_password_and_can_be_stopped(serve):
    url = f"zk://us:s3cret@127.0.0.1:{free_port()}/state"
    lonely = serve("--zk-session-timeout", 1, state=url, wait=False)
    until(lambda: said(lonely, "ZooKeeper does not answer"))
    assert lonely.call("GET", "/v2/apps").status_code == 503
    assert lonely.stop() == 0 and not said(lonely, "s3cret")


@pytest.fixture
def fenced(mesos):
    """Starts the Mesos back end behind a fence. Gives what it has posted of a kind."""
    clusters, posted = [], []

    def start(fence):
        clusters.append(MesosCluster(MasterAccess(mesos.address), Identity(user="nobody"), fence))
        clusters[-1].start(None, posted.append)
        return lambda kind: [each for each in posted if isinstance(each, kind)]

    yield start
    clusters[0].stop(unregister=False)


def test_a_leader_that_is_deposed_while_it_subscribes_does_not_use_the_subscription(fenced):
    posted = fenced(Mock(side_effect=[None, *[DeposedError("deposed")] * 100]))
    until(lambda: len(posted(DeposedError)) > 1)
    assert not posted(events.Connected)


def test_the_leader_takes_the_subscription_back_from_a_late_one_but_only_once(mesos, fenced):
    def usurp():
        info = {"name": "late", "user": "nobody", "roles": ["*"], "id": {"value": id}}
        scheduler = Mock(**{"error.side_effect": lambda driver, _: driver.stop()})
        driver = Driver(scheduler, info, Master(MasterAccess(mesos.address)))
        driver.start()
        return driver

    posted = fenced(lambda: None)
    id = until(lambda: posted(events.Connected))[0].framework_id
    late = usurp()
    until(lambda: late.sched.error.called and len(posted(events.Connected)) == 2)
    assert not posted(ClusterError)
    copy = usurp()
    assert "failed over" in str(until(lambda: posted(ClusterError))[0])
    copy.stop()
