"""Binding on a real master and real agents, which have no isolator."""

import json
import shlex
import shutil
import site
import tarfile
import threading
import venv
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

from tests.support.gpu.rig import uuid
from tests.support.needs import ROOT
from tests.support.running import is_alive, lines_of, run, write
from tests.support.waiting import until

TWO_GPUS = "cpus:2;mem:1024;gpus:2"
ANYWHERE = {"GPU_SCHEDULING_BEHAVIOR": "unrestricted"}
ABSENT = ("--executor-command", "not-installed")


def telling(path):
    return f'echo "$MARATHON_APP_ID=${{CUDA_VISIBLE_DEVICES-unset}}" >> {path}; exec sleep 600'


def devices_of(framework, id):
    return [task["devices"] for task in framework.get("/v2/tasks", of=id, embed="details")["tasks"]]


def job(cmd, **run):
    return {"id": "j", "run": {"cmd": cmd, "cpus": 0.1, "mem": 64, "disk": 0, "gpus": 1, **run}}


def test_two_gpu_tasks_see_different_cards_and_a_cpu_task_none(mesos, serve, rig, tmp_path):
    mesos.add_agent("gpu", TWO_GPUS, environment=rig.for_agent())
    framework, seen = serve("--master", mesos.address), tmp_path / "seen"
    rig.use(0, gpu=55, decoder=0, memory=0)
    check = {"protocol": "COMMAND", "command": {"value": 'test -n "$CUDA_VISIBLE_DEVICES"'}}
    check |= {"delaySeconds": 0, "intervalSeconds": 1}
    framework.add("/cpu", telling(seen), labels=ANYWHERE)
    framework.add("/gpu", telling(seen), gpus=1, instances=2, healthChecks=[check])
    assert sorted(lines_of(seen, 3)) == ["/cpu=", f"/gpu={uuid(0)}", f"/gpu={uuid(1)}"]
    until(lambda: framework.app("/gpu")["tasksHealthy"] == 2)
    ours = sorted((task["name"], "executor_id" in task) for task in mesos.tasks())
    assert ours == [("cpu", False), ("gpu", True), ("gpu", True)]

    def busy():
        cards = [each["cards"][0] for each in devices_of(framework, "/gpu")]
        return {card["uuid"]: card["usage"]["gpuPercent"] for card in cards if card["usage"]}

    until(lambda: busy() == {uuid(0): 55, uuid(1): 0})
    framework.stop()
    framework.start()
    assert [each["binding"] for each in devices_of(framework, "/gpu")] == ["bound"] * 2

    (victim, _) = framework.get("/v2/tasks", of="/gpu", embed="details")["tasks"]
    sleeper = next(each for each in mesos.processes(victim["id"]) if each.cmdline()[0] == "sleep")
    sleeper.parent().kill()
    assert lines_of(seen, 4)[3] == f"/gpu={victim['devices']['cards'][0]['uuid']}"
    assert not is_alive(sleeper.pid)


def test_an_apps_variables_reach_its_task_and_checks_but_not_the_executor(
    mesos, serve, rig, tmp_path
):
    mesos.add_agent("gpu", TWO_GPUS, environment=rig.for_agent())
    framework, seen = serve("--master", mesos.address), tmp_path / "seen"
    names = ("PATH", "PYTHONHOME", "LD_LIBRARY_PATH", "MESOS_AGENT_ENDPOINT")
    env = dict.fromkeys((*names, "FRAMEWORK_GPU_LOCK_DIR"), "/own") | {"SSL_ENABLED": "1"}
    check = {"protocol": "COMMAND", "command": {"value": 'test "$PATH" = /own'}, "delaySeconds": 0}
    tell = f"echo {' '.join(f'${name}' for name in names)} $CUDA_VISIBLE_DEVICES >> {seen}"
    fields = {"gpus": 1, "instances": 2, "env": env, "healthChecks": [check]}
    framework.add("/own", f"{tell}; exec /bin/sleep 600", **fields)
    assert sorted(lines_of(seen, 2)) == [f"{'/own ' * len(names)}{uuid(n)}" for n in (0, 1)]
    until(lambda: framework.app("/own")["tasksHealthy"] == 2)


def test_without_our_executor_a_command_still_runs_as_generic_and_no_failure(
    mesos, serve, tmp_path
):
    mesos.add_agent("gpu", TWO_GPUS)
    framework, seen = serve("--master", mesos.address, *ABSENT), tmp_path / "seen"
    framework.add("/gpu", telling(seen), gpus=1, backoffSeconds=300)
    framework.await_running("/gpu")
    (devices,) = devices_of(framework, "/gpu")
    assert devices["binding"] == "generic" and "not-installed" in devices["note"]
    assert lines_of(seen) == ["/gpu=unset"] and "lastTaskFailure" not in framework.app("/gpu")
    framework.post("/v1/jobs", job("true"))
    framework.post("/v1/jobs/j/runs")
    until(lambda: framework.get("/v1/jobs/j", embed="history")["history"]["successCount"])
    assert len(mesos.tasks("TASK_FAILED")) == 1


def test_required_binding_fails_the_first_task_with_the_cause_and_then_avoids_the_node(
    mesos, serve, rig
):
    mesos.add_agent("counts", TWO_GPUS, environment={"CUDA_VISIBLE_DEVICES": ""})
    framework = serve("--master", mesos.address, "--require-gpu-binding")
    framework.add("/gpu", gpus=1, backoffSeconds=0)
    failure = until(lambda: framework.app("/gpu").get("lastTaskFailure"))
    assert failure["state"] == "TASK_FAILED" and "GPU binding is required" in failure["message"]
    (why,) = until(lambda: [w for w in framework.get("/v2/why/gpu")["why"] if w["never"]])
    assert "generic: counted, not bound" in why["reason"]
    mesos.add_agent("real", TWO_GPUS, environment=rig.for_agent())
    assert [framework.await_running("/gpu")[0]["slaveId"]] == mesos.agent_ids("real")
    assert len(mesos.tasks("TASK_FAILED")) == 1


def test_told_of_the_isolator_it_numbers_cards_from_0_under_mesoss_executor(mesos, serve, tmp_path):
    mesos.add_agent("gpu", TWO_GPUS)
    options = ("--gpu-isolation", "on", "--require-gpu-binding", *ABSENT)
    framework, seen = serve("--master", mesos.address, *options), tmp_path / "seen"
    framework.add("/gpu", telling(seen), gpus=2, env={"CUDA_VISIBLE_DEVICES": "5"})
    assert lines_of(seen) == ["/gpu=0,1"]
    assert devices_of(framework, "/gpu")[0]["binding"] == "isolated"
    assert not mesos.tasks("TASK_FAILED")


def test_an_executor_that_comes_as_an_archive_from_a_signed_url_binds_cards(mesos, rig, tmp_path):
    """As docs/executor.md makes it, but borrowing the dependencies, which would take minutes."""
    built = tmp_path / "built" / "executor-env"
    venv.create(built, symlinks=True)
    packages = next(built.glob("lib/*/site-packages"))
    shutil.copytree(ROOT / "executor", packages / "executor")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    with tarfile.open(archive := tmp_path / "executor-env.tar", "w") as tar:
        tar.add(built, built.name)
    shutil.rmtree(built)
    mesos.add_agent("gpu", TWO_GPUS, environment=rig.for_agent() | {"PATH": "/usr/bin:/bin"})
    command = "executor-env/bin/python -P -m executor"
    path = write(tmp_path / "job", job("echo $CUDA_VISIBLE_DEVICES"))
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        signed = f"http://127.0.0.1:{server.server_port}/{archive.name}?signature=a/b"
        options = ("--executor-uri", signed, "--executor-command", command)
        done = run("run", "--master", mesos.address, *options, path)
        server.shutdown()
    assert done.stdout == f"{uuid(0)}\nj: succeeded\n", done.stderr


def test_a_real_agent_takes_the_doctors_flags_and_the_doctor_judges_the_cluster(start_mesos, rig):
    node = rig.for_framework("gg")
    printed = run("doctor", "--agent-flags", "--pool", "lab", environment=node).stdout
    flags = dict(each.removeprefix("--").split("=") for each in shlex.split(printed))
    mesos = start_mesos(filter_gpu_resources="false")
    good = mesos.add_agent("good", flags["resources"], attributes=flags["attributes"])
    wrong = mesos.add_agent("wrong", "gpus:3")
    done = run("doctor", "--master", mesos.address, "--json", environment=node)
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert {name: check["status"] for name, check in checks.items()} == {
        "master": "ok",
        "version": "ok",
        "GPU filter": "warning",
        f"{good.address}: isolator": "warning",
        f"{good.address}: count": "ok",
        f"{good.address}: attributes": "ok",
        f"{wrong.address}: isolator": "warning",
        f"{wrong.address}: count": "failed",
        f"{wrong.address}: attributes": "warning",
    }
    assert checks[f"{good.address}: attributes"]["detail"] == "Stand-in_GPU, 16384 MiB"
    assert checks[f"{good.address}: isolator"]["detail"].startswith("no gpu/nvidia")
    assert "gpus_are_scarce" in checks["GPU filter"]["fix"] and done.returncode == 1
    mesos.master.kill()
    down = run("doctor", "--master", mesos.address)
    assert down.returncode == 1 and "cannot list the agents" in down.stdout
