from framework.clusters.cluster import ClusterError
from framework.model.task import TaskState
from tests.support.api.served import job
from tests.support.waiting import until


def listed(api, **query):
    return [task["id"] for task in api.get("/v2/tasks", **query)["tasks"]]


def test_tasks_are_listed_by_status_and_those_of_jobs_only_on_request(api):
    [running] = api.deployed("/a")
    api.add("/b", "stall")
    api.post("/v1/jobs", job("a.b"))
    run = api.post("/v1/jobs/a.b/runs")
    until(lambda: len(listed(api, embed="runs")) == 3)
    assert len(listed(api)) == 2
    assert listed(api, status="running") == listed(api, of="a") == [running["id"]]
    assert listed(api, status="staging") == listed(api, of="b.inst")
    assert (running["host"], running["servicePorts"]) == ("cpu-1", [10000])
    [task] = api.get("/v2/tasks", of="a.b", embed=["runs", "details"])["tasks"]
    assert (task["appId"], task["runId"]) == (f"/a/b/{run['id']}", run["id"])
    assert task["resources"] == {"cpus": 0.1, "mem": 32, "disk": 0, "gpus": 0}


def test_a_killed_task_is_replaced(api):
    [task] = api.deployed("/a")
    assert api.delete("/v2/apps/a/tasks", host="gpu-1") == {"tasks": []}
    assert api.delete(f"/v2/apps/a/tasks/{task['id']}")["task"] == task
    until(lambda: listed(api) not in ([], [task["id"]]))
    gone = api.call("DELETE", f"/v2/apps/a/tasks/{task['id']}")
    assert (gone.status_code, gone.json()["message"]) == (
        404,
        f"Task '{task['id']}' does not exist",
    )


def test_a_task_is_not_killed_through_another_app(api):
    [task], _ = api.deployed("/a"), api.deployed("/b")
    assert api.call("DELETE", f"/v2/apps/b/tasks/{task['id']}").status_code == 404


def test_killing_with_scale_removes_just_those_tasks(api):
    a, b = ([task["id"] for task in api.deployed(id, instances=3)] for id in ("/a", "/b"))
    reply = api.post("/v2/tasks/delete", {"ids": [a[0], a[0], b[0], b[1]]}, scale=True)
    assert reply.keys() == {"deploymentId", "version"}
    api.await_deployments()
    assert sorted(listed(api)) == sorted([a[1], a[2], b[2]])
    assert (api.app("/a")["instances"], api.app("/b")["instances"]) == (2, 1)


def test_bad_kills_are_refused(api):
    [task] = api.deployed("/a")
    assert api.call("DELETE", "/v2/apps/a/tasks", scale=True, wipe=True).status_code == 400
    assert api.call("POST", "/v2/tasks/delete", {"ids": [task["id"], "x"]}).status_code == 400
    assert api.call("POST", "/v2/tasks/delete", {"ids": [1]}).status_code == 422
    assert api.post("/v2/tasks/delete", {"ids": ["x" + task["id"]]}) == {"tasks": []}
    assert listed(api) == [task["id"]]


def test_a_log_is_read_in_excerpts_also_after_the_task_has_ended(api):
    [task] = api.deployed("/a")
    path = f"/v2/tasks/{task['id']}/logs"
    api.cluster.logs[task["id"], "stdout"] = b"one\n\xff<b>two\n"
    tail = api.call("GET", f"{path}/stdout", offset=-8, length=4)
    assert (tail.content, tail.headers["Content-Type"]) == (b"\xff<b>", "text/plain; charset=utf-8")
    assert (tail.headers["Framework-Offset"], tail.headers["Framework-Size"]) == ("4", "12")

    api.report(task["id"], TaskState.FINISHED)
    until(lambda: task["id"] not in listed(api))
    assert api.call("GET", f"{path}/stdout").headers["Framework-Task-State"] == "TASK_FINISHED"
    assert api.call("GET", f"{path}/stderr").status_code == 404
    api.cluster.logs[task["id"], "stderr"] = ClusterError("the agent is down")
    down = api.call("GET", f"{path}/stderr")
    assert down.status_code == 502
    assert down.json() == {"message": "the agent is down", "state": "TASK_FINISHED"}


def test_no_other_file_of_a_sandbox_is_served(api):
    [task] = api.deployed("/a")
    api.cluster.logs[task["id"], "notes"] = b"private"
    assert api.call("GET", f"/v2/tasks/{task['id']}/logs/notes").status_code == 404
