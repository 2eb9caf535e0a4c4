"""What the admin of one team can and cannot reach."""

import re
import shutil

import pytest
import requests
from attrs import fields

from executor.protocol.video_spec import Plugin, VideoSpec
from framework.api import outputs, server
from framework.api.access.admission import Access
from framework.api.access.credentials import Credentials
from framework.api.routes import ROUTES
from framework.api.routing import Routes, Who
from framework.model.app import App
from framework.model.app_parts.container import Container, Image, Linux
from framework.model.job import Job
from framework.scheduling.events import ClockJumped
from tests.support.api.people import ADMIN, READER, TEXT
from tests.support.api.served import app, job
from tests.support.dashboard.staging import video_app
from tests.support.waiting import until

ADA = ("ada", "vision-secret-0123456789")
TEAMS = ("vision", "visionary")  # one name starts as the other does
AT_ONCE = {"MIN_HEALTHY_SECONDS": "0", "SHUTDOWN_DELAY_SECONDS": "0"}
SCHEDULE = {"id": "s", "cron": "0 0 1 1 *"}
# Where a team has things of its own to change. A route that changes anything else is not for it.
OF_TEAMS = re.compile(
    r"/v2/(apps|groups|tasks|deployments|queue|dry-run|dashboard/check|exec)|/v./(scheduled-)?jobs"
)


def access(*allowed):
    lines = [f"{ADA[0]} admin:/vision {ADA[1]}", *(f"allow /vision {each}" for each in allowed)]
    return Access(Credentials.parse(TEXT + "\n".join(lines)))


@pytest.fixture
def start(start_api):
    def started(*allowed, user=("user vision",)):
        api = start_api(access=access(*user, *allowed), role="ours")
        api.session.auth = ADMIN
        return api

    return started


def as_user(api, user, method, path, body=None, **query):
    return api.session.request(method, api.url + path, json=body, params=query, auth=user)


def ada(api, *request, **query):
    return as_user(api, ADA, *request, **query)


def stored(api):
    """All that users define, and which tasks are to go on."""
    state = api.service.state
    tables = (state.apps, state.folders, state.jobs, state.deployments)
    return api.on_loop(
        lambda: (
            [dict(table) for table in tables],
            set(state.runs),
            dict(state.arrays),
            {id for id, task in state.tasks.items() if task.counts},
        )
    )


def furnish(api, team, output):
    """Gives the team one of everything. Returns what fills a path or a query that names it."""
    env = {"KEY": f"key-of-{team}."}
    cmd = f"curl https://me:password-of-{team}.@files.example"
    api.post("/v2/apps", app(f"/{team}/a", cmd, env=env, labels=AT_ONCE))
    [task] = api.await_running(f"/{team}/a")
    api.cluster.logs[task["id"], "stdout"] = f"log-of-{team}.".encode()
    [deployment] = api.add(f"/{team}/waits", cpus=99)["deployments"]
    api.post("/v2/apps", video_app(f"/{team}/video", output, instances=0))
    api.post("/v1/jobs", {"id": f"{team}.j", "run": job("j")["run"] | {"env": env}})
    api.post(f"/v1/jobs/{team}.j/schedules", SCHEDULE)
    arrays = f"/v1/jobs/{team}.j/arrays"
    array_id = api.post(arrays, {"indexes": "0", "env": env})["id"]
    api.post(f"{arrays}/{array_id}/actions/stop")
    until(lambda: api.get(arrays)[0]["completedAt"])
    return {
        "team": team,
        "app_id": f"{team}/a",
        "group_id": team,
        "id": f"{team}/a",
        "version": api.app(f"/{team}/a")["version"],
        "task_id": task["id"],
        "stream": "stdout",
        "deployment_id": deployment["id"],
        "job_id": f"{team}.j",
        "exec_id": api.post("/v2/exec", {"args": ["sleep"], "team": team, "cpus": 0.1})["jobId"],
        "schedule_id": "s",
        "array_id": array_id,
        "run_id": api.post(f"/v1/jobs/{team}.j/runs")["id"],
        "key": outputs.recordings(str(output))[0][0]["key"],
    }


def request_for(method, template, operation, names):
    """One that names the team's things, and that an admin would not be refused."""
    team, is_new = names["team"], method == "POST"
    if template.startswith("/v2/queue"):
        names = names | {"app_id": f"{team}/waits"}
    if template.startswith("/v2/exec/"):
        names = names | {"job_id": names["exec_id"]}
    path = re.sub(r"\{(\w+)\}", lambda found: names.get(found[1], "x"), template)
    bodies = {
        "app": app(f"/{team}/new"),
        "appUpdate": {"instances": 2},
        "appUpdates": [{"id": f"/{team}/a", "instances": 2}],
        "group": {"id": f"/{team}/new", "apps": [app("b")]},
        "groupUpdate": {"id": f"/{team}", "scaleBy": 2},
        "job": job(f"{team}.new" if is_new else f"{team}.j"),
        "schedule": SCHEDULE | {"cron": "0 0 2 1 *"},
        "runOptions": {"env": {"A": "1"}},
        "retryOptions": {"env": {"A": "1"}},
        "arrayOptions": {"indexes": "0-1"},
        "exec": {"args": ["true"], "team": team},
        "taskIds": {"ids": [names["task_id"]]},
    }
    body = None
    if "requestBody" in operation:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        name = schema["$ref"].rpartition("/")[2]
        body = bodies[name] if OF_TEAMS.match(template) else {}
    query = {"force": True, "stopCurrentJobRuns": True, "of": f"/{team}/video"}
    return (method.upper(), path, body), query | {"embed": ["video", "tasks", "activeRuns"]}


def operations(api, *, reading):
    for template, methods in api.get("/openapi.json")["paths"].items():
        for method, operation in methods.items():
            if (method == "get") == reading and template != "/v2/events":
                yield method.upper(), template, operation


def test_on_every_route_it_reads_its_own_and_of_others_what_a_reader_does(start, output):
    api = start(f"read-only-volume {output.parent}/in")
    own, other = (furnish(api, team, output) for team in TEAMS)
    telling = 0
    for each in operations(api, reading=True):
        request, query = request_for(*each, other)
        hers, readers = (as_user(api, user, *request, **query) for user in (ADA, READER))
        assert hers.status_code == readers.status_code, request
        assert "-of-visionary." not in hers.text, request

        request, query = request_for(*each, own)
        hers, admins = (as_user(api, user, *request, **query) for user in (ADA, ADMIN))
        assert hers.status_code == admins.status_code, request
        secrets = re.findall(r"\w+-of-vision\.", admins.text)
        assert re.findall(r"\w+-of-vision\w*\.", hers.text) == secrets, request
        telling += bool(secrets)
    assert telling >= 12
    assert ada(api, "GET", "/v2/whoami").json() == {
        "name": "ada",
        "role": "admin:/vision",
        "teams": ["vision"],
    }
    found = ada(api, "GET", "/v2/apps", cmd="password-of").json()["apps"]
    assert [each["id"] for each in found] == ["/vision/a"]


def test_on_no_route_does_it_change_what_is_not_its_own(start, output):
    api = start()
    _, other = (furnish(api, team, output) for team in TEAMS)
    until(lambda: len(api.get("/v2/deployments")) == 2)
    before = stored(api)
    for each in operations(api, reading=False):
        request, query = request_for(*each, other)
        reply = ada(api, *request, **query, app="/visionary/a")
        assert reply.status_code == 403, (request, reply.text)
        assert reply.json()["message"].startswith("ada has the role admin:/vision, and ")
    assert stored(api) == before
    assert ada(api, "PUT", "/v2/quotas/vision").json()["message"].endswith("for an operator")


def test_on_every_route_for_teams_it_changes_its_own(start, output):
    api = start(f"output {output}")
    for each in operations(api, reading=False):
        method, template, operation = each
        is_for_teams = OF_TEAMS.match(template) and (method, template) != ("DELETE", "/v2/groups")
        assert operation["x-callers"] == ("teams" if is_for_teams else "admins"), template
        if is_for_teams:
            request, query = request_for(*each, furnish(api, "vision", output))
            if (method, template) == ("POST", "/v1/jobs/{job_id}/schedules"):
                api.delete("/v1/jobs/vision.j/schedules/s")
            reply = ada(api, *request, **query)
            assert reply.ok, (request, reply.text)
            api.delete("/v2/groups", force=True)
            api.await_deployments()
            for left in api.get("/v1/jobs"):
                api.delete(f"/v1/jobs/{left['id']}", stopCurrentJobRuns=True)


def test_a_route_that_does_not_say_whose_it_is_is_refused(start, monkeypatch):
    route = Routes(list(ROUTES.table))

    @route("POST", "/new")
    @route("GET", "/new/text", media_type="text/plain")
    @route("GET", "/new/unchecked", who=Who.TEAMS)
    async def tell(call):
        return {"secret": 1}

    @route("POST", "/new/request", who=Who.TEAMS)
    async def ask(call):
        call.change(ClockJumped(0))

    monkeypatch.setattr(server, "ROUTES", route)
    api = start()
    for each in route.table[len(ROUTES.table) :]:
        assert ada(api, each.method, each.path).status_code == 403, each.path
        assert api.call(each.method, each.path).ok


def test_events_hold_its_own_secrets_and_no_others(start):
    api = start()
    address = f"{api.url}/v2/events?event_type=api_post_event"
    with (
        requests.get(address, auth=READER, stream=True, timeout=60) as readers,
        requests.get(address, auth=ADA, stream=True, timeout=60) as hers,
    ):
        for team in TEAMS:
            api.add(f"/{team}/a", env={"KEY": team})

        def values(stream):
            lines = (line.decode() for line in stream.iter_lines() if line.startswith(b"data"))
            return [re.search('"KEY":"(.*?)"', next(lines))[1] for _ in TEAMS]

        assert (values(hers), values(readers)) == (["vision", "***"], ["***", "***"])


def test_a_request_that_spans_teams_is_refused_whole(start, output):
    api = start()
    own, other = (furnish(api, team, output) for team in TEAMS)
    until(lambda: len(api.get("/v2/deployments")) == 2)
    both = api.put("/v2/apps", [app(f"/{team}/both", cpus=99) for team in TEAMS])["deploymentId"]
    before, tasks = stored(api), {"ids": [own["task_id"], other["task_id"]]}
    for request in [
        ("PUT", "/v2/apps", [app("/vision/new"), app("/visionary/new")]),
        ("POST", "/v2/apps", app("/vision/../visionary/new")),
        ("POST", "/v2/apps", app("/vision")),
        ("PUT", "/v2/apps/vision/%2e%2e/visionary/a", {"instances": 0}),
        ("POST", "/v2/groups/vision", {"id": "../visionary/new"}),
        ("PUT", "/v2/groups?force=true", {"groups": [{"id": "vision"}]}),
        ("PUT", "/v2/groups?force=true", {"scaleBy": 0}),
        ("PUT", "/v2/groups/visionary?dryRun=true", {"apps": [app("a")]}),
        ("POST", "/v2/dry-run", {"id": "/", "groups": [{"id": "visionary", "apps": [app("b")]}]}),
        ("POST", "/v2/tasks/delete", tasks),
        ("POST", "/v2/tasks/delete?scale=true", tasks),
        ("DELETE", f"/v2/deployments/{both}"),
        ("DELETE", f"/v2/deployments/{both}?force=true"),
        ("PUT", "/v2/apps/vision/both?force=true", {"cpus": 1}),
        ("DELETE", "/v2/apps/vision/both"),
        ("POST", "/v2/apps", app("/vision/new", dependencies=["/visionary/a"])),
        ("POST", "/v2/apps", app("/vision/new", dependencies=["/visionary"])),
        ("POST", "/v2/groups", {"id": "/vision/new", "dependencies": ["/visionary"]}),
        ("POST", "/v1/jobs", job("vision.new", dependencies=[{"id": "visionary.j"}])),
        ("POST", "/v1/jobs", job("vision")),
    ]:
        reply = ada(api, *request)
        assert reply.status_code == 403, (request, reply.text)
    assert ada(api, "DELETE", f"/v2/apps/vision/a/tasks/{other['task_id']}").status_code == 404
    assert stored(api) == before
    assert ada(api, "POST", "/v2/apps", app("/vision/b", dependencies=["/vision/a"])).ok
    assert ada(api, "POST", "/v1/jobs", job("vision.b", dependencies=[{"id": "vision.j"}])).ok
    assert ada(api, "PUT", "/v1/jobs/vision.b", job("visionary.j")).json()["id"] == "vision.b"


def test_it_cannot_end_the_role_that_its_group_enforces(start):
    api = start()
    api.post("/v2/groups", {"id": "/vision", "enforceRole": True})
    assert ada(api, "PUT", "/v2/groups/vision", {"apps": [app("a")]}).ok
    for request in (("PUT", {"enforceRole": False}), ("DELETE", None)):
        reply = ada(api, request[0], "/v2/groups/vision", request[1], force=True)
        assert reply.status_code == 403 and "enforceRole" in reply.text


def mounting(*volumes, **more):
    return {"container": {"type": "MESOS", "volumes": list(volumes), **more}}


def host(path, mode="RW"):
    return mounting({"containerPath": "/in", "hostPath": path, "mode": mode})


def docker(**more):
    return {"container": {"type": "DOCKER", "docker": {"image": "a", **more}}}


def writing(output):
    return {"cmd": None, "video": {"inputs": ["/in"], "output": output}}


def secret(source):
    return {"secrets": {"s": {"source": source}}, "env": {"S": {"secret": "s"}}}


DVDI = {"name": "db", "provider": "dvdi", "options": {"dvdi/driver": "rexray"}}
CAPABILITY = {"accessMode": "SINGLE_NODE_WRITER", "accessType": "block"}
CSI = {"name": "db", "provider": "csi", "options": {"pluginName": "ebs", "capability": CAPABILITY}}
CSI_WITH_SECRET = CSI | {"options": CSI["options"] | {"nodeStageSecret": {"k": "audio/key"}}}
PRIVILEGES = [
    ({"user": "root"}, "user root"),
    (host("/data"), "volume /data"),
    (host("/my data", "RO"), "read-only-volume '/my data'"),
    (host("../.."), "volume ../.."),
    ({"fetch": [{"uri": "file:///etc/key"}]}, "read-only-volume /etc/key"),
    ({"uris": ["/etc/hosts"]}, "read-only-volume /etc/hosts"),
    (mounting({"containerPath": "a", "mode": "RW", "external": DVDI}), "external-volume rexray:db"),
    (mounting({"containerPath": "a", "mode": "RW", "external": CSI}), "external-volume ebs:db"),
    (docker(privileged=True), "privileged"),
    (docker(parameters=[{"key": "volume", "value": "/:/host"}]), "docker-parameter volume"),
    (docker(parameters=[{"key": "user", "value": "root"}]), "docker-parameter user"),
    (mounting(linuxInfo={"seccomp": {"unconfined": True}}), "privileged"),
    (mounting(linuxInfo={"ipcInfo": {"mode": "SHARE_PARENT"}}), "privileged"),
    ({"executor": "/bin/mine"}, "privileged"),
    (writing("/out/vision"), "output /out/vision"),
    (writing("s3://bucket/vision"), "output s3://bucket/vision"),
    (secret("visionary/db"), "secret visionary/db"),
]


def test_a_privilege_is_refused_until_the_line_that_the_refusal_names_is_added(start):
    strict, lenient = start(), start(*(line for _, line in PRIVILEGES))
    for number, (asked, line) in enumerate(PRIVILEGES):
        definition = app(f"/vision/a{number}", instances=0) | asked
        for request in (
            ("POST", "/v2/apps", definition),
            ("PUT", "/v2/groups/vision", {"apps": [definition]}),
        ):
            reply = ada(strict, *request)
            assert reply.status_code == 403, reply.text
            assert reply.json()["message"].endswith(f"credentials file: allow /vision {line}")
        assert ada(lenient, "POST", "/v2/apps", definition).ok
    for asked in (
        {"user": "root"},
        {"docker": {"image": "a"}, "volumes": host("/data")["container"]["volumes"]},
        {"ucr": {"image": {"id": "a"}, "privileged": True}},
        writing("/out/vision"),
    ):
        definition = {"id": "vision.j", "run": job("j")["run"] | asked}
        assert ada(strict, "POST", "/v1/jobs", definition).status_code == 403
    assert not strict.get("/v2/apps")["apps"]


def test_an_allowance_reaches_as_far_as_it_says(start):
    allowed = ["volume /data/", "read-only-volume /sets", "output /out/v", "output s3://b/v/"]
    api = start(*allowed, "external-volume ebs:db", "secret shared")
    disk = {"containerPath": "disk", "mode": "RW", "persistent": {"size": 10}}
    within = [
        *(host("/data"), host("/data", "RO"), host("/sets", "RO")),
        *map(writing, ["/out/v", "/out/v/a/b", "file:///out/v/a", "s3://b/v/a"]),
        *map(secret, ["vision/db", "/vision/a/b", "shared/registry"]),
        mounting(disk, {"containerPath": "/var/db", "hostPath": "disk", "mode": "RW"}),
        docker(parameters=[{"key": "shm-size", "value": "8g"}]),
        {"fetch": [{"uri": "https://files.example/a"}]},
    ]
    beyond = [
        *(host("/data/link"), host("/data/.."), host("/data2"), host("/sets"), host("disk")),
        *map(writing, ["/out/v2", "/out/v/../w", "/out", "s3://b/v2", "s3://b/v/a::s3://b/w"]),
        *map(secret, ["vision/../audio/db", "visionary/db", "db"]),
        mounting({"containerPath": "a", "mode": "RW", "external": CSI_WITH_SECRET}),
        {"fetch": [{"uri": "FILE:///etc/key"}]},
    ]
    for number, asked in enumerate([*within, *beyond]):
        reply = ada(api, "POST", "/v2/apps", app(f"/vision/a{number}", instances=0) | asked)
        assert reply.status_code == (201 if asked in within else 403), (asked, reply.text)


def test_every_field_of_a_definition_has_been_weighed():
    """A new one may reach beyond the sandbox: see privileges.py, and then count it here."""
    assert [len(fields(each)) for each in (App, Container, Image, Linux)] == [32, 4, 5, 2]
    # Inputs and plugins need no privilege: only the task opens them, and as its own user.
    assert [len(fields(each)) for each in (Job, VideoSpec, Plugin)] == [7, 21, 6]


def test_work_that_names_no_user_runs_as_its_teams_and_not_as_the_frameworks(start):
    api = start(user=["user vision-svc", "user vision-batch"])
    assert ada(api, "POST", "/v2/apps", app("/vision/a", "stall")).json()["user"] == "vision-svc"
    assert ada(api, "POST", "/v1/jobs", job("vision.j")).json()["run"]["user"] == "vision-svc"
    for user, effect in (("vision-batch", "vision-batch"), ("", "vision-svc")):
        assert ada(api, "PUT", "/v2/apps/vision/a", {"user": user}, force=True).ok
        assert api.app("/vision/a")["user"] == effect


def test_a_team_with_no_unix_user_runs_as_nobody(start):
    api = start(user=())
    api.post("/v1/jobs", job("vision.j"))
    for request in [
        ("/v2/apps", app("/vision/a")),
        ("/v1/jobs", job("vision.new")),
        ("/v1/jobs/vision.j/runs", {"env": {"A": "1"}}),
        ("/v2/exec", {"args": ["id"]}),
    ]:
        assert ada(api, "POST", *request).ok, request
    assert ada(api, "POST", "/v1/jobs/vision.new/runs").ok
    edited = app("/vision/a", "stall", user="nobody")
    assert ada(api, "PUT", "/v2/apps/vision/a?force=true", edited).ok
    releases = api.on_loop(lambda: list(api.service.state.releases.values()))
    assert [each.app.user for each in releases] == ["nobody"] * 5
    refused = ada(api, "POST", "/v2/apps", app("/vision/b", user="root"))
    assert refused.json()["message"].endswith("credentials file: allow /vision user root")
    assert ada(start(), "POST", "/v2/apps", edited).status_code == 403  # it has a user of its own


def test_it_may_try_out_its_own_jobs_and_no_others(start):
    api = start()
    replies = (ada(api, "POST", "/v2/dry-run", job(f"{team}.j")) for team in TEAMS)
    assert [each.status_code for each in replies] == [200, 403]


def test_what_an_admin_gave_more_may_be_operated_but_not_altered(start):
    api = start()
    first = api.add("/vision/a", "stall", user="root")["version"]
    api.post("/v1/jobs", {"id": "vision.j", "run": job("j")["run"] | {"user": "root"}})
    for request in [
        ("PUT", "/v2/apps/vision/a", {"instances": 2}),
        ("PUT", "/v2/groups/vision", {"scaleBy": 2}),
        ("POST", "/v2/apps/vision/a/restart"),
        ("POST", "/v1/jobs/vision.j/schedules", SCHEDULE),
        ("POST", "/v1/jobs/vision.j/runs"),
    ]:
        assert ada(api, *request, force=True).ok, request
    for changes in ({"cmd": "id"}, {"env": {"BASH_ENV": "/tmp/mine"}}):
        assert ada(api, "PUT", "/v2/apps/vision/a", changes, force=True).status_code == 403
    # Nor does it get back what the admin has taken away.
    taking = api.put("/v2/apps/vision/a", {"user": ""}, force=True)["deploymentId"]
    assert ada(api, "DELETE", f"/v2/deployments/{taking}").status_code == 403
    assert ada(api, "PUT", "/v2/apps/vision/a", {"version": first}, force=True).status_code == 403


def test_a_link_in_its_outputs_does_not_show_another_teams_pictures(start, output, tmp_path):
    api = start(f"output {tmp_path}")
    shutil.copytree(output, tmp_path / "own")
    (tmp_path / "latest").symlink_to("own")
    (tmp_path / "theirs").symlink_to(output)
    path = f"/v2/dashboard/recordings/{outputs.recordings(str(output))[0][0]['key']}/thumbnail"
    for name, status in (("own", 200), ("latest", 200), ("theirs", 403)):
        definition = video_app(f"/vision/{name}", tmp_path / name, instances=0)
        assert ada(api, "POST", "/v2/apps", definition).ok
        assert ada(api, "GET", path, of=f"/vision/{name}").status_code == status


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("bo admin:vision 0123456789abcdef", "admin:/TEAM"),
        ("bo admin:/ 0123456789abcdef", "admin:/TEAM"),
        ("bo admin:/vision/a 0123456789abcdef", "top-level group"),
        ("bo reader:/vision 0123456789abcdef", "admin:/TEAM"),
        ("allow vision user a", "expected allow /TEAM"),
        ("allow /vision volume /my data", "in quotes"),
        ("allow /vision volume '/data", "No closing quotation"),
        ("allow /vision users a", "one of user, volume"),
        ("allow /vision user", "user takes a value"),
        ("allow /vision privileged false", "privileged takes no value"),
        ("allow /vision output out", "absolute path or a URL"),
        ("allow /vision output /out/*", "matches nothing"),
        ("allow /vison user a", "admin of that team"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(line, cause):
    with pytest.raises(ValueError, match=f"^line 2: .*{cause}"):
        Credentials.parse(f"ada admin:/vision {ADA[1]}\n{line}")


def test_one_name_may_have_several_teams_each_with_its_own_allowances():
    text = f"allow /audio user a\nallow admin:/vision/,/audio {ADA[1]}"
    user = Credentials.parse(text).user(f"Bearer {ADA[1]}")
    assert (user.name, user.full_role) == ("allow", "admin:/audio,/vision")
    assert [len(user.allowed(team)) for team in ("audio", "vision")] == [1, 0]


def test_variables_do_not_get_it_what_an_admin_gave_its_job(start):
    api = start()
    as_root = job("vision.j")
    as_root["run"]["user"] = "root"
    api.post("/v1/jobs", as_root)
    runs, arrays, env = "/v1/jobs/vision.j/runs", "/v1/jobs/vision.j/arrays", {"BASH_ENV": "x"}
    assert ada(api, "POST", runs).ok
    array = f"{arrays}/{ada(api, 'POST', arrays, {'indexes': '0'}).json()['id']}"
    ada(api, "POST", f"{array}/actions/stop")
    until(lambda: api.get(array)["completedAt"])
    for path, more in ((runs, {}), (arrays, {"indexes": "0"}), (f"{array}/actions/retry", {})):
        refused = ada(api, "POST", path, {"env": env, **more})
        assert refused.status_code == 403 and "allow /vision user root" in refused.text


def test_its_commands_and_its_variables_run_as_its_teams_user(start):
    api = start()
    api.post("/v1/jobs", job("vision.j"))
    assert ada(api, "POST", "/v1/jobs/vision.j/runs", {"env": {"A": "1"}}).ok
    assert ada(api, "POST", "/v1/jobs/vision.j/arrays", {"indexes": "0", "env": {"A": "1"}}).ok
    assert ada(api, "POST", "/v2/exec", {"args": ["id"]}).json()["jobId"].startswith("vision.exec-")
    releases = api.on_loop(lambda: list(api.service.state.releases.values()))
    assert [(each.app.user, each.submitter) for each in releases] == [("vision", "ada")] * 3
    assert ada(api, "POST", "/v2/exec", {"args": ["id"], "user": "root"}).status_code == 422
