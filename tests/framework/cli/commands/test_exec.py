"""What `framework exec` tells the scheduler while its command runs."""

import pytest

from framework.cli.commands import exec as exec_command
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
