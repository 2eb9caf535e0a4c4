"""A seeded fault run on real Mesos and ZooKeeper, with real signals. Tasks record themselves."""

import json
import os
import signal
import threading
import time
from contextlib import ExitStack, suppress
from random import Random

import requests

from tests.support.faults.client import JOB, PATIENT, Client
from tests.support.mesos.cluster import Cluster
from tests.support.relay import Relay
from tests.support.running import NO_WAITS, Framework
from tests.support.waiting import until
from tests.support.zookeeper import ZooKeeper

SESSION_TIMEOUT = 4
SIZE = {"cpus": 0.1, "mem": 32, "disk": 0}
BRIEF = {**SIZE, "labels": dict.fromkeys(NO_WAITS, "0.5")}
WITH_ANY_STORE = (
    "kill_leader",
    "restart_master",
    "restart_agent",
    "lose_agent",
    "garble_stream",
    "fail_task",
)
WITH_ZOOKEEPER = (*WITH_ANY_STORE, "pause_leader", "restart_zookeeper")
TASK = r"""
trap how=killed TERM; trap how=died USR1
id=${MESOS_SANDBOX#*/frameworks/}
note() { printf '{"task": "%s", %s}\n' "$MESOS_TASK_ID" "$1" >> "$HISTORY"; }
who="\"name\": \"$1\", \"tag\": \"$2\", \"framework\": \"${id%%/*}\", \"pid\": $$"
note "\"is\": \"started\", $who"
test "$2" = job && how=finished
while test -z "$how"; do sleep 1 & wait $!; done
note "\"is\": \"ended\", \"how\": \"$how\""
test $how = finished
"""


class Run(ExitStack):
    def __init__(self, seed, folder, *, shared):
        super().__init__()
        self.random, self.folder, self.shared = Random(seed), folder, shared
        self.client = Client(self.random, self.record, PATIENT, most=2)
        self.takeovers = []  # seconds from the loss of a leader to the next one's first answer
        self._history = folder / "history"

    def record(self, kind, **details):
        with self._history.open("a") as file:
            file.write(json.dumps({"is": kind, **details}) + "\n")

    @property
    def history(self):
        return [json.loads(line) for line in self._history.read_text().splitlines()]

    def play(self, faults):
        """Each fault strikes within moments of a change, which may still be under way."""
        self.set_up()
        for _ in range(6):
            self.change()
        for name in self.random.sample(faults, len(faults)):
            self.change()
            if "agent" in name:  # a job would give its run up, as it should
                until(lambda: not self.runs_of(self.get("/v1/jobs", embed="activeRuns")))
            leader, request = self.leader(), self.choose(may_run="agent" not in name)
            asking = threading.Thread(target=self.ask, args=request)
            asking.start()
            time.sleep(self.random.choice((0.002, 0.01, 0.05, 0.4)))
            getattr(self, name)(leader)
            asking.join()
            if self.random.random() < 0.3:
                self.settle()
        self.settle()
        return self

    def set_up(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "task.sh").write_text(TASK)
        pings = {"agent_ping_timeout": "1secs", "max_agent_ping_timeouts": 5}
        self.mesos = self.enter_context(Cluster(self.folder / "mesos", **pings)).start_master()
        for name in "ab":
            self.mesos.add_agent(name, "cpus:4;mem:2048")
        self.relay = self.enter_context(Relay(self.mesos.master.port))
        arguments, state = ["--master", self.relay.address], None
        if self.shared:
            self.zookeeper = self.enter_context(ZooKeeper(self.folder / "zookeeper"))
            arguments += ["--zk-session-timeout", SESSION_TIMEOUT]
            state = f"zk://{self.zookeeper.address}/faults"
        self.instances = [
            Framework(self.folder / f"instance-{number}", *arguments, state=state).start(wait=False)
            for number in range(2 if self.shared else 1)
        ]
        for instance in self.instances:
            self.callback(instance.stop, signal.SIGKILL)
        until(lambda: self.get("/v2/info")["frameworkId"])

    # The client

    def get(self, path, among=None, **parameters):
        def attempt():
            for instance in among or self.instances:
                assert instance.process.poll() is None, instance.log.read_text()
                with suppress(requests.ConnectionError):
                    if (reply := instance.call("GET", path, **parameters)).status_code != 503:
                        return [reply.json()]
            return None

        return until(attempt)[0]

    def leader(self):
        """Once every instance knows it."""
        *_, address = (self.get("/v2/leader", [each])["leader"] for each in self.instances)
        return next(each for each in self.instances if each.url.endswith(address))

    @staticmethod
    def runs_of(jobs):
        return sum(len(job.get("activeRuns", ())) for job in jobs)

    def read(self):
        apps = self.get("/v2/apps")["apps"]
        values = {app["id"]: [app["cmd"].split()[-1], app["instances"]] for app in apps}
        self.successes = {}
        for job in self.get("/v1/jobs", embed=["activeRuns", "historySummary"]):
            past = job["historySummary"]
            self.successes[JOB] = past["successCount"]
            values[JOB] = ["job", self.runs_of([job]) + past["successCount"] + past["failureCount"]]
        self.record("read", framework=self.get("/v2/info")["frameworkId"], values=values)
        return values

    def choose(self, may_run=True):
        name, value = self.client.choose(self.read(), may_run)
        instance = self.random.choice(self.instances)
        if value is None:
            return instance, "DELETE", f"/v2/apps{name}", None
        cmd = f"HISTORY={self._history} exec sh {self.folder}/task.sh {name} {value[0]}"
        if name != JOB:
            return (
                instance,
                "PUT",
                f"/v2/apps{name}",
                self.client.app(name, value, cmd=cmd, **BRIEF),
            )
        if value[1]:
            return instance, "POST", f"/v1/jobs/{JOB}/runs", None
        return instance, "POST", "/v1/jobs", {"id": JOB, "run": {"cmd": cmd, **SIZE}}

    def ask(self, instance, method, path, body):
        status = 503
        with suppress(requests.RequestException):
            url = f"{instance.url}{path}?force=true"
            status = requests.request(method, url, json=body, timeout=60).status_code
        # Any other refusal is held against the framework, as a change that it lost.
        self.record("answered", outcome="unknown" if status == 503 else "ok")

    def change(self):
        self.ask(*self.choose())

    def settle(self):
        def view():
            jobs = self.get("/v1/jobs", embed="activeRuns")
            tasks = self.get("/v2/tasks")["tasks"]
            busy = len(self.get("/v2/deployments")) + self.runs_of(jobs)
            return {"tasks": sorted(task["id"] for task in tasks), "deployments": busy}

        def is_at_rest():
            wanted = sum(app["instances"] for app in self.get("/v2/apps")["apps"])
            at_rest = {"tasks": sorted(self.alive()), "deployments": 0}
            return len(at_rest["tasks"]) == wanted and view() == at_rest

        with suppress(AssertionError):  # the checker says what is amiss
            until(is_at_rest, seconds=90, pause=0.3)
        self.read()
        self.record("settled", **view(), successes=self.successes)

    def alive(self):
        history = self.history
        ended = {each["task"] for each in history if each["is"] == "ended"}
        started = (each for each in history if each["is"] == "started")
        return {each["task"]: each for each in started if each["task"] not in ended}

    # Faults

    def kill_leader(self, leader):
        leader.stop(signal.SIGKILL)
        self.await_takeover(leader)
        leader.start(wait=False)

    def pause_leader(self, leader):
        leader.process.send_signal(signal.SIGSTOP)
        self.await_takeover(leader)
        leader.process.send_signal(signal.SIGCONT)

    def await_takeover(self, leader):
        began = time.monotonic()
        if others := [each for each in self.instances if each is not leader]:
            until(lambda: not leader.url.endswith(self.get("/v2/leader", others)["leader"]))
            self.takeovers.append(time.monotonic() - began)

    def restart_zookeeper(self, _):
        self.zookeeper.__exit__()
        time.sleep(self.random.choice((0, SESSION_TIMEOUT)))
        self.zookeeper.__enter__()

    def restart_master(self, _):
        self.mesos.master.kill()
        self.mesos.start_master()
        self.await_agents(2)

    def restart_agent(self, _):
        agent = self.mesos.agents[self.random.choice("ab")]
        agent.kill()
        self.await_agents(1)
        agent.start()
        self.await_agents(2)

    def lose_agent(self, _):
        name = self.random.choice("ab")
        self.mesos.agents[name].process.send_signal(signal.SIGSTOP)
        until(lambda: not self.mesos.agent_ids(name), pause=0.3)
        self.mesos.agents[name].process.send_signal(signal.SIGCONT)
        self.await_agents(2)

    def await_agents(self, count):
        def active():
            return sum(each["active"] for each in self.mesos.ask("GET_AGENTS").get("agents", ()))

        until(lambda: active() == count, pause=0.2)

    def garble_stream(self, _):
        self.relay.garble()

    def fail_task(self, _):
        for task in [each for each in self.alive().values() if each["name"] != JOB][:1]:
            with suppress(ProcessLookupError):
                os.kill(task["pid"], signal.SIGUSR1)
