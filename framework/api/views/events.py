"""The scheduler's notices, as Marathon's events."""

from collections.abc import Iterable, Iterator

from framework.api.replies import Json
from framework.api.views import tasks
from framework.api.views.deployments import current_step, plan_json, step_json
from framework.definitions.marathon.checks import HEALTH_CHECKS
from framework.model import ids
from framework.model.app_parts.checks import HealthCheck
from framework.model.deployment import Deployment, Verb, timestamp
from framework.model.task import Task, TaskState
from framework.scheduling import actions
from framework.scheduling.actions import Notice, Phase
from framework.scheduling.events import Disconnected, ExecutorSaid

Event = tuple[str, Json]


def events_of(notice: Notice) -> Iterator[Event]:
    """As in Marathon, they tell nothing of jobs."""
    match notice:
        case actions.TaskChanged(task, message) if tasks.belongs_to_app(task):
            yield from _task_changed(task, message)
        case actions.HealthChanged(task):
            yield "instance_health_changed_event", _instance(task) | {"healthy": task.healthy}
            yield "health_status_changed_event", _checked(task) | {"alive": bool(task.healthy)}
        case actions.CheckFailed(task, check, cause, kills):
            yield "failed_health_check_event", _checked(task) | {"healthCheck": _check(check)}
            if kills:
                yield "unhealthy_instance_kill_event", _placed(task) | {"reason": cause}
        case actions.DeploymentChanged(deployment, phase):
            yield from _deployment_changed(deployment, phase)
        case actions.AppChanged():
            yield from _checks_changed(notice)
        case Disconnected():
            yield "scheduler_disconnected_event", {}
        case ExecutorSaid(executor_id, node_id, data):
            sender = {"executorId": executor_id, "slaveId": node_id}
            yield "framework_message_event", sender | {"message": data}


def _instance(task: Task) -> Json:
    version = timestamp(task.version)
    return {
        "instanceId": tasks.instance_id(task),
        "runSpecId": task.owner,
        "runSpecVersion": version,
    }


def _checked(task: Task) -> Json:
    version = timestamp(task.version)
    return {"appId": task.owner, "instanceId": tasks.instance_id(task), "version": version}


def _placed(task: Task) -> Json:
    return _checked(task) | {"taskId": task.id, "host": task.node.hostname, "slaveId": task.node.id}


def _check(check: HealthCheck) -> Json:
    written: list[Json] = HEALTH_CHECKS.write((check,))
    return written[0]


def _task_changed(task: Task, message: str) -> Iterator[Event]:
    network = {"ipAddresses": tasks.addresses(task), "ports": tasks.host_ports(task)}
    status = {"taskStatus": task.state, "message": message}
    yield "status_update_event", _placed(task) | network | status
    is_gone = task.state in (TaskState.LOST, TaskState.GONE_BY_OPERATOR)
    condition = "Gone" if is_gone else task.state.name.title()
    where = {"agentId": task.node.id, "host": task.node.hostname}
    yield "instance_changed_event", _instance(task) | where | {"condition": condition}


def _deployment_changed(deployment: Deployment, phase: Phase) -> Iterator[Event]:
    step, plan = current_step(deployment), plan_json(deployment)
    # Marathon's light plan leaves these two trees out, but marathon-python needs the keys.
    plan |= {"original": {"id": ids.ROOT}, "target": {"id": ids.ROOT, "version": plan["version"]}}
    progress = {"plan": plan, "currentStep": step_json(step)}
    if deployment.step == 0 and phase in (Phase.STEP_BEGAN, Phase.SUCCEEDED):
        group = common_group(deployment.apps_before, deployment.folders_before)
        yield "group_change_success", {"groupId": group, "version": plan["version"]}
    match phase:
        case Phase.STEP_BEGAN:
            yield "deployment_info", progress
        case Phase.STEP_ENDED:
            for app_id in (id for id, verb in step.items() if verb is Verb.STOP):
                yield "app_terminated_event", {"appId": app_id}
            yield "deployment_step_success", progress
        case Phase.SUCCEEDED:
            yield "deployment_success", {"id": deployment.id, "plan": plan}
        case Phase.CANCELLED:
            yield "deployment_step_failure", progress
            reason = "The deployment was cancelled, or another one overrode it"
            yield "deployment_failed", {"id": deployment.id, "plan": plan, "reason": reason}


def common_group(app_ids: Iterable[str], group_ids: Iterable[str]) -> str:
    """The lowest group that holds all of these."""
    group, *others = {*map(ids.parent, app_ids), *group_ids} or {ids.ROOT}
    for other in others:
        while not ids.is_within(other, group):
            group = ids.parent(group)
    return group


def _checks_changed(change: actions.AppChanged) -> Iterator[Event]:
    before, after = (app.health_checks if app else () for app in (change.before, change.after))
    app = {"appId": change.app_id, "version": timestamp(change.version)}
    for check in (each for each in before if each not in after):
        yield "remove_health_check_event", app | {"healthCheck": _check(check)}
    for check in (each for each in after if each not in before):
        yield "add_health_check_event", app | {"healthCheck": _check(check)}
