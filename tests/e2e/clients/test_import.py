"""`framework state import URL`, and the guide that is built on it."""

import json
import shlex
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from framework.cli import main
from framework.scheduling.state import State
from framework.store import rows, sqlite
from tests.support.api.people import ACCESS, ADMIN, READER
from tests.support.manual import blocks
from tests.support.needs import ROOT
from tests.support.running import run
from tests.support.waiting import free_port

RESIDENT = {
    "container": {
        "type": "MESOS",
        "volumes": [{"containerPath": "data", "mode": "RW", "persistent": {"size": 10}}],
    },
    "residency": {"relaunchEscalationTimeoutSeconds": 3600, "taskLostBehavior": "WAIT_FOREVER"},
    "role": "slave_public",
}


def state(*arguments):
    return CliRunner().invoke(main, ["state", *map(str, arguments)], catch_exceptions=False)


def served_app(id, **fields):
    """With what Marathon adds to a definition in its replies."""
    stamp = "2020-01-02T03:04:05.678Z"
    versions = {
        "version": stamp,
        "versionInfo": {"lastScalingAt": stamp, "lastConfigChangeAt": stamp},
    }
    ports = {"portDefinitions": [{"port": 10007, "name": "default", "protocol": "tcp"}]}
    return {"id": id, "cmd": "sleep 9", "instances": 2, "role": "*", **ports, **versions, **fields}


def served_group(id, apps=(), groups=(), **fields):
    empty = {"pods": [], "dependencies": [], "enforceRole": False}
    version = {"version": "2020-01-02T03:04:05.678Z"}
    return {"id": id, "apps": list(apps), "groups": list(groups), **empty, **version, **fields}


def served_job(id, *parents, cron=None, **run):
    """With the defaults that Metronome writes out."""
    empty = {"env": {}, "secrets": {}, "artifacts": [], "volumes": [], "networks": []}
    usual = {"placement": {"constraints": []}, "restart": {"policy": "NEVER"}, "gpus": 0}
    run = {"cmd": "true", "cpus": 0.1, "mem": 32, "disk": 0, **empty, **usual, **run}
    schedule = {"id": "default", "cron": cron, "nextRunAt": "2020-01-02T03:04:00.000+0000"}
    return {
        "id": id,
        "dependencies": [{"id": each} for each in parents],
        "labels": {},
        "run": run,
        "schedules": [schedule] if cron else [],
    }


@contextmanager
def serving(prefix, route):
    """Answers `.root` at that route alone, and keeps each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, self.headers["Authorization"]))
            self.send_response(200 if self.path.startswith(prefix + route) else 404)
            self.end_headers()
            self.wfile.write(json.dumps(server.root).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}{prefix}", []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def marathon():
    with serving("/marathon", "/v2/groups?") as server:
        yield server


@pytest.fixture
def metronome():
    with serving("/metronome", "/v1/jobs?embed=schedules") as server:
        yield server


def stored(path, now=0):
    return rows.revive(sqlite.peek(path), State(), now)


def test_marathons_apps_and_groups_become_one_deployment(marathon, tmp_path):
    db = served_group("/db", [served_app("/db/main", role="db")], enforceRole=True)
    shop = served_group("/shop", [served_app("/shop/web", gpus=1)], dependencies=["/db"])
    marathon.root = served_group("/", groups=[db, shop, served_group("/empty")])
    path = tmp_path / "state.db"
    done = state("import", marathon.url.replace("//", "//me:p%40ss@"), "--state", path)
    assert done.stdout == f"Imported 2 apps into {path}.\n" and "warning" not in done.stderr
    assert (
        "embed=group.apps" in marathon.asked[0][0] and marathon.asked[0][1] == "Basic bWU6cEBzcw=="
    )
    found = stored(path)
    web = found.current("/shop/web").app
    assert (web.instances, web.resources.gpus, web.service_ports) == (2, 1, (10007,))
    assert found.folders["/db"].enforce_role and "/empty" in found.folders
    (deployment,) = found.deployments.values()
    assert [list(step) for step in deployment.steps] == [["/db/main"], ["/shop/web"]]
    assert "add --replace" in state("import", marathon.url, "--state", path).stderr


def test_what_cannot_be_imported_is_named_and_left_out_only_on_request(marathon, tmp_path):
    docker = {"type": "DOCKER", "docker": {"image": "a"}}
    apps = [served_app("/good"), served_app("/bad", gpus=1, container=docker)]
    marathon.root = served_group("/", apps, pods=[{"id": "/pod"}])
    path = tmp_path / "state.db"
    refused = state("import", marathon.url, "--state", path)
    assert refused.exit_code == 1 and not path.exists()
    assert "error: /bad: " in refused.stderr and "error: /pod: " in refused.stderr
    assert state("import", marathon.url, "--state", path, "--partial").exit_code == 0
    assert list(stored(path).apps) == ["/good"]


def test_what_is_not_marathon_is_refused(marathon, tmp_path):
    marathon.root = ["something", "else"]
    assert "does not answer as Marathon" in state("import", marathon.url).stderr
    refused = state("import", marathon.url.replace("//", "//me:s3cret@") + "/wrong")
    assert "HTTP 404" in refused.stderr and "s3cret" not in refused.stderr
    without_scheme = state("import", "me:s3cret@marathon.example:8080").stderr
    assert "A URL starts with http" in without_scheme and "s3cret" not in without_scheme


def test_a_forgotten_role_is_named_by_the_import_and_by_the_scheduler(marathon, tmp_path):
    marathon.root = served_group("/", [served_app("/db", **RESIDENT)])
    place = ("--state", tmp_path / "state.db")
    assert "--mesos_role as --role" in state("import", marathon.url, *place).stderr
    assert "warning" not in state("import", marathon.url, *place, "--role", "slave_public").stderr
    addresses = ("--master", f"127.0.0.1:{free_port()}", "--listen", f"127.0.0.1:{free_port()}")
    done = run("run", *place, *addresses)
    assert done.returncode == 1 and "/db has persistent volumes: give the --role" in done.stderr


def test_jobs_come_in_the_order_of_their_dependencies_and_none_is_started(metronome, tmp_path):
    metronome.root = [served_job("a", "b"), served_job("b", "c"), served_job("c")]
    path = tmp_path / "state.db"
    assert "Imported 3 jobs" in state("import", metronome.url, "--state", path).stdout
    assert stored(path).jobs["a"].dependencies == ("b",) and not stored(path).runs
    metronome.root = [served_job("c", cmd="changed")]
    assert "add --replace" in state("import", metronome.url, "--state", path).stderr
    state("import", metronome.url, "--state", path, "--replace")
    commands = {id: job.run.cmd for id, job in stored(path).jobs.items()}
    assert commands == {"a": "true", "b": "true", "c": "changed"}


def test_a_refused_job_takes_those_that_depend_on_it_along(metronome, tmp_path):
    bad = served_job("bad", gpus=1, docker={"image": "a"})
    metronome.root = [served_job("after", "bad"), bad, served_job("good")]
    path = tmp_path / "state.db"
    refused = state("import", metronome.url, "--state", path).stderr
    assert "error: bad: " in refused and "error: after: " in refused and not path.exists()
    state("import", metronome.url, "--state", path, "--partial")
    assert list(stored(path).jobs) == ["good"]


def test_a_time_that_passes_between_the_import_and_the_start_is_left_to_metronome(
    metronome, tmp_path
):
    metronome.root = [served_job("often", cron="* * * * *")]
    state("import", metronome.url, "--state", path := tmp_path / "state.db")
    later = time.time() + 300
    assert later < stored(path, later).next_runs["often"] <= later + 60


def test_another_framework_gives_its_secrets_and_video_settings_or_nothing(start_api, tmp_path):
    api, path = start_api(access=ACCESS), tmp_path / "state.db"
    api.session.auth = ADMIN
    api.add("/web", env={"PASSWORD": "s3cret"})
    video = {"inputs": ["/recordings"], "output": "/out"}
    api.post("/v2/apps", {"id": "/video", "instances": 0, "video": video})

    def import_as(name, secret):
        return state("import", api.url.replace("//", f"//{name}:{secret}@"), "--state", path)

    assert "only to an admin" in import_as(*READER).stderr and not path.exists()
    done = import_as(*ADMIN)
    assert "Imported 2 apps" in done.stdout and "jobs and quotas" in done.stderr
    assert ADMIN[1] not in done.stderr
    assert stored(path).current("/web").app.env == {"PASSWORD": "s3cret"}
    assert stored(path).current("/video").app.video.output == "/out"


def test_the_guide_ends_with_the_apps_and_jobs_running(marathon, metronome, mesos, serve, tmp_path):
    small = {"cpus": 0.1, "mem": 32, "instances": 1}
    marathon.root = served_group("/", [served_app("/db", **small, **RESIDENT, cmd="sleep 600")])
    metronome.root = [served_job("nightly", cron="20 0 1 1 *")]
    mesos.add_agent("cpu", "cpus:1;mem:512")
    script = "".join(blocks(ROOT / "docs" / "from-marathon.md", "sh"))
    for shown, real in {
        "http://marathon.example:8080": marathon.url,
        "http://metronome.example:9000": metronome.url,
        "zk://zk1:2181,zk2:2181/mesos": mesos.address,
        "state.db": str(tmp_path / "state.db"),
    }.items():
        script = script.replace(shown, real)
    *imports, start = (shlex.split(line)[2:] for line in script.splitlines())
    assert [state(*each).exit_code for each in imports] == [0, 0]
    framework = serve(*start, state=False)
    framework.await_running("/db")
    assert "-01-01T00:20" in framework.get("/v1/jobs/nightly/schedules")[0]["nextRunAt"]
