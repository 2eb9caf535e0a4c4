"""What each task of a release needs, given the settings and the cluster."""

from attrs import evolve

from framework.model import gang
from framework.model.behavior import Behavior
from framework.model.deployment import Release
from framework.model.offer import UNRESERVED
from framework.model.resources import NOTHING
from framework.model.teams import team_of
from framework.model.work import is_run
from framework.scheduling.placement.chain import Chain
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import filters_for
from framework.scheduling.state.queue import Requirements
from framework.scheduling.state.view import View
from framework.scheduling.workloads.kinds import workload_of


def requirements_of(state: View, release: Release, role: str) -> Requirements:
    app, held = release.app, frozenset({role, UNRESERVED})
    resources = app.resources
    if app.has_custom_executor:
        resources += app.executor_resources or NOTHING
    requirements = Requirements(
        resources=resources,
        role=role,
        accepted_roles=held if app.accepted_roles is None else held & set(app.accepted_roles),
        host_ports=app.host_ports,
        volumes=app.persistent_volumes,
        behavior=Behavior.UNRESTRICTED,
        priority=state.priority_of(release),
        preemptible=app.preemptible,
        may_borrow=app.may_borrow,
        gpu_profile=app.gpu_profile,
        team=team_of(release.owner) if resources.gpus else "",
        gang_size=gang.size_of(app) if is_run(release.owner) else 1,
    )
    if _falls_back_to_cpu(state, release, requirements):
        on_cpu = evolve(resources, gpus=0)
        requirements = evolve(requirements, resources=on_cpu, team="", gpu_profile="")
    if requirements.resources.gpus or app.preemptible:
        return requirements
    default = workload_of(state, release).default_behavior(state.settings)
    return evolve(requirements, behavior=app.gpu_behavior or default)


def _falls_back_to_cpu(state: View, release: Release, requirements: Requirements) -> bool:
    """Only when there is no GPU to wait for. Busy GPUs mean waiting."""
    app = release.app
    if not (app.video and app.video.cpu_fallback and app.resources.gpus and state.nodes.is_listed):
        return False
    draft, one_gpu = Draft(state), evolve(requirements, resources=evolve(app.resources, gpus=1))
    chain = Chain(draft, one_gpu, filters_for(release, one_gpu))
    with_gpus = (each.node for each in draft.capacities() if each.total.gpus)
    return all(any(each.bars(draft, node) for each in chain.node_filters) for node in with_gpus)
