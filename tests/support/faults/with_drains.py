"""An admin who drains and undrains nodes under services and runs, some with a time limit."""

from framework.scheduling import events
from tests.support.faults import operated, simulated
from tests.support.faults.client import JOB

LIMIT = 12  # seconds; a run needs 20


class Run(operated.Run):
    def __init__(self, seed, path):
        super().__init__(seed, path)
        self.closed = set()
        if self.random.random() < 0.5:
            self.job = {**self.job, "labels": {"MAX_RUNTIME_SECONDS": str(LIMIT)}}
            self.record("timed", name=JOB, seconds=LIMIT)

    def record(self, kind, **details):
        if kind == "started":
            agents = self.mesos.agents.items()
            details["host"] = next(n for n, each in agents if details["task"] in each.processes)
        super().record(kind, **details)

    def play(self):
        weights = {self.close: 4, self.open: 2, self.start_run: 5, self.wait: 6, self.upgrade: 1}
        weights |= {self.restart: 2, self.set_clock: 1}
        moves = self.random.choices(list(weights), list(weights.values()), k=operated.MOVES)
        return self.make([self.begin, *moves])

    def close(self):
        host, within = self.random.choice("abc"), self.random.choice((None, 0, 6))
        if host not in self.closed:
            self.closed.add(host)
            self.record("closed", host=host, within=within)
            self.service.request(events.DrainNode(host, within))
            self.wait(1)

    def open(self):
        for host in sorted(self.closed):
            self.record("opened", host=host)
            self.service.request(events.UndrainNode(host))
        self.closed.clear()
        self.wait(1)

    def rest(self):
        self.open()
        super().rest()


def play(seeds, folder):
    return simulated.play(seeds, folder, Run)
