"""The simulated faults, and a clock that jumps, beside tasks that each hold a GPU."""

from collections import Counter

from framework.model.task import TaskState
from tests.support.faults import mesos_model, simulated


class Mesos(mesos_model.Mesos):
    def __init__(self, record, clock):
        super().__init__(record, gpus=40, clock=clock)

    def _accept(self, accept, now):
        is_valid = all(id in self._offers for id in accept.offer_ids)
        super()._accept(accept, now)
        for each in accept.placements:
            name = each.run.job_id if each.run else each.task.owner
            self._record("took_gpu", task=each.task.id, name=name, time=now)
            if not (is_valid and self.agents[each.task.node.id].is_heard):
                self._gave_back(each.task.id, is_told=False)

    def _become(self, process, state, **details):
        super()._become(process, state, **details)
        if state.ended:
            self._gave_back(process.id, is_told=state is not TaskState.GONE)

    def _gave_back(self, task_id, is_told):
        silent = [each for each in self.agents.values() if each.silent_since is not None]
        is_unheard = any(self.known.get(task_id, [None])[0] is agent for agent in silent)
        grace = mesos_model.UNREACHABLE_AFTER * is_unheard
        self._record("gave_gpu", task=task_id, time=self._clock(), grace=grace, is_told=is_told)


class Run(simulated.Run):
    size = simulated.SIZE | {"gpus": 1}

    def __init__(self, seed, path):
        super().__init__(seed, path)
        self.mesos = Mesos(self.record, lambda: self.now)

    def wait(self, seconds=None):
        """Half the time the clock is wrong meanwhile, if a scheduler is there to see it jump."""
        if seconds or self.random.random() < 0.5 or not self._is_calm():
            return super().wait(seconds)
        self.faults["clock jump"] += 1
        for skew in (self.random.choice((-86400.0, 86400.0)), 0.0):
            self.skew = skew
            self.attempt(self.service._step)
            super().wait(45)
        return None

    def _is_calm(self):
        if not (self.host and self.host.fuse is None and self.mesos.is_subscribed):
            return False
        self.host._database.execute("PRAGMA max_page_count = 1000000")
        super().wait(45)
        return True

    def record_rest(self):
        charged = Counter()
        for use in self.service.state.usage.values():
            charged[use.account.app] += use.held
        self.record("accounts", charged=dict(charged), time=self.now)
        super().record_rest()


def play(seeds, folder):
    return simulated.play(seeds, folder, Run)
