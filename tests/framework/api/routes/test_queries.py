"""No route that only reads changes anything."""

from collections import defaultdict

from framework.api.routes import ROUTES
from tests.support.api.served import app, job
from tests.support.invariants import snapshot
from tests.support.waiting import until

EMBEDS = "tasks,counts,readiness,taskStats,refusals,lastUnusedOffers,activeRuns,history,schedules"


def test_a_query_changes_nothing(api):
    [task] = api.deployed("/team/train", gpus=1)
    deployment = api.add("/team/waits", gpus=1)["deployments"][0]["id"]
    api.post("/v1/jobs", job("sweep"))
    run = api.post("/v1/jobs/sweep/runs")
    state = api.service.state
    until(lambda: api.on_loop(lambda: sum(task.serving for task in state.tasks.values()) == 2))
    names = {
        "app_id": "team/train",
        "group_id": "team",
        "id": "team/waits",
        "task_id": task["id"],
        "deployment_id": deployment,
        "job_id": "sweep",
        "run_id": run["id"],
        "version": task["version"],
    }
    before = api.on_loop(snapshot, state)
    answered = set()
    for route in ROUTES.table:
        if route.changes or route.media_type == "text/event-stream":
            continue
        if route.path.endswith("/renew"):  # it is not audited, but it does move a timer
            continue
        path = route.path.format_map(defaultdict(lambda: "none", names))
        body = app("/team/new", gpus=1) if route.body else None
        reply = api.session.request(
            route.method, api.url + path, params={"embed": EMBEDS}, json=body
        )
        assert api.on_loop(snapshot, state) == before, route.path
        if reply.ok:
            answered.add(route.path)
    api.session.put(f"{api.url}/v2/groups/team?dryRun=true", json={"apps": []}).raise_for_status()
    assert api.on_loop(snapshot, state) == before
    assert {"/v2/why/{id}", "/v2/dry-run", "/v2/queue", "/v2/nodes"} <= answered
    assert len(answered) > 35
