"""`framework exec`, and what it shares with `job run --wait`."""

from unittest.mock import Mock

import click
import pytest

from executor.protocol.task_logs import BEYOND_THE_END
from framework.cli.client.http import Client, NoAnswer
from framework.cli.client.run_output import RunOutput
from framework.cli.commands import exec as exec_command
from framework.clusters.cluster import ClusterError, Excerpt
from framework.model.task import TaskState
from framework.scheduling.workloads import execs
from tests.support.api.served import job
from tests.support.waiting import until


@pytest.mark.parametrize(("renewed_every", "status"), [(0.05, 0), (600, 1)])
def test_the_command_lasts_only_while_it_is_renewed(api, monkeypatch, renewed_every, status):
    monkeypatch.setattr(exec_command, "RENEW_EVERY", renewed_every)
    monkeypatch.setattr(execs, "LIFETIME", 600 if status == 0 else 0.2)
    renew, renewals = execs.renew, []

    def end_at_the_third(state, job_id):
        renew(state, job_id)
        renewals.append(job_id)
        if len(renewals) == 3:
            api.cluster.report(next(iter(state.tasks)), TaskState.FINISHED)

    monkeypatch.setattr(api.cluster, "read", lambda *_: Excerpt(b"", 0, 0))
    monkeypatch.setattr(execs, "renew", end_at_the_third)
    said = api.command("exec", "sleep", "600", status=status).stderr
    assert ("its job was removed" in said) == bool(status) and api.get("/v1/jobs") == []


@pytest.mark.parametrize(
    ("looks", "is_written", "of_exec", "of_run"),
    [
        ([Excerpt(b"all", 0, 3)], True, 0, 0),
        ([Excerpt(b"end", 5, 8)], True, 1, 1),
        ([Excerpt(b"all", 0, 3)], False, 1, 1),
        ([Excerpt(b"sta", 0, 8), FileNotFoundError()], True, 1, 1),
        ([Excerpt(b"old", 0, 8), Excerpt(b"", 3, 0), Excerpt(b"", 0, 0)], True, 1, 0),
        ([ClusterError("no route to the agent")], True, 1, 0),
    ],
    ids=["whole", "rotated", "disk full", "sandbox removed", "rotated by Mesos", "unreadable"],
)
def test_success_needs_the_whole_output(api, monkeypatch, looks, is_written, of_exec, of_run):
    left = {}

    def read(task, name, offset, length):
        if api.cluster.runs(task.id):
            api.report(task.id, TaskState.FINISHED)
        if name == "stderr":
            return Excerpt(b"", 0, 0)
        if not task.state.ended:
            raise FileNotFoundError
        if isinstance(look := next(left.setdefault(task.id, iter(looks))), Exception):
            raise look
        return look

    monkeypatch.setattr(api.cluster, "read", read)
    monkeypatch.setattr(api.cluster, "keep", lambda *_: is_written)
    api.post("/v1/jobs", job("j"))
    for words, status in ((["exec", "true"], of_exec), (["job", "run", "j", "--wait"], of_run)):
        assert ("warning: " in api.command(*words, status=status).stderr) == bool(of_exec)


def test_logs_not_yet_looked_at_are_kept_and_let_go_too(api, monkeypatch):
    """The first thing printed may block at a pager, or find that `head` has gone."""
    kept, client = [], Client(api.url)
    api.post("/v1/jobs", job("j"))
    api.post("/v1/jobs/j/runs", followed=True)
    [task] = until(lambda: api.get("/v2/tasks", embed="runs")["tasks"])
    api.cluster.logs[task["id"], "stdout"] = b"text"
    monkeypatch.setattr(api.cluster, "keep", lambda _, *place: kept.append(place) or True)
    monkeypatch.setattr(click, "echo", Mock(side_effect=BrokenPipeError))
    output = RunOutput(client)
    with pytest.raises(BrokenPipeError):
        output.show_more({task["id"]: None})
    output.keep()
    output.let_go()
    assert [offset for name, offset in kept if name == "stderr"] == [0, BEYOND_THE_END]


def test_a_client_that_leaves_asks_a_silent_scheduler_only_once():
    client = Mock(**{"send.side_effect": NoAnswer("timed out")})
    output = RunOutput(client)
    with pytest.raises(NoAnswer):
        output.show_more({"a": 0, "b": 1})
    client.send.reset_mock()
    output.let_go()
    assert client.send.call_count == 1


def test_its_job_belongs_to_the_team_and_shows_the_command(api, monkeypatch):
    listed = []

    def read(task, name, offset, length):
        if api.cluster.runs(task.id):
            listed.extend(api.get("/v1/jobs"))
            api.report(task.id, TaskState.FINISHED)
        return Excerpt(b"", 0, 0)

    monkeypatch.setattr(api.cluster, "read", read)
    api.command("exec", "--team", "/vision", "tar", "c", ".")
    assert listed[0]["id"].startswith("vision.") and "tar c ." in listed[0]["run"]["cmd"][:20]


def test_no_cure_speaks_of_a_job(api):
    said = api.command("exec", "--gpus", 99, "true", status=1).stderr
    assert "can never start" in said and "job" not in said
