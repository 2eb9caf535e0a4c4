"""A placement as the TaskInfo that either back end launches."""

from base64 import b64encode

from attrs import evolve, frozen

from executor.protocol import messages
from executor.protocol.gpus import VISIBLE_DEVICES, Binding
from executor.protocol.recordio import Json
from executor.protocol.video_spec import write_spec
from framework.clusters.resource_slices import write_lots
from framework.clusters.taskinfo import Launch, program, task_info
from framework.model.app import App, Fetch
from framework.model.deployment import timestamp
from framework.model.offer import take
from framework.model.resources import NOTHING, Resources
from framework.model.task import Task
from framework.scheduling.actions import Placement

EXECUTOR_SHARE = Resources(cpus=0.01, mem=32)  # the least that Mesos wants an executor to have
INSTALLED = "framework-executor"


@frozen
class OurExecutor:
    """How an agent gets this package's executor, and starts it."""

    command: str = INSTALLED
    archive: str | None = None  # a URI for the Mesos fetcher


def describe(placement: Placement, executor: OurExecutor) -> Json:
    """Our executor runs video, and commands whose cards it must claim. Mesos's runs the rest."""
    task, app = placement.task, placement.app
    is_ours = app.video is not None or _must_claim(task)
    share = app.executor_resources if app.has_custom_executor else None
    if is_ours:
        # Out of the task's own resources, since the two share one container and its limits.
        share = EXECUTOR_SHARE.capped_at(Resources(app.resources.cpus / 2, app.resources.mem / 2))
        if executor.archive and app.container and app.container.image:
            executor = OurExecutor()  # an archive is built for the agents' Python, not an image's
        if executor.archive:
            app = evolve(app, fetch=(*app.fetch, Fetch(executor.archive, cache=True)))
    if _must_claim(task):
        app = _without_own_choice(app)
    for_executor, for_task = take(placement.lots, share or NOTHING)
    launch = Launch(
        task_id=task.id,
        version=timestamp(task.version),
        hostname=task.node.hostname,
        agent_id=task.node.id,
        host_ports=task.ports,
        resources=write_lots(for_task),
        executor_resources=write_lots(for_executor),
        environment=_visible_devices(task),
        executor_command=executor.command if is_ours else None,
        run_id=placement.run.id if placement.run else None,
        enforce_role=placement.role_enforced,
    )
    info = task_info(app, launch)
    if is_ours:
        info["data"] = b64encode(messages.encode(_orders(placement))).decode()
    return info


def _must_claim(task: Task) -> bool:
    return task.resources.gpus > 0 and task.devices is None


def _visible_devices(task: Task) -> dict[str, str]:
    """CUDA numbers the cards that the isolator allows from 0, whatever they are on the host."""
    is_isolated = task.devices and task.devices.binding is Binding.ISOLATED
    if is_isolated or not task.resources.gpus:
        return {VISIBLE_DEVICES: ",".join(map(str, range(task.resources.gpus)))}
    return {}


def _without_own_choice(app: App) -> App:
    """The executor would take it for the node's, and every instance would want the same card."""
    env, secret_env = dict(app.env), dict(app.secret_env)
    env.pop(VISIBLE_DEVICES, None)
    secret_env.pop(VISIBLE_DEVICES, None)
    return evolve(app, env=env, secret_env=secret_env)


def _orders(placement: Placement) -> messages.Orders:
    task, app = placement.task, placement.app
    if app.video is None:
        return messages.Orders(command=program(app), gpus=placement.gpus)
    assignment = messages.Assignment(
        video=write_spec(app.video),
        device="gpu" if task.resources.gpus else "cpu",
        cpus=app.resources.cpus,
        mem=app.resources.mem,
        run_id=f"{task.owner}@{task.configured}",
    )
    return messages.Orders(video=assignment, gpus=placement.gpus)
