"""A model of Mesos around the real core, with its own books to check the core's actions against.

It shares no arithmetic with the core: amounts are whole thousandths in plain counters.
"""

import itertools
from collections import Counter, deque
from random import Random

from framework.model.app import App, Upgrade
from framework.model.app_parts.container import Container, PersistentVolume
from framework.model.job import Job, Restart
from framework.model.node import Capacity, Node, NodeState, Quota
from framework.model.offer import Offer, ResourceSlice, joined_ports
from framework.model.resources import Ports, Resources
from framework.model.task import Reservation, TaskState
from framework.scheduling import actions, core, events
from framework.scheduling.reports.explain import explain
from framework.scheduling.settings import Settings
from framework.scheduling.state import State
from framework.store import rows
from tests.support import invariants

SCALARS = ("cpus", "mem", "disk", "gpus")
START = 1_800_000_000.0  # 2027-01-15 08:00 UTC
PREEMPTIBLE = {"PREEMPTIBLE": "true"}
AT_ONCE = Upgrade(0, 1)
WITH_DATA = Container(volumes=(PersistentVolume("data", 10),))
MIXED_NODES = [("a", 8, 0), ("b", 8, 0), ("c", 16, 2), ("d", 16, 2), ("e", 32, 8), ("f", 6, 1)]


def app(id="/a", cpus=1.0, mem=128.0, gpus=0, disk=0.0, **fields):
    fields.setdefault("cmd", None if "video" in fields else "work")
    return App(id, resources=Resources(cpus, mem, disk, gpus), **fields)


def books(resources, ports=()):
    amounts = {name: round(getattr(resources, name) * 1000) for name in SCALARS}
    return +Counter(amounts) + Counter(ports)


def books_of(slices):
    return sum((books(part.resources, part.ports) for part in slices), Counter())


def resources_in(amounts):
    return Resources(*(amounts[name] / 1000 for name in SCALARS[:3]), amounts["gpus"] // 1000)


def ports_in(amounts):
    ports = Ports.of(key for key in amounts if isinstance(key, int))
    return joined_ports([ResourceSlice(ports=ports)])


class World:
    def __init__(self, connect=True, **settings):
        self.settings = Settings(**settings)
        self.now = START
        self.nodes, self.totals, self.downtimes = {}, {}, {}
        self.inactive = set()  # node ids
        self.gpu_limit, self.shows_quota = None, True  # of the framework's role
        self.offers = {}  # outstanding: id -> (node id, amounts)
        self.rescinded = set()
        self.declined = {}  # node id -> [(amounts, until)]
        self.tasks = {}  # alive: id -> (placement, amounts)
        self.states = {}
        self.doomed = set()
        self.unacknowledged = {}
        self.in_flight = deque()  # events on their way to the scheduler
        self.suppressed = False
        self.connected = False
        self.stored = {}
        self.log, self.notices, self.launched = [], [], []
        self.numbers = itertools.count()
        self.boot()
        if connect:
            self.connect()

    # The scheduler

    def boot(self):
        """Start a scheduler on nothing but what was stored."""
        self.state = State(settings=self.settings, random=Random(next(self.numbers)))
        rows.load([(*key, value) for key, value in self.stored.items()], self.state)
        core.resume(self.state, self.now)

    def crash(self):
        self.hang_up()
        self.boot()
        self.send()

    def send(self, *events_, lose_actions=False):
        for event in events_:
            core.handle(self.state, event, self.now)
        step = core.conclude(self.state, self.now)
        invariants.check(self.state)
        for table, key, value in rows.dump(step.changes):
            self.stored[table, key] = value
            if value is None:
                del self.stored[table, key]
        self.notices += step.notices
        for action in [] if lose_actions else step.actions:
            self.log.append(action)
            if self.connected:
                getattr(self, f"on_{type(action).__name__.lower()}", lambda _: None)(action)

    def deploy(self, *apps, remove=(), **options):
        changes = {each.id: each for each in apps} | dict.fromkeys(remove)
        request = events.Deploy(f"d{next(self.numbers)}", changes, **options)
        self.send(request)
        return request.id

    def deliver(self):
        while self.in_flight:
            self.send(self.in_flight.popleft())

    def wait(self, seconds):
        """Time passes, and each timer fires at its own moment."""
        end = self.now + seconds
        while (due := self.state.timers.next_time()) is not None and due <= end:
            self.now = max(self.now, due)
            self.send()
            self.deliver()
        self.now = end

    def settle(self, rounds=8, start=True):
        """Everything works for a while: offers come, tasks start, kills succeed."""
        for _ in range(rounds):
            self.wait(1)
            self.list_nodes()
            self.allocate()
            self.deliver()
            for id in list(self.tasks):
                if id in self.doomed:
                    self.update(id, TaskState.KILLED)
                elif start and self.states[id] is TaskState.STAGING:
                    self.update(id, TaskState.RUNNING)
            self.deliver()

    def done(self, kind):
        return [each for each in (*self.log, *self.notices) if isinstance(each, kind)]

    def alive(self, owner="/a"):
        return [p.task for p, _ in self.tasks.values() if p.task.owner == owner]

    def hosts(self, owner="/a"):
        return sorted(task.node.hostname for task in self.alive(owner))

    # Mesos

    def add_node(self, name, cpus=8, mem=8192, gpus=0, ports=10, region=None, **attributes):
        self.nodes[name] = Node(name, name, attributes, region)
        self.totals[name] = books(Resources(cpus, mem, 1024, gpus), range(31000, 31000 + ports))
        self.list_nodes()

    def connect(self):
        self.connected, self.suppressed = True, False
        self.list_nodes()
        self.in_flight += [events.Connected("framework"), *self.unacknowledged.values()]
        self.deliver()

    def hang_up(self):
        self.connected = False
        self.offers.clear()
        self.declined.clear()
        self.in_flight.clear()

    def used(self, node):
        return sum((a for p, a in self.tasks.values() if p.task.node.id == node), Counter())

    def list_nodes(self):
        if self.connected:
            capacities = (
                Capacity(
                    node,
                    resources_in(self.totals[id]),
                    resources_in(self.used(id)),
                    state=NodeState.DEACTIVATED if id in self.inactive else NodeState.READY,
                    downtimes=self.downtimes.get(id, ()),
                    ports=ports_in(self.totals[id]),
                    used_ports=ports_in(self.used(id)),
                )
                for id, node in self.nodes.items()
            )
            used = resources_in(sum(map(self.used, self.nodes), Counter()))
            is_shown = self.gpu_limit is not None and self.shows_quota
            quotas = [Quota(self.settings.role, {"gpus": self.gpu_limit}, used)] * is_shown
            self.in_flight.append(events.NodesListed(tuple(capacities), tuple(quotas)))

    def beyond_quota(self, free):
        """What Mesos cuts off an offer."""
        if self.gpu_limit is None:
            return Counter()
        held = (amounts for _, amounts in (*self.tasks.values(), *self.offers.values()))
        left = max(1000 * self.gpu_limit - sum(each["gpus"] for each in held), 0)
        return +Counter(gpus=free["gpus"] - left)

    def allocate(self, only=None, order=list):
        """Offer what is free on each node, or `only` these kinds of it."""
        made = []
        for id in order(self.nodes) if self.connected and not self.suppressed else ():
            offered = sum((a for node, a in self.offers.values() if node == id), Counter())
            free = self.totals[id] - self.used(id) - offered
            free = Counter({k: v for k, v in free.items() if only is None or k in only})
            free -= self.beyond_quota(free)
            filters = [a for a, until in self.declined.get(id, ()) if until > self.now]
            if free and id not in self.inactive and not any(free <= each for each in filters):
                slices = (ResourceSlice(resources_in(free), ports_in(free)),)
                made.append(
                    Offer(f"o{next(self.numbers)}", self.nodes[id], slices, self.settings.role)
                )
                self.offers[made[-1].id] = (id, free)
        if made:
            self.in_flight.append(events.Offered(tuple(made)))

    def rescind(self, id):
        del self.offers[id]
        self.rescinded.add(id)
        self.in_flight.append(events.Rescinded(id))

    def update(self, id, state, **details):
        node = self.tasks[id][0].task.node.id
        self.states[id] = state
        if state.ended:
            del self.tasks[id]
        receipt = f"r{next(self.numbers)}"
        status = events.Status(id, state, node, receipt=receipt, at=self.now, **details)
        self.unacknowledged[status.receipt] = status
        if self.connected:
            self.in_flight.append(status)

    def tell(self, id, state, **details):
        self.update(id, state, **details)
        self.deliver()

    def _spend(self, ids):
        for id in ids:
            assert id in self.offers or id in self.rescinded, f"offer {id} was used twice"
        valid = [self.offers.pop(id) for id in ids if id in self.offers]
        self.rescinded -= set(ids)
        return valid

    def on_accept(self, accept):
        spent = self._spend(accept.offer_ids)
        assert len({node for node, _ in spent}) <= 1, "offers of two nodes were merged"
        offered = sum((amounts for _, amounts in spent), Counter())
        for placement in accept.placements:
            task, amounts = placement.task, books_of(placement.slices)
            assert ("tasks", task.id) in self.stored, "launched before it was stored"
            if len(spent) < len(accept.offer_ids):
                self.in_flight.append(events.Status(task.id, TaskState.DROPPED))
                continue
            assert task.node.id == spent[0][0]
            assert amounts <= offered, "the offer was over-committed"
            self.check_launch(placement, offered)
            offered -= amounts
            self.tasks[task.id] = (placement, amounts)
            self.states[task.id] = TaskState.STAGING
            self.launched.append(placement)

    def check_launch(self, placement, offered):
        """A hook for tests that know more rules."""

    def on_decline(self, decline):
        for node, amounts in self._spend(decline.offer_ids):
            self.declined.setdefault(node, []).append((amounts, self.now + decline.seconds))

    def on_revive(self, _):
        self.suppressed = False
        self.declined.clear()

    def on_suppress(self, _):
        self.suppressed = True

    def on_kill(self, kill):
        self.doomed.add(kill.task_id)
        if kill.task_id not in self.tasks:
            self._report(kill.task_id)

    def on_acknowledge(self, acknowledge):
        self.unacknowledged.pop(acknowledge.receipt, None)

    def on_reconcile(self, reconcile: actions.Reconcile):
        for id in [task.id for task in reconcile.tasks] or list(self.tasks):
            self._report(id)

    def _report(self, id):
        is_known = id in self.tasks or any(s.task_id == id for s in self.unacknowledged.values())
        self.in_flight.append(events.Status(id, self.states[id] if is_known else TaskState.UNKNOWN))


def run(world, *apps, **options):
    world.deploy(*apps, force=True, **options)
    world.settle()


def start_run(world, id="j", restart=None, **fields):
    """Returns its key."""
    job = Job(id, app(f"/{id}", **fields), restart=restart or Restart())
    world.send(events.SetJob(job), events.StartRun(id))
    key = world.state.runs.of(id)[-1].key
    world.settle(rounds=4)
    return key


def why(world, owner):
    return str(explain(world.state, owner))


def refusals(world, node, owner="/a"):
    latest = world.state.queue[owner].latest[node]
    return [(each.reason, each.wanted, each.offered) for each in latest.refusals]


def reserve(world, owner, node):
    world.state.reservations["r"] = Reservation("r", owner, node, "*")
    return world.state.reservations["r"]
