import json

import pytest

from tests.support.api.served import app, job
from tests.support.dcos import Dcos
from tests.support.running import NO_WAITS, write
from tests.support.waiting import until


@pytest.fixture
def dcos(framework, tmp_path):
    return Dcos(tmp_path / "dcos", framework.url)


def row(table, word):
    [line] = [line for line in table.splitlines() if word in line]
    return line.split()


def test_marathon_commands(dcos, framework, mesos, tmp_path):
    file = write(tmp_path / "app.json", app("/ml/model", gpus=1, labels=NO_WAITS))
    assert "Created deployment" in dcos("marathon", "app", "add", file)
    [task] = framework.await_running("/ml/model")
    assert row(dcos("marathon", "app", "list"), "/ml/model")[2:4] == ["0.1", "1/1"]
    assert json.loads(dcos("marathon", "app", "show", "/ml/model"))["gpus"] == 1
    assert row(dcos("marathon", "task", "list"), "/ml/model")[-1] == task["id"]

    dcos("marathon", "app", "restart", "/ml/model")  # which waits, as the old task has the only GPU
    assert "restart" in row(dcos("marathon", "deployment", "list"), "/ml/model")
    assert "locked" in dcos("marathon", "app", "update", "/ml/model", "gpus=0", status=1)
    dcos("marathon", "app", "update", "--force", "/ml/model", "gpus=0")
    framework.await_deployments()
    assert [each["agent_id"]["value"] for each in mesos.tasks()] == mesos.agent_ids("cpu")

    dcos("marathon", "app", "remove", "/ml/model")
    until(lambda: not mesos.tasks())
    half = write(tmp_path / "half.json", app("/half", gpus=0.5))
    assert "TASK_ERROR" in dcos("marathon", "app", "add", half, status=1)


def test_job_commands(dcos, framework, tmp_path):
    go = tmp_path / "go"
    schedule = {"id": "never", "cron": "0 0 1 1 * 2090"}
    waits = job("nightly.report", f"until [ -e {go} ]; do sleep 0.1; done", schedules=[schedule])
    dcos("job", "add", write(tmp_path / "job.json", waits))
    assert "Scheduled" in row(dcos("job", "list"), "nightly.report")
    started = dcos("job", "run", "nightly.report")
    assert framework.get("/v1/jobs/nightly.report/runs")[0]["id"] in started
    assert "Running" in row(dcos("job", "list"), "nightly.report")

    go.touch()
    until(lambda: not framework.get("/v1/jobs/nightly.report/runs"))
    assert "Success" in row(dcos("job", "list"), "nightly.report")
    dcos("job", "remove", "nightly.report")
    assert framework.get("/v1/jobs") == []
