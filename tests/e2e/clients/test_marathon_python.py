"""marathon-python raises on any key that it does not know, so each call checks a whole reply."""

import collections
import collections.abc
import sys
from contextlib import closing

import pytest
import requests
from marathon import MarathonApp, MarathonClient
from marathon.exceptions import MarathonHttpError, NotFoundError
from marathon.models.app import MarathonHealthCheck
from marathon.models.group import MarathonGroup

from tests.support.api.served import Served
from tests.support.needs import each_sample
from tests.support.running import NO_WAITS
from tests.support.waiting import until

EMBEDS = ("tasks", "counts", "deployments", "readiness", "last_task_failure", "task_stats")


@pytest.fixture
def client(framework, monkeypatch):
    # The library still uses this name, which Python 3.10 removed.
    monkeypatch.setattr(collections, "Iterable", collections.abc.Iterable, raising=False)
    return MarathonClient(framework.url, timeout=60)


def small(cmd="sleep 600", **fields):
    return MarathonApp(cmd=cmd, cpus=0.1, mem=32, **fields)


def settle(client):
    until(lambda: not client.list_deployments())


def test_apps_tasks_and_events(client, framework, mesos):
    assert client.ping() == b'"pong"'
    assert client.get_info().framework_id == mesos.frameworks()[0]["framework_info"]["id"]["value"]
    assert framework.url.endswith(client.get_leader()["leader"])

    events = client.event_stream()
    assert next(events).event_type == "event_stream_attached"
    check = MarathonHealthCheck(protocol="HTTP", path="/", interval_seconds=1)
    server = f"exec {sys.executable} -m http.server -b 127.0.0.1 $PORT0"
    created = client.create_app(
        "/shop/web", small(server, health_checks=[check], labels={"k": "v", **NO_WAITS})
    )
    seen = set()
    for event in events:
        seen.add(event.event_type)
        if event.event_type == "deployment_success":
            break
    assert event.id == created.deployments[0].id
    assert seen >= {"api_post_event", "status_update_event", "health_status_changed_event"}

    [web] = client.list_apps(label="k==v", **{f"embed_{name}": True for name in EMBEDS})
    assert (web.tasks_healthy, web.task_stats.total_summary.stats.counts.running) == (1, 1)
    [task], [endpoint] = client.list_tasks("/shop/web"), client.list_endpoints()
    assert task.health_check_results[0].alive and task.slave_id in mesos.agent_ids("cpu")
    assert requests.get(f"http://{endpoint.host}:{endpoint.task_port}", timeout=60).ok

    fetched = client.get_app("/shop/web")
    fetched.cmd, fetched.health_checks, fetched.version = "sleep 600", [], None
    client.update_app("/shop/web", fetched, minimal=False)
    settle(client)
    client.scale_app("/shop/web", delta=1)
    settle(client)
    victim, survivor = client.list_tasks()
    client.kill_task("/shop/web", victim.id, scale=True)
    settle(client)
    assert [each["task_id"]["value"] for each in mesos.tasks()] == [survivor.id]

    oldest = client.list_versions("/shop/web")[-1]
    assert client.get_version("/shop/web", oldest).cmd == server
    client.rollback_app("/shop/web", oldest)
    assert client.get_app("/shop/web").cmd == server
    client.delete_app("/shop/web", force=True)
    with pytest.raises(NotFoundError):
        client.get_app("/shop/web")


def test_groups_gpus_failures_and_the_queue(client, framework, mesos):
    client.create_group(MarathonGroup(id="/ml", apps=[small(id="model", gpus=1)]))
    client.create_app("/crash", small("exit 3", backoff_seconds=200))
    [task] = until(lambda: client.list_tasks("/ml/model", state="TASK_RUNNING"))
    assert task.slave_id in mesos.agent_ids("gpu")
    assert until(lambda: client.get_app("/crash").last_task_failure).state == "TASK_FAILED"
    [delayed] = until(client.list_queue)
    assert (delayed.app.id, delayed.delay.overdue) == ("/crash", False)
    client.reset_delay("/crash")
    client.delete_app("/crash", force=True)
    settle(client)

    version = client.get_group("/ml").version
    stuck = client.restart_app("/ml/model")  # the old task holds the only GPU
    until(lambda: client.list_queue(embed_last_unused_offers=True)[0].last_unused_offers)
    assert client.list_deployments()[0].current_actions[0].action == "RestartApplication"
    with pytest.raises(MarathonHttpError, match="locked"):
        client.scale_app("/ml/model", 2)
    client.delete_deployment(stuck["deploymentId"])
    settle(client)
    assert client.list_tasks("/ml/model")[0].id == task.id

    client.scale_group("/ml", 0)
    client.rollback_group("/ml", version, force=True)
    assert client.list_groups()[0].apps[0].instances == 1
    with pytest.raises(MarathonHttpError, match="TASK_ERROR"):
        client.create_app("/half", small(gpus=0.5))
    client.delete_group("/ml", force=True)

    video = {"inputs": ["/recordings"], "output": "/out"}
    framework.post("/v2/apps", {"id": "/video", "video": video, "gpus": 8})
    assert client.list_apps()[0].id == client.list_queue()[0].app.id == "/video"


@each_sample("apps")
def test_it_reads_back_other_peoples_apps(path):
    """But for those with keys of late Marathon releases, which it rejects from Marathon too."""
    with closing(Served(nodes=())) as api:
        created = api.session.post(f"{api.url}/v2/apps", path.read_bytes())
        assert created.status_code in (201, 400, 422)
        late = ("tty", "check", "resourceLimits", "executorResources", "networkNames")
        if created.ok and not any(f'"{key}"' in path.read_text() for key in late):
            volumes = created.json().get("container", {}).get("volumes", ())
            if not any("secret" in volume for volume in volumes):
                assert MarathonClient(api.url).list_apps()[0].id == created.json()["id"]
