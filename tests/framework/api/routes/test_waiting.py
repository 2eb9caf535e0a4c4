"""Deployments, the queue, explanations and video work."""

import pytest

from executor.protocol.messages import Ending
from executor.protocol.video_work import FailedRecording, Outcome, Progress, Summary
from framework.cli.client.http import Client
from framework.cli.client.output import Failure
from framework.cli.client.waiting import Waiter
from framework.model.task import TaskState
from tests.support.api.served import app, job
from tests.support.waiting import until


def test_a_deployment_shows_its_steps_and_progress(api):
    api.put("/v2/apps", [app("db", "stall"), app("web", dependencies=["/db"])])
    [listed] = api.get("/v2/deployments")
    assert (listed["currentStep"], listed["totalSteps"], listed["affectedPods"]) == (1, 2, [])
    action = {"action": "StartApplication", "app": "/db", "readinessCheckResults": []}
    assert listed["currentActions"] == [action]
    [progress] = api.get(f"/v2/deployments/{listed['id']}")["progress"]
    assert (progress["app"], progress["serving"], progress["instances"]) == ("/db", 0, 1)
    assert "/db" in api.get("/v2/why/web")["why"][0]["reason"]

    [task] = until(lambda: api.app("/db")["tasks"])
    api.report(task["id"], TaskState.RUNNING)
    api.await_deployments()
    assert api.get(f"/v2/deployments/{listed['id']}")["status"] == "succeeded"


def test_a_deployment_that_outlasts_many_others_still_tells_how_it_ended(api):
    [deployment] = api.add("/slow", "stall")["deployments"]
    for number in range(60):
        api.add(f"/quick-{number}", instances=0)
    api.report(until(lambda: api.app("/slow")["tasks"])[0]["id"], TaskState.RUNNING)
    api.await_deployments()
    assert api.get(f"/v2/deployments/{deployment['id']}")["status"] == "succeeded"


def test_cancelling_rolls_back_unless_forced(api):
    api.deployed("/a", cmd="first")
    id = api.put("/v2/apps/a", {"cmd": "stall"})["deploymentId"]
    assert api.delete(f"/v2/deployments/{id}")["deploymentId"] != id
    assert api.app("/a")["cmd"] == "first"
    again = api.call("DELETE", f"/v2/deployments/{id}")
    assert (again.status_code, again.json()["message"]) == (
        404,
        f"DeploymentPlan {id} does not exist",
    )

    id = api.put("/v2/apps/a", {"cmd": "stall"}, force=True)["deploymentId"]
    forced = api.call("DELETE", f"/v2/deployments/{id}", force=True)
    assert (forced.status_code, forced.content) == (202, b"")
    assert (api.app("/a")["cmd"], api.get("/v2/deployments")) == ("stall", [])


def test_the_queue_has_a_funnel_and_amounts_on_request(api):
    api.add("/big", gpus=1, mem=5000)
    until(lambda: len(api.get("/v2/queue", embed="refusals")["queue"][0]["refusals"]) == 2)
    [item] = api.get("/v2/queue")["queue"]
    assert item.keys() == {"app", "count", "since", "delay", "processedOffersSummary"}
    assert item["delay"] == {"timeLeftSeconds": 0, "overdue": True}
    funnel = item["processedOffersSummary"]["rejectSummaryLastOffers"]
    assert [tuple(row.values()) for row in funnel[4:9]] == [
        ("InsufficientCpus", 0, 2),
        ("InsufficientMemory", 1, 2),
        ("InsufficientDisk", 0, 1),
        ("InsufficientGpus", 1, 1),
        ("InsufficientPorts", 0, 0),
    ]

    [item] = api.get("/v2/queue", embed=["refusals", "lastUnusedOffers"])["queue"]
    amounts = {each["hostname"]: (each["wanted"], each["offered"]) for each in item["refusals"]}
    assert amounts == {"cpu-1": (1, 0), "gpu-1": (5000, 4096)}
    assert item["explanation"]["never"] is True
    unused = {each["offer"]["hostname"]: each for each in item["lastUnusedOffers"]}["gpu-1"]
    assert unused["reason"] == ["InsufficientMemory"]
    assert {"name": "gpus", "role": "*", "scalar": 1} in unused["offer"]["resources"]


def test_a_delay_shows_and_can_be_reset(api):
    [task] = api.deployed("/a", backoffSeconds=250)
    assert api.call("DELETE", "/v2/queue/a/delay").status_code == 404
    api.report(task["id"], TaskState.FAILED)
    [item] = until(lambda: api.get("/v2/queue")["queue"])
    assert not item["delay"]["overdue"] and 100 < item["delay"]["timeLeftSeconds"] <= 250
    assert api.call("DELETE", "/v2/queue//a/delay").status_code == 204
    api.await_running("/a")


def test_an_upgrade_that_needs_the_last_gpu_says_so(api):
    api.deployed("/model", gpus=1)
    id = api.put("/v2/apps/model", {"cmd": "newer"})["deploymentId"]
    [progress] = api.get(f"/v2/deployments/{id}")["progress"]
    assert "minimumHealthCapacity" in progress["explanation"]["cure"]
    assert (progress["serving"], progress["outdated"]) == (0, 1)


def test_a_deployment_explains_only_its_first_waiting_apps(api):
    apps = [app("slow", "stall"), *(app(f"big-{n}", gpus=64) for n in range(12))]
    id = api.put("/v2/apps", apps)["deploymentId"]
    until(lambda: api.app("/slow")["tasks"])
    progress = api.get(f"/v2/deployments/{id}")["progress"]
    told = [each["explanation"] for each in progress if each["app"] != "/slow"]
    assert [bool(each) for each in told] == [True] * 10 + [False] * 2


def test_an_app_that_only_its_own_tasks_keep_waiting_is_told_so(api):
    api.add("/greedy", gpus=1, instances=2)
    api.await_running("/greedy")
    api.add("/other", gpus=1)
    greedy, other = (api.get(f"/v2/why/{id}")["why"][0]["cure"] for id in ("greedy", "other"))
    assert "lower instances" in greedy and "scale /greedy to 0" in other


def test_why_answers_for_an_app_and_a_job_of_one_name(api):
    api.deployed("/x")
    api.post("/v1/jobs", job("x", schedules=[{"id": "s", "cron": "0 0 1 1 * 2090"}]))
    of_app, of_job = api.get("/v2/why/x")["why"]
    assert (of_app["id"], of_app["waiting"]) == ("/x", False)
    assert (of_job["id"], "2090-01-01" in of_job["reason"]) == ("x", True)
    assert api.call("GET", "/v2/why/y").status_code == 404


def test_video_work_shows_its_result(api, capsys):
    api.deployed("/plain")
    added = api.post("/v2/apps", {"id": "v", "video": {"inputs": ["/in"], "output": "/out"}})
    [worker] = api.await_running("/v")
    assert [each["status"] for each in api.get("/v2/work")["work"]] == ["running"]
    summary = Summary(2, 50, ("cpu",), 1, (FailedRecording("/in/b", "not a video"),))
    outcome = Outcome(Progress(2, 1000, 400, 600, 50, ("cpu",)), summary)
    api.report(worker["id"], TaskState.FINISHED, ending=Ending(outcome=outcome))
    [work] = until(lambda: [each for each in api.get("/v2/work/v")["work"] if each["endedAt"]])
    assert (work["status"], work["error"]) == ("failed", "1 of 2 recordings failed")
    assert (work["progress"]["doneBytes"], work["progress"]["totalBytes"]) == (1000, 1000)
    assert work["summary"]["failures"] == [{"recording": "/in/b", "cause": "not a video"}]
    with pytest.raises(Failure, match="1 of 2 recordings failed"):
        Waiter(Client(api.url), timeout=60).deployment(added["deployments"][0]["id"])
    assert "failed: /in/b: not a video" in capsys.readouterr().out
