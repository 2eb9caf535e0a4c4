"""Which release an owner should run, and which kind of workload that is."""

from framework.model.deployment import Release
from framework.scheduling.state.view import View
from framework.scheduling.workloads import deployments
from framework.scheduling.workloads.job_runs import JobRun
from framework.scheduling.workloads.services import ServiceWorkload
from framework.scheduling.workloads.video import VideoWork
from framework.scheduling.workloads.workload import Workload


def in_force(state: View, owner: str) -> Release | None:
    run = state.runs.get(owner)
    return state.release(owner, run.version) if run else deployments.in_force(state, owner)


def workload_of(state: View, release: Release) -> Workload:
    run = state.runs.get(release.owner)
    if release.app.video:
        return VideoWork(release, run)
    return JobRun(release, run) if run else ServiceWorkload(release)
