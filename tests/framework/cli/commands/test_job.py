"""Arrays and gangs, as `framework job` starts and shows them."""

import pytest

from framework.model.task import TaskState
from tests.support.api.served import job
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--array", "0-10000"], 1, "at most 10,000 runs"),
        (["--array", "1-9999999"], 1, "at most 10,000 runs"),
        (["--array", "10000000"], 1, "may go up to 9,999,999"),
        (["--array", "5-1"], 1, "5-1 is an empty range"),
        (["--array", "1-5:0"], 1, "1-5:0 is an empty range"),
        (["--array", ""], 1, "such as 0-49"),
        (["--array", "-1"], 1, "such as 0-49"),
        (["--max-parallel", "2"], 2, "needs --array"),
        (["--array", "1", "--retry-failed"], 2, "leave out --array"),
        (["--retry-failed"], 1, "j has no array"),
        (["--env", "K"], 2, "'K' is not NAME=VALUE"),
    ],
)
def test_a_bad_option_starts_nothing(api, options, status, cause):
    api.post("/v1/jobs", job("j"))
    assert cause in api.command("job", "run", "j", *options, status=status).stderr
    assert api.get("/v1/jobs/j/runs") == []


def test_an_array_is_listed_explained_and_stopped_as_one(api):
    api.post("/v1/jobs", job("j"))
    api.command("job", "update", "j", "run.gpus=1")
    said = api.command("job", "run", "j", "--array", "1, 10-30:10", "--max-parallel", 3).stdout
    name = said.split()[-1]
    (head, row) = api.command("job", "runs", "j").stdout.splitlines()
    assert row.startswith(name) and row.index("3 waiting, 1 running") == head.index("RUNS")
    for id in ("j", name):
        assert api.command("why", id).stdout.count(" waits: ") == 1
    api.command("job", "kill", "j")
    until(lambda: not api.get("/v1/jobs/j/runs"))
    assert "1 failed (1), 3 cancelled" in api.command("job", "runs", "j").stdout
    rows = [line.split() for line in api.command("job", "runs", name).stdout.splitlines()[1:]]
    assert [(row[0], row[2]) for row in rows] == [
        ("1", "failed"),
        ("10", "cancelled"),
        ("20", "cancelled"),
        ("30", "cancelled"),
    ]


def test_a_gang_shows_its_members_and_their_lines_by_rank(api, monkeypatch):
    api.post("/v1/jobs", job("g") | {"labels": {"GANG_SIZE": "2"}})
    read = api.cluster.read

    def grown(task, name, offset, length):
        """Half a line, and at the next look the rest and the task's end."""
        if name == "stdout":
            is_first = (task.id, name) not in api.cluster.logs
            api.cluster.logs[task.id, name] = b"I am" + b" %d\nbye" % task.rank * (not is_first)
            if not is_first and task.id in api.cluster._tasks:
                api.report(task.id, TaskState.FINISHED)
        return read(task, name, offset, length)

    monkeypatch.setattr(api.cluster, "read", grown)
    lines = api.command("job", "run", "g", "--wait").stdout.splitlines()
    assert sorted(line for line in lines if line.startswith("[")) == [
        "[0] I am 0",
        "[0] bye",
        "[1] I am 1",
        "[1] bye",
    ]
    (filed,) = api.get("/v1/jobs/g", embed="history")["history"]["successfulFinishedRuns"]
    assert filed["gang"]["size"] == 2
    assert [each["rank"] for each in filed["gang"]["members"]] == [0, 1]


def test_a_retry_with_nothing_to_repeat_succeeds(api):
    api.post("/v1/jobs", job("j"))
    api.command("job", "run", "j", "--array", "3")
    (task,) = until(lambda: api.get("/v2/tasks", embed="runs")["tasks"])
    api.report(task["id"], TaskState.FINISHED)
    until(lambda: not api.get("/v1/jobs/j/runs"))
    assert "none is retried" in api.command("job", "run", "j", "--retry-failed", "--wait").stdout
