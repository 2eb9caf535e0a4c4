"""How fast the core places tasks, and how that changes with the nodes, apps and teams.

    python benchmarks/throughput.py

Each case runs in a process of its own. The time is that process's CPU time from the offers'
arrival to the finished step, with its changes and actions ready. Nothing is stored or sent.
"""

import multiprocessing
import resource
import time
from random import Random

from framework.model.app import App
from framework.model.app_parts.network import Port
from framework.model.behavior import Behavior
from framework.model.node import Capacity, Node
from framework.model.offer import Offer, ResourceSlice
from framework.model.resources import Ports, Resources
from framework.model.teams import TeamQuota
from framework.scheduling import actions, core, events
from framework.scheduling.settings import Settings
from framework.scheduling.state import State

NODE_KINDS = [(96, 393216, 0), (64, 262144, 0), (96, 786432, 8), (64, 262144, 2), (128, 524288, 4)]
# Nodes, apps, tasks and teams. Where there are several teams, each has a quota.
CASES = [
    (5_000, 2_000, 100_000, 1),
    (5_000, 2_000, 100_000, 100),
    (50_000, 2_000, 100_000, 1),
    (5_000, 20_000, 100_000, 1),
]


def workload(nodes, apps, tasks, teams):
    random = Random(0)
    capacities = [
        Capacity(Node(f"{number:06}", f"node-{number}"), Resources(cpus, mem, 10**6, gpus))
        for number, (cpus, mem, gpus) in enumerate(random.choices(NODE_KINDS, k=nodes))
    ]
    definitions = {}
    for number in range(apps):
        gpus = random.choices([0, 1, 2, 4], [92, 6, 1.5, 0.5])[0]
        cpus = random.choice([0.25, 0.5, 1, 2, 4, 6]) * max(gpus, 1)
        resources = Resources(cpus, random.randrange(1, 33) * 256.0 * max(gpus, 1), gpus=gpus)
        ports = (Port(10_000 + number),) if number % 2 else ()
        id = f"/team-{number % teams}/app-{number}"
        definitions[id] = App(id, "work", instances=tasks // apps, resources=resources, ports=ports)
    return capacities, definitions


def measure(nodes, apps, tasks, teams):
    capacities, definitions = workload(nodes, apps, tasks, teams)
    gpus = sum(each.total.gpus for each in capacities) // teams
    quotas = [TeamQuota(gpus if n % 2 else None, 3 * gpus, 1 + n % 3) for n in range(teams)]
    state = State(settings=Settings(app_behavior=Behavior.HEADROOM), random=Random(0))
    for event in (
        events.NodesListed(tuple(capacities)),
        events.Connected("id"),
        *(events.SetQuota(f"team-{n}", each) for n, each in enumerate(quotas) if teams > 1),
        events.Deploy("d", definitions),
    ):
        core.handle(state, event, 1)
    core.conclude(state, 1)
    ports = Ports(((31000, 32000),))
    offers = tuple(
        Offer(each.node.id, each.node, (ResourceSlice(each.total, ports),)) for each in capacities
    )
    began = time.process_time()
    core.handle(state, events.Offered(offers), 1)
    step = core.conclude(state, 1)
    seconds = time.process_time() - began
    placed = sum(len(each.placements) for each in step.actions if isinstance(each, actions.Accept))
    return placed, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    print("| nodes | waiting apps | teams | tasks placed | a second | relative cost | peak MiB |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    first = None
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        for nodes, apps, tasks, teams in CASES:
            placed, seconds, memory = pool.apply(measure, (nodes, apps, tasks, teams))
            rate = placed / seconds
            first = first or rate
            figures = f"{rate:,.0f} | {first / rate:.2f} | {memory:.0f}"
            print(f"| {nodes:,} | {apps:,} | {teams} | {placed:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
