import json
import logging

import pytest

from framework.model.task import TaskState
from framework.scheduling.events import Probed
from tests.support.api.served import app
from tests.support.running import NO_WAITS
from tests.support.waiting import until

VIDEO = {"inputs": ["/recordings"], "output": "/out"}


def ids(reply):
    return [each["id"] for each in reply]


def test_a_new_app_comes_back_bare_with_its_deployment(api):
    reply = api.call("POST", "/v2/apps", app("shop/web", instances=2))
    body = reply.json()
    assert (reply.status_code, reply.headers["Location"]) == (201, "/v2/apps/shop/web")
    assert body["deployments"] == [{"id": reply.headers["Marathon-Deployment-Id"]}]
    assert (body["id"], body["tasksRunning"], body["tasksStaged"]) == ("/shop/web", 0, 0)
    assert set(body["versionInfo"].values()) == {body["version"]}

    api.await_deployments()
    shown = api.app("/shop/web")
    assert (shown["tasksRunning"], shown["deployments"], len(shown["tasks"])) == (2, [], 2)
    again = api.call("POST", "/v2/apps", app("/shop//web/"))
    assert again.status_code == 409
    assert again.json() == {"message": "An app with id [/shop/web] already exists."}
    assert again.headers["Framework-Error"] == "app-exists"


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", ""),
        ("DELETE", ""),
        ("PATCH", ""),
        ("POST", "/restart"),
        ("GET", "/versions"),
        ("GET", "/tasks"),
        ("DELETE", "/tasks"),
    ],
)
def test_an_unknown_app_is_404(api, method, path):
    reply = api.call(method, f"/v2/apps/x{path}", {})
    assert (reply.status_code, reply.json()) == (404, {"message": "App '/x' does not exist"})


def test_faults_come_with_their_paths_and_store_nothing(api):
    reply = api.call("POST", "/v2/apps", app("a", gpus=0.5))
    assert reply.status_code == 422
    assert reply.json()["details"] == [{"path": "/gpus", "errors": ["error.expected.int"]}]
    assert "TASK_ERROR" in reply.json()["message"]
    broken = api.session.post(f"{api.url}/v2/apps", data='{"id": "a",}')
    assert (broken.status_code, type(broken.json()["details"])) == (400, str)
    relative = api.call("POST", "/v2/apps", {"id": "a", "video": VIDEO | {"output": "out"}})
    assert relative.json()["details"][0]["path"] == "/video/output"
    assert api.get("/v2/apps") == {"apps": []}


def test_warnings_reach_the_header_and_the_log(api, caplog):
    with caplog.at_level(logging.WARNING):
        reply = api.call("POST", "/v2/apps", app("a", gpu=1))
    [warning] = json.loads(reply.headers["Framework-Warnings"])
    assert 'did you mean "gpus"' in warning and warning in caplog.text

    many = api.call("POST", "/v2/apps", app("b", **{f"k{n}" * 200: 1 for n in range(200)}))
    assert len(many.headers["Framework-Warnings"]) < 4000
    assert "190 more" in many.headers["Framework-Warnings"]


def test_an_update_replaces_only_the_fields_it_gives(api):
    api.deployed("/a", env={"X": "1", "Y": "2"}, labels={"k": "v"})
    reply = api.call("PUT", "/v2/apps/a", {"id": "/other", "env": {"X": "3"}})
    assert reply.status_code == 200
    assert reply.json()["deploymentId"] == reply.headers["Marathon-Deployment-Id"]
    now = api.app("/a")
    assert (now["env"], now["labels"]) == ({"X": "3"}, {"k": "v"})
    assert now["version"] == reply.json()["version"]

    api.put("/v2/apps/a", {"cmd": "sleep 1"}, partialUpdate=False, force=True)
    assert (api.app("/a")["labels"], api.app("/a")["mem"]) == ({}, 128)
    assert api.call("PUT", "/v2/apps/new", {"cmd": "sleep 1"}).status_code == 201


def test_scaling_keeps_the_tasks_and_a_restart_replaces_them(api):
    [first] = api.deployed("/a", labels=NO_WAITS)
    scaled = api.call("PATCH", "/v2/apps/a", {"instances": 2}).json()
    api.await_deployments()
    assert first["id"] in ids(api.running("/a"))
    info = {"lastScalingAt": scaled["version"], "lastConfigChangeAt": first["version"]}
    assert api.app("/a")["versionInfo"] == info

    before = ids(api.running("/a"))
    api.post("/v2/apps/a/restart")
    api.await_deployments()
    assert len(after := ids(api.running("/a"))) == 2 and set(after).isdisjoint(before)


def test_several_apps_change_together_or_not_at_all(api):
    api.put("/v2/apps", [app("a", "stall"), app("b", "stall")])
    assert [each["affectedApps"] for each in api.get("/v2/deployments")] == [["/a", "/b"]]
    changes = [{"id": "a", "mem": 64}, {"id": "b", "cpus": -1}, {}, {"id": "/a"}]
    refused = api.call("PATCH", "/v2/apps", changes, force=True).json()
    assert [each["path"] for each in refused["details"]] == ["(1)/cpus", "(2)/id", "(3)/id"]
    assert api.app("/a")["mem"] == 32
    assert api.call("PATCH", "/v2/apps", [app("c")]).status_code == 404


def test_versions_can_be_read_and_gone_back_to(api):
    api.deployed("/a", cmd="first", labels=NO_WAITS)
    api.put("/v2/apps/a", {"cmd": "second"})
    api.await_deployments()
    newer, older = api.get("/v2/apps/a/versions")["versions"]
    assert api.get(f"/v2/apps/a/versions/{older}")["cmd"] == "first"
    assert api.get(f"/v2/apps/a/versions/{newer}")["cmd"] == "second"
    for unknown in ("2001-01-01T00:00:00.000Z", "yesterday"):
        assert api.call("GET", f"/v2/apps/a/versions/{unknown}").status_code == 404
        assert api.call("PUT", "/v2/apps/a", {"version": unknown}).status_code == 404
    assert api.call("PUT", "/v2/apps/b", {"version": older}).status_code == 404
    assert api.call("PUT", "/v2/apps/a", {"version": older, "mem": 1}).status_code == 422
    api.put("/v2/apps/a", {"version": older})
    assert api.app("/a")["cmd"] == "first"


def test_a_deployment_locks_its_app_against_all_but_force_and_delete(api):
    [deployment] = api.add("/a", "stall")["deployments"]
    locked = api.call("PUT", "/v2/apps/a", {"instances": 2}, force=False)
    assert (locked.status_code, locked.json()["deployments"]) == (409, [deployment])
    assert locked.json()["message"].startswith("App is locked by one or more deployments.")
    api.put("/v2/apps/a", {"instances": 2}, force=True)
    assert api.get(f"/v2/deployments/{deployment['id']}")["status"] == "cancelled"
    assert api.call("DELETE", "/v2/apps/a", force=False).status_code == 409
    api.delete("/v2/apps/a")
    until(lambda: api.get("/v2/tasks") == {"tasks": []})


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"id": "SHOP/"}, ["/shop/db", "/shop/web"]),
        ({"cmd": "nginx"}, ["/shop/web"]),
        ({"label": "tier"}, ["/shop/db", "/shop/web"]),
        ({"label": "tier==front"}, ["/shop/web"]),
        ({"label": "tier != front"}, ["/shop/db"]),
        ({"label": "tier in (front, back),odd"}, ["/shop/db"]),
        ({"label": "tier notin (back,x)"}, ["/shop/web"]),
        ({"label": r"odd==a\,b\ c"}, ["/shop/db"]),
    ],
)
def test_filters(api, query, expected):
    web = app("/shop/web", "run NGINX", labels={"tier": "front"})
    db = app("/shop/db", labels={"tier": "back", "odd": "a,b c"})
    api.put("/v2/apps", [web, db, app("/shopping")])
    assert ids(api.get("/v2/apps", **query)["apps"]) == expected
    assert ids(api.get("/v2/apps/shop/*")["*"]) == ["/shop/db", "/shop/web"]


@pytest.mark.parametrize("selector", ["a=b", "a in ()", "a in (b", "==b", "a b"])
def test_a_bad_selector_is_refused(api, selector):
    assert api.call("GET", "/v2/apps", label=selector).status_code == 400


def test_embeds_add_only_what_is_asked_for(api):
    [task] = api.deployed("/a", backoffSeconds=0)
    api.report(task["id"], TaskState.FAILED, message="exit 3")
    until(lambda: ids(api.running("/a")) not in ([], [task["id"]]))

    def added(*embed):
        [plain], [more] = (api.get("/v2/apps", embed=each)["apps"] for each in ((), embed))
        return {key: more[key] for key in more.keys() - plain.keys()}

    assert added("apps.nonsense") == {}
    assert added("app.tasks").keys() == {"tasks"}
    assert added("apps.failures").keys() == {"tasks", "lastTaskFailure"}
    failure = added("apps.lastTaskFailure")["lastTaskFailure"]
    assert (failure["taskId"], failure["message"]) == (task["id"], "exit 3")
    stats = added("apps.taskStats")["taskStats"]
    assert stats.keys() == {"startedAfterLastScaling", "withLatestConfig", "totalSummary"}
    assert stats["totalSummary"]["stats"]["counts"]["running"] == 1


def test_video_is_shown_only_on_request_and_survives_an_update(api):
    assert "video" not in api.post("/v2/apps", {"id": "v", "video": VIDEO})
    api.put("/v2/apps/v", {"instances": 2}, force=True)
    assert api.get("/v2/apps/v", embed="app.video")["app"]["video"] == VIDEO
    assert "video" not in api.app("/v")


def test_health_is_counted_and_reported(api):
    check = {"protocol": "COMMAND", "command": {"value": "true"}, "maxConsecutiveFailures": 0}
    api.add("/a", instances=3, healthChecks=[check])
    well, sick, _ = ids(api.await_running("/a", 3))
    api.report(well, TaskState.RUNNING, healthy=True)
    api.report(sick, TaskState.RUNNING, healthy=False)
    shown = until(lambda: (found := api.app("/a"))["tasksUnhealthy"] and found)
    assert (shown["tasksRunning"], shown["tasksHealthy"], shown["tasksUnhealthy"]) == (3, 1, 1)
    results = [[each["alive"] for each in task["healthCheckResults"]] for task in shown["tasks"]]
    assert results == [[True], [False], []]


def test_readiness_results_show_in_the_app_and_its_deployment(api, monkeypatch):
    async def probe(target):
        return Probed(target.task_id, None, 503, "text/plain", "warming up")

    monkeypatch.setattr("framework.service.probes.probe", probe)
    api.add("/a", readinessChecks=[{"portName": "default", "preserveLastResponse": True}])
    [result] = until(
        lambda: api.get("/v2/apps/a", embed="app.readiness")["app"]["readinessCheckResults"]
    )
    assert (result["ready"], result["lastResponse"]["body"]) == (False, "warming up")
    assert api.get("/v2/deployments")[0]["currentActions"][0]["readinessCheckResults"] == [result]


def test_an_app_may_be_named_like_a_route(api):
    api.deployed("/a/tasks/b")
    api.deployed("/a/versions/c")
    assert api.app("/a/versions/c")["id"] == "/a/versions/c"
    api.delete("/v2/apps/a/tasks/b")
    assert ids(api.get("/v2/apps")["apps"]) == ["/a/versions/c"]
