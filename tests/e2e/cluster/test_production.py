"""Our executor and scheduler on agents with TLS, tokens, users, quotas and memory limits."""

import json
import os
import re
import signal
import ssl
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import requests

from executor.protocol.mesos.tls import MesosAdapter
from tests.support.mesos import janitor, namespaces
from tests.support.mesos.isolated import WITHOUT_GPU_ISOLATOR, IsolatedCluster, NoIsolationError
from tests.support.needs import ROOT
from tests.support.running import TIED_TO_US, is_alive, lines_of, run, write
from tests.support.waiting import free_port, until

OURS = {"isolation": WITHOUT_GPU_ISOLATOR}  # so our executor runs commands with GPUs


def taking(mib):
    return f"exec {sys.executable} -Sc 'import time; x = b\"x\" * ({mib} << 20); time.sleep(600)'"


def test_the_cluster_turns_away_pythons_own_ciphers_and_an_executor_with_no_token(isolated):
    url = f"https://localhost:{isolated.add_agent('a').port}/api/v1/executor"
    with requests.Session() as session:
        session.trust_env, session.verify = False, isolated.ca_bundle
        ciphers = {each["name"] for each in ssl.create_default_context().get_ciphers()}
        if "AES128-SHA" not in ciphers:  # a distribution may choose otherwise
            with pytest.raises(requests.ConnectionError):
                session.post(url)
        session.mount("https://", MesosAdapter())
        assert session.post(url, json={}).status_code == 401


def test_a_certificate_that_nobody_vouches_for_is_refused_with_the_cause(isolated, tmp_path):
    other = {"LIBPROCESS_SSL_CA_FILE": requests.certs.where()}
    isolated.add_agent("a", environment=other, **OURS)
    job = {"id": "j", "run": {"cmd": "true", "cpus": 1, "mem": 64, "disk": 0, "gpus": 1}}
    done = run("run", *isolated.options, "--require-gpu-binding", write(tmp_path / "job", job))
    assert done.returncode == 1
    assert "LIBPROCESS_SSL_CA_FILE" in done.stderr and "certificate verify failed" in done.stderr
    for options in (
        [isolated.url],
        [f"https://localhost:{isolated.master.port}", *isolated.options[2:]],
    ):
        assert "certificate verify failed" in run("doctor", "--master", *options).stdout


@pytest.mark.parametrize("window", [{}, {"executor_reregistration_timeout": "1secs"}])
def test_tasks_outlive_their_agent_and_never_see_the_token(isolated, serve, tmp_path, window):
    agent = isolated.add_agent("a", **OURS, **window)
    framework, seen = serve(*isolated.options), tmp_path / "seen"
    look = f"cat /proc/$$/environ /proc/$PPID/environ >> {seen}; echo >> {seen}; exec sleep 600"
    framework.add("/a", look, gpus=1, cpus=0.5, instances=2)
    before = sorted(task["id"] for task in framework.await_running("/a", 2))
    lines_of(seen, 2)
    variables = seen.read_text().split("\0")
    assert "LIBPROCESS_SSL_ENABLED=true" in variables
    assert not [each for each in variables if "eyJ" in each and "TOKEN" in each]
    agent.kill()
    logs = list(agent.folder.rglob("runs/*-*/stderr"))
    until(lambda: all("lost the agent" in log.read_text() for log in logs))
    with pytest.raises(subprocess.TimeoutExpired):  # until their pauses are at their longest
        framework.process.wait(3)
    agent.start()
    until(lambda: agent.log.read_text().count("Finished recovery") == 2)
    assert "Killing un-reregistered executor" not in agent.log.read_text()
    assert agent.log.read_text().count("Received Subscribe request for HTTP executor") == 4
    assert sorted(task["id"] for task in framework.running("/a")) == before


def test_a_command_has_all_its_memory_and_one_that_takes_more_gets_one_line(isolated, serve):
    node = isolated.add_agent("a", "cpus:1;mem:128;gpus:2", **OURS).node
    framework = serve(*isolated.options)
    framework.add("/fits", f"({taking(56)}) & sleep 600", gpus=1, cpus=0.5, mem=64)
    (task,) = framework.await_running("/fits")

    def limit(name):
        (path,) = (path for top in node.cgroups for path in top.glob(f"mesos/*/{name}"))
        return int(path.read_text())

    assert (limit("cpu.cfs_quota_us"), limit("memory.limit_in_bytes")) == (60_000, 128 << 20)
    until(lambda: any(each.memory_info().rss > 56 << 20 for each in isolated.processes(task["id"])))
    framework.add("/greedy", taking(200), gpus=1, cpus=0.5, mem=64, backoffSeconds=300)
    message = until(lambda: framework.app("/greedy").get("lastTaskFailure"))["message"]
    assert "\n" not in message and len(message) < 100, message
    assert message.startswith("Memory limit exceeded"), message
    assert [each["id"] for each in framework.running("/fits")] == [task["id"]]


def test_tasks_run_as_the_user_of_the_day_and_one_that_the_agent_lacks_is_named(
    isolated, serve, tmp_path
):
    isolated.add_agent("a", "cpus:4;mem:1024", **OURS)
    (seen := tmp_path / "seen").touch()
    seen.chmod(0o666)
    framework = serve(*isolated.options, "--user", "no-such-user")
    framework.add("/a", f"id -un >> {seen}; exec sleep 600", cpus=1, backoffSeconds=300)
    until(lambda: "lastTaskFailure" in framework.app("/a"))
    assert "No such user 'no-such-user'" in framework.get("/v2/why/a")["why"][0]["reason"]
    assert len(isolated.tasks("TASK_DROPPED")) == 1
    framework.stop()
    framework.arguments[-1] = "nobody"
    framework.start()
    assert lines_of(seen) == ["nobody"]
    framework.post("/v2/groups", {"id": "/team", "enforceRole": True})
    framework.add("/team/b", cpus=1)
    framework.await_running("/team/b")


def test_the_dcos_example_stays_up_with_dcoss_path_on_an_agent_that_is_not_localhost(
    isolated, serve, tmp_path
):
    isolated.add_agent("a", "cpus:2;mem:2048", hostname="127.0.0.2", **OURS)
    example = json.loads((ROOT / "examples/dcos-service.json").read_text())
    del example["secrets"], example["container"], example["env"]["FRAMEWORK_SERVICE_ACCOUNT"]
    example["env"] |= {
        "FRAMEWORK_MASTER": isolated.url,
        "FRAMEWORK_STATE": str(tmp_path / "state.db"),
        "FRAMEWORK_CA_BUNDLE": isolated.ca_bundle,
    }
    marathon = serve(*isolated.options, "--name", "marathon")
    marathon.post("/v2/apps", example | {"instances": 1})
    until(lambda: marathon.app("/gpu-framework")["tasksHealthy"])
    until(lambda: len(isolated.frameworks()) == 2)
    assert "lastTaskFailure" not in marathon.app("/gpu-framework")


@pytest.mark.mesos
@pytest.mark.parametrize("kind", ["start_mesos", "isolated"])
def test_a_trial_cluster_that_is_killed_leaves_nothing_behind(kind, request, serve, tmp_path):
    request.getfixturevalue(kind)  # to skip where it cannot run
    command = [*TIED_TO_US, sys.executable, "-m", "tests.support.mesos", "--port", str(free_port())]
    command += ["--isolated"] * (kind == "isolated")
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE) as trial:
        try:
            advice = [trial.stdout.readline() for _ in range(3)][-1].decode().split()
            framework = serve(*advice[2:-1])
            framework.add("/a", cpus=1)
            framework.await_running("/a")
            (folder,) = tmp_path.glob("tmp*")
            everyone = {*janitor.processes_of(folder)}
            everyone |= {each.pid for each in psutil.Process(trial.pid).children(recursive=True)}
            memberships = "".join(Path(f"/proc/{pid}/cgroup").read_text() for pid in everyone)
            names = set(re.findall(rf"{namespaces.PREFIX}\w+", memberships))
            cgroups = [top / name for top in namespaces.own_cgroups().values() for name in names]
            assert any(map(Path.exists, cgroups)) == (kind == "isolated")
        finally:
            trial.send_signal(signal.SIGKILL)
    until(lambda: not any(map(is_alive, everyone)))
    until(lambda: not any(map(Path.exists, cgroups)))
    assert str(folder) not in Path("/proc/self/mountinfo").read_text()


@pytest.mark.parametrize(
    ("user", "hierarchies", "cause"),
    [(1000, namespaces.CONTROLLERS, "need root"), (0, ["cpu,cpuacct"], "devices, freezer, memory")],
)
def test_a_host_that_cannot_isolate_is_told_why(monkeypatch, tmp_path, user, hierarchies, cause):
    monkeypatch.setattr(os, "geteuid", lambda: user)
    monkeypatch.setattr(namespaces, "own_cgroups", lambda: hierarchies)
    with pytest.raises(NoIsolationError, match=cause):
        IsolatedCluster(tmp_path, tmp_path)
