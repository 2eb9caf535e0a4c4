import re

from framework.model.task import TaskState
from tests.support.api.served import job
from tests.support.waiting import until

SCHEDULE = {"id": "night", "cron": "30 2 1 1 * 2090", "timezone": "Europe/Berlin"}


def history(api, id):
    return api.get(f"/v1/jobs/{id}", embed="history")["history"]


def test_a_job_is_created_read_replaced_and_removed(api):
    created = api.call("POST", "/v1/jobs", job("prod.a"))
    assert (created.status_code, api.get("/v1/jobs")) == (201, [created.json()])
    twice = api.call("POST", "/v1/jobs", job("prod.a"))
    assert (twice.status_code, twice.json()) == (
        409,
        {"message": "Job with this id already exists"},
    )
    assert api.put("/v1/jobs/prod.a", job("other", "newer"))["id"] == "prod.a"
    assert api.delete("/v1/jobs/prod.a")["run"]["cmd"] == "newer"
    for method in ("GET", "PUT", "DELETE"):
        reply = api.call(method, "/v1/jobs/prod.a", job("prod.a"))
        assert (reply.status_code, reply.json()) == (
            404,
            {"id": "prod.a", "message": "Job not found"},
        )


def test_an_unknown_key_or_dependency_is_refused(api):
    reply = api.call("POST", "/v1/jobs", job("a", colour="red"))
    assert (reply.status_code, reply.json()["details"][0]["path"]) == (422, "/colour")
    assert api.call("POST", "/v1/jobs", job("a", dependencies=[{"id": "b"}])).status_code == 422


def test_a_job_has_one_schedule_which_an_update_keeps(api):
    api.post("/v1/jobs", job("a"))
    created = api.call("POST", "/v1/jobs/a/schedules", SCHEDULE)
    assert (created.status_code, created.json()["nextRunAt"]) == (
        201,
        "2090-01-01T01:30:00.000+0000",
    )
    assert api.call("POST", "/v1/jobs/a/schedules", SCHEDULE | {"id": "b"}).status_code == 409
    updated = api.call("PUT", "/v1/jobs/a", job("a", schedules=[SCHEDULE | {"id": "b"}]))
    assert "ignored" in updated.headers["Framework-Warnings"]
    assert api.get("/v1/jobs/a/schedules") == [created.json()]

    assert api.put("/v1/jobs/a/schedules/night", SCHEDULE | {"enabled": False})["nextRunAt"] is None
    assert api.get("/v1/jobs/a/schedules/night")["enabled"] is False
    assert api.delete("/v1/jobs/a/schedules/night") is None
    assert api.call("GET", "/v1/jobs/a/schedules/night").json()["message"] == "Schedule not found"


def test_a_job_and_its_schedule_can_come_in_one_body(api):
    api.post("/v0/scheduled-jobs", job("a", schedules=[SCHEDULE]))
    assert api.get("/v1/jobs/a", embed="schedules")["schedules"][0]["id"] == "night"
    assert api.put("/v0/scheduled-jobs/a", job("a"))["schedules"] == []
    assert api.call("PUT", "/v0/scheduled-jobs/b", job("b")).status_code == 404


def test_a_run_goes_through_its_states_into_the_history(api):
    api.post("/v1/jobs", job("a", "stall"))
    assert "activeRuns" not in api.get("/v1/jobs/a", embed="activeRuns")
    run = api.post("/v1/jobs/a/runs")
    assert re.fullmatch(r"\d{14}[A-Za-z0-9]{5}", run["id"]) and run["status"] == "STARTING"
    path = f"/v1/jobs/a/runs/{run['id']}"
    [task] = until(lambda: api.get(path)["tasks"])
    assert api.get(path)["status"] == "STARTING"
    api.report(task["id"], TaskState.RUNNING)
    until(lambda: api.get(path)["status"] == "ACTIVE")
    assert api.get("/v1/jobs", embed="activeRuns")[0]["activeRuns"] == api.get("/v1/jobs/a/runs")

    api.report(task["id"], TaskState.FINISHED)
    [filed] = until(lambda: history(api, "a")["successfulFinishedRuns"])
    assert (filed["id"], filed["tasks"]) == (run["id"], [task["id"]])
    assert api.call("GET", path).json()["message"] == "Job Run not found"
    assert api.get("/v1/jobs/a", embed="historySummary")["historySummary"] == {
        "successCount": 1,
        "failureCount": 0,
        "lastSuccessAt": filed["finishedAt"],
        "lastFailureAt": None,
    }


def test_a_waiting_run_is_queued_and_can_be_stopped(api):
    api.post("/v1/jobs", {"id": "a", "run": job("a")["run"] | {"gpus": 2}})
    run = api.post("/v1/jobs/a/runs")
    assert api.get("/v1/queue") == [{"jobId": "a", "runs": [{"runId": run["id"]}]}]
    assert api.get("/v2/queue") == {"queue": []}
    assert api.get(f"/v2/why/a/{run['id']}")["why"][0]["never"] is True
    assert api.post(f"/v1/jobs/a/runs/{run['id']}/actions/stop")["status"] == "FAILED"
    assert history(api, "a")["failedFinishedRuns"][0]["error"] == "It was stopped"


def test_a_job_with_active_runs_is_removed_only_when_told_to_stop_them(api):
    api.post("/v1/jobs", job("a"))
    api.post("/v1/jobs/a/runs")
    until(lambda: api.get("/v2/tasks", embed="runs")["tasks"])
    assert api.call("DELETE", "/v1/jobs/a").status_code == 409
    api.delete("/v1/jobs/a", stopCurrentJobRuns=True)
    until(lambda: not api.get("/v2/tasks", embed="runs")["tasks"])


def test_an_arrays_run_that_waits_again_is_on_no_node(api):
    definition = job("sweep", labels={"PREEMPTIBLE": "true"})
    definition["run"]["gpus"] = 1
    api.post("/v1/jobs", definition)
    path = "/v1/jobs/sweep/arrays/" + api.post("/v1/jobs/sweep/arrays", {"indexes": "0"})["id"]

    def run():
        return api.get(path, embed="runs")["runs"][0]

    until(lambda: run()["startedAt"])
    api.add("/urgent", gpus=1, labels={"PRIORITY": "10"})
    until(lambda: run()["status"] == "WAITING")
    assert (run()["host"], run()["startedAt"]) == (None, None)
