"""What the scheduler asks of agents, where a real one cannot be made to refuse or to stall."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from framework.clusters.mesos import isolation
from framework.clusters.mesos.cluster import Identity, MesosCluster
from framework.clusters.mesos.isolation import Isolation
from framework.clusters.mesos.master import Master, MasterAccess
from framework.model.resources import NOTHING, Resources
from framework.scheduling.events import Status


@pytest.fixture
def agent():
    """Its entry in GET_AGENTS, and the queue of its replies: a status and a body each."""
    replies = queue.SimpleQueue()

    class Agent(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_masters = body["type"] not in ("GET_FLAGS", "READ_FILE")
            status, reply = (503, {}) if is_masters else replies.get(timeout=60)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Agent) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        entry = {
            "agent_info": {"id": {"value": "a"}, "hostname": "a"},
            "pid": f"slave(1)@127.0.0.1:{server.server_port}",
            "total_resources": [{"name": "gpus"}],
            "capabilities": [{"type": "TASK_RESOURCE_LIMITS"}],
        }
        yield entry, replies
        server.shutdown()


def access_of(entry):
    return MasterAccess(entry["pid"].partition("@")[2])


def isolation_of(entry, assumed=None):
    master = Master(access_of(entry))
    master.find()
    return Isolation(master, assumed)


def flags(**values):
    return 200, {"get_flags": {"flags": [{"name": k, "value": v} for k, v in values.items()]}}


def test_flags_are_read_once_each_time_that_an_agent_registers(agent):
    entry, replies = agent
    known = isolation_of(entry)
    replies.put(flags(isolation="cgroups/devices,gpu/nvidia"))
    replies.put(flags(isolation="posix/cpu"))
    lives = [entry, entry, {**entry, "reregistered_time": {"nanoseconds": 1}}]
    assert [known.of([life]) for life in lives] == [[True], [True], [False]]
    assert not known.ask_again() and replies.empty()


def test_an_agent_that_would_not_tell_is_asked_again_but_not_while_offers_wait(
    agent, monkeypatch, caplog
):
    monkeypatch.setattr(isolation, "FIRST_RETRY", 1e-9)
    entry, replies = agent
    known = isolation_of(entry)
    for reply in ((503, {}), (200, {}), flags(isolation="gpu/nvidia")):
        replies.put(reply)
    assert known.of([entry]) == known.of([entry]) == [False] and replies.qsize() == 2
    assert [known.ask_again() for _ in range(3)] == [False, True, False]
    assert known.of([entry]) == [True] and caplog.text.count("--gpu-isolation") == 1


@pytest.mark.parametrize(
    ("isolators", "quotas", "changes", "expected"),
    [
        ("cgroups/all", "true", {}, Resources(cpus=0.1, mem=64)),
        ("cgroups/cpu,cgroups/mem", "false", {}, Resources(mem=64)),
        ("posix/cpu,posix/mem", "true", {}, NOTHING),
        ("cgroups/all", "true", {"capabilities": []}, NOTHING),
    ],
)
def test_our_executor_gets_only_the_limits_that_an_agent_takes_and_enforces_anyway(
    agent, isolators, quotas, changes, expected
):
    entry, replies = agent
    replies.put(flags(isolation=isolators, cgroups_enable_cfs=quotas))
    known = isolation_of(entry, assumed=False)
    known.of([entry | changes])
    assert known.allowance("a") == expected


def test_an_agent_that_is_slow_to_give_a_dead_executors_last_words_holds_up_no_event(agent):
    entry, replies = agent
    cluster, posted = MesosCluster(access_of(entry), Identity()), queue.SimpleQueue()
    cluster.start(None, lambda event: isinstance(event, Status) and posted.put(event))
    cluster._master.find()
    cluster._lister.agents = {"a": entry}
    dead = {"state": "TASK_FAILED", "reason": "REASON_EXECUTOR_TERMINATED", "uuid": "u"}
    for id, status in (("dead", dead), ("other", {"state": "TASK_RUNNING"})):
        cluster.statusUpdate(None, {"task_id": {"value": id}, "agent_id": {"value": "a"}, **status})
    assert posted.get(timeout=60).task_id == "other"
    for _ in range(2):
        replies.put((200, {"read_file": {"size": 5, "data": "Ynll"}}))
    assert posted.get(timeout=60).message.endswith("stderr is: bye")
    cluster.stop(unregister=False)
