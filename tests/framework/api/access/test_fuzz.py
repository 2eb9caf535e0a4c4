"""No request gets a 500 or hangs, and none that is accepted can fail in the core or the store.

A longer run: FUZZ_SEEDS=100 pytest tests/framework/api/access/test_fuzz.py
"""

import json
import os
import random
from collections import Counter
from contextlib import closing

import pytest
from jsonschema import Draft202012Validator

from framework.api import server
from framework.clusters.launching import OurExecutor, describe
from framework.model.task import TaskState
from framework.scheduling import actions
from framework.scheduling.events import Probed
from framework.scheduling.state import State
from framework.service import probes
from framework.store import rows
from framework.store.sqlite import SqliteStore, peek
from tests.support.api.fuzzer import Fuzzer
from tests.support.api.served import app, job
from tests.support.documents import DOCUMENTS

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("FUZZ_SEEDS", 3)))
ROUNDS = 2  # through all routes; those with a body are asked more often
PATIENCE = 60  # seconds, after which it is a hang

SCHEDULE = {"id": "s", "cron": "0 0 * * *"}
VIDEO = {"id": "v", "cpus": 0.1, "video": {"inputs": ["/in"], "output": "/out"}}
APPS = [app("a"), app("g/a", gpus=1), app("b", "stall", instances=2), VIDEO]
APPS += [each for each in DOCUMENTS if each.keys().isdisjoint({"run", "apps", "groups"})]
GROUPS = [{"id": "g", "apps": [app("a"), app("b", dependencies=["a"])], "groups": [{"id": "h"}]}]
GROUPS += [each for each in DOCUMENTS if "apps" in each or "groups" in each]
JOBS = [job("j"), job("k", schedules=[SCHEDULE]), *(each for each in DOCUMENTS if "run" in each)]
EXAMPLES = {
    "app": APPS,
    "appUpdate": [*APPS, *[{}] * 8],
    "appUpdates": [[each] for each in APPS],
    "group": GROUPS,
    "groupUpdate": [*GROUPS, {"scaleBy": 2}, {}],
    "job": JOBS,
    "quotaUpdate": [{"gpus": 1}, {"limit": 0, "maxPriority": 0}, {"weight": 2}],
    "schedule": [SCHEDULE],
    "runOptions": [{"env": {"A": "1"}}],
    "arrayOptions": [{"indexes": "0-2", "maxParallel": 2, "env": {"A": "1"}}],
    "retryOptions": [{"maxParallel": 1}],
    "exec": [{"args": ["sleep", "1"], "cpus": 0.1, "mem": 32, "team": "g", "directory": "/"}],
    "taskIds": [{"ids": []}],
}


def described(act):
    """The pretended cluster builds each TaskInfo too, as a real one does."""

    def describe_and_act(action):
        for placement in action.placements if isinstance(action, actions.Accept) else ():
            json.dumps(describe(placement, OurExecutor()), allow_nan=False)
        act(action)

    return describe_and_act


def names_in(state):
    return {
        "app_id": [*state.apps],
        "group_id": [*state.folders],
        "job_id": [*state.jobs],
        "id": [*state.apps, *state.jobs, *state.runs],
        "task_id": [*state.tasks],
        "array_id": [each.id for each in state.arrays.values()],
        "run_id": [run.id for run in state.runs.values()],
        "deployment_id": [*state.deployments],
        "schedule_id": ["s"],
        "stream": ["stdout"],
        "team": ["g", "default"],
    }


def upset(api, chance):
    """Backoff, restarts and unreachable tasks compute with what was accepted, too."""
    running = (
        id for id, task in api.service.state.tasks.items() if task.state is TaskState.RUNNING
    )
    if live := list(filter(api.cluster.runs, running)):
        fate = chance.choice([TaskState.FAILED, TaskState.FINISHED, TaskState.UNREACHABLE])
        api.cluster.report(chance.choice(live), fate)


def routes_reached(monkeypatch):
    """A value such as "/" or "a/tasks" turns the path of one route into another's."""
    reached, answer = [], server._answer

    def note_and_answer(call, route, names):
        reached.append(route)
        return answer(call, route, names)

    monkeypatch.setattr(server, "_answer", note_and_answer)
    return reached


def check_reply(description, operation, reply):
    assert reply.status_code < 500, reply.text
    responses = operation["responses"]
    promised = responses.get(str(reply.status_code), {} if reply.ok else responses["default"])
    if schema := promised.get("content", {}).get("application/json", {}).get("schema"):
        Draft202012Validator(schema | {"components": description["components"]}).validate(
            reply.json()
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_the_api_from_its_description(seed, start_api, tmp_path, monkeypatch):
    chance, path = random.Random(seed), tmp_path / "state.db"

    async def probe(target):  # nothing is sent anywhere
        return Probed(target.task_id, target.check, 200 if len(target.task_id) % 2 else 500)

    monkeypatch.setattr(probes, "probe", probe)
    api = start_api(store=lambda: SqliteStore(path), role="ours")
    api.cluster.act = described(api.cluster.act)
    description = api.get("/openapi.json")
    fuzzer = Fuzzer(description, chance, EXAMPLES, fixed={"output": str(tmp_path / "out")})
    operations = [
        (method, template, operation)
        for template, item in description["paths"].items()
        for method, operation in item.items()
        for _ in range(ROUNDS * (6 if "requestBody" in operation else 1))
        if template != "/v2/events"
    ]
    chance.shuffle(operations)
    outcomes, reached = Counter(), routes_reached(monkeypatch)
    # With a reader, every event is written out too.
    with closing(api.session.get(f"{api.url}/v2/events", stream=True)):
        for method, template, operation in operations:
            known = api.on_loop(names_in, api.service.state)
            if "{version}" in template:
                known["version"] = api.get("/v2/groups/versions")
            url, query = api.url + fuzzer.path(template, known), fuzzer.query(operation, known)
            body = fuzzer.body(operation) if "requestBody" in operation else None
            print(method, url[:300], query, ascii(body)[:3000])
            reached.clear()
            reply = api.session.request(method, url, query, json=body, timeout=PATIENCE)
            answering = description["paths"][reached[-1].path][method] if reached else operation
            check_reply(description, answering, reply)
            outcomes[body is not None, reply.ok] += 1
            if chance.random() < 0.2:
                # How many tasks run depends on timing, which must not shift the later requests.
                api.on_loop(upset, api, random.Random(chance.random()))
            assert not api.service.failure.done()
    assert min(outcomes[True, True], outcomes[True, False]) > 30, "both must be tried"

    api.close()
    loaded, live = State(), api.service.state
    rows.load(peek(path), loaded)
    assert (dict(loaded.releases), dict(loaded.jobs)) == (dict(live.releases), dict(live.jobs))
