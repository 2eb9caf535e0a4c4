"""Which release an owner should run, and which kind of workload that is."""

from framework.model.deployment import Release
from framework.model.work import is_run
from framework.scheduling.state.view import View
from framework.scheduling.workloads import deployments
from framework.scheduling.workloads.gang_runs import GangRun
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
    if not is_run(release.owner):
        return ServiceWorkload(release)
    return (GangRun if release.app.instances > 1 else JobRun)(release, run)
