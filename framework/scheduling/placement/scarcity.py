"""The rule that keeps GPU nodes for GPU work, and what each task therefore asks for."""

from attrs import evolve

from framework.model.app import App, Behavior
from framework.model.deployment import Release
from framework.model.node import Capacity
from framework.model.offer import UNRESERVED
from framework.model.resources import NOTHING, Resources
from framework.scheduling.nodes import constraints, gpu_binding
from framework.scheduling.nodes.traits import Traits
from framework.scheduling.offers.matching import Requirements
from framework.scheduling.refusals import Reason, Refusal
from framework.scheduling.state import State
from framework.scheduling.state.offer_book import FreeResources


def requirements_of(state: State, release: Release) -> Requirements:
    app, role = release.app, state.role_of(release)
    resources = app.resources
    if app.has_custom_executor:
        resources += app.executor_resources or NOTHING
    if _falls_back_to_cpu(state, app):
        resources = evolve(resources, gpus=0)
    held = frozenset({role, UNRESERVED})
    is_run = release.owner in state.runs
    default = state.settings.job_behavior if is_run else state.settings.app_behavior
    is_exempt = resources.gpus or app.preemptible
    return Requirements(
        app=app,
        resources=resources,
        role=role,
        accepted_roles=held if app.accepted_roles is None else held & set(app.accepted_roles),
        behavior=Behavior.UNRESTRICTED if is_exempt else app.gpu_behavior or default,
        traits=Traits.of(app, with_gpus=resources.gpus > 0),
        priority=app.priority,
        preemptible=app.preemptible,
    )


def eligible(state: State, app: App, traits: Traits) -> list[Capacity]:
    """The nodes that would be allowed if the app had no task yet."""
    spread = constraints.Spread(app.constraints)
    capacities = state.capacities.values()
    return [each for each in capacities if not (traits.unmet(each.node) or spread.unmet(each.node))]


def _falls_back_to_cpu(state: State, app: App) -> bool:
    """Only when there is no GPU to wait for. Busy GPUs mean waiting."""
    if not (app.video and app.video.cpu_fallback and app.resources.gpus):
        return False
    nodes = eligible(state, app, Traits.of(app, with_gpus=True))
    with_gpus = (each.node.id for each in nodes if each.total.gpus)
    return state.is_surveyed and all(gpu_binding.unusable(state, app, 1, id) for id in with_gpus)


def known_reserve(state: State, requirements: Requirements) -> Resources | None:
    """What the task must leave for each free GPU on any node. None if no amount is enough."""
    if requirements.behavior is Behavior.HEADROOM:
        return state.settings.reserve or state.gpu_demand.reserve or NOTHING
    return NOTHING if requirements.behavior is Behavior.UNRESTRICTED else None


def refusal(
    state: State, requirements: Requirements, node_id: str, room: FreeResources
) -> Refusal | None:
    if room.gpus <= 0 or requirements.behavior is Behavior.UNRESTRICTED:
        return None
    if requirements.behavior is Behavior.RESTRICTED:
        message = f"needs no GPU, and the node is kept for work on its {room.gpus} free"
        return Refusal(Reason.SCARCE, message, 0, room.gpus)
    reserve = (
        state.settings.reserve or state.gpu_demand.reserve or _even_share(state, node_id, room)
    )
    for wanted, free, kept, unit in (
        (requirements.resources.cpus, room.cpus, reserve.cpus, "cpus"),
        (requirements.resources.mem, room.mem, reserve.mem, "MiB"),
    ):
        if wanted > (spare := max(round(free - kept * room.gpus, 3), 0)):
            message = (
                f"needs {wanted:.10g} {unit}, and {spare:.10g} can be spared after "
                f"{kept:.6g} for each free GPU"
            )
            return Refusal(Reason.SCARCE, message, wanted, spare)
    return None


def _even_share(state: State, node_id: str, room: FreeResources) -> Resources:
    capacity = state.capacities.get(node_id)
    whole = capacity.total if capacity and capacity.total.gpus else room
    return Resources(whole.cpus / whole.gpus, whole.mem / whole.gpus)
