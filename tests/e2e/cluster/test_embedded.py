"""What only the embedded back end does."""

import os
import pwd
import signal
import socket

import psutil
import pytest

from executor.protocol import task_logs
from tests.support import driver
from tests.support.running import is_alive, lines_of, run
from tests.support.waiting import until


def test_a_signal_ends_the_tasks_and_the_next_start_brings_them_back(serve, tmp_path):
    pids = tmp_path / "pids"
    framework = serve()
    framework.add("/a", f"echo $$ >> {pids}; exec sleep 600")
    (first,) = lines_of(pids)
    assert framework.stop(signal.SIGINT) == 0
    assert not is_alive(int(first))
    framework.start()
    assert is_alive(int(lines_of(pids, 2)[1]))


def test_a_kill_does_not_wait_for_a_download(serve):
    framework = serve()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        framework.add("/a", fetch=[{"uri": f"http://127.0.0.1:{silent.getsockname()[1]}/big"}])
        with silent.accept()[0]:
            framework.delete("/v2/apps/a")
            until(lambda: not framework.get("/v2/tasks")["tasks"], seconds=30)
    assert "is TASK_KILLED" in framework.log.read_text()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_has_begun_to_start_is_not_launched_again_by_the_next_scheduler(serve, number):
    framework = serve()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        artifacts = [{"uri": f"http://127.0.0.1:{silent.getsockname()[1]}/big"}]
        run = {"cmd": "true", "cpus": 0.1, "mem": 32, "disk": 0, "artifacts": artifacts}
        framework.post("/v1/jobs", {"id": "j", "run": run})
        framework.post("/v1/jobs/j/runs")
        with silent.accept()[0]:
            framework.stop(number)
    framework.start()
    until(lambda: not framework.get("/v1/jobs/j/runs"))
    (failed,) = framework.get("/v1/jobs/j", embed="history")["history"]["failedFinishedRuns"]
    assert len(failed["tasks"]) == 1


def test_kill_9_leaves_no_orphan_and_no_double(serve, tmp_path):
    log = tmp_path / "log"
    framework = serve()
    cmd = f"trap 'sleep 2; echo end >> {log}; exit' TERM; echo start >> {log}; sleep 600 & wait"
    framework.add("/a", cmd, taskKillGracePeriodSeconds=30)
    lines_of(log)
    framework.stop(signal.SIGKILL)
    framework.start()
    assert lines_of(log, 3) == ["start", "end", "start"]


def test_a_task_does_not_outlive_its_executor(serve, tmp_path):
    pids = tmp_path / "pids"
    framework = serve()
    framework.add("/a", f"echo $$ >> {pids}; exec sleep 600", backoffSeconds=100)
    task = psutil.Process(int(lines_of(pids)[0]))
    os.kill(task.ppid(), signal.SIGKILL)
    failure = until(lambda: framework.app("/a").get("lastTaskFailure"))
    assert failure["message"] == "Executor terminated with signal Killed"
    until(lambda: not is_alive(task.pid))


def test_kill_9_of_scheduler_and_executors_together_doubles_nothing(serve, tmp_path):
    pids = tmp_path / "pids"
    framework = serve()
    ways = {"plain": "", "bare": "env -i", "daemon": "setsid -w"}
    for id, way in ways.items():
        quiet = ">/dev/null 2>&1" * (id == "daemon")
        framework.add(
            f"/{id}", f"cd /; exec {way} sh -c 'echo $$ >> {pids}; exec sleep 600' {quiet}"
        )
    old = [psutil.Process(int(pid)) for pid in lines_of(pids, 3)]
    doomed = [scheduler := psutil.Process(framework.process.pid), *scheduler.children()]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for each in doomed:
            each.send_signal(number)
    framework.process.wait()
    assert all(is_alive(each.pid) for each in old)
    framework.start()
    survivors = [each for each in old if is_alive(each.pid)]
    for each in survivors:
        each.kill()
    assert not survivors and lines_of(pids, 6)


def test_a_stopped_executor_holds_up_neither_a_kill_nor_the_end_nor_the_next_start(serve, tmp_path):
    pids = tmp_path / "pids"

    def stop_the_executor(count):
        task = psutil.Process(int(lines_of(pids, count)[-1]))
        task.parent().suspend()
        return task.pid

    framework = serve()
    framework.add("/a", f"echo $$ >> {pids}; exec sleep 600")
    stopped = [stop_the_executor(1)]
    framework.delete("/v2/apps/a/tasks")
    stopped.append(stop_the_executor(2))
    framework.stop(signal.SIGKILL)
    framework.start()
    stopped.append(stop_the_executor(3))
    assert framework.stop() == 0 and not any(map(is_alive, stopped))


def test_a_task_that_prints_without_end_takes_two_files_and_its_end_can_be_read(serve):
    framework = serve()
    count = 6_000_000  # 47 MB
    framework.add("/a", f"seq {count}; sleep 600")
    (task,) = framework.await_running("/a")
    path = f"/v2/tasks/{task['id']}/logs/stdout"
    until(lambda: framework.call("GET", path, offset=-8).text == f"{count}\n")
    files = list((framework.folder / "state.db.sandboxes" / task["id"]).glob("stdout*"))
    assert [each.stat().st_size <= task_logs.LARGEST_FILE for each in files] == [True, True]
    log = ("task", "log", "/a", "--url", framework.url)
    assert run(*log, "--lines", 2).stdout == f"{count - 1}\n{count}\n"
    kept = run(*log).stdout.partition("\n")[2]
    assert kept.count("\n") == count - int(kept[:10].split()[0]) + 1 > count / 3


def test_a_launch_that_fails_at_once_says_why_and_is_not_repeated_at_once(serve):
    framework = serve()
    framework.add("/a", env={"A": "x" * 140_000}, backoffSeconds=0)
    until(lambda: len(framework.get("/v2/tasks", embed="ended")["tasks"]) >= 2)
    assert "at most 128 KiB in one variable" in framework.app("/a")["lastTaskFailure"]["message"]
    ended = framework.get("/v2/tasks", embed="ended")["tasks"]
    assert len({each["stagedAt"][:19] for each in ended}) == len(ended)  # no two in one second


@pytest.mark.parametrize("shared", [False, True], ids=["alone", "shared"])
def test_tasks_get_the_schedulers_environment_only_if_nobody_else_may_submit(
    serve, tmp_path, shared
):
    secrets = {"AWS_SECRET_ACCESS_KEY": "cloud-key", "FRAMEWORK_TOKEN": "own-token"}
    framework = serve(*["--no-auth"] * shared, environment=secrets | {"HOME": str(tmp_path)})
    peek = f"cat /proc/{framework.process.pid}/environ" if shared else ":"
    framework.add("/a", f"env; {peek}; echo end; sleep 600")
    (task,) = framework.await_running("/a")
    seen = until(lambda: (text := framework.output(task["id"])).endswith("end\n") and text)
    assert ("cloud-key" in seen, "own-token" in seen, "PATH=" in seen) == (not shared, False, True)
    user = pwd.getpwuid(os.geteuid())
    home = user.pw_dir if shared else tmp_path
    assert f"HOME={home}" in seen.splitlines()
    if shared:
        assert {f"USER={user.pw_name}", f"LOGNAME={user.pw_name}"} <= set(seen.splitlines())


def test_gpu_tasks_get_distinct_cards_and_cpu_tasks_run_beside_them_with_none(serve, tmp_path):
    environment = driver.environment(driver.build(tmp_path, [driver.NVML]), cards="ggg")
    framework = serve(environment={**environment, "CUDA_VISIBLE_DEVICES": "0,2"})
    seen = tmp_path / "seen"
    cmd = f'echo "$MARATHON_APP_ID=${{CUDA_VISIBLE_DEVICES-unset}}" >> {seen}; sleep 600'
    framework.add("/cpu", cmd)
    lines_of(seen)
    framework.add("/gpu", cmd, gpus=1, instances=3)
    assert sorted(line[:11] for line in lines_of(seen, 3)) == [
        "/cpu=",
        "/gpu=GPU-a0",
        "/gpu=GPU-a2",
    ]
    assert [each["count"] for each in framework.get("/v2/queue")["queue"]] == [1]
