"""Mesos with all its messages in queues, so that a schedule can delay, repeat and lose them.

As in Mesos, an agent repeats a task's oldest update until it is acknowledged, the master's own
updates are sent once, and reconciliation answers with the last update that the master passed on.
"""

import itertools
import math
from collections import deque

from framework.model.node import Capacity, Node, NodeState, Quota
from framework.model.offer import Offer, ResourceSlice
from framework.model.resources import NOTHING, Resources
from framework.model.task import TaskState
from framework.scheduling import events

WHOLE = Resources(cpus=40, mem=1224)  # of each agent
UNREACHABLE_AFTER = 75.0


class Process:
    def __init__(self, placement):
        self.id, self.is_job = placement.task.id, placement.run is not None
        self.tag, self.state = placement.app.cmd, TaskState.STAGING
        self.unacknowledged = deque()


class Agent:
    def __init__(self, name):
        self.node = Node(name, name)
        self.processes = {}
        self.standing = "registered"  # or unreachable, or recovered by a new master
        self.silent_since = None
        self.is_draining = False

    @property
    def is_heard(self):
        return self.standing == "registered" and self.silent_since is None


class Mesos:
    def __init__(self, record, gpus=0, clock=lambda: None):
        self._clock = clock  # of the agents
        self._record, self._whole = record, WHOLE + Resources(gpus=gpus)
        self._sizes = {}  # by task id
        self.gpu_limit, self.shows_quota = None, True  # of the framework's role
        self._numbers = itertools.count()
        self.agents = {name: Agent(name) for name in "abc"}
        self.known = {}  # the master's tasks: id: (agent, state)
        self.passed_on = []  # every update of an agent's
        self.framework = None
        self.hang_up()

    # The subscription

    def subscribe(self, framework_id):
        self.hang_up()
        self.framework = framework_id or f"framework-{next(self._numbers)}"
        self.is_subscribed = True
        self.list_nodes()
        self._send(events.Connected(self.framework))

    def hang_up(self):
        self.is_subscribed = self._suppressed = False
        self.stream, self._offers, self._declined = deque(), {}, {}

    def _send(self, event):
        if self.is_subscribed:
            self.stream.append(event)

    def _tell(self, task_id, state, agent, message=""):
        self._send(events.Status(task_id, state, agent.node.id, message))

    # The master

    def restart(self):
        self.hang_up()
        self.known = {}
        for agent in self._registered():
            agent.standing = "recovered"

    def _registered(self):
        return [each for each in self.agents.values() if each.standing == "registered"]

    def _used(self, agent):
        own = (id for id, (at, state) in self.known.items() if at is agent and not state.ended)
        return sum(map(self._sizes.get, own), NOTHING)

    def _capacity(self, agent):
        draining = {"state": NodeState.DRAINING, "downtimes": ((0, math.inf),)}
        details = draining if agent.is_draining else {}
        return Capacity(agent.node, self._whole, self._used(agent), **details)

    def list_nodes(self):
        capacities = tuple(map(self._capacity, self._registered()))
        used = sum((each.used for each in capacities), NOTHING)
        is_shown = self.gpu_limit is not None and self.shows_quota
        quotas = (Quota("*", {"gpus": self.gpu_limit}, used),) * is_shown
        self._send(events.NodesListed(capacities, quotas))

    def _on_offer(self, agent):
        free = self._whole - self._used(agent)
        if self.gpu_limit is None:
            return free
        used = sum(self._used(each).gpus for each in self.agents.values())
        left = self.gpu_limit - used - sum(self._sizes[id].gpus for id in self._offers)
        return free - Resources(gpus=free.gpus - min(free.gpus, max(left, 0)))

    def allocate(self, now):
        for agent in self._registered() if self.is_subscribed and not self._suppressed else ():
            is_open = not agent.is_draining and self._declined.get(agent, 0) <= now
            if is_open and agent not in self._offers.values():
                id, part = f"offer-{next(self._numbers)}", ResourceSlice(self._on_offer(agent))
                self._offers[id], self._sizes[id] = agent, part.resources
                self._send(events.Offered((Offer(id, agent.node, (part,)),)))

    def give_up_on_silent_agents(self, now):
        for agent in self.agents.values():
            if agent.silent_since is not None and now >= agent.silent_since + UNREACHABLE_AFTER:
                self.mark_unreachable(agent)

    def mark_unreachable(self, agent):
        if agent.standing == "unreachable":
            return
        agent.standing = "unreachable"
        self._record("lost", tasks=list(agent.processes))
        for id in [id for id, (at, _) in self.known.items() if at is agent]:
            if not self.known.pop(id)[1].ended:
                self._tell(id, TaskState.UNREACHABLE, agent)
        self._rescind(agent)

    def drain(self, agent):
        agent.is_draining = True
        self._rescind(agent)
        for process in agent.processes.values():
            self.end(process, TaskState.KILLED, "drained")

    def _rescind(self, agent):
        for id in [id for id, at in self._offers.items() if at is agent]:
            del self._offers[id]
            self._send(events.Rescinded(id))

    def call(self, action, now):
        getattr(self, f"_{type(action).__name__.lower()}")(action, now)

    def _accept(self, accept, _):
        spent = [self._offers.pop(id, None) for id in accept.offer_ids]
        for placement in accept.placements:
            task, agent = placement.task, self.agents[placement.task.node.id]
            if None in spent:
                self._tell(task.id, TaskState.DROPPED, agent)
                continue
            self.known[task.id], self._sizes[task.id] = (agent, TaskState.STAGING), task.resources
            if agent.is_heard:
                agent.processes[task.id] = Process(placement)
                name = placement.run.job_id if placement.run else task.owner
                who = {"name": name, "tag": placement.app.cmd, "framework": self.framework}
                self._record("started", task=task.id, **who)

    def _decline(self, decline, now):
        for id in decline.offer_ids:
            self._declined[self._offers.pop(id, None)] = now + decline.seconds

    def _revive(self, *_):
        self._suppressed, self._declined = False, {}

    def _suppress(self, *_):
        self._suppressed = True

    def _kill(self, kill, _):
        agent = self.agents.get(kill.node_id)
        if kill.task_id not in self.known:
            self._answer(kill.task_id, agent)
        elif agent.is_heard and kill.task_id in agent.processes:
            self.end(agent.processes[kill.task_id], TaskState.KILLED, "killed")

    def _acknowledge(self, acknowledge, _):
        agent, id = self.agents[acknowledge.node_id], acknowledge.task_id
        process = agent.processes.get(id)
        waiting = process.unacknowledged if process and agent.is_heard else ()
        if waiting and waiting[0].receipt == acknowledge.receipt and waiting.popleft().state.ended:
            del agent.processes[id], self.known[id]

    def _reconcile(self, reconcile, _):
        for task in reconcile.tasks:
            self._answer(task.id, self.agents[task.node.id])
        for id in () if reconcile.tasks else self.known:
            self._answer(id, None)

    def _answer(self, task_id, agent):
        if task_id in self.known:
            self._tell(task_id, *reversed(self.known[task_id]))
        elif agent.standing == "registered":
            self._tell(
                task_id, TaskState.GONE, agent, "Reconciliation: Task is unknown to the agent"
            )
        elif agent.standing == "unreachable":
            self._tell(task_id, TaskState.UNREACHABLE, agent)

    # The agents

    def processes(self):
        return [(a, process) for a in self.agents.values() for process in a.processes.values()]

    def register(self, agent):
        """After a silence of its own, or a restart of the master."""
        returns = agent.standing == "unreachable"
        agent.standing, agent.silent_since = "registered", None
        for id, (at, _) in list(self.known.items()):
            if at is agent and id not in agent.processes:
                del self.known[id]
                self._tell(id, TaskState.DROPPED, agent)
        for id, process in agent.processes.items():
            state = (process.unacknowledged or [process])[0].state
            self.known[id] = agent, state
            if returns:
                self._tell(id, state, agent)

    def progress(self, process):
        if process.state is TaskState.STAGING:
            self._become(process, TaskState.STARTING)
        elif process.state is TaskState.STARTING:
            self._become(process, TaskState.RUNNING)
        elif process.is_job:
            self.end(process, TaskState.FINISHED, "finished")

    def end(self, process, state, how):
        if not process.state.ended:
            self._become(process, state, drained=how == "drained")
            self._record("ended", task=process.id, how=how)

    def _become(self, process, state, **details):
        process.state = state
        node = next(a.node.id for a in self.agents.values() if process.id in a.processes)
        receipt = f"update-{next(self._numbers)}"
        update = events.Status(
            process.id, state, node, receipt=receipt, at=self._clock(), **details
        )
        process.unacknowledged.append(update)

    def send_update(self, agent, process):
        if agent.is_heard and process.unacknowledged:
            update = process.unacknowledged[0]
            self.known[process.id] = agent, update.state
            self.passed_on.append(update)
            self._send(update)

    def repeat(self, update):
        """A copy that was held up, and comes after newer ones."""
        if self.agents[update.node_id].is_heard:
            self._send(update)
