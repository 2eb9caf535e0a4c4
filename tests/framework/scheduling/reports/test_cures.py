"""Every cure that `why` gives works when followed as written. Only its words are read."""

import math
import re

import pytest
from attrs import evolve

from executor.protocol.video_spec import VideoSpec
from framework.definitions.quotas import read_quota
from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.app_parts.network import Port
from framework.model.behavior import Behavior
from framework.model.job import Job
from framework.model.labels import BEHAVIOR
from framework.model.node import Node
from framework.model.resources import Resources
from framework.model.task import TaskState
from framework.model.teams import NO_QUOTA, TeamQuota
from framework.scheduling import events
from framework.scheduling.reports import rollback
from framework.scheduling.reports.explain import explain
from tests.support.world import AT_ONCE, PREEMPTIBLE, WITH_DATA, World, app, reserve, run

UNIQUE = (Constraint("hostname", Operator.UNIQUE),)
IN_RACK = (Constraint("rack", Operator.IS, "r9"), Constraint("hostname", Operator.LIKE, ".*"))
VIDEO = VideoSpec(("/in",), "/out")
SLICE = {"GPU_PROFILE": "1g.10gb"}
DRAIN = events.DrainNode("n")
HEADROOM = {BEHAVIOR.name: "headroom"}


def port(number):
    return {"ports": (Port(number),), "require_ports": True}


def job(world, **fields):
    world.send(events.SetJob(Job("j", app("/j", **fields))), events.StartRun("j"))


def limit(gpus):
    return lambda world: setattr(world, "gpu_limit", gpus)


def quota(team="default", **fields):
    return lambda world: world.send(events.SetQuota(team, TeamQuota(**fields)))


def a_run(**fields):
    return lambda world: job(world, **fields)


def deactivated_cpu_node(world):
    world.inactive.add("cpu")
    world.add_node("cpu")


# The node's keys, whether it is for ever, and then what is deployed or done. The last owner waits.
CASES = {
    "roles": ({}, True, app(accepted_roles=("other",))),
    "no nodes": (None, True, app()),
    "region": ({"region": "east"}, True, app()),
    "too large": ({}, True, app(cpus=9)),
    "no GPU for video": ({}, True, app(gpus=1, video=VIDEO)),
    "no pools": ({}, True, app(labels={"POOL": "big"})),
    "another pool": ({"pool": "small"}, True, app(labels={"POOL": "big"})),
    "model": ({"gpus": 1}, True, app(gpus=1, labels={"GPU_MODEL": "H100"})),
    "constraint": ({"rack": "r1"}, True, app(constraints=IN_RACK)),
    "unique": ({}, True, app(instances=2, constraints=UNIQUE)),
    "no such port": ({}, True, app(**port(31050))),
    "no ports": ({"ports": 0}, True, app(ports=(Port(),))),
    "too many ports": ({"ports": 1}, True, app(ports=(Port(), Port()))),
    "one port for two": ({}, True, app(instances=2, **port(31001))),
    "a fifth on four": ({"gpus": 4}, True, app(gpus=1, instances=5)),
    "a fifth beside others": ({"gpus": 4}, True, app("/b", gpus=2), app(gpus=1, instances=5)),
    "a fifth app": ({"gpus": 4}, False, *(app(f"/{id}", gpus=1) for id in "bcdea")),
    "a taken port": ({}, False, app("/b", **port(31001)), app(**port(31001))),
    "behind a run": ({"gpus": 1}, False, a_run(gpus=1), app(gpus=1)),
    "scarce": ({"gpus": 1}, False, app()),
    "headroom helps": ({"gpus": 2}, False, app("/b", gpus=1), app()),
    "its own label": (
        {"gpus": 2},
        False,
        app("/b", gpus=1),
        app(labels={BEHAVIOR.name: "restricted"}),
    ),
    "headroom": ({"gpus": 2}, False, app("/b", gpus=1), app(cpus=7, labels=HEADROOM)),
    "a scarce run": ({"gpus": 2}, False, app("/b", gpus=1), job),
    "upgrade": ({"gpus": 1}, False, app(gpus=1), app(gpus=1, cmd="new")),
    "upgrade of 3": ({"gpus": 3}, False, *(app(gpus=1, instances=3, cmd=c) for c in "ab")),
    "upgrade's port": ({}, False, app(**port(31001)), app(cmd="new", **port(31001))),
    "victim": ({"gpus": 1}, False, app("/b", cpus=8, labels=PREEMPTIBLE), app(gpus=1)),
    "quota": ({"gpus": 4}, False, limit(1), app(gpus=1, instances=2)),
    "beyond quota": ({"gpus": 4}, True, limit(1), app(gpus=2)),
    "upgrade's quota": ({"gpus": 4}, False, limit(1), app(gpus=1), app(gpus=1, cmd="new")),
    "limit": ({"gpus": 4}, False, quota(limit=2), app("/b", gpus=1), app(gpus=1, instances=2)),
    "limit, and full": ({"gpus": 2}, False, quota(limit=2), app("/b", gpus=2), app(gpus=1)),
    "limit, with others ahead": (
        {"gpus": 4},
        False,
        quota(limit=1),
        *(app(f"/{id}", gpus=1) for id in "bca"),
    ),
    "limit behind a run": ({"gpus": 4}, False, quota(limit=1), a_run(gpus=1), app(gpus=1)),
    "a run at the limit": ({"gpus": 4}, False, quota(limit=1), app(gpus=1), a_run(gpus=1)),
    "beyond the limit": ({"gpus": 4}, True, quota(limit=1), app(gpus=2)),
    "a limit of 0": ({"gpus": 4}, True, quota(limit=0), app(gpus=1)),
    "a gang beyond the limit": (
        {"gpus": 4},
        True,
        quota(limit=2),
        a_run(gpus=1, labels={"GANG_SIZE": "3"}),
    ),
    "upgrade's limit": ({"gpus": 4}, False, quota(limit=1), app(gpus=1), app(gpus=1, cmd="new")),
    "guarantee": ({"gpus": 4}, False, quota(guarantee=2), app(gpus=1, instances=3)),
    "guarantee and limit": (
        {"gpus": 4},
        False,
        quota(guarantee=1, limit=2),
        app(gpus=1, instances=3),
    ),
    "beyond the guarantee": ({"gpus": 4}, True, quota(guarantee=1), a_run(gpus=2)),
    "others' guarantees": ({"gpus": 4}, False, quota("v", guarantee=3), app(gpus=1, instances=2)),
    "all is guaranteed": ({"gpus": 4}, True, quota("v", guarantee=4), app(gpus=1)),
    "deactivated": ({}, False, lambda world: world.inactive.add("n"), app()),
    "the only CPU node is out": ({"gpus": 1}, False, deactivated_cpu_node, app()),
    "drained": ({}, False, lambda world: world.send(world.in_flight[0], DRAIN), app()),
    "only slices": ({"gpus": 2, "gpu_profiles": "2x1g.10gb"}, True, app(gpus=2)),
    "no slices": ({"gpus": 1}, True, app(gpus=1, labels=SLICE)),
    "other slices": ({"gpus": 2, "gpu_profiles": "1x3g.40gb"}, True, app(gpus=1, labels=SLICE)),
    "a taken slice": (
        {"gpus": 2, "gpu_profiles": "1x1g.10gb"},
        False,
        *(app(id, gpus=1, labels=SLICE) for id in ("/b", "/a")),
    ),
    "maintenance": ({}, False, lambda w: w.downtimes.update(n=((0, math.inf),)), app()),
}


class User:
    """Each method's docstring is the words that it follows."""

    def __init__(self, world, owner, forces):
        self.world, self.owner, self.forces = world, owner, forces

    def follow(self, words):
        for method in vars(User).values():
            if callable(method) and (found := re.fullmatch(method.__doc__ or "", words)):
                return method(self, *found.groups())
        raise AssertionError(f"nobody knows how to {words}")

    @property
    def app(self):
        state = self.world.state
        return state.jobs["j"].run if self.owner in state.runs else state.current(self.owner).app

    def change(self, **fields):
        new = evolve(self.app, **fields)
        if self.owner in self.world.state.runs:
            self.world.send(events.SetJob(Job("j", new)), events.StartRun("j"))
            self.owner = self.world.state.runs.of("j")[-1].key
        else:
            self.world.deploy(new, force=self.forces)

    def add_node(self, more):
        """add a (?:larger )?node(.*)"""
        size = {"cpus": 64, "gpus": 8 * bool(self.app.resources.gpus), "ports": 100}
        size |= {"gpu_profiles": "1x1g.10gb"} if self.app.gpu_profile else {}
        self.world.add_node("new", **size, rack="r9", pool="big", gpu_model="H100")

    def label(self, key, value, health):
        r"""use the label (\w+)=(\w+)(?: with upgradeStrategy.minimumHealthCapacity=(0))?"""
        upgrade = evolve(self.app.upgrade, minimum_health=0) if health else self.app.upgrade
        self.change(labels={**self.app.labels, key: value}, upgrade=upgrade)

    def pool(self, name):
        r"""set the label POOL to one of (\w+).*"""
        self.change(labels={"POOL": name})

    def profile(self, name):
        r"""set (?:gpus to 1 and )?the label GPU_PROFILE to one of ([\w.]+).*"""
        self.change(labels={"GPU_PROFILE": name}, resources=evolve(self.app.resources, gpus=1))

    def undrain(self, host):
        r"""run `framework node undrain (\S+)`"""
        self.world.send(events.UndrainNode(host))

    def unlabel(self, names):
        """remove the labels? (.*)"""
        self.change(labels={k: v for k, v in self.app.labels.items() if k not in names.split()})

    def flag(self, of_jobs):
        """use --(job-)?gpu-scheduling-behavior headroom"""
        changed = {"job_behavior" if of_jobs else "app_behavior": Behavior.HEADROOM}
        self.world.settings = evolve(self.world.settings, **changed)
        self.world.crash()
        self.world.connect()

    def roles(self):
        r"""add "\*" to acceptedResourceRoles"""
        self.change(accepted_roles=(*self.app.accepted_roles, "*"))

    def constrain(self, field, operator, value):
        r"""add the constraint (\S+) (\S+) (\S+)"""
        self.change(constraints=(Constraint(field, Operator(operator), value),))

    def unconstrain(self, named):
        """remove (?:its constraints|the constraint (.*))"""
        self.change(constraints=tuple(c for c in self.app.constraints if named and str(c) != named))

    def less(self):
        """ask for less"""
        self.change(resources=Resources(0.5, 32, gpus=min(self.app.resources.gpus, 1)))

    def fall_back(self):
        """set "cpuFallback": true"""
        self.change(video=evolve(self.app.video, cpu_fallback=True))

    def other_port(self, number):
        r"""ask for (?:a port in|port) (\d+).*"""
        self.change(**port(int(number)))

    def fewer_ports(self, count):
        r"""declare (?:no|at most (\d+)) ports"""
        self.change(ports=self.app.ports[: int(count or 0)])

    def lower(self, count):
        r"""lower instances to (\d+)"""
        self.change(instances=int(count))

    def suspend(self, ids):
        """scale (.*) to 0, .*"""
        self.world.deploy(
            *(evolve(self.world.state.current(id).app, instances=0) for id in ids.split(", "))
        )

    def health(self, owner, share):
        r"""set upgradeStrategy.minimumHealthCapacity (?:of (\S+) )?to ([\d.]+).*"""
        user = User(self.world, owner, self.forces) if owner else self
        user.change(upgrade=evolve(user.app.upgrade, minimum_health=float(share)))

    def roll_back(self, id):
        r"""run `framework app rollback (\S+)`"""
        state = self.world.state
        earlier = state.release(id, rollback.of_app(state, state.current(id)))
        self.world.deploy(earlier.app, force=rollback.may_override(state, id))

    def raise_limit(self):
        """raise that limit .*"""
        self.world.gpu_limit += 1

    def set_quota(self, team, guarantee, limit, adds_nodes):
        r"""run `framework quota set (\S+)(?: --gpus (\d+))?(?: --limit (\d+))?`( and add nodes)?"""
        given = {key: int(n) for key, n in (("gpus", guarantee), ("limit", limit)) if n}
        read = read_quota(team, given, self.world.state.quotas.get(team, NO_QUOTA))
        self.world.send(events.SetQuota(team, read.value))
        if adds_nodes:
            self.add_node("")

    def smaller_gang(self, size):
        r"""lower GANG_SIZE to (\d+)"""
        self.change(labels={**self.app.labels, "GANG_SIZE": size})

    def reactivate(self):
        """reactivate its agent|it starts when the maintenance there is over"""
        self.world.inactive.clear()
        self.world.downtimes.clear()

    def wait(self):
        r"""it starts when other tasks (?:of \S+ )?end"""
        for key in list(self.world.state.runs):
            self.world.tell(self.world.alive(key)[0].id, TaskState.FINISHED)


def stuck(case):
    node, _, *steps = CASES[case]
    world = World()
    if node is not None:
        world.add_node("n", **node)
    for step in steps:
        step(world) if callable(step) else world.deploy(step, force=True)
        world.settle(rounds=4)
        world.wait(10)
    return world, list(world.state.queue)[-1] if callable(steps[-1]) else "/a"


@pytest.mark.parametrize("case", CASES)
def test_each_cure_works_alone(case):
    world, owner = stuck(case)
    found = explain(world.state, owner)
    assert found.cure and found.never == CASES[case][1], found
    for words in re.sub(r" \(.*\)$", "", found.cure).split("; or "):
        user = User(*stuck(case), forces="--force" in found.cure)
        user.follow(words)
        for _ in range(4):
            user.world.settle(rounds=4)
            user.world.wait(15)
        assert user.world.alive(user.owner), words
        assert explain(user.world.state, user.owner) is None, words


def test_the_cure_of_lending_strands_no_gpu():
    world, owner = stuck("scarce")
    world.deploy(app(cpus=8), force=True)
    (words,) = (each for each in explain(world.state, owner).cure.split("; or ") if "PREE" in each)
    User(world, owner, forces=True).follow(re.sub(r" \(.*\)$", "", words))
    world.settle()
    assert world.state.current(owner).app.upgrade == AT_ONCE and world.alive()
    run(world, app("/train", gpus=1))
    assert world.alive("/train")


def test_an_app_whose_volumes_are_lost_starts_afresh_as_told(world):
    world.add_node("n")
    reserve(world, "/a", Node("gone", "gone"))
    world.deploy(app(container=WITH_DATA))
    assert "remove the app and add it again" in explain(world.state, "/a").cure
    world.deploy(remove=["/a"], force=True)
    run(world, app(container=WITH_DATA))
    assert world.launched
