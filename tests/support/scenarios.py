"""A seeded, crowded day on a small cluster: many owners of few shapes, which wait and evict."""

from random import Random

from framework.model.app import Upgrade
from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.app_parts.network import Port
from framework.model.behavior import Behavior
from framework.model.job import Job
from framework.model.task import TaskState
from framework.model.teams import TeamQuota
from framework.scheduling import events
from tests.support.world import AT_ONCE, World, app

APP_IDS = [f"/{team}/{name}" for team in ("audio", "vision") for name in "abcde"]
EXTRAS = [
    *[{}] * 6,
    {"constraints": (Constraint("hostname", Operator.UNIQUE),)},
    {"labels": {"GPU_PROFILE": "1g.10gb"}, "gpus": 1},
    {"labels": {"MAX_RUNTIME_SECONDS": "20"}},
    {"ports": (Port(31001),), "require_ports": True},
]


def _shape(random):
    choose = random.choice
    return {
        "cpus": choose([1, 2, 4]),
        "gpus": choose([0, 1, 1, 1, 2]),
        "upgrade": choose([AT_ONCE, AT_ONCE, Upgrade()]),
        "labels": {"PREEMPTIBLE": choose(["true", "", ""]), "PRIORITY": choose("00001")},
        **choose(EXTRAS),
    }


def crowded_day(seed, moves=40):
    """Yields the world after each move."""
    random = Random(seed)
    choose = random.choice
    world = World(app_behavior=choose(list(Behavior)), job_behavior=choose(list(Behavior)))
    for number in range(random.randint(2, 3)):
        gpus = choose([0, 2, 2, 4, 4])
        slices = {"gpu_profiles": "1x1g.10gb"} if gpus and number == 1 else {}
        world.add_node(f"n{number}", cpus=choose([4, 8]), gpus=gpus, **slices)
    world.deliver()
    shapes = [_shape(random) for _ in range(3)]

    def deploy():
        for id in random.sample(APP_IDS, 3):
            world.deploy(app(id, instances=choose([1, 1, 2]), **choose(shapes)), force=True)

    def start_runs():
        job = Job("sweep", app("/sweep", **choose(shapes)))
        world.send(events.SetJob(job), events.StartRun("sweep"), events.StartRun("sweep"))

    def set_quota():
        guarantee = choose([None, 1, 2, 3])
        quota = TeamQuota(guarantee, choose([None, 3, 4]), choose([1, 2]), choose([None, 0]))
        world.send(events.SetQuota(choose(["audio", "vision"]), quota))

    def end_a_task():
        if world.tasks:
            world.tell(choose(list(world.tasks)), choose([TaskState.FINISHED, TaskState.KILLED]))

    def offer_a_part():
        world.allocate(only=("cpus", "mem"))
        world.deliver()

    weights = {
        deploy: 3,
        start_runs: 1,
        set_quota: 2 * (seed % 2),
        end_a_task: 5,
        offer_a_part: 1,
        lambda: world.settle(rounds=2): 6,
        lambda: world.wait(choose([1, 70])): 1,
    }
    for move in random.choices(list(weights), list(weights.values()), k=moves):
        move()
        yield world
