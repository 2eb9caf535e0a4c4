"""Commands on both back ends. On Mesos our executor runs them, over pymesos's driver."""

import io
import sys
import tarfile
import threading
from contextlib import suppress

import requests
import trustme

from tests.support.running import is_alive, lines_of, run, write
from tests.support.waiting import until

SERVER = f"exec {sys.executable} -m http.server --bind 127.0.0.1 $PORT0"
TLS_SERVER = """
import http.server, os, ssl, sys
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[1])
address = "127.0.0.1", int(os.environ["PORT0"])
server = http.server.HTTPServer(address, http.server.SimpleHTTPRequestHandler)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""
QUICK = {"intervalSeconds": 1, "timeoutSeconds": 5, "delaySeconds": 0}


def test_a_task_gets_its_environment_and_is_kept_alive(framework, tmp_path):
    seen = tmp_path / "seen"
    text = "two words; $(touch no) 'é'"
    cmd = f'echo "$MARATHON_APP_ID|$PORT0|$TEXT" >> {seen}; sleep 0.2; exit 3'
    framework.add("/shop/web", cmd, env={"TEXT": text}, backoffSeconds=0)
    id, port, echoed = lines_of(seen, 2)[0].split("|")
    assert (id, echoed) == ("/shop/web", text) and int(port) > 1024
    failure = framework.app("/shop/web")["lastTaskFailure"]
    assert (failure["state"], failure["message"]) == ("TASK_FAILED", "Command exited with status 3")


def test_a_kill_gives_the_grace_period_and_then_leaves_no_process(framework, tmp_path):
    pids, farewell = tmp_path / "pids", tmp_path / "farewell"
    stubborn = f"sh -c 'trap \"\" TERM; echo $$ >> {pids}; exec sleep 600'"
    polite = f"trap 'sleep 4; echo bye > {farewell}' TERM; echo $$ >> {pids}; sleep 600 & wait"
    cmd = f"{stubborn} & (setsid {stubborn} &); {polite}"
    framework.add("/a", cmd, taskKillGracePeriodSeconds=6)  # Mesos's default is 3
    started = lines_of(pids, 3)
    framework.delete("/v2/apps/a")
    until(lambda: not framework.get("/v2/tasks")["tasks"])
    assert farewell.read_text() == "bye\n"
    assert not any(is_alive(int(pid)) for pid in started)


def test_a_job_runs_once_shows_its_output_and_leaves_no_daemon(back_end, tmp_path):
    archive = tmp_path / "tool.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        member = tarfile.TarInfo("tool/greeting")
        member.size = 6
        tar.addfile(member, io.BytesIO(b"hello\n"))
    size = {"cpus": 0.1, "mem": 32, "disk": 0}
    cmd = f"(setsid sleep 600 & echo $! > {tmp_path}/pid); cat tool/greeting"
    good = {"id": "good", "run": {"cmd": cmd, "artifacts": [{"uri": str(archive)}], **size}}
    bad = {"id": "bad", "run": {"cmd": "echo oh no >&2; exit 9", **size}}
    done = run("run", *back_end, write(tmp_path / "good", good), write(tmp_path / "bad", bad))
    assert done.returncode == 1
    assert done.stdout == "hello\ngood: succeeded\n"
    assert "oh no\n" in done.stderr and "error: bad: Command exited with status 9" in done.stderr
    assert not is_alive(int((tmp_path / "pid").read_text()))


def test_every_health_protocol_passes_a_server_and_kills_a_task_that_is_none(framework):
    protocols = ("HTTP", "TCP", "MESOS_HTTP", "MESOS_TCP", "COMMAND")
    for protocol in protocols:
        check = {"protocol": protocol, "maxConsecutiveFailures": 2, **QUICK}
        if protocol == "COMMAND":
            check["command"] = {"value": 'test "$KIND" = good'}
        name = protocol.lower().replace("_", "-")
        framework.add(f"/good/{name}", SERVER, env={"KIND": "good"}, healthChecks=[check])
        framework.add(f"/bad/{name}", healthChecks=[{**check, "gracePeriodSeconds": 0}])
    for name in (each.lower().replace("_", "-") for each in protocols):
        until(lambda name=name: framework.app(f"/good/{name}")["tasksHealthy"] == 1)
        failure = until(lambda name=name: framework.app(f"/bad/{name}").get("lastTaskFailure"))
        assert failure["state"] == "TASK_KILLED"
        assert "lastTaskFailure" not in framework.app(f"/good/{name}")


def test_args_checks_over_tls_readiness_and_a_plain_check(framework, tmp_path):
    pem, ready = tmp_path / "server.pem", tmp_path / "ready"
    trustme.CA().issue_cert("elsewhere").private_key_and_cert_chain_pem.write_to_path(pem)
    readiness = {"protocol": "HTTPS", "path": "/ready", "intervalSeconds": 2, "timeoutSeconds": 1}
    framework.add(
        "/a",
        None,
        args=[
            sys.executable,
            "-c",
            f"import os; os.chdir({str(tmp_path)!r}){TLS_SERVER}",
            str(pem),
        ],
        portDefinitions=[{"name": "http-api"}],
        healthChecks=[{"protocol": each, **QUICK} for each in ("HTTPS", "MESOS_HTTPS")],
        readinessChecks=[{**readiness, "preserveLastResponse": True}],
        check={"exec": {"command": {"argv": ["test", "-e", str(ready)]}}, **QUICK},
    )

    def seen():
        app = framework.get("/v2/apps/a", embed="app.readiness")["app"]
        answers = [each.get("lastResponse", {}) for each in app["readinessCheckResults"]]
        checks = [task.get("checkResult", {}).get("command") for task in app["tasks"]]
        statuses = [each.get("status") for each in answers]
        return app["tasksHealthy"], statuses, checks, len(app["deployments"])

    until(lambda: seen() == (1, [404], [{"exitCode": 1}], 1))
    ready.touch()
    until(lambda: seen() == (1, [], [{"exitCode": 0}], 0))


class Load(threading.Thread):
    """Asks every task for its page, again and again, and notes how many answered each time."""

    def __init__(self, framework):
        super().__init__(daemon=True)
        self.url, self.rounds, self.stop = framework.url, [], threading.Event()

    def run(self):
        known = set()  # of ports, as a new task may get that of one which has ended
        while not self.stop.wait(0.02) and len(self.rounds) < 20_000:
            tasks = requests.get(f"{self.url}/v2/tasks", timeout=30).json()["tasks"]
            known |= {task["ports"][0] for task in tasks}
            self.rounds.append([page for port in known if (page := self._page(port))])

    def _page(self, port):
        with suppress(requests.RequestException):
            reply = requests.get(f"http://127.0.0.1:{port}/version", timeout=30)
            return reply.text.strip() if reply.ok else None


def test_a_rolling_upgrade_under_load_keeps_its_minimum_and_a_bad_version_changes_nothing(
    framework,
):
    def version(name):
        return f"echo {name} > version; {SERVER}"

    check = {"protocol": "MESOS_HTTP", "path": "/version", **QUICK}
    strategy = {"minimumHealthCapacity": 1, "maximumOverCapacity": 0.4}
    framework.add(
        "/web",
        version("one"),
        instances=3,
        healthChecks=[check],
        upgradeStrategy=strategy,
        labels={"SHUTDOWN_DELAY_SECONDS": "0.5"},
    )
    framework.await_deployments()
    load = Load(framework)
    load.start()
    framework.put("/v2/apps/web", {"cmd": version("two")})
    framework.await_deployments()
    stuck = framework.put("/v2/apps/web", {"cmd": SERVER})  # it has no /version
    framework.await_running("/web", 4)
    seen = len(load.rounds)
    until(lambda: len(load.rounds) > seen + 40)
    assert [each["id"] for each in framework.get("/v2/deployments")] == [stuck["deploymentId"]]
    framework.delete(f"/v2/deployments/{stuck['deploymentId']}")
    framework.await_deployments()
    load.stop.set()
    load.join()
    assert min(map(len, load.rounds)) == 3 and max(map(len, load.rounds)) == 4
    assert (load.rounds[0], load.rounds[-1]) == (["one"] * 3, ["two"] * 3)
