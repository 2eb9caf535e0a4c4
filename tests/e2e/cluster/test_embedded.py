"""What only the embedded back end does."""

import os
import signal
import socket

import psutil

from tests.support import driver
from tests.support.running import is_alive, lines_of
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
    assert "Killed while its files were being fetched" in framework.log.read_text()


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
