"""One seeded schedule of an operator's doings: drains, quotas, bad versions, clocks and restores.

Messages arrive promptly here, so that the checker can tell whether each kill's cause came true.
"""

from contextlib import closing

from framework import definitions
from framework.model.behavior import Behavior
from framework.model.task import TaskState
from framework.scheduling import events
from framework.scheduling.actions import KillDecided
from framework.scheduling.settings import Settings
from framework.service import submission
from framework.store import backup
from framework.store.sqlite import SqliteStore
from tests.support.faults import simulated
from tests.support.faults.client import JOB
from tests.support.faults.mesos_model import Mesos
from tests.support.faults.simulated import CONTEXT, SIZE, THE_JOB

MOVES = 24
REST = 3700  # seconds: the longest that an evicted app stays away
LIVES = {"bad": 5, "job": 20}  # seconds, by the start of the tag
APPS = {
    "/web": {},
    "/train": {"mem": 512, "gpus": 1},
    "/lent": {
        "mem": 512,
        "labels": {"PREEMPTIBLE": "true"},
        "upgradeStrategy": {"minimumHealthCapacity": 0},
    },
}
RETRIED = {**THE_JOB, "run": {**THE_JOB["run"], "restart": {"policy": "ON_FAILURE"}}}
# No node can hold it, so it only shows what is planned.
HOURLY = {
    "id": "hourly",
    "run": {**THE_JOB["run"], "cpus": 1000},
    "schedules": [{"id": "s", "cron": "0 * * * *", "startingDeadlineSeconds": 60}],
}


class Run(simulated.Run):
    settings = Settings(app_behavior=Behavior.UNRESTRICTED, job_behavior=Behavior.UNRESTRICTED)

    def __init__(self, seed, path):
        super().__init__(seed, path)
        self.mesos = Mesos(self.record, gpus=2, clock=lambda: self.now)
        self.mesos.progress = self.progress
        self.ends_at, self.backup = {}, None
        self.job = self.random.choice((THE_JOB, RETRIED))

    def record(self, kind, **details):
        super().record(kind, at=self.now, **details)

    def play(self):
        usual = {self.upgrade: 2, self.scale: 3, self.start_run: 2, self.wait: 8}
        faults = (self.drain, self.limit, self.break_version, self.set_clock, self.restore)
        weights = usual | dict.fromkeys(self.random.sample((*faults, self.restart), 3), 2)
        moves = self.random.choices(list(weights), list(weights.values()), k=MOVES)
        return self.make([self.begin, *moves])

    def note(self, notice):
        if isinstance(notice, KillDecided):
            self.record("killing", task=notice.task_id, cause=notice.cause)

    def progress(self, process):
        life = LIVES.get(process.tag[:3], float("inf"))
        if process.state is not TaskState.RUNNING:
            Mesos.progress(self.mesos, process)
        elif self.now >= self.ends_at.setdefault(process.id, self.now + life):
            ending = (
                (TaskState.FINISHED, "finished") if process.is_job else (TaskState.FAILED, "died")
            )
            self.mesos.end(process, *ending)

    def wait(self, seconds=None):
        end = self.now + (seconds or self.random.choice((1, 4, 15, 40)))
        while self.now < end:
            self.mesos.list_nodes()
            self.flow()
            ends = (self.ends_at.get(process.id, end) for _, process in self.mesos.processes())
            soonest = min(end, self.host.alarm[0] if self.host.alarm else end, *ends)
            self.pass_time(max(soonest - self.now, 0.001))
        self.flow()

    def pass_time(self, seconds):
        """The scheduler hears of what has happened before its alarm goes off."""
        self.now += seconds
        self.flow()
        super().pass_time(0)

    # The client

    def ask(self, name, value):
        self.read()
        self.record("asked", name=name, value=value, impatient=False)
        if name == JOB:
            job = definitions.read_job(self.job, CONTEXT).value
            request = events.StartRun(JOB) if value[1] else events.SetJob(job)
        else:
            fields = {"id": name, "cmd": value[0], "instances": value[1], "portDefinitions": []}
            app = definitions.read_app({**SIZE, **APPS[name], **fields}, CONTEXT).value
            request = submission.deployment_of(self.service.state, [app], force=True)
        self.service.request(request)
        self.record("answered", outcome="ok")
        self.wait(1)

    def begin(self):
        self.subscribe()
        self.wait(1)
        self.service.request(events.SetJob(definitions.read_job(HOURLY, CONTEXT).value))
        for name, count in ((JOB, 0), ("/train", 0), ("/web", 2), ("/lent", 6)):
            self.ask(name, ["job" if name == JOB else "first", count])
        self.wait(12)

    def upgrade(self, kind="good"):
        self.ask("/web", [f"{kind}-{len(self.history)}", self.read()["/web"][1]])

    def scale(self):
        name = self.random.choice(["/web", "/train", "/train"])
        self.ask(name, [self.read()[name][0], self.random.randint(1, 4)])

    def start_run(self):
        if len(self.service.state.runs.of(JOB)) < 2:
            self.ask(JOB, ["job", self.read()[JOB][1] + 1])

    def rest(self):
        for agent in self.mesos.agents.values():
            agent.is_draining = False
        self.ask("/train", ["first", 0])
        self.upgrade()
        self.wait(REST)
        planned = self.service.state.next_runs["hourly"]
        self.record("planned", period=3600, due_in=planned - self.now - self.skew)
        self.record_rest()

    # Faults

    def upset(self, fault):
        self.faults[fault] += 1
        self.record("upset", by=fault)

    def restart(self):
        self.upset("restart")
        self.kill_scheduler()
        self.recover()
        self.wait(1)

    def drain(self):
        """One agent at a time."""
        self.upset("drain")
        for agent in self.mesos.agents.values():
            agent.is_draining = False
        self.mesos.drain(self.random.choice(list(self.mesos.agents.values())))
        self.flow()

    def limit(self):
        self.faults["quota"] += 1
        self.mesos.gpu_limit = self.random.choice((0, 1, 2))
        self.mesos.shows_quota = self.random.random() < 0.6
        self.record("limited", is_shown=self.mesos.shows_quota)
        self.wait(1)
        self.ask("/train", ["first", 4])
        self.wait(self.random.choice((1, 80)))

    def break_version(self):
        self.faults["crashing version"] += 1
        self.upgrade("bad")

    def set_clock(self):
        self.faults["clock jump"] += 1
        for self.skew in (86400.0, 0.0):
            self.attempt(self.service._step)
            self.wait(self.random.choice((1, 40)))

    def restore(self):
        """The first time it takes the backup. A run that waits in one would rightly start again."""
        state = self.service.state
        if self.backup is None and all(state.tasks.of(run.key) for run in state.runs.of(JOB)):
            self.backup = list(self.host.read())
            self.record("backed_up")
        elif self.backup:
            self.upset("restore")
            self.kill_scheduler()
            with closing(SqliteStore(self.path)) as store:
                backup.restore(store, self.backup)
            self.record("restored")
            self.backup = None
            self.recover()
            self.wait(1)


def play(seeds, folder):
    return simulated.play(seeds, folder, Run)
