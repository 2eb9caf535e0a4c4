"""A placement as the TaskInfo that either back end launches."""

from base64 import b64encode

from attrs import evolve, frozen

from executor.protocol import messages
from executor.protocol.gpus import VISIBLE_DEVICES, Binding
from executor.protocol.recordio import Json
from executor.protocol.video_json import write_spec
from framework.clusters.environment import gang_variables
from framework.clusters.resource_slices import write_slices
from framework.clusters.taskinfo import Launch, program, task_info
from framework.model.app import App, Fetch
from framework.model.deployment import timestamp
from framework.model.offer import take
from framework.model.resources import NOTHING, Resources
from framework.model.task import Task
from framework.scheduling.actions import Placement

EXECUTOR_SHARE = Resources(cpus=0.01, mem=32)  # the least that Mesos wants an executor to have
KILL_PATIENCE = 10  # seconds after its task's grace period, until our executor itself is ended
INSTALLED = "framework-executor"
# DC/OS gives executors a PATH with neither of the places that the docs install to.
FIND_INSTALLED = (
    f'exec "$(PATH=$PATH:/usr/local/bin:/opt/framework/bin; command -v {INSTALLED}'
    f' || echo {INSTALLED})"'
)
SECRET_PREFIX = "FRAMEWORK_TASK_SECRET_"


@frozen
class OurExecutor:
    """How an agent gets this package's executor, and starts it."""

    command: str = INSTALLED
    archive: str | None = None  # a URI for the Mesos fetcher
    allowance: Resources = NOTHING  # what the agent can let it use beyond a command's resources


def describe(placement: Placement, executor: OurExecutor) -> Json:
    """Our executor runs video, and commands whose cards it must lock. Mesos's runs the rest."""
    if placement.gang:
        told = gang_variables(placement.task, placement.gang)
        placement = evolve(placement, app=placement.app.with_env(told))
    task, app = placement.task, placement.app
    share = app.executor_resources if app.has_custom_executor else None
    orders = _orders(placement) if app.video or _must_lock_cards(task) else None
    if orders:
        # Out of the task's own resources, since the two share one container and its limits.
        share = EXECUTOR_SHARE.capped_at(Resources(app.resources.cpus / 2, app.resources.mem / 2))
        secret_env = {held: app.secret_env[name] for name, held in orders.secrets.items()}
        app = evolve(app, env={}, secret_env=secret_env)
        if orders.command:
            app = evolve(app, limits=_limits(app, executor.allowance, share))
        if executor.archive and app.container and app.container.image:
            executor = OurExecutor()  # an archive is built for the agents' Python, not an image's
        if executor.archive:
            app = evolve(app, fetch=(*app.fetch, Fetch(executor.archive, cache=True)))
    command = FIND_INSTALLED if executor.command == INSTALLED else executor.command
    for_executor, for_task = take(placement.slices, share or NOTHING)
    launch = Launch(
        task_id=task.id,
        version=timestamp(task.version),
        hostname=task.node.hostname,
        agent_id=task.node.id,
        host_ports=task.ports,
        resources=write_slices(for_task),
        executor_resources=write_slices(for_executor),
        environment=_visible_devices(task),
        executor_command=command if orders else None,
        run_id=placement.run.id if placement.run else None,
        enforce_role=placement.role_enforced,
    )
    info = task_info(app, launch)
    if orders:
        info["data"] = b64encode(messages.encode(orders)).decode()
    return info


def _must_lock_cards(task: Task) -> bool:
    return task.resources.gpus > 0 and task.devices is None


def _visible_devices(task: Task) -> dict[str, str]:
    """CUDA numbers the cards that the isolator allows from 0, whatever they are on the host."""
    is_isolated = task.devices and task.devices.binding is Binding.ISOLATED
    if is_isolated or not task.resources.gpus:
        return {VISIBLE_DEVICES: ",".join(map(str, range(task.resources.gpus)))}
    return {}


def _limits(app: App, allowance: Resources, share: Resources) -> dict[str, float | None]:
    """The agent adds the executor's share to a task's limit, to make the container's."""
    limits = dict(app.limits)
    for name in ("cpus", "mem"):
        asked, more = getattr(app.resources, name), getattr(allowance, name)
        if asked and more and (limit := limits.get(name, asked)) is not None:
            limits[name] = round(limit + more - getattr(share, name), 3)
    return limits


def _orders(placement: Placement) -> messages.Orders:
    task, app = placement.task, placement.app
    chosen = {VISIBLE_DEVICES} if _must_lock_cards(task) or _visible_devices(task) else set()
    secrets = (name for name in app.secret_env if name not in chosen)
    orders = messages.Orders(
        gpus=placement.gpus,
        environment={name: value for name, value in app.env.items() if name not in chosen},
        secrets={name: f"{SECRET_PREFIX}{number}" for number, name in enumerate(secrets)},
    )
    if app.video is None:
        return evolve(orders, command=program(app))
    assignment = messages.Assignment(
        video=write_spec(app.video),
        device="gpu" if task.resources.gpus else "cpu",
        cpus=app.resources.cpus,
        mem=app.resources.mem,
        run_id=f"{task.owner}@{task.configured}",
    )
    return evolve(orders, video=assignment)
