"""A real distributed training on real Mesos, and a gang on the embedded back end."""

import json
import re
import signal

import pytest

from tests.support.api.served import job
from tests.support.needs import ROOT
from tests.support.pytorch import torch_program
from tests.support.running import is_alive, lines_of
from tests.support.waiting import until


def members(framework, id):
    tasks = framework.get("/v2/tasks", of=id, embed=["runs", "details"])["tasks"]
    return sorted(tasks, key=lambda task: task["rank"])


@pytest.mark.slow
def test_torchrun_on_two_nodes_outlives_a_member_and_the_scheduler(mesos, serve, rig):
    training = json.loads((ROOT / "examples" / "gang-training.json").read_text())
    command = training["run"]["cmd"].replace("/opt/training", str(ROOT / "examples"))
    command = command.replace("torchrun", str(torch_program("torchrun")))
    training["run"] |= {"cmd": command, "env": {"STEPS": "60", "GLOO_SOCKET_IFNAME": "lo"}}

    def add_node(name):
        environment = {**rig.for_agent(), "FRAMEWORK_GPU_LOCK_DIR": str(mesos.folder / name)}
        mesos.add_agent(name, "cpus:1;mem:2048;gpus:1", environment=environment)

    def summing(other_than=()):
        tasks = [
            each for each in members(framework, "vision.train") if each["id"] not in other_than
        ]
        said = [framework.output(each["id"]) for each in tasks]
        return len(said) == 2 and all("the sum of 1 to 2 is 3" in each for each in said) and tasks

    add_node("a")
    framework = serve("--master", mesos.address)
    framework.post("/v1/jobs", training)
    framework.post("/v1/jobs/vision.train/runs")
    until(lambda: "too small for more than 1" in str(framework.get("/v2/why/vision.train")))
    assert not mesos.processes()
    add_node("b")
    first = until(summing)
    assert len({each["slaveId"] for each in first}) == 2

    # A stopped member cannot notice that its peer is gone: only the scheduler will end it.
    framework.stop(signal.SIGKILL)
    left, killed = (
        [each for each in mesos.processes(task["id"]) if "all_reduce.py" in each.cmdline()[-1]]
        for task in first
    )
    for processes, number in ((left, signal.SIGSTOP), (killed, signal.SIGKILL)):
        for each in processes:
            each.send_signal(number)
    framework.start()
    second = until(lambda: summing(other_than=[each["id"] for each in first]))
    assert left and not any(is_alive(each.pid) for each in left)

    framework.stop(signal.SIGKILL)
    framework.start()
    until(lambda: not framework.get("/v1/jobs/vision.train/runs"))
    history = framework.get("/v1/jobs/vision.train", embed="history")["history"]
    assert (history["successCount"], history["failureCount"]) == (1, 0)
    assert len(history["successfulFinishedRuns"][0]["tasks"]) == 4
    for each in second:
        assert len(re.findall("is 3\n", framework.output(each["id"]))) == 60
    until(lambda: not mesos.processes())


def test_on_the_embedded_back_end_one_members_failure_ends_the_others(serve, tmp_path):
    told = tmp_path / "told"
    tell = f'echo "$NODE_RANK $NNODES $MASTER_ADDR:$MASTER_PORT $PEERS $$" >> {told}'
    fail = f'until [ "$(wc -l < {told})" = 3 ]; do sleep 0.05; done; exit 7'
    command = f'{tell}; if [ "$NODE_RANK" = 2 ]; then {fail}; fi; exec sleep 600'
    framework = serve()
    framework.post("/v1/jobs", job("g", command) | {"labels": {"GANG_SIZE": "3"}})
    framework.post("/v1/jobs/g/runs")
    ranks, sizes, masters, peers, pids = zip(*map(str.split, lines_of(told, 3)), strict=True)
    assert sorted(ranks) == ["0", "1", "2"] and set(sizes) == {"3"} and len(set(peers)) == 1
    assert set(masters) == {peers[0].split(",")[0]} and len(set(peers[0].split(","))) == 3
    until(lambda: not framework.get("/v1/jobs/g/runs"))
    (failed,) = framework.get("/v1/jobs/g", embed="history")["history"]["failedFinishedRuns"]
    assert failed["error"] == "Rank 2: Command exited with status 7"
    assert not any(is_alive(int(pid)) for pid in pids)
