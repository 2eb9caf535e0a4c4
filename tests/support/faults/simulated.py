"""One seeded schedule of faults: the real service, core and SQLite store, on a model of Mesos."""

import asyncio
from collections import Counter, deque
from concurrent.futures import Future
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from framework import definitions
from framework.model.task import TaskState
from framework.scheduling import events
from framework.scheduling.settings import Settings
from framework.service import service, submission
from framework.store.rows import StoreError
from framework.store.sqlite import SqliteStore
from tests.support.faults.client import IMPATIENT, JOB, PATIENT, Client
from tests.support.faults.mesos_model import Mesos
from tests.support.invariants import CheckedService

MOVES = 70
REST = 1300  # seconds: two rounds of reconciliation
CONTEXT = definitions.Context("*")
SIZE = {"cpus": 1, "mem": 0, "disk": 0}
THE_JOB = {"id": JOB, "run": {**SIZE, "cmd": "job", "mem": 32}}


class Killed(BaseException):
    """kill -9: nothing catches it, and nothing more of that scheduler runs."""


class Host:
    """All that a scheduler has around it: its loop, its store and its link to the master."""

    kind = "mesos"

    def __init__(self, path, run):
        self._run = run
        self._store = SqliteStore(path)
        self._database = self._store._database
        self._database.execute("PRAGMA synchronous = OFF")  # the kernel outlives a process
        self.read, self.close = self._store.read, self._store.close
        self.fuse = None  # how many more rows and calls get through before kill -9
        self.calls = deque()
        self.ready, self.alarm = None, None

    def _burn(self, where):
        if self.fuse == 0:
            self._run.faults[f"kill -9 {where}"] += 1
            raise Killed
        self.fuse = self.fuse and self.fuse - 1

    def write(self, changes):
        self._store.write(self._burn("in a write") or change for change in changes)
        self._burn("after a write")

    def fill_disk(self):
        self._database.execute("VACUUM")
        self._database.execute("PRAGMA max_page_count = 1")  # it stays at the present size

    def start(self, framework_id, post):
        self.framework_id, self.post = framework_id, post

    def act(self, action):
        self._burn("among the calls")
        self.calls.append(action)

    create_future = Future

    def call_soon_threadsafe(self, step):
        self.ready = step

    call_soon = call_soon_threadsafe

    def call_later(self, delay, step):
        self.alarm = self._run.now + max(delay, 0.001), step
        return SimpleNamespace(cancel=lambda: setattr(self, "alarm", None))


class Run:
    settings = Settings()
    size = SIZE  # of each task

    def __init__(self, seed, path):
        self.random, self.path = Random(seed), path
        self.now, self.skew = 1_800_000_000.0, 0.0  # the true time, and how far the clock is off
        self.history, self.faults = [], Counter()
        self.mesos = Mesos(self.record)
        self.client = Client(self.random, self.record, PATIENT + IMPATIENT, most=4)
        self.host = self.service = None

    def record(self, kind, **details):
        self.history.append({"is": kind, **details})

    def play(self):
        usual = {self.change: 5, self.exchange: 12, self.work: 6, self.wait: 3, self.recover: 4}
        faults = (self.doom, self.doom, self.kill_scheduler, self.fill_disk, self.cut_stream)
        faults += (self.restart_master, self.silence_agent, self.lose_agent, self.reboot_agent)
        faults += (self.fail_task, self.repeat_update)
        # Each schedule has its own few kinds of fault, so that rare pairs meet often in some.
        weights = usual | dict.fromkeys(self.random.sample(faults, 4), 1.5)
        return self.make(self.random.choices(list(weights), list(weights.values()), k=MOVES))

    def make(self, moves):
        clock = SimpleNamespace(time=lambda: self.now + self.skew, monotonic=lambda: self.now)
        with patch.object(service, "time", clock):
            self.restart_scheduler()
            for move in moves:
                move()
            self.rest()
            self.kill_scheduler()
        return self

    # The scheduler

    def restart_scheduler(self):
        if self.host is None:
            self.host = host = Host(self.path, self)
            with patch.object(asyncio, "get_running_loop", lambda: host):
                self.service = CheckedService(host, host, self.settings)
            self.service._state.random = Random(self.random.random())
            self.service._watchers.append(self.note)
            self.service.start()
            self.attempt(host.ready)

    def note(self, notice):
        """A hook for runs that record what the scheduler says."""

    def attempt(self, step):
        """Whether the scheduler lived through it."""
        try:
            step()
        except service.UnavailableError:
            pass
        except Killed:
            return self.exit()
        if not self.service.failure.done():
            return True
        if not isinstance(error := self.service.failure.result(), StoreError):
            raise error
        self.faults["full disk"] += 1
        return self.exit()

    def exit(self):
        self.take_calls(self.random.randint(0, len(self.host.calls)))
        self.host.close()
        self.host = self.service = None
        self.mesos.hang_up()

    def subscribe(self):
        if self.host and not self.mesos.is_subscribed:
            self.mesos.subscribe(self.host.framework_id)
            self.host.framework_id = self.mesos.framework

    def take_calls(self, count):
        for action in [self.host.calls.popleft() for _ in range(count)]:
            if self.mesos.is_subscribed:
                self.mesos.call(action, self.now)

    def deliver(self, count):
        for _ in range(count):
            self.host.post(self.mesos.stream.popleft())
        if count:
            self.attempt(self.host.ready)

    # The client

    def read(self):
        state = self.service.state
        values = {id: [(app := state.current(id).app).cmd, app.instances] for id in state.apps}
        if JOB in state.jobs:
            past = state.histories.get(JOB)
            ended = past.successes + past.failures + len(past.unknown) if past else 0
            values[JOB] = ["job", ended + len(state.runs.of(JOB))]
        self.record("read", framework=state.framework_id, values=values)
        return values

    def change(self):
        if self.service and self.service.state.framework_id:
            request = self.request_for(*self.client.choose(self.read()))
            is_stored = self.attempt(lambda: self.service.request(request))
            self.record("answered", outcome="ok" if is_stored else "unknown")

    def request_for(self, name, value):
        state = self.service.state
        if name == JOB and value[1]:
            return events.StartRun(JOB)
        if name == JOB:
            job = THE_JOB | {"run": self.size | THE_JOB["run"]}
            return submission.setting_of(state, definitions.read_job(job, CONTEXT).value)
        if value is None:
            return submission.removal_of(state, name, force=True)
        document = self.client.app(name, value, cmd=value[0], portDefinitions=[], **self.size)
        app = definitions.read_app(document, CONTEXT).value
        return submission.deployment_of(state, [app], force=True)

    # What goes on all the time

    def exchange(self):
        """Some of the messages that are on their way arrive."""
        self.mesos.allocate(self.now)
        self.pass_time(0.3)
        if self.host:
            self.deliver(self.some_of(self.mesos.stream))
        if self.host:
            self.take_calls(self.some_of(self.host.calls))

    def some_of(self, queue):
        return min(len(queue), self.random.randint(0, 2 * len(queue)))

    def work(self):
        for agent, process in self.mesos.processes():
            if self.random.random() < 0.6:
                self.mesos.progress(process)
            if self.random.random() < 0.6:
                self.mesos.send_update(agent, process)

    def flow(self):
        """Every message arrives that can."""
        mesos = self.mesos
        while True:
            for agent, process in mesos.processes():
                mesos.progress(process)
                mesos.send_update(agent, process)
            mesos.allocate(self.now)
            if not self.host or not (mesos.stream or self.host.calls):
                return
            self.deliver(len(mesos.stream))
            if self.host:
                self.take_calls(len(self.host.calls))

    def pass_time(self, seconds):
        self.now += seconds
        self.mesos.give_up_on_silent_agents(self.now)
        if self.host and self.host.alarm and self.host.alarm[0] <= self.now:
            self.attempt(self.host.alarm[1])

    def wait(self, seconds=None):
        end = self.now + (seconds or self.random.choice((2, 2, 40, 100, 700)))
        self.mesos.list_nodes()
        while self.now < end:
            self.flow()
            alarm = self.host and self.host.alarm
            self.pass_time(max(min(alarm[0] if alarm else end, end) - self.now, 0.001))

    def recover(self, chance=0.7):
        self.restart_scheduler()
        self.subscribe()
        for agent in self.mesos.agents.values():
            if not agent.is_heard and self.random.random() < chance:
                self.faults[f"{agent.standing} agent back"] += 1
                self.mesos.register(agent)

    def rest(self):
        if self.host:
            self.host.fuse = None
            self.host._database.execute("PRAGMA max_page_count = 1000000")
        self.recover(chance=1)
        self.wait(REST)
        self.record_rest()

    def record_rest(self):
        self.read()
        state = self.service.state
        self.record(
            "settled",
            tasks=list(state.tasks),
            deployments=len(state.deployments) + len(state.runs.of(JOB)),
            successes={id: past.successes for id, past in state.histories.items() if id == JOB},
        )

    # Faults

    def doom(self):
        if self.host:
            self.host.fuse = self.random.randint(0, 8)

    def kill_scheduler(self):
        if self.host:
            self.exit()

    def fill_disk(self):
        if self.host:
            self.host.fill_disk()

    def cut_stream(self):
        """It stalls, is garbled or breaks: either way, what was on its way is lost."""
        if self.host and self.mesos.is_subscribed:
            self.faults["broken stream"] += 1
            self.mesos.hang_up()
            self.host.post(events.Disconnected("cut"))
            self.attempt(self.host.ready)

    def restart_master(self):
        self.faults["master restart"] += 1
        self.cut_stream()
        self.mesos.restart()

    def silence_agent(self):
        agent = self.random.choice(list(self.mesos.agents.values()))
        agent.silent_since = agent.silent_since or self.now
        return agent

    def lose_agent(self):
        self.mesos.mark_unreachable(self.silence_agent())

    def reboot_agent(self):
        for process in self.silence_agent().processes.values():
            self.mesos.end(process, TaskState.GONE, "died")

    def fail_task(self):
        if processes := self.mesos.processes():
            self.mesos.end(self.random.choice(processes)[1], TaskState.FAILED, "died")

    def repeat_update(self):
        if self.mesos.passed_on:
            self.faults["late update"] += 1
            self.mesos.repeat(self.random.choice(self.mesos.passed_on))


def play(seeds, folder, kind=Run):
    """Each seed's finished run."""
    path = folder / "state.db"
    SqliteStore(path).close()
    empty = path.read_bytes()
    for seed in seeds:
        path.write_bytes(empty)
        yield seed, kind(seed, path).play()
