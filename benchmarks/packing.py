"""How well each policy fills Alibaba's 2023 GPU cluster. docs/benchmarks.md has the method.

    python benchmarks/packing.py FOLDER [--seeds 0 1 2 3 4] [--experiments ABCDE]

FOLDER holds the CSV files of cluster-trace-gpu-v2023, from github.com/alibaba/clusterdata.
"""

import argparse
import itertools
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

import numpy as np
from attrs import evolve

from framework.model.behavior import Behavior
from framework.model.offer import Offer, ResourceSlice
from framework.scheduling import actions, events
from framework.scheduling.settings import Settings
from framework.simulation import trace
from framework.simulation.metrics import ReplayMetrics
from framework.simulation.replay import Replay

# The pod list, the copies of each CPU-only row, and whether those come in a burst.
EXPERIMENTS = {
    "A": ("default", 1, False),
    "B": ("cpu300", 1, False),
    "C": ("cpu300", 1, True),
    "D": ("cpu300", 2, False),
    "E": ("multigpu50", 1, False),
}
ARRIVALS_PER_ALLOCATION = 100
NODES_PER_EVENT = 200


def draw(folder, experiment, seed):
    """The nodes in a random order, and random pods until they ask for every GPU."""
    name, copies, burst = EXPERIMENTS[experiment]
    random = Random(seed)
    nodes = trace.read_nodes(folder / "openb_node_list_all_node.csv")
    nodes = sorted(nodes, key=lambda _: random.random())
    nodes = [evolve(each, node=evolve(each.node, id=f"{i:08}")) for i, each in enumerate(nodes)]
    listed = trace.read_tasks(folder / f"openb_pod_list_{name}.csv")
    pods = [pod for pod in listed for _ in range(1 if pod.resources.gpus else copies)]
    arrivals, wanted = [], sum(each.total.gpus for each in nodes)
    while wanted > 0:
        pod = pods[int(random.random() * len(pods))]
        arrivals.append(trace.Arrival(pod.name, pod.resources))
        wanted -= pod.resources.gpus
    if burst:
        tenth = len(arrivals) // 10
        arrivals[tenth:] = sorted(arrivals[tenth:], key=lambda pod: pod.resources.gpus > 0)
    return nodes, arrivals, random


def peer(nodes, arrivals, random, choose, restricted):
    """First-fit and random placement, which share no code with the scheduler."""
    metrics = ReplayMetrics(nodes, arrivals)
    free = np.array(
        [(round(n.total.cpus * 1000), n.total.mem, n.total.gpus) for n in nodes]
    ).T.copy()
    for row, arrival in enumerate(arrivals):
        cpus, mem, gpus = (
            round(arrival.resources.cpus * 1000),
            arrival.resources.mem,
            arrival.resources.gpus,
        )
        fits = (free[0] >= cpus) & (free[1] >= mem) & (free[2] >= gpus)
        fitting = np.flatnonzero(fits & (free[2] == 0) if restricted and not gpus else fits)
        if len(fitting):
            index = fitting[int(random.random() * len(fitting)) if choose == "random" else 0]
            free[:, index] -= (cpus, mem, gpus)
            metrics.start(row, nodes[index].node, 0)
    metrics.sample(len(arrivals))
    return metrics


class AsMesosOffers(Replay):
    """Offers come only after a revive, shuffled and in several events, and all go back.

    The tasks of one allocation interval wait together, and are given up after it.
    """

    def __init__(self, nodes, arrivals, settings, random):
        super().__init__(nodes, arrivals, settings)
        self.nodes, self.random, self.numbers = list(nodes), random, itertools.count()
        self.free = {each.node.id: each.total for each in nodes}

    def run(self):
        self.inbox.append(events.Connected("benchmark"))
        for row in range(len(self.metrics.arrivals)):
            self.submit(row)
            if (row + 1) % ARRIVALS_PER_ALLOCATION == 0 or row + 1 == len(self.metrics.arrivals):
                self.now += 1
                self.settle()
                self.give_up_waiting()
        self.metrics.sample(row)
        return self.metrics

    def act(self, action):
        if isinstance(action, actions.Revive):
            self.random.shuffle(self.nodes)
            offers = [
                Offer(str(next(self.numbers)), each.node, (ResourceSlice(self.free[each.node.id]),))
                for each in self.nodes
            ]
            parts = (
                offers[i : i + NODES_PER_EVENT] for i in range(0, len(offers), NODES_PER_EVENT)
            )
            for part in parts:
                self.inbox.append(events.Offered(tuple(part)))
                self.settle()
        elif isinstance(action, actions.Accept):
            for placement in action.placements:
                self.free[placement.task.node.id] -= placement.task.resources
                self.start(placement.task)


def ours(nodes, arrivals, random, behavior, as_mesos):
    settings = Settings(job_behavior=behavior, exclusive=not as_mesos)
    if as_mesos:
        return AsMesosOffers(nodes, arrivals, settings, random).run()
    return Replay(nodes, arrivals, settings).run()


POLICIES = {
    "**headroom**": (ours, Behavior.HEADROOM, False),
    "**headroom**, offers as Mesos sends them": (ours, Behavior.HEADROOM, True),
    "first-fit, restricted": (peer, "first", True),
    "first-fit, unrestricted": (peer, "first", False),
    "random, restricted": (peer, "random", True),
    "random, unrestricted": (peer, "random", False),
}


def measure(folder, experiment, seed, policy):
    place, *how = POLICIES[policy]
    figures = place(*draw(folder, experiment, seed), *how).figures()
    return (
        figures.gpus_allocated_percent,
        figures.cpu_work_placed_percent,
        figures.largest_gpu_tasks_placed_percent,
        figures.gpus_stranded,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--experiments", default="".join(EXPERIMENTS))
    parser.add_argument("--only", default="", help="the policies with this in their name")
    options = parser.parse_args()
    print("| | policy | GPUs allocated % | CPU work placed % | 8-GPU pods % | stranded GPUs |")
    print("|---|---|--:|--:|--:|--:|")
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        runs = {
            (experiment, policy): [
                pool.submit(measure, options.folder, experiment, seed, policy)
                for seed in options.seeds
            ]
            for experiment in options.experiments
            for policy in POLICIES
            if options.only in policy
        }
        for (experiment, policy), results in runs.items():
            gpus, cpus, largest, stranded = np.mean([each.result() for each in results], axis=0)
            figures = f"{gpus:.2f} | {cpus:.1f} | {largest:.1f} | {stranded:.0f}"
            print(f"| {experiment} | {policy} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
