"""How three teams share a cluster that one of them floods, on Alibaba's 2023 GPU trace.

    python benchmarks/teams.py FOLDER [--days 7] [--skip-days 0] [--seed 0]

FOLDER holds the CSV files of cluster-trace-gpu-v2023, from github.com/alibaba/clusterdata.

The GPU pods of some days keep their sizes, arrival times and lengths, and are dealt out at random:
45% to `flood`, which submits each eight times, 45% to `busy`, which submits each three times, and
10% to `small`. The cluster is six of the trace's largest nodes, so that work waits. All is
preemptible, with a grace period of 30 s, but only guarantees cause evictions. In the last setup
every team floods: all submit eight of each pod at the very start, and `busy` weighs 2.

Every figure is worked out from when tasks arrived, started and ended, and none by the scheduler.
A run that still waits at the end counts with its wait so far.
A fair share is weighted max-min: the allocated GPUs are divided by weight, nobody gets more than it
holds and waits for, and what that leaves is divided again.
"""

import argparse
import itertools
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

import numpy as np
from attrs import evolve

from framework.model.teams import DEFAULT_TEAM, NO_QUOTA, TeamQuota
from framework.scheduling.settings import Settings
from framework.simulation import trace
from framework.simulation.replay import Replay

DAY = 86400
BEGINNING = 10_000_000  # seconds; the trace has hardly any pods before
NODES, GRACE = 6, 30
TEAMS = {"flood": (45, 8), "busy": (45, 3), "small": (10, 1)}  # percent of the pods, and copies
SETUPS = {
    "no teams": None,
    "no quotas": {},
    "guarantees of 16": dict.fromkeys(TEAMS, TeamQuota(guarantee=16)),
    "all flood": {"busy": TeamQuota(weight=2)},
}


def draw(options, all_flood=False):
    nodes = trace.read_nodes(options.folder / "openb_node_list_all_node.csv")
    nodes.sort(key=lambda each: (each.total.gpus, each.total.cpus, each.total.mem), reverse=True)
    random, first, arrivals = Random(options.seed), BEGINNING + options.skip_days * DAY, []
    for pod in trace.read_tasks(options.folder / "openb_pod_list_default.csv"):
        if pod.resources.gpus and 0 <= pod.at - first < options.days * DAY:
            [team] = random.choices(list(TEAMS), [percent for percent, _ in TEAMS.values()])
            at, copies = (0, TEAMS["flood"][1]) if all_flood else (pod.at - first, TEAMS[team][1])
            arrivals += [evolve(pod, at=at, team=team, qos="BE")] * copies
    return nodes[:NODES], arrivals


def periods(arrivals, stays, end):
    """From, to, the teams that have just started a task, and what each holds and waits for."""
    changes = defaultdict(list)  # by time: the task, and what is added to the held and the waiting
    for each in arrivals:
        changes[each.at].append((each, 0, 1))
    for stay in stays:
        changes[stay.start].append((arrivals[stay.row], 1, -1))
        changes[stay.end].append((arrivals[stay.row], -1, stay.was_evicted))
    held, waiting = Counter(), {team: Counter() for team in TEAMS}  # the latter counts by size
    for now, then in itertools.pairwise([*sorted(at for at in changes if at < end), end]):
        for task, more_held, more_waiting in changes[now]:
            held[task.team] += more_held * task.resources.gpus
            waiting[task.team][task.resources.gpus] += more_waiting
        started = {task.team for task, more_held, _ in changes[now] if more_held > 0}
        yield now, then, started, held, {team: +sizes for team, sizes in waiting.items()}


def fair_shares(gpus, wanted, weights):
    shares, weight = {}, sum(weights.values())
    for team in sorted(wanted, key=lambda team: wanted[team] / weights[team]):
        shares[team] = min(wanted[team], gpus * weights[team] / weight)
        gpus, weight = gpus - shares[team], weight - weights[team]
    return shares


def measure(options, setup):
    nodes, arrivals = draw(options, setup == "all flood")
    quotas, end = SETUPS[setup], options.days * DAY
    given = [evolve(each, team=DEFAULT_TEAM) for each in arrivals] if quotas is None else arrivals
    metrics = Replay(nodes, given, Settings(exclusive=True), ["BE"], quotas, GRACE).run(end)
    quota = {team: (quotas or {}).get(team, NO_QUOTA) for team in TEAMS}
    weights = {team: each.weight for team, each in quota.items()}
    first_start = {stay.row: stay.start for stay in reversed(metrics.stays)}
    sums, owed_since, longest_owed = defaultdict(lambda: np.zeros(2)), {}, Counter()
    for now, then, started, held, waiting in periods(arrivals, metrics.stays, end):
        wanted = {t: held[t] + sum(size * n for size, n in waiting[t].items()) for t in TEAMS}
        shares = fair_shares(held.total(), wanted, weights)
        sums["all"] += np.array((held.total(), metrics.gpus)) * (then - now)
        for team in TEAMS:
            both = np.array((held[team], shares[team])) * (then - now)
            sums[team, "any waits"] += both * any(waiting.values())
            sums[team, "it waits"] += both * bool(waiting[team])
            room = (quota[team].guarantee or 0) - held[team]
            is_owed = any(size <= room for size in waiting[team])
            if team in started or not is_owed:
                owed_since.pop(team, None)
            if is_owed:
                longest_owed[team] = max(
                    longest_owed[team], then - owed_since.setdefault(team, now)
                )
    percent = {key: 100 * part / whole if whole else 100 for key, (part, whole) in sums.items()}
    waits = {
        team: [
            first_start.get(row, end) - each.at
            for row, each in enumerate(arrivals)
            if each.team == team
        ]
        for team in TEAMS
    }
    evictions = sum(stay.was_evicted for stay in metrics.stays)
    return percent, {t: np.percentile(w, 99) for t, w in waits.items()}, longest_owed, evictions


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--skip-days", type=float, default=0)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    nodes, arrivals = draw(options)
    print(f"{len(arrivals):,} runs on {sum(each.total.gpus for each in nodes)} GPUs\n")
    print(
        "| setup | GPUs allocated % | evictions | team | % of its fair share while any team waits "
        "| while it waits | p99 wait, s | of first-come order's | longest wait if owed, s |"
    )
    print("|---|--:|--:|---|--:|--:|--:|--:|--:|")
    first_come = None
    with ProcessPoolExecutor(len(SETUPS)) as pool:
        results = pool.map(measure, itertools.repeat(options), SETUPS)
        for setup, (percent, waits, owed, evictions) in zip(SETUPS, results, strict=True):
            first_come = first_come or waits
            for team in TEAMS:
                cells = (
                    *(setup, f"{percent['all']:.2f}", evictions, team),
                    *(f"{percent[team, when]:.1f}" for when in ("any waits", "it waits")),
                    *(f"{waits[team]:,.0f}", f"{waits[team] / max(first_come[team], 1):.4f}"),
                    f"{owed[team]:.0f}" if team in owed else "",
                )
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
