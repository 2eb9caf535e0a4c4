import asyncio
import socket
from urllib.parse import urlsplit

import pytest

from framework.api import bus, dashboard_changes
from framework.model.task import TaskState
from framework.scheduling.events import Disconnected, Probed
from tests.support.api.event_stream import Stream
from tests.support.api.served import app, job
from tests.support.dashboard.staging import bind, report_progress, report_use, worker_of


def kinds(events):
    return [event["eventType"] for event in events]


def test_the_life_of_an_app(api):
    stream = Stream(api)
    assert stream.reply.headers["Content-Type"] == "text/event-stream"
    [deployment] = api.add("/shop/a")["deployments"]
    events = stream.up_to("deployment_success")
    assert kinds(events) == [
        *("event_stream_attached", "api_post_event", "group_change_success", "deployment_info"),
        *("status_update_event", "instance_changed_event") * 2,
        *("deployment_step_success", "deployment_success"),
    ]
    _, post, group, info, _, _, status, instance, _, success = events
    [task] = api.running("/shop/a")
    assert (post["uri"], post["appDefinition"]["id"]) == ("/v2/apps", "/shop/a")
    assert (group["groupId"], success["id"]) == ("/shop", deployment["id"])
    assert info["currentStep"] == {"actions": [{"action": "StartApplication", "app": "/shop/a"}]}
    assert (status["taskId"], status["ports"]) == (task["id"], task["ports"])
    assert instance["condition"] == "Running" and task["id"].startswith(instance["instanceId"])

    api.delete("/v2/apps/shop/a")
    assert "app_terminated_event" in kinds(stream.up_to("deployment_success"))


def test_failures_are_told_and_types_can_be_chosen(api):
    wanted = ["group_change_failed", "deployment_step_failure", "deployment_failed"]
    stream = Stream(api, *wanted)
    [deployment] = api.add("/a", "stall")["deployments"]
    api.call("PUT", "/v2/apps/a", {"instances": 2})
    api.delete(f"/v2/deployments/{deployment['id']}")
    events = stream.up_to("deployment_failed")
    assert (kinds(events), events[-1]["id"]) == (wanted, deployment["id"])


def test_health_events(api, monkeypatch):
    async def probe(target):
        return Probed(target.task_id, 0, 500)

    monkeypatch.setattr("framework.service.probes.probe", probe)
    stream = Stream(api)
    api.add("/a", healthChecks=[{"gracePeriodSeconds": 0, "maxConsecutiveFailures": 1}])
    events = {each["eventType"]: each for each in stream.up_to("unhealthy_instance_kill_event")}
    assert events["add_health_check_event"]["healthCheck"]["protocol"] == "HTTP"
    assert events["instance_health_changed_event"]["healthy"] is False
    assert events["health_status_changed_event"]["alive"] is False
    assert events["failed_health_check_event"]["appId"] == "/a"
    assert events["unhealthy_instance_kill_event"]["reason"] == "/ answered 500"
    api.delete("/v2/apps/a")
    stream.up_to("remove_health_check_event")


def test_connection_events(start_api):
    api = start_api(connects=False)
    stream = Stream(api)
    api.cluster.connect()
    api.cluster.post(Disconnected("cut"))
    api.cluster.connect()
    assert kinds(stream.up_to("scheduler_reregistered_event"))[1:3] == [
        "scheduler_registered_event",
        "scheduler_disconnected_event",
    ]


def test_readers_are_seen_to_leave_and_streams_end_with_the_server(api):
    staying, leaving = Stream(api), Stream(api)
    leaving.reply.close()
    staying.up_to("event_stream_detached")
    api.close()
    assert list(staying) == []


def test_a_reader_that_falls_behind_is_cut_off(api, monkeypatch):
    monkeypatch.setattr(bus, "LARGEST_BACKLOG", 2**16)
    watcher = Stream(api, "event_stream_attached", "event_stream_detached")
    watcher.up_to("event_stream_attached")
    with socket.create_connection(("127.0.0.1", urlsplit(api.url).port)) as idle:
        idle.sendall(b"GET /v2/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        watcher.up_to("event_stream_attached")
        api.put("/v2/apps", [app(f"a{n}", "x" * 10_000, instances=0) for n in range(10)])
        watcher.up_to("event_stream_detached")


@pytest.mark.parametrize("state", [each for each in TaskState if each.ended])
def test_every_end_has_one_of_marathons_conditions(api, state):
    [task] = api.deployed("/a")
    stream = Stream(api, "instance_changed_event")
    api.report(task["id"], state)
    known = {"Finished", "Failed", "Killed", "Error", "Dropped", "Gone", "Unknown"}
    assert next(iter(stream))["condition"] in known


def test_the_dashboard_event_names_what_has_changed_and_nothing_else(api):
    api.deployed("/still")
    [task] = api.deployed("/train", gpus=1)
    bind(api, "/train")
    stream = Stream(api, bus.DASHBOARD_EVENT)
    report_use(api, "/train", idle=True)
    assert stream.await_changes(nodes="gpu-1-id") == {"nodes": {"gpu-1-id"}, "tasks": {task["id"]}}

    api.post("/v1/jobs", job("nightly"))
    heard = stream.await_changes(jobs="nightly", status="counts")
    assert heard == {"jobs": {"nightly"}, "status": {"counts"}}
    run = api.post("/v1/jobs/nightly/runs")
    stream.await_changes(jobs=f"nightly/{run['id']}", nodes="cpu-1-id")

    [deployment] = api.add("/big", mem=9000)["deployments"]
    heard = stream.await_changes(waiting="/big", deployments=deployment["id"])
    assert heard["apps"] == {"/big"}

    report_progress(api, worker_of(api, "/out"), frames=10)
    stream.await_changes(work="/frames")


def test_the_dashboard_event_tells_of_what_changes_with_no_notice(api):
    [task] = api.deployed("/train", gpus=1)
    api.add("/big", mem=9000)
    stream = Stream(api, bus.DASHBOARD_EVENT)
    api.report(task["id"], TaskState.RUNNING, addresses=("10.0.0.7",))
    stream.await_changes(apps="/train", tasks=task["id"])
    api.put("/v2/apps/big", {"mem": 9999}, force=True)
    stream.await_changes(waiting="/big")
    api.add("/wide", gpus=1, cpus=3)
    stream.await_changes(nodes=None)  # the typical GPU task decides what is stranded
    api.delete("/v2/apps/train")
    stream.await_changes(nodes=None, why="/big")


def test_the_dashboard_event_tells_what_a_check_finds_within_its_grace_period(api, monkeypatch):
    monkeypatch.setattr("framework.service.probes.probe", lambda *_: asyncio.Event().wait())
    api.add("/a", healthChecks=[{}])
    [task] = api.await_running("/a")
    stream = Stream(api, bus.DASHBOARD_EVENT)
    api.cluster.post(Probed(task["id"], 0, status=404))
    assert stream.await_changes(why="/a") == {"why": {"/a"}}


def test_a_dashboard_event_of_many_changes_names_none(api):
    stream = Stream(api, bus.DASHBOARD_EVENT)
    api.put(
        "/v2/apps", [app(f"/a{n}", instances=0) for n in range(dashboard_changes.MOST_NAMED + 1)]
    )
    assert stream.await_changes(apps=None)["apps"] == {None}


def test_the_dashboard_event_is_only_for_those_who_name_it(api):
    """marathon-python raises an error at a type that it does not know."""
    usual, both = Stream(api), Stream(api, bus.DASHBOARD_EVENT, "deployment_success")
    api.deployed("/a")
    both.up_to("deployment_success")
    api.post("/v1/jobs", job("nightly"))
    both.up_to(bus.DASHBOARD_EVENT)
    both.reply.close()
    assert bus.DASHBOARD_EVENT not in kinds(usual.up_to("event_stream_detached"))
