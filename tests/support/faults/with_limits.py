"""The simulated faults, beside two teams that want more GPUs than their limits allow."""

from framework.model.teams import TeamQuota
from framework.scheduling import events
from tests.support.faults import simulated
from tests.support.faults.mesos_model import Mesos


class Run(simulated.Run):
    size = simulated.SIZE | {"gpus": 1}

    def __init__(self, seed, path):
        super().__init__(seed, path)
        self.mesos = Mesos(self.record, gpus=40, clock=lambda: self.now)
        self.limits = {team: self.random.randint(1, 4) for team in ("default", "shop")}

    def make(self, moves):
        return super().make([self.set_limits, *moves])

    def set_limits(self):
        for team, limit in self.limits.items():
            self.service.request(events.SetQuota(team, TeamQuota(limit=limit)))
        self.record("capped", limits=self.limits)

    def rest(self):
        """First at the limits. Then without, so that all the other promises can be kept."""
        self.kill_scheduler()
        self.recover(chance=1)
        self.wait(40)
        self.faults["at a limit"] += any(self.service.state.waiting_gpus.values())
        self.record("capped", limits={})
        for team in list(self.service.state.quotas):
            self.service.request(events.SetQuota(team, None))
        super().rest()


def play(seeds, folder):
    return simulated.play(seeds, folder, Run)
