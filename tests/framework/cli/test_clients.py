"""The client commands, in this process, against the API."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from executor.protocol.messages import Ending
from executor.protocol.video_work import Outcome, Progress, Summary
from framework.cli.client import logs, waiting
from framework.model.task import TaskState
from tests.support.api.served import FATES, Served, app, command, job
from tests.support.running import FRAMEWORK, NO_WAITS, write
from tests.support.waiting import free_port, until


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(waiting, "PATIENCE", 0)
    monkeypatch.setattr(logs, "PAUSE", 0.01)


def rows(result):
    return [line.split() for line in result.stdout.splitlines()[1:]]


def the_error(result):
    [line] = result.stderr.splitlines()
    assert line.startswith("error: ")
    return line


@pytest.mark.parametrize(
    ("arguments", "document", "said"),
    [
        (["app", "add"], app("/g/a"), "[/g/a] already exists. To change it, use `framework app up"),
        (
            ["app", "add"],
            {"id": "g", "apps": []},
            "exists. To change it, use `framework app update",
        ),
        (["job", "add"], job("j"), "id already exists. To change it, use `framework job update`."),
        (
            ["app", "update"],
            app("/g/a", version="1"),
            "`framework app show --definition` leaves it",
        ),
        (["job", "remove", "j"], None, "There are active job runs. Override with --force"),
    ],
)
def test_a_refusal_with_a_code_gets_its_cure(api, arguments, document, said):
    api.post("/v2/apps", app("/g/a", instances=0))
    api.post("/v1/jobs", job("j"))
    api.post("/v1/jobs/j/runs")
    file = ["-"] if document else []
    assert said in the_error(api.command(*arguments, *file, input=json.dumps(document), status=1))


def test_words_that_only_resemble_a_known_refusal_get_no_cure(api):
    api.post("/v2/apps", app("/a", instances=0))
    below = api.command("app", "add", "-", input=json.dumps(app("/a/b")), status=1)
    assert the_error(below) == "error: An app with id [/a] already exists."
    own = json.dumps(app("/b", cpus="stopCurrentJobRuns=true {locks}"))
    refused = api.command("app", "add", "-", input=own, status=1)
    assert the_error(refused).endswith('not "stopCurrentJobRuns=true {locks}"')


def test_an_apps_daily_life(api, tmp_path):
    file = write(tmp_path / "web.json", app("web", "first", gpu=1, labels=NO_WAITS))
    added = api.command("app", "add", file, "--wait")
    assert added.stderr.startswith(f"warning: {file}: /gpu: ")
    assert added.stdout.endswith("succeeded\n") and len(api.running("/web")) == 1
    assert "already exists" in api.command("app", "add", file, status=1).stderr

    api.command("app", "scale", "web", 3, "--wait")
    assert rows(api.command("app", "list")) == [
        ["/web", "running", "3/3", "-", "0.1", "32", "0", "first"]
    ]
    assert json.loads(api.command("app", "list", "--json").stdout)[0]["instances"] == 3
    api.command("app", "update", "web", "cmd=second", "--wait")
    api.command("app", "rollback", "web", "--wait")
    assert (api.app("/web")["cmd"], api.app("/web")["instances"]) == ("first", 3)
    oldest = json.loads(api.command("app", "versions", "web", "--json").stdout)[-1]
    assert json.loads(api.command("app", "show", "web", oldest).stdout)["instances"] == 1

    before = {task["id"] for task in api.running("/web")}
    api.command("app", "restart", "web", "--wait")
    assert before.isdisjoint(task["id"] for task in api.running("/web"))
    assert api.command("app", "kill", "web").stdout.count("killing") == 3
    api.command("app", "remove", "web", "--wait")
    assert api.get("/v2/tasks") == {"tasks": []}
    assert the_error(api.command("app", "show", "web", status=1)).endswith("does not exist")


def test_a_shown_definition_can_be_edited_and_sent_back(api):
    api.deployed("/g/a", env={"X": "1"})
    for id in ("/g/a", "/g"):
        version = api.app("/g/a")["version"]
        shown = api.command("app", "show", id, "--definition").stdout
        assert api.command("app", "update", "-", "--wait", input=shown).stderr == ""
        assert api.app("/g/a")["version"] == version
    api.command("app", "update", "-", input=json.dumps(app("/g/a")))
    assert "env" not in api.app("/g/a")


def test_assignments_reach_into_objects(api):
    api.deployed("/a", env={"KEPT": "1", "GONE": "2"})
    keys = ["env.N=3", "env.GONE=null", "labels.a.b=true", "upgradeStrategy.maximumOverCapacity=0"]
    api.command("app", "update", "a", *keys, "mem=64")
    now = api.app("/a")
    assert (now["env"], now["labels"], now["mem"]) == ({"KEPT": "1", "N": "3"}, {"a.b": "true"}, 64)
    assert now["upgradeStrategy"] == {"minimumHealthCapacity": 1, "maximumOverCapacity": 0}
    api.command("app", "update", "a", "env=null", "--force")
    assert ("env" in api.app("/a"), api.app("/a")["mem"]) == (False, 64)
    api.command("app", "update", "a", "mem", status=2)
    api.command("app", "update", "a", "mem.x=1", status=2)


def test_a_group_is_removed_only_by_name(api, tmp_path):
    file = write(tmp_path / "g.json", {"id": "g", "apps": [app("a"), app("b")]})
    api.command("app", "add", file, "--wait")
    api.command("app", "update", write(tmp_path / "g.json", {"id": "g", "apps": []}), "--wait")
    api.command("app", "rollback", "g", "--wait")
    assert "--group" in the_error(api.command("app", "remove", "g", status=1))
    for no_id in ("", "g/a/tasks", "g/*"):
        assert "is no id" in the_error(api.command("app", "remove", no_id, status=1))
    assert len(api.get("/v2/tasks")["tasks"]) == 2
    api.command("app", "remove", "g", "--group", "--wait")
    assert api.get("/v2/groups")["groups"] == []


def test_relative_video_paths_start_at_the_current_directory(api, tmp_path):
    video = {"inputs": ["in/*.mp4", "s3://bucket/a.mp4"], "output": "out", "fps": 2}
    expected = video | {"output": f"{tmp_path}/out"}
    expected["inputs"] = [f"{tmp_path}/in/*.mp4", "s3://bucket/a.mp4"]
    group = {"id": "g", "groups": [{"id": "h", "apps": [{"id": "v", "video": video}]}]}
    api.command("app", "add", "-", input=json.dumps(group).encode("utf-16"))
    assert api.get("/v2/apps/g/h/v", embed="video")["app"]["video"] == expected
    run = {"video": video, "cpus": 1, "mem": 32, "disk": 0}
    api.command("job", "add", "-", input=json.dumps({"id": "j", "run": run}))
    assert api.get("/v1/jobs/j")["run"]["video"] == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"id": "a", "cmd": "ls",}', "line 1"),
        ('{"id": "a", "id": "b", "cmd": "ls"}', "line 1"),
        ('{"id": "a", "cmd": "ls", "gpus": 0.5}', "/gpus"),
        ('{"id": "a", "video": {"inputs": 3}}', "/video/inputs"),
        ('{"cmd": "ls"}', "/id"),
        ("[]", "one JSON object"),
        ("[" * 100_000, "deep"),
        (json.dumps(job("a")), "framework job"),
        (None, "No such file"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_gets_one_line_with_its_name(api, tmp_path, text, cause):
    if text:
        (tmp_path / "a.json").write_text(text)
    line = the_error(api.command("app", "add", "a.json", status=1))
    assert line.startswith("error: a.json: ") and cause in line


def test_a_stalled_deployment_is_explained_and_can_be_cancelled(api):
    api.deployed("/model", gpus=1, labels=NO_WAITS)
    stalled = api.command("app", "update", "model", "cmd=newer", "--timeout", "0.5", status=1)
    assert "/model: 0 of 1 serving, 1 old" in stalled.stdout
    assert stalled.stdout.count("minimumHealthCapacity") == 1
    assert "it goes on" in the_error(stalled)
    again = api.command("app", "update", "model", "cmd=newer", "--timeout", "0.1", status=1)
    assert "still under way" in again.stdout and "succeeded" not in again.stdout
    assert "what would help: set upgradeStrategy" in api.command("why", "model").stdout
    assert "--force" in the_error(api.command("app", "scale", "model", 0, status=1))

    [[id, _, step, *action]] = rows(api.command("app", "deployments"))
    assert (step, action) == ("1/1", ["restart", "/model"])
    api.command("app", "cancel", id[:8], "--wait")
    assert api.app("/model")["cmd"] == "sleep 600"
    assert "no deployment" in the_error(api.command("app", "cancel", id, status=1))


def test_waiting_fails_when_the_deployment_is_cancelled(api):
    with ThreadPoolExecutor() as pool:
        file = json.dumps(app("a", "stall"))
        waited = pool.submit(api.command, "app", "add", "-", "--wait", input=file, status=1)
        [deployment] = until(lambda: api.get("/v2/deployments"))
        api.delete(f"/v2/deployments/{deployment['id']}")
    assert "was cancelled" in the_error(waited.result())


@pytest.mark.parametrize("failed", [0, 1])
def test_waiting_follows_video_work_to_its_result(api, failed):
    file = json.dumps({"id": "v", "video": {"inputs": ["/in"], "output": "/out"}})
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(api.command, "app", "add", "-", "--wait", input=file, status=failed)
        [worker] = until(lambda: api.get("/v2/tasks", status="running")["tasks"])
        ending = Ending(Outcome(Progress(), Summary(2, 50, ("cpu",), failed)))
        api.report(worker["id"], TaskState.FINISHED, ending=ending)
    assert "/v: 2 recordings, 50 frames, in /out" in waited.result().stdout
    assert rows(api.command("app", "list"))[0][1] == ("failed" if failed else "succeeded")


def test_suspended_video_work_is_not_waited_for(api):
    api.post("/v2/apps", {"id": "v", "video": {"inputs": ["/in"], "output": "/out"}})
    api.command("app", "scale", "v", 0, "--force", "--timeout", 60)
    assert rows(api.command("app", "list"))[0][1] == "suspended"


def test_why_gives_each_nodes_refusal(api):
    api.add("/big", mem=10_000)
    until(lambda: len(api.get("/v2/why/big")["why"][0]["refusals"]) > 1)
    lines = api.command("why", "big").stdout.splitlines()
    assert lines[0].startswith("/big cannot start on this cluster: needs 10000 MiB")
    assert any("cpu-1" in line and "8192" in line for line in lines[2:])
    assert json.loads(api.command("why", "big", "--json").stdout)[0]["never"] is True
    assert "'nothing'" in the_error(api.command("why", "nothing", status=1))


def test_a_jobs_daily_life(api, tmp_path):
    schedule = {"id": "s", "cron": "0 0 1 1 * 2090"}
    api.command("job", "add", write(tmp_path / "j.json", job("j", "true", schedules=[schedule])))
    assert api.command("job", "run", "j", "--wait").stdout.endswith("succeeded\n")
    api.command("job", "update", "j", "run.cmd=false")
    assert "as its cmd says" in the_error(api.command("job", "run", "j", "--wait", status=1))
    [row] = rows(api.command("job", "list"))
    assert row[:3] == ["j", "0", "failed"] and "2090-01-01T00:00:00.000+0000" in row

    api.command("job", "update", write(tmp_path / "j.json", job("j")))
    assert json.loads(api.command("job", "show", "j").stdout)["schedules"] == []
    api.command("job", "run", "j")
    until(lambda: api.get("/v1/jobs/j/runs")[0]["status"] == "ACTIVE")
    assert [row[1] for row in rows(api.command("job", "runs", "j"))] == [
        "active",
        "failed",
        "success",
    ]
    assert "--force" in the_error(api.command("job", "remove", "j", status=1))
    api.command("job", "kill", "j")
    api.command("job", "remove", "j")
    assert the_error(api.command("job", "run", "j", status=1)) == "error: Job not found: j"


def test_tasks_are_named_by_a_prefix_or_their_app(api):
    first, second = (task["id"] for task in api.deployed("/web", instances=2))
    [model] = api.deployed("/weights", gpus=1)
    assert rows(api.command("task", "list", "weights"))[0][:7] == [
        *(model["id"], "/weights", "running", "-", "gpu-1", str(model["ports"][0]), "1")
    ]
    assert "/web, /weights" in the_error(api.command("task", "show", "we", status=1))
    assert "2 tasks" in the_error(api.command("task", "kill", "web", status=1))
    api.command("task", "kill", first[:-10], "--scale")
    api.await_deployments()
    assert json.loads(api.command("task", "show", "web").stdout)["id"] == second
    states = {row[0]: row[2] for row in rows(api.command("task", "list", "web", "--all"))}
    assert states == {first: "killed", second: "running"}


def test_a_proxy_that_drops_a_logs_headers_is_named(monkeypatch):
    async def strip(_, response):
        response.headers.pop("Framework-Size", None)

    monkeypatch.setattr("framework.api.listener._add_headers", strip)
    with closing(Served()) as proxied:
        [task] = proxied.deployed("/a")
        proxied.cluster.logs[task["id"], "stdout"] = b"a"
        assert "a proxy must pass it on" in proxied.command("task", "log", "a", status=1).stderr


@pytest.mark.parametrize("log", [b"", b"\n", b"a\n\nbc\ndefgh\ni\n", b"a\nb\xff\ncdefghi"])
def test_the_last_lines_are_those_that_tail_gives(api, monkeypatch, log):
    monkeypatch.setattr(logs, "BLOCK", 3)
    [task] = api.deployed("/a")
    api.cluster.logs[task["id"], "stderr"] = log
    for count in (0, 1, 2, 4, 9):
        expected = subprocess.run(["tail", f"-n{count}"], input=log, capture_output=True).stdout
        assert api.command("task", "log", "a", "--stderr", "-n", count).stdout_bytes == expected


def test_following_waits_for_the_log_and_ends_with_the_task(api):
    [task] = api.deployed("/a", backoffSeconds=200)
    assert "it is starting" in the_error(api.command("task", "log", "a", status=1))
    long, reads, read = b"x" * (2**21 + 5), [], api.cluster.read
    api.cluster.read = lambda *arguments: reads.append(arguments[2]) or read(*arguments)
    with ThreadPoolExecutor() as pool:
        followed = pool.submit(api.command, "task", "log", "a", "--follow")
        until(lambda: len(reads) > 1)
        api.cluster.logs[task["id"], "stdout"] = long
        until(lambda: len(long) in reads)
        api.cluster.logs[task["id"], "stdout"] += b"last words"
        api.report(task["id"], TaskState.FINISHED)
    assert followed.result().stdout_bytes == long + b"last words"


def test_users_text_is_not_terminal_codes(api):
    api.deployed("/a", cmd="echo \x1b]0;title\x07\n[red]")
    assert api.command("app", "list").stdout.endswith("echo \\x1b]0;title\\x07\\n[red]\n")


def test_the_url_comes_from_either_side_of_the_subcommand(api):
    nowhere = f"http://127.0.0.1:{free_port()}"
    command("app", "list", "--url", api.url.removeprefix("http://"), url=nowhere)
    command("app", "--url", api.url, "list", url=nowhere)
    line = the_error(command("app", "list", url=nowhere, status=1))
    assert line.startswith(f"error: no framework listens at {nowhere}")
    for bad in ("ftp://127.0.0.1", "http://127.0.0.1:port", "http://"):
        command("app", "list", url=bad, status=2)


def test_some_other_server_is_told_apart():
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Quiet) as server:
        threading.Thread(target=server.handle_request).start()
        result = command("job", "list", url=f"127.0.0.1:{server.server_port}", status=1)
    assert "does not answer as a framework does" in the_error(result)


def test_bash_completes_commands_and_ids(api):
    api.deployed("/shop/web")
    api.post("/v1/jobs", job("shop.report"))
    script = """
        eval "$(framework completion bash)"
        for line in "app sc" "app scale /s" "why sh" "why --url 127.0.0.1:$1 sh"; do
            COMP_WORDS=(framework $line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMPREPLY=()
            _framework_completion framework; echo "${COMPREPLY[*]}"
        done
    """
    path = f"{FRAMEWORK.removesuffix('/framework')}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "FRAMEWORK_URL": api.url}
    bash = ["bash", "-c", script, "bash", str(free_port())]
    done = subprocess.run(bash, env=environment, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["scale", "/shop/web", "shop.report shop/web", ""]
    assert done.stderr == ""


@pytest.mark.parametrize("arguments", [["--help"], ["app", "add", "a.json", "--wait"]])
def test_commands_import_nothing_that_is_slow_to_load(api, tmp_path, arguments):
    write(tmp_path / "a.json", app("a"))
    done = subprocess.run(
        [sys.executable, "-X", "importtime", FRAMEWORK, *arguments],
        env={**os.environ, "FRAMEWORK_URL": api.url},
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    slow = {"aiohttp", "requests", "rich", "numpy", "av", "psutil", "framework.definitions"}
    assert "click" in imported and imported.isdisjoint(slow)


def test_a_refusal_names_the_command_that_would_do(api, tmp_path):
    definitions = {"app": app("a"), "group": {"id": "g", "apps": [app("a")]}, "job": job("j")}
    for kind, definition in definitions.items():
        noun, file = kind.replace("group", "app"), write(tmp_path / kind, definition)
        api.command(noun, "add", file)
        assert f"`framework {noun} update`" in the_error(api.command(noun, "add", file, status=1))
    (tmp_path / "shown").write_text(api.command("app", "show", "a").stdout)
    assert "--definition" in api.command("app", "update", "shown", status=1).stderr
    assert "/g is a group" in the_error(api.command("app", "scale", "g", 2, status=1))
    assert "mean 'app deployments'" in api.command("deployments", status=2).stderr


def test_a_version_that_keeps_failing_ends_the_wait_and_is_rolled_back(api):
    labels = {"MIN_HEALTHY_SECONDS": "0.3"}
    [good] = api.deployed("/g/a", labels=labels, backoffSeconds=0)
    for id, change in (("g/a", "mem=33"), ("g", "mem=34")):
        for more in ([], [change]):
            failed = api.command(
                "app", "update", "g/a", "cmd=false", *more, "--force", "--wait", status=1
            )
            assert "keep failing" in the_error(failed) and "as its cmd says" in failed.stderr
        assert "TASK_FAILED: as its cmd says" in api.command("why", "g/a").stdout
        api.command("app", "rollback", id, "--wait")
        assert api.running("/g/a") == [good]
    assert (
        "no earlier version that served" in api.command("app", "rollback", "g/a", status=1).stderr
    )


def test_a_crash_loop_points_to_the_log(api):
    api.deployed("/a", backoffSeconds=100)
    api.report(api.running("/a")[0]["id"], TaskState.FAILED)
    until(lambda: "`framework task log /a --previous --stderr`" in api.command("why", "a").stdout)


def test_ctrl_c_ends_only_the_waiting(api, tmp_path, monkeypatch):
    monkeypatch.setattr(waiting.Waiter, "_tell", lambda *_: signal.raise_signal(signal.SIGINT))
    file = write(tmp_path / "big.json", app("big", cpus=1000))
    assert "goes on" in the_error(api.command("app", "add", file, "--wait", status=1))
    assert api.get("/v2/deployments")


def test_an_app_is_listed_as_starting_and_as_failing_like_on_the_dashboard(api, monkeypatch):
    def status():
        return rows(api.command("app", "list"))[0][1]

    def fail_its_task():
        for task in api.get("/v2/tasks")["tasks"]:
            api.report(task["id"], TaskState.FAILED)

    api.deployed("/web", backoffSeconds=0)
    monkeypatch.setitem(FATES, "sleep 600", [])  # new tasks stay staging
    fail_its_task()
    until(lambda: status() == "starting")
    until(lambda: fail_its_task() or status() == "failing")
