"""What it costs to replace one task beside apps that can never start.

    python benchmarks/backlog.py

The real command runs on SQLite, with the stand-in master of scale.py and ten agents. The figure is
the CPU time of all its threads, from before the first task ends to after the last is replaced.
"""

import asyncio
import tempfile
from pathlib import Path

from scale import definition, started, until, until_idle
from scale_master import OFFERED_AT_ONCE, Master

BACKLOGS = (0, 200, 2000)
REPLACEMENTS = 30


def hopeless(number):
    """No two are of one equivalence class."""
    wishes = (
        {"cpus": 2000 + number},
        {"gpus": 1, "mem": 64 + number},
        {"constraints": [["rack", "IS", f"r{number}"]]},
        {"labels": {"POOL": f"pool-{number}"}},
    )
    return definition(number + 1, 1) | wishes[number % len(wishes)]


async def measure(backlog, state):
    master = Master([f"agent-{number}" for number in range(OFFERED_AT_ONCE)], {})
    async with started(["--state", state, "--master", await master.start()]) as (process, api):
        await until(lambda: master.is_subscribed)
        await api.put("/v2/apps", json=[definition(0, 1), *map(hopeless, range(backlog))])
        await until(lambda: master.tasks)
        await until_idle(process)
        before = sum(process.cpu_times()[:2])
        for _ in range(REPLACEMENTS):
            master.end(next(iter(master.tasks)))
            await until(lambda: master.tasks)
            await asyncio.sleep(0.3)
        spent = sum(process.cpu_times()[:2]) - before
    await master.runner.cleanup()
    return spent * 1000 / REPLACEMENTS


def main():
    print("| apps that can never start | CPU ms for one replacement | relative cost |")
    print("|--:|--:|--:|")
    first = None
    with tempfile.TemporaryDirectory() as folder:
        for backlog in BACKLOGS:
            cost = asyncio.run(measure(backlog, Path(folder) / f"{backlog}.db"))
            first = first or cost
            print(f"| {backlog:,} | {cost:.1f} | {cost / first:.2f} |", flush=True)


if __name__ == "__main__":
    main()
