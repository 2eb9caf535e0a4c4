"""Reaching the master, and the places where pymesos alone would go wrong."""

import json
import ssl
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import Mock

import pytest
import trustme
from kazoo.security import make_digest_acl

from executor.protocol.mesos.transport import RefusedError, UnreachableError
from framework.clusters.cluster import ClusterError
from framework.clusters.mesos import sandbox
from framework.clusters.mesos.driver import Driver
from framework.clusters.mesos.isolation import Isolation
from framework.clusters.mesos.master import Master, MasterAccess
from framework.clusters.mesos.node_capacity import NodeLister
from tests.support.relay import Relay
from tests.support.running import run, write
from tests.support.waiting import free_port, until

JOB = {"id": "j", "run": {"cmd": "true", "cpus": 0.1, "mem": 32, "disk": 0}}


@pytest.fixture
def drive():
    """Starts a bare driver, whose callbacks go to a mock."""
    drivers = []

    def start(address, scheduler=None, **options):
        info = {"name": "bare", "user": "nobody", "roles": ["*"]}
        drivers.append(Driver(scheduler or Mock(), info, Master(MasterAccess(address)), **options))
        drivers[-1].start()
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.stop()


def subscriptions(driver, count):
    until(lambda: driver.sched.registered.call_count >= count)
    return {call.args[1]["value"] for call in driver.sched.registered.call_args_list}


def test_gpu_nodes_are_offered_even_if_the_master_was_down_at_first(mesos, serve):
    mesos.add_agent("gpu", "cpus:1;mem:512;gpus:1")
    mesos.master.kill()
    framework = serve("--master", mesos.address, wait=False)
    until(lambda: "Connection refused" in framework.log.read_text())
    mesos.start_master()
    framework.add("/gpu", gpus=1)
    framework.await_running("/gpu")


@pytest.mark.parametrize("fault", ["stall", "garble", "cut"])
def test_a_broken_stream_is_subscribed_to_again_under_the_same_id(mesos, drive, fault):
    with Relay(mesos.master.port) as relay:
        driver = drive(relay.address, silence=1 if fault == "stall" else 600)
        subscriptions(driver, 1)
        getattr(relay, fault)()
        assert len(subscriptions(driver, 2)) == 1


def test_an_exception_in_a_callback_does_not_end_the_event_thread(mesos, drive):
    scheduler = Mock(**{"registered.side_effect": [RuntimeError("a bug"), None]})
    assert len(subscriptions(drive(mesos.address, scheduler), 2)) == 1


def test_a_call_while_disconnected_raises(drive):
    driver = drive(f"127.0.0.1:{free_port()}")
    driver.framework_id = "known"
    with pytest.raises(UnreachableError):
        driver.declineOffer([{"value": "o"}])


def test_calls_are_whole_and_a_refusal_carries_the_masters_words(mesos, drive):
    with Relay(mesos.master.port) as relay:
        driver = drive(relay.address)
        subscriptions(driver, 1)
        driver.kill("t", "agent-1", 2.5)
        assert b'"agent_id": {"value": "agent-1"}, "kill_policy"' in relay.sent
        assert b'{"nanoseconds": 2500000000}' in relay.sent
        driver.reconcile([("u", "agent-2")])
        until(lambda: driver.sched.statusUpdate.call_count == 2)
        assert driver.sched.statusUpdate.call_args.args[1]["agent_id"] == {"value": "agent-2"}
        with pytest.raises(RefusedError, match=r"HTTP 400 .*Failed to convert JSON"):
            driver.acceptOffers(
                [{"value": "o"}], [{"type": "LAUNCH", "launch": {"task_infos": [{}]}}]
            )


def test_a_failure_event_without_a_status_is_harmless(drive):
    driver = drive(f"127.0.0.1:{free_port()}")
    failure = {"agent_id": {"value": "a"}, "executor_id": {"value": "e"}}
    driver.process_event({"type": "FAILURE", "failure": failure})
    driver.process_event({"type": "RESCIND", "rescind": {"offer_id": {"value": "o"}}})
    driver.sched.offerRescinded.assert_called_once()


@pytest.fixture
def login_page():
    """A proxy in front of Mesos that answers every call with a page, and with status 200."""

    class Page(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n<html>Please log in</html>")

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        master = Master(MasterAccess(f"127.0.0.1:{server.server_port}"))
        master.find()
        yield master
        server.shutdown()


def test_a_proxys_own_page_costs_one_list_of_nodes_and_not_the_scheduler(login_page):
    posted = []
    NodeLister(login_page, posted.append, {"*"}, Isolation(login_page, None)).list_nodes()
    assert posted == []


def test_a_proxys_own_page_is_not_taken_for_a_log(login_page):
    with pytest.raises(ClusterError, match="the answer to READ_FILE is not Mesos's"):
        sandbox.read(login_page.session(), login_page.url, ["stdout"], 0, 100)


def test_pymesos_can_be_imported_in_any_thread_and_leaves_sigint_alone():
    program = """
import concurrent.futures, signal
signal.signal(signal.SIGINT, print)
pool = concurrent.futures.ThreadPoolExecutor()
pool.submit(__import__, "executor.protocol.mesos.bundled").result()
assert signal.getsignal(signal.SIGINT) is print
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_tls_needs_the_right_bundle_and_the_token_goes_along(mesos, tmp_path):
    mesos.add_agent("a", "cpus:1;mem:512")
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "token").write_text("t0ken\n")
    with Relay(mesos.master.port, tls) as relay:
        untrusted = Master(MasterAccess(f"https://{relay.address}"))
        untrusted.find()
        with pytest.raises(UnreachableError, match="certificate verify failed"):
            untrusted.ask(untrusted.session(), "GET_HEALTH")
        command = ["run", write(tmp_path / "job", JOB), "--master", f"https://{relay.address}"]
        trusted = run(
            *command, "--ca-bundle", tmp_path / "ca.pem", "--dcos-token-file", tmp_path / "token"
        )
        assert trusted.returncode == 0, trusted.stderr
        assert relay.sent.count(b"Authorization: token=t0ken\r\n") == relay.sent.count(b"POST /api")
    assert not mesos.frameworks()


def test_a_principal_needs_its_secret(start_mesos, serve, tmp_path):
    credentials = write(tmp_path / "c", {"credentials": [{"principal": "us", "secret": "right"}]})
    mesos = start_mesos(
        credentials=credentials,
        authenticate_http_frameworks="true",
        http_framework_authenticators="basic",
    )
    secret = tmp_path / "secret"
    options = ["--master", mesos.address, "--principal", "us", "--secret-file", secret]
    secret.write_text("wrong\n")
    refused = run("run", write(tmp_path / "job", JOB), *options)
    assert refused.returncode == 1 and "HTTP 401" in refused.stderr
    secret.write_text("right\n")
    serve(*options)
    assert mesos.frameworks()[0]["framework_info"]["principal"] == "us"


def test_the_leader_is_found_through_zookeeper_with_a_login(mesos, zookeeper, serve, tmp_path):
    path, acl = f"/{uuid.uuid4()}", [make_digest_acl("mesos", "pass", all=True)]

    def announce(number, port):
        info = {"address": {"hostname": "127.0.0.1", "ip": "127.0.0.1", "port": port}}
        client.create(f"{path}/json.info_{number:010}", json.dumps(info).encode(), acl)

    with zookeeper.client("mesos:pass") as client, Relay(mesos.master.port) as old_leader:
        client.create(path, acl=acl)
        client.create(f"{path}/log_replicas", acl=acl)
        announce(9, old_leader.port)
        announce(10, mesos.master.port)
        with pytest.raises(UnreachableError, match="ZooKeeper denies access"):
            Master(MasterAccess(f"zk://{zookeeper.address}{path}")).find()
        framework = serve("--master", f"zk://mesos:pass@{zookeeper.address}{path}")
        assert f"connected to {old_leader.address}" in framework.log.read_text()
        client.delete(f"{path}/json.info_0000000009")
    until(lambda: f"connected to {mesos.address}" in framework.log.read_text())
    assert "pass" not in framework.log.read_text().replace(str(tmp_path), "")
