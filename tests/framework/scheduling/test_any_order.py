"""The core against a model of Mesos, with events in any order, crashes included."""

from collections import Counter

import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from executor.protocol.gpus import Reading
from executor.protocol.messages import Usage
from framework.model.app import Upgrade
from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.app_parts.network import Port
from framework.model.behavior import Behavior
from framework.model.job import Job, Restart, RestartPolicy
from framework.model.labels import BEHAVIOR
from framework.model.resources import Resources
from framework.model.task import Move, TaskState
from framework.model.teams import TeamQuota
from framework.scheduling import accounts, events
from framework.scheduling.placement.draft import Draft
from framework.scheduling.state import State
from framework.scheduling.workloads.gang_runs import GangRun
from framework.store import rows
from tests.support.world import World, app, books, books_of

pytestmark = pytest.mark.slow

IDS = st.sampled_from(["/a", "/b", "/g/c"])
BEHAVIORS = st.sampled_from(list(Behavior))
APPS = st.builds(
    app,
    IDS,
    cpus=st.sampled_from([0.001, 0.1, 0.7, 2]),
    mem=st.sampled_from([0, 32.5, 1024]),
    gpus=st.sampled_from([0, 0, 1, 2]),
    instances=st.integers(0, 4),
    ports=st.lists(st.just(Port()), max_size=2).map(tuple),
    labels=st.fixed_dictionaries(
        {},
        optional={
            BEHAVIOR.name: BEHAVIORS.map(str),
            "PREEMPTIBLE": st.just("true"),
            "PRIORITY": st.sampled_from(["-1", "5"]),
            "GPU_PROFILE": st.sampled_from(["", "", "1g"]),
            "IDLE_RECLAIM_SECONDS": st.just("60"),
        },
    ),
    upgrade=st.builds(Upgrade, st.sampled_from([0, 0.5, 1]), st.sampled_from([0, 1])),
    constraints=st.sampled_from([(), (), (Constraint("hostname", Operator.UNIQUE),)]),
)
GANGS = st.builds(
    Job,
    st.just("gang"),
    st.builds(
        app,
        st.just("/gang"),
        cpus=st.sampled_from([0.1, 2]),
        gpus=st.sampled_from([0, 1, 1]),
        labels=st.fixed_dictionaries(
            {"GANG_SIZE": st.sampled_from("234")},
            optional={
                "PREEMPTIBLE": st.just("true"),
                "PRIORITY": st.sampled_from(["-1", "5"]),
                "MAX_RUNTIME_SECONDS": st.sampled_from(["3", "40"]),
            },
        ),
    ),
    restart=st.builds(Restart, st.sampled_from(list(RestartPolicy))),
)
QUOTAS = st.none() | st.builds(
    lambda guarantee, more, **others: TeamQuota(
        guarantee, None if more is None else (guarantee or 0) + more, **others
    ),
    st.sampled_from([None, None, 0, 1, 2]),
    st.sampled_from([None, 0, 1, 2]),
    weight=st.sampled_from([1.0, 3.0]),
    max_priority=st.sampled_from([None, 0]),
)
ENDINGS = st.sampled_from([state for state in TaskState if state.ended])
INDEX = st.integers(0, 50)


def pick(items, index):
    items = list(items)
    return items[index % len(items)]


def team_of(task):
    return "g" if task.owner.startswith("/g/") else "default"


class StrictWorld(World):
    def __init__(self, **settings):
        self.spans = {}  # by task id: the task, and the last moment at which it may have been alive
        self.limits, self.ever_unreachable = {}, set()  # by team; task ids
        super().__init__(**settings)

    def send(self, *events_, **options):
        self.note_who_is_alive()
        super().send(*events_, **options)
        self.note_who_is_alive()

    def update(self, id, state, **details):
        self.note_who_is_alive()
        self.ever_unreachable |= {id} if state is TaskState.UNREACHABLE else set()
        super().update(id, state, **details)

    def check_limit(self, task):
        """By Mesos's books. A task that was out of reach may have been given up."""
        team = team_of(task)
        if task.resources.gpus and self.limits.get(team) is not None:
            alive = (p.task for id, (p, _) in self.tasks.items() if id not in self.ever_unreachable)
            held = sum(each.resources.gpus for each in (task, *alive) if team_of(each) == team)
            assert held <= self.limits[team], "a limit is passed"

    def note_who_is_alive(self):
        for task in (*self.state.tasks.values(), *(each.task for each, _ in self.tasks.values())):
            self.spans[task.id] = task, self.now

    def check_launch(self, placement, offered):
        app, task = placement.app, placement.task
        ports = [port for port in task.ports if port]
        assert books_of(placement.slices) == books(app.resources, ports), (
            "not what the app asked for"
        )
        assert len(set(ports)) == len(app.ports)
        self.check_limit(task)
        assert task.node.id not in self.state.drains, "launched on a drained node"
        slices = int(task.node.attributes.get("gpu_profiles", "0").partition("x")[0])
        is_slice = bool(app.labels.get("GPU_PROFILE"))
        beside = (
            p.app
            for p, _ in self.tasks.values()
            if p.task.node == task.node and p.task.id in self.state.tasks
        )
        alike = (e for e in (app, *beside) if bool(e.labels.get("GPU_PROFILE")) == is_slice)
        most = slices if is_slice else self.totals[task.node.id]["gpus"] // 1000 - slices
        assert sum(each.resources.gpus for each in alike) <= most, "a GPU of the wrong kind"
        default = self.settings.job_behavior if placement.run else self.settings.app_behavior
        behavior = app.labels.get(BEHAVIOR.name, default)
        if app.resources.gpus or "PREEMPTIBLE" in app.labels:
            return
        # It cannot know of a task's end before that update has arrived.
        known = sum(t.resources.gpus for t in self.state.tasks.values() if t.node == task.node)
        busy = max(known, self.state.nodes.capacities[task.node.id].used.gpus)
        free = max(offered["gpus"], self.totals[task.node.id]["gpus"] - 1000 * busy)
        if behavior == "headroom":
            left = offered - books(app.resources)
            assert left["cpus"] >= free and left["mem"] >= 256 * free, "no headroom"
        if behavior == "restricted":
            assert not free, "a CPU task took a node with a free GPU"


OFFERED = st.sampled_from([None, ("cpus", "mem", 31000, 31001, 31002)])


def kind_of(placement, default):
    """The rule that let it onto its node."""
    labels = placement.app.labels
    if placement.task.resources.gpus:
        return "gpu"
    return "preemptible" if "PREEMPTIBLE" in labels else labels.get(BEHAVIOR.name, default)


def test_scarcity_holds_when_there_are_only_gpu_nodes():
    """In `Cluster`, too few tasks get past the CPU node to try the rule hard."""
    launched = set()

    @settings(max_examples=100)
    @given(BEHAVIORS, st.lists(st.tuples(APPS, OFFERED), min_size=2, max_size=6))
    def play(behavior, arrivals):
        world = StrictWorld(app_behavior=behavior, reserve=Resources(cpus=1, mem=256))
        world.add_node("gpu-1", cpus=2, mem=2048, gpus=1, ports=3)
        world.add_node("gpu-2", cpus=4, mem=4096, gpus=3, ports=3)
        world.deliver()
        for new, only in arrivals:
            world.deploy(new, force=True)
            world.wait(2)
            world.allocate(only)
            world.deliver()
            world.wait(2)
        launched.update(kind_of(each, behavior) for each in world.launched)

    play()
    usual = {"gpu", "preemptible", Behavior.HEADROOM, Behavior.UNRESTRICTED}
    assert launched >= usual, "some rule was never put to the test"


class Cluster(RuleBasedStateMachine):
    def __init__(self, launches):
        super().__init__()
        self.launches = launches  # of each run, between its first round and its happy end

    @initialize(behavior=BEHAVIORS, apps=st.lists(APPS, min_size=1, max_size=3))
    def begin(self, behavior, apps):
        self.world = world = StrictWorld(app_behavior=behavior, reserve=Resources(cpus=1, mem=256))
        world.add_node("cpu", cpus=3, mem=2048, ports=3)
        world.add_node("gpu-1", cpus=4, mem=4096, gpus=1, ports=3)
        world.add_node("gpu-2", cpus=4, mem=4096, gpus=3, ports=3, gpu_profiles="1x1g")
        self.idled = set()  # task ids
        world.deploy(*apps)
        world.settle(rounds=1, start=False)
        self.launched_at_first = len(world.launched)

    @rule(new=APPS, is_offered=st.booleans())
    def deploy(self, new, is_offered):
        self.world.deploy(new, force=True)
        self.world.settle(rounds=2 * is_offered, start=False)

    @rule(job=GANGS, at_once=st.booleans())
    def start_gang(self, job, at_once):
        self.world.send(events.SetJob(job), events.StartRun(job.id))
        self.world.settle(rounds=2 * at_once)

    @precondition(lambda self: self.world.state.nodes.capacities)
    @rule(index=INDEX, within=st.sampled_from([None, 0, 30]))
    def drain_or_undrain(self, index, within):
        host = pick(self.world.nodes, index)
        is_drained = host in self.world.state.drains
        self.world.send(events.UndrainNode(host) if is_drained else events.DrainNode(host, within))

    @rule(seconds=st.sampled_from([0, 59, 60, 60]))
    def gpus_idle(self, seconds):
        for task in list(self.world.state.tasks.values()):
            readings = (Reading("card", idle_seconds=seconds),) * task.resources.gpus
            self.idled |= {task.id} if seconds >= 60 else set()
            self.world.in_flight.append(events.WorkerSaid(Usage(task.id, readings)))

    @rule(team=st.sampled_from(["default", "g"]), quota=QUOTAS)
    def set_quota(self, team, quota):
        if quota or team in self.world.state.quotas:
            self.world.limits[team] = quota and quota.limit
            self.world.send(events.SetQuota(team, quota))

    @rule(id=IDS, instances=st.integers(0, 4))
    def scale(self, id, instances):
        if release := self.world.state.current(id):
            self.world.deploy(evolve(release.app, instances=instances), force=True)

    @rule(id=IDS)
    def remove(self, id):
        self.world.deploy(remove=[id], force=True)

    @precondition(lambda self: self.world.state.deployments)
    @rule(index=INDEX, rolls_back=st.booleans())
    def cancel(self, index, rolls_back):
        id = pick(self.world.state.deployments, index)
        self.world.send(events.CancelDeployment(id, f"{id}-back" if rolls_back else None))

    @rule(only=st.sampled_from([None, None, ("cpus", "mem"), ("gpus",)]), now=st.booleans())
    def offer(self, only, now):
        self.world.allocate(only)
        if now:
            self.world.deliver()

    @precondition(lambda self: self.world.offers)
    @rule(index=INDEX)
    def rescind(self, index):
        self.world.rescind(pick(self.world.offers, index))

    @rule()
    def list_nodes(self):
        self.world.list_nodes()

    @precondition(lambda self: self.world.in_flight)
    @rule(count=st.integers(1, 5))
    def deliver_together(self, count):
        waiting = self.world.in_flight
        self.world.send(*[waiting.popleft() for _ in range(min(count, len(waiting)))])

    @precondition(lambda self: self.world.tasks)
    @rule(index=INDEX, state=ENDINGS | st.sampled_from([TaskState.RUNNING, TaskState.UNREACHABLE]))
    def task_changes(self, index, state):
        self.world.update(pick(self.world.tasks, index), state)

    @precondition(lambda self: self.world.connected and self.world.launched)
    @rule(index=INDEX, state=st.sampled_from([TaskState.STARTING, TaskState.RUNNING]))
    def an_old_update_arrives(self, index, state):
        task = pick(self.world.launched, index).task
        if self.world.states[task.id] is not TaskState.STAGING:
            self.world.in_flight.appendleft(events.Status(task.id, state, task.node.id))

    @rule(seconds=st.sampled_from([0.1, 2, 45]))
    def time_passes(self, seconds):
        self.world.wait(seconds)
        self.world.settle(rounds=2 * (seconds > 10), start=False)

    @rule()
    def all_goes_well(self):
        self.world.settle(rounds=2)

    @rule(crashes=st.booleans())
    def connection_breaks_after_the_write(self, crashes):
        world = self.world
        world.allocate()
        world.send(*world.in_flight, lose_actions=True)
        world.hang_up()
        world.crash() if crashes else world.send(events.Disconnected("cut"))

    @precondition(lambda self: not self.world.connected)
    @rule()
    def reconnect(self):
        self.world.connect()

    @invariant()
    def no_node_is_overfull(self):
        for id, total in self.world.totals.items():
            assert self.world.used(id) <= total

    @invariant()
    def offers_are_held_briefly_and_only_while_something_waits(self):
        state = self.world.state
        offered = [each for each in self.world.in_flight if isinstance(each, events.Offered)]
        on_their_way = {offer.id for event in offered for offer in event.offers}
        assert set(self.world.offers) <= on_their_way | set(state.offers.by_id)
        if state.offers.by_id:
            assert state.queue and state.timers.next_time() <= state.now + (3 if state.runs else 1)

    @invariant()
    def only_preemptible_and_idle_tasks_are_evicted(self):
        state = self.world.state
        for task in (each for each in state.tasks.values() if each.moving is Move.EVICTED):
            labels = state.app_of(task).labels
            has_idled = "IDLE_RECLAIM_SECONDS" in labels and task.id in self.idled
            assert has_idled or "PREEMPTIBLE" in labels

    @invariant()
    def only_a_drain_moves_a_task(self):
        state = self.world.state
        for task in (each for each in state.tasks.values() if each.counts):
            must_move = task.node.id in state.drains and task.owner not in state.runs
            assert (task.moving is Move.DRAINED) == must_move

    @invariant()
    def no_part_of_a_gang_is_left_running(self):
        """Going by what the scheduler has said: each launch, and each end, of the tasks."""
        world, attempts = self.world, {}
        for task in (each.task for each in world.notices if hasattr(each, "message")):
            if task.rank is not None:
                attempts.setdefault((task.owner, task.staged_at), {})[task.id] = task.state
        for members in attempts.values():
            if live := [task for id in members if (task := world.state.tasks.get(id))]:
                assert len(members) % world.state.app_of(live[0]).instances == 0, "part of a gang"
                assert len(world.state.tasks.of(live[0].owner)) == len(live), "two attempts at once"
                is_lost = any(s.ended and s is not TaskState.FINISHED for s in members.values())
                assert not (is_lost and any(task.counts for task in live)), "part of a gang runs on"

    @invariant()
    def no_gpu_second_is_counted_twice(self):
        held = Counter()
        for task, until in self.world.spans.values():
            name = task.owner if task.owner.startswith("/") else task.owner.partition("/")[0]
            held[name] += task.resources.gpus * (until - task.staged_at)
        for table in (self.world.state.usage, self.world.state.usage_totals):
            for name in {use.account.app for use in table.values()}:
                charged = sum(use.held for use in table.values() if use.account.app == name)
                assert charged <= held[name] + 0.001, "a GPU-second is counted twice"

    @invariant()
    def no_ended_task_comes_back(self):
        changed = [each.task for each in self.world.notices if hasattr(each, "message")]
        assert not {task.id for task in changed if task.state.ended} & set(self.world.state.tasks)

    @invariant()
    def the_store_has_all_that_the_scheduler_knows(self):
        loaded = State()
        rows.load([(*key, value) for key, value in self.world.stored.items()], loaded)
        for name, table in self.world.state.tables().items():
            assert dict(table) == dict(loaded.tables()[name])

    def teardown(self):
        """Given room, time and no more faults, every app gets its instances and no more."""
        if not hasattr(self, "launched_at_first"):
            return
        world = self.world
        self.launches.append(len(world.launched) - self.launched_at_first)
        if not world.connected:
            world.connect()
        for id, state in list(world.states.items()):
            if state is TaskState.UNREACHABLE:
                world.update(id, TaskState.RUNNING)
        for team in list(world.limits):
            self.set_quota(team, None)
        world.send(*map(events.UndrainNode, world.state.drains))
        for number in range(4):
            world.add_node(f"big-cpu-{number}", cpus=99, mem=99999, ports=20)
            world.add_node(
                f"big-gpu-{number}", cpus=99, mem=99999, gpus=40, ports=20, gpu_profiles="20x1g"
            )
        world.deliver()
        world.wait(301)
        for _ in range(8):  # each wave of an upgrade waits for its tasks to last
            world.settle(rounds=3)
            world.wait(15)
        world.settle(rounds=2)
        state = world.state
        for _ in range(3):  # members that are out of reach, or being killed, may cost an attempt
            for task in [task for key in state.runs for task in world.alive(key)]:
                world.tell(task.id, TaskState.FINISHED)
            world.settle(rounds=5 * bool(state.runs))
        assert not state.runs
        wanted = {id: state.current(id) for id in state.apps}
        running = Counter((p.task.owner, p.task.configured) for p, _ in world.tasks.values())
        assert running == +Counter(
            {(id, r.configured): r.app.instances for id, r in wanted.items()}
        )
        assert set(world.tasks) == set(state.tasks)
        assert (
            not state.deployments
            and not state.queue
            and not state.locks
            and not state.holds.by_node
        )
        assert world.suppressed and not world.offers and not world.unacknowledged


def test_events_in_any_order_keep_every_promise():
    launches, limits = [], settings(max_examples=60, stateful_step_count=40)
    run_state_machine_as_test(lambda: Cluster(launches), settings=limits)
    assert sum(map(bool, launches)) > len(launches) / 10, "too little was launched amid the faults"


def test_a_gang_that_goes_on_without_a_member_is_caught(monkeypatch):
    monkeypatch.setattr(GangRun, "_break", lambda *_: None)
    cluster, again = Cluster([]), Restart(RestartPolicy.ON_FAILURE)
    cluster.begin(Behavior.UNRESTRICTED, [app("/a", instances=0)])
    cluster.start_gang(
        Job("gang", app("/gang", labels={"GANG_SIZE": "2"}), restart=again), at_once=True
    )
    cluster.no_part_of_a_gang_is_left_running()
    cluster.world.tell(next(iter(cluster.world.tasks)), TaskState.FAILED)
    with pytest.raises(AssertionError, match="part of a gang runs on"):
        cluster.no_part_of_a_gang_is_left_running()


def test_a_task_that_is_charged_from_its_launch_again_is_caught(monkeypatch):
    meter = accounts._meter
    monkeypatch.setattr(accounts, "_meter", lambda s, t: evolve(meter(s, t), since=t.staged_at))
    cluster = Cluster([])
    cluster.begin(Behavior.HEADROOM, [app(gpus=1)])
    cluster.time_passes(45)
    with pytest.raises(AssertionError, match="counted twice"):
        cluster.no_gpu_second_is_counted_twice()


def test_a_round_that_forgets_its_own_launches_is_caught(monkeypatch):
    monkeypatch.setattr(Draft, "gpus_of", lambda draft, team: draft.state.team_gpus.held[team])
    cluster = Cluster([])
    cluster.begin(Behavior.HEADROOM, [app()])
    cluster.set_quota("g", TeamQuota(limit=1))
    with pytest.raises(AssertionError, match="a limit is passed"):
        cluster.deploy(app("/g/c", gpus=1, instances=2), is_offered=True)
