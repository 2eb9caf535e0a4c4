"""How `framework run` bears a large state: a restart, one more change, and memory under churn.

    python benchmarks/scale.py [--apps 2000] [--tasks 50000] [--churn 20000] [--state zk://...]

The real command runs on a real store, and is used through its API. Only the master is a stand-in.
Each figure comes beside the same one for a state of a single app, from the same run.
"""

import argparse
import asyncio
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from random import Random

import aiohttp
import psutil
from scale_master import FRAMEWORK_ID, Master

from framework import definitions
from framework.model.node import Node
from framework.model.task import Task, TaskState
from framework.scheduling import core, events
from framework.scheduling.state import State
from framework.scheduling.state.view import FRAMEWORK_ID as FRAMEWORK_ID_FACT
from framework.store import backup, rows

FRAMEWORK = [sys.executable, "-m", "framework"]
TASKS_PER_AGENT = 100
CHANGES = 400
# With no waits, the tasks that a change replaces are killed while later changes are being timed.
LABELS = {"MIN_HEALTHY_SECONDS": "0", "SHUTDOWN_DELAY_SECONDS": "0"}
ROUNDS = 10  # of churn, after each of which memory is read


def definition(number, instances):
    return {
        "id": f"/team-{number % 50}/service-{number}",
        "cmd": "./serve --port $PORT0",
        "cpus": 0.1,
        "mem": 64,
        "instances": instances,
        "env": {f"SETTING_{n}": f"value-{number}-{n}" for n in range(10)},
        "labels": LABELS,
    }


def running_state(apps, tasks):
    """As if every app had been deployed, and all its tasks were running."""
    state, now = State(), time.time()
    state.facts[FRAMEWORK_ID_FACT] = FRAMEWORK_ID
    context, each = definitions.Context("*"), tasks // apps
    read = (definitions.read_app(definition(n, each), context).value for n in range(apps))
    core.handle(state, events.Deploy("first", {app.id: app for app in read}), now)
    for number, app_id in enumerate(list(state.apps) * each):
        release, agent = state.current(app_id), f"agent-{number // TASKS_PER_AGENT}"
        id = f"{app_id[1:].replace('/', '_')}.instance-{uuid.uuid4()}._app.1"
        state.tasks[id] = Task(
            id,
            app_id,
            release.version,
            release.configured,
            Node(agent, agent, {"rack": "r1"}),
            "*",
            release.app.resources,
            staged_at=now - 3600,
            ports=(20000 + number % TASKS_PER_AGENT,),
            state=TaskState.RUNNING,
            started_at=now - 3600,
            addresses=("192.0.2.1",),
        )
    state.connection = events.Connected(FRAMEWORK_ID)
    return state, [row for row in rows.dump(core.conclude(state, now).changes) if row[2]]


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


async def until_idle(process):
    while process.cpu_percent() > 3 or await asyncio.sleep(0.5) or process.cpu_percent() > 3:
        await asyncio.sleep(0.1)


@asynccontextmanager
async def started(arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [*FRAMEWORK, "run", "--listen", address, "--gpu-isolation", "off", *arguments]
    process = psutil.Popen(command, stderr=subprocess.DEVNULL)
    try:
        async with aiohttp.ClientSession(f"http://{address}", raise_for_status=True) as api:
            yield process, api
    finally:
        process.terminate()
        await asyncio.to_thread(process.wait)


async def first_answer(process, api):
    while process.poll() is None:
        with suppress(aiohttp.ClientError):
            return await (await api.get(f"/v2/apps{definition(0, 0)['id']}")).read()
        await asyncio.sleep(0.02)
    raise SystemExit("the framework has exited")


def cpu_seconds(process):
    """Of all its threads, by Linux's clock for another process. psutil counts only hundredths."""
    return time.clock_gettime((~process.pid << 3) | 2)


async def time_changes(process, api, apps, each):
    """Milliseconds until each is acknowledged: a new app, a new count, a new command, a removal.

    The CPU time includes all else that the framework does meanwhile.
    """
    times = {"ms": [], "CPU ms": []}
    for number in range(CHANGES // 4):
        new, old = definition(apps + number, 1), f"/v2/apps{definition(number % apps, 0)['id']}"
        for method, path, body in (
            ("POST", "/v2/apps", new),
            ("PUT", old, {"instances": each + 1 + number % 2}),
            ("PUT", old, {"cmd": f"./serve --version {number}"}),
            ("DELETE", f"/v2/apps{new['id']}", None),
        ):
            began, spent = time.perf_counter(), cpu_seconds(process)
            await (await api.request(method, f"{path}?force=true", json=body)).read()
            times["ms"].append((time.perf_counter() - began) * 1000)
            times["CPU ms"].append((cpu_seconds(process) - spent) * 1000)
            await asyncio.sleep(0.02)
    return times


async def churn(master, process, count):
    """Resident MiB after each round, in which tasks end and are replaced."""
    random, sizes = Random(0), []
    for _ in range(ROUNDS):
        goal = master.launched + count // ROUNDS
        for task_id in random.sample(list(master.tasks), count // ROUNDS):
            master.end(task_id)
        await until(lambda goal=goal: master.launched >= goal)
        sizes.append(round(process.memory_info().rss / 2**20))
    return sizes


async def measure(apps, tasks, churned, where, folder):
    state, stored = running_state(apps, tasks)
    (folder / "backup.json").write_text("".join(backup.export(stored)))
    filling = [*FRAMEWORK, "state", "import", folder / "backup.json", "--state", where]
    subprocess.run(filling, check=True, capture_output=True)
    placed = {task.id: task.node.id for task in state.tasks.values()}
    master = Master(sorted(set(placed.values())), placed)
    del state, stored
    arguments = ["--state", where, "--master", await master.start()]
    began = time.perf_counter()
    async with started(arguments) as (process, api):
        await first_answer(process, api)
        found = {"restart to serving, s": time.perf_counter() - began}
        found["  of which CPU, s"] = sum(process.cpu_times()[:2])
        await until_idle(process)
        found["restart to reconciled, CPU s"] = spent = sum(process.cpu_times()[:2])
        for unit, times in (await time_changes(process, api, apps, tasks // apps)).items():
            ranks = statistics.quantiles(times, n=100)
            for rank in (50, 90, 99):
                found[f"one change, {rank}th percentile {unit}"] = ranks[rank - 1]
        await until_idle(process)
        found["one change and its tasks, CPU ms"] = (
            (sum(process.cpu_times()[:2]) - spent) * 1000 / CHANGES
        )
        found["resident MiB"] = process.memory_info().rss / 2**20
        sizes = await churn(master, process, churned) if churned else []
    await master.runner.cleanup()
    return found, sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--apps", type=int, default=2000)
    parser.add_argument("--tasks", type=int, default=50000)
    parser.add_argument("--churn", type=int, default=20000, help="tasks to end and replace")
    parser.add_argument("--state", help="an unused zk:// path, in place of a temporary file")
    parser.add_argument("--default-waits", action="store_true", help="in replacing tasks")
    options = parser.parse_args()
    if options.default_waits:
        LABELS.clear()
    with tempfile.TemporaryDirectory() as name:
        folder, store = Path(name), options.state or name
        each = options.tasks // options.apps
        small, _ = asyncio.run(measure(1, each, 0, f"{store}/small", folder))
        sizes = options.apps, options.tasks, options.churn
        large, memory = asyncio.run(measure(*sizes, f"{store}/large", folder))
    print(f"{'':36}{f'{options.apps} apps':>12}{'1 app':>10}{'ratio':>8}")
    for label, figure in large.items():
        print(f"{label:36}{figure:12.1f}{small[label]:10.1f}{figure / small[label]:8.1f}")
    print(f"resident MiB while {options.churn} tasks are replaced: {memory}")


if __name__ == "__main__":
    main()
