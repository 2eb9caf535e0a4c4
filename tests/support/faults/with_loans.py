"""GPUs that change hands: short runs on a node that is held, and tasks that have idled."""

from executor.protocol.gpus import Reading
from executor.protocol.messages import Usage
from framework import definitions
from framework.model.task import TaskState
from framework.scheduling import events
from tests.support.faults import operated, simulated
from tests.support.faults.mesos_model import Mesos

IDLE_FOR = 30  # seconds
# By job: the GPUs of a run, its time limit, and the seconds that it works. A node has two GPUs.
JOBS = {"short": (1, 20, 19), "long": (1, 150, 149), "large": (2, None, 10)}
NOTEBOOK = {"notebook": (1, None, 200)}


class Run(operated.Run):
    def __init__(self, seed, path):
        super().__init__(seed, path)
        self.jobs = JOBS | (NOTEBOOK if seed % 2 else {})
        self.small = [name for name in self.jobs if name != "large"]
        self.idle_since = {}  # by task id

    def record(self, kind, **details):
        if kind == "started":
            agents = self.mesos.agents.items()
            host = next(n for n, each in agents if details["task"] in each.processes)
            details |= {"host": host, "limit": self.jobs[details["name"]][1]}
        kinds = {"started": "occupied", "ended": "vacated", "killing": "reclaimed"}
        super().record(kinds.get(kind, kind), **details)

    def play(self):
        weights = {self.start_run: 12, self.start_large: 3, self.wait: 8, self.idle_or_work: 4}
        weights |= {self.restart: 0.5, self.set_clock: 0.5}
        return self.make(
            [self.begin, *self.random.choices(*zip(*weights.items(), strict=True), k=24)]
        )

    def begin(self):
        self.subscribe()
        self.wait(1)
        for name, (gpus, limit, _) in self.jobs.items():
            labels = {"MAX_RUNTIME_SECONDS": str(limit)} if limit else {}
            labels |= {"IDLE_RECLAIM_SECONDS": str(IDLE_FOR)} if name in NOTEBOOK else {}
            run = simulated.THE_JOB["run"] | {"cmd": name, "gpus": gpus}
            job = definitions.read_job(
                {"id": name, "labels": labels, "run": run}, simulated.CONTEXT
            )
            self.service.request(events.SetJob(job.value))
        for name in self.random.choices([*self.small, "long"], k=6):
            self.service.request(events.StartRun(name))
            self.wait(3)
        self.start_large()

    def progress(self, process):
        if process.state is not TaskState.RUNNING:
            Mesos.progress(self.mesos, process)
        elif self.now >= self.ends_at.setdefault(process.id, self.now + self.jobs[process.tag][2]):
            self.mesos.end(process, TaskState.FINISHED, "finished")

    def start_run(self):
        self.service.request(events.StartRun(self.random.choice(self.small)))
        self.wait(2)

    def start_large(self):
        """One at a time, at the head of the queue, and with no GPU free."""
        state = self.service.state
        if len(state.tasks) == 6 and not (state.queue or state.runs.of("large")):
            self.record("queued", name="large")
            self.service.request(events.StartRun("large"))
            self.wait(2)

    def idle_or_work(self):
        if notebooks := [each.id for _, each in self.mesos.processes() if each.tag in NOTEBOOK]:
            task = self.random.choice(notebooks)
            if self.idle_since.pop(task, None) is None:
                self.idle_since[task] = self.now
            self.record("idles", task=task, seconds=IDLE_FOR if task in self.idle_since else None)
            self.report_usage()

    def report_usage(self):
        for _, each in self.mesos.processes():
            if each.tag in NOTEBOOK:
                reading = Reading(
                    "card", idle_seconds=self.now - self.idle_since.get(each.id, self.now)
                )
                self.mesos.stream.append(events.WorkerSaid(Usage(each.id, (reading,))))

    def wait(self, seconds=None):
        left = seconds or self.random.choice((5, 15, 40))
        for _ in range(0, left, 5):
            self.report_usage()
            super().wait(min(left, 5))

    def rest(self):
        operated.Run.wait(self, 200)
        self.record("rested")


def play(seeds, folder):
    return simulated.play(seeds, folder, Run)
