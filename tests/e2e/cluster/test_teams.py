"""Teams share the GPUs of each back end."""

import pytest

from tests.support.api.served import command
from tests.support.running import lines_of
from tests.support.waiting import until


@pytest.fixture(params=["embedded", pytest.param("mesos", marks=pytest.mark.mesos)])
def four_gpus(request, serve):
    if request.param == "embedded":
        declared = {"FRAMEWORK_GPU_COUNT": "4", "FRAMEWORK_GPU_MEMORY_BYTES": str(2**34)}
        return serve("--cpus", 4, environment=declared)
    mesos = request.getfixturevalue("mesos")
    mesos.add_agent("gpu", "cpus:4;mem:2048;gpus:4")
    return serve("--master", mesos.address)


def test_a_guarantee_is_lent_and_taken_back_and_a_limit_holds(four_gpus, tmp_path):
    framework, log = four_gpus, tmp_path / "log"

    def say(*words):
        return command(*words, url=framework.url).stdout

    say("quota", "set", "vision", "--gpus", 2, "--limit", 2)
    cmd = f"trap 'sleep 1; echo left >> {log}; exit' TERM; echo came >> {log}; sleep 600 & wait"
    framework.add("/audio/sweep", cmd, gpus=1, instances=4, labels={"PREEMPTIBLE": "true"})
    lines_of(log, 4)
    framework.add("/vision/train", f"echo trains >> {log}; sleep 600", gpus=1, instances=3)
    assert sorted(lines_of(log, 8)[4:]) == ["left", "left", "trains", "trains"]
    until(lambda: "vision holds 2 of its 2" in say("why", "/vision/train"))

    framework.stop()
    framework.start()
    keys = ("team", "limit", "heldGpus", "waitingGpus")
    until(
        lambda: (
            [[each[key] for key in keys] for each in framework.get("/v2/quotas")["quotas"]]
            == [["audio", None, 2, 2], ["vision", 2, 2, 1]]
        )
    )
