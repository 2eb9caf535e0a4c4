"""The simulated faults, beside gangs whose members wait for each other as a training's do."""

from attrs import evolve

from framework import definitions
from framework.model.resources import Ports
from framework.model.task import TaskState
from framework.scheduling import events
from tests.support.faults import mesos_model, simulated

GANG = "gang"
PORTS = Ports(((31000, 32000),))


class Mesos(mesos_model.Mesos):
    def __init__(self, record):
        super().__init__(self.record)
        self._record_for_checker = record
        self.peers, self.finished = {}, set()  # by task id; task ids

    def record(self, kind, **details):
        if (task := details.get("task")) in self.peers:
            kind = {"started": "joined", "ended": "left"}[kind]
            details |= self.peers[task]
        self._record_for_checker(kind, **details)

    def _send(self, event):
        if isinstance(event, events.Offered):
            (offer,) = event.offers
            event = events.Offered((evolve(offer, slices=(evolve(*offer.slices, ports=PORTS),)),))
        super()._send(event)

    def _accept(self, accept, now):
        for each in filter(lambda each: each.gang, accept.placements):
            self.peers[each.task.id] = {"run": each.run.id, "peers": [t.id for t in each.gang]}
        super()._accept(accept, now)

    def progress(self, process):
        if process.id in self.peers and process.state is TaskState.RUNNING:
            running = {p.id for _, p in self.processes() if p.state is TaskState.RUNNING}
            if not set(self.peers[process.id]["peers"]) <= running | self.finished:
                return
            self.finished.add(process.id)
        super().progress(process)


class Run(simulated.Run):
    def __init__(self, seed, path):
        super().__init__(seed, path)
        self.mesos = Mesos(self.record)

    def change(self):
        if self.random.random() < 0.5:
            return super().change()
        restart = {"policy": self.random.choice(("NEVER", "ON_FAILURE"))}
        run = {"cmd": GANG, "cpus": 21, "mem": 32, "disk": 0, "restart": restart}  # one an agent
        labels = {"GANG_SIZE": self.random.choice("23")}
        job = definitions.read_job({"id": GANG, "labels": labels, "run": run}, simulated.CONTEXT)
        for request in (events.SetJob(job.value), events.StartRun(GANG)):
            if self.service and self.service.state.framework_id:
                self.attempt(lambda request=request: self.service.request(request))
        return None

    def record_rest(self):
        self.record("gangs_at_rest", runs=[run.id for run in self.service.state.runs.of(GANG)])
        super().record_rest()


def play(seeds, folder):
    return simulated.play(seeds, folder, Run)
