"""`framework task log`, with real tasks on both back ends."""

import subprocess

import pytest

from tests.support.api.served import command, job
from tests.support.running import FRAMEWORK
from tests.support.waiting import until


@pytest.mark.parametrize("back_end", [pytest.param("mesos", marks=pytest.mark.mesos), "embedded"])
def test_a_log_is_followed_to_the_end_of_its_task(back_end, request, serve, tmp_path):
    framework = request.getfixturevalue("framework") if back_end == "mesos" else serve()
    go = tmp_path / "go"
    script = f"echo first; echo trouble >&2; until [ -e {go} ]; do sleep 0.1; done; echo last"
    framework.post("/v1/jobs", job("talk", script))
    framework.post("/v1/jobs/talk/runs")
    until(lambda: framework.get("/v2/tasks", embed="runs")["tasks"])

    follow = [FRAMEWORK, "task", "log", "talk", "--follow", "--url", framework.url]
    with subprocess.Popen(follow, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert "first\n" in iter(follower.stdout.readline, "")
        finally:
            go.touch()
        assert "last\n" in follower.stdout.readlines()
    assert follower.returncode == 0
    assert "trouble" in command("task", "log", "talk", "--stderr", url=framework.url).stdout
