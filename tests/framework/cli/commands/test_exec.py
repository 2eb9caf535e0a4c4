"""What `framework exec` tells the scheduler while its command runs."""

import pytest

from framework.cli.commands import exec as exec_command
from framework.clusters.cluster import Excerpt
from framework.model.task import TaskState
from framework.scheduling.workloads import execs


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

    monkeypatch.setattr(execs, "renew", end_at_the_third)
    said = api.command("exec", "sleep", "600", status=status).stderr
    assert ("its job was removed" in said) == bool(status) and api.get("/v1/jobs") == []


@pytest.mark.parametrize(("lost", "status"), [(0, 0), (5, 1)])
def test_it_succeeds_only_with_the_whole_output(api, monkeypatch, lost, status):
    listed = []

    def read(task, name, offset, length):
        if task.id in api.cluster._tasks:
            listed.extend(api.get("/v1/jobs"))
            api.report(task.id, TaskState.FINISHED)
        return Excerpt(b"", lost, lost)

    monkeypatch.setattr(api.cluster, "read", read)
    api.command("exec", "--team", "/vision", "tar", "c", ".", status=status)
    assert listed[0]["id"].startswith("vision.") and "tar c ." in listed[0]["run"]["cmd"][:20]


def test_no_cure_speaks_of_a_job(api):
    said = api.command("exec", "--gpus", 99, "true", status=1).stderr
    assert "can never start" in said and "job" not in said
