"""Tasks."""

from collections.abc import Iterable

from attrs import asdict

from framework.api.replies import Json
from framework.api.views.common import instant, present
from framework.api.views.nodes import devices_json
from framework.model.app import App
from framework.model.deployment import Verb, timestamp
from framework.model.task import Failure, Health, Task, TaskState
from framework.scheduling.state.view import View, release_key


def belongs_to_app(task: Task) -> bool:
    return task.owner.startswith("/")


def app_id(task: Task) -> str:
    """A job's run is named as Metronome names it to its tasks: /a/b/RUN for the job a.b."""
    return task.owner if belongs_to_app(task) else "/" + task.owner.replace(".", "/")


def instance_id(task: Task) -> str:
    return task.id.rpartition("._app.")[0]


def host_ports(task: Task) -> list[int]:
    return [port for port in task.ports if port is not None]


def addresses(task: Task) -> list[Json]:
    return [
        {"ipAddress": address, "protocol": "IPv6" if ":" in address else "IPv4"}
        for address in task.addresses
    ]


def listed(tasks: Iterable[Task]) -> list[Task]:
    """For load balancers, which must drop a task before it is killed."""
    return [task for task in tasks if task.delisted_until is None]


def once_ready(state: View, task: Task) -> Json:
    """Traefik sends requests to any running task, so an upgrade's new one must first be well."""
    is_untried = task.state is TaskState.RUNNING and not task.has_passed_checks
    deployment = state.deployment_of(task.owner) if is_untried else None
    is_new = deployment and task.version == deployment.version
    is_upgrade = deployment and deployment.steps[deployment.step].get(task.owner) is Verb.RESTART
    return task_json(state, task) | ({"state": TaskState.STARTING} if is_new and is_upgrade else {})


def task_json(state: View, task: Task) -> Json:
    release = state.releases.get(release_key(task.owner, task.version))  # gone once it has ended
    return present(
        {
            "id": task.id,
            "appId": app_id(task),
            "host": task.node.hostname,
            "slaveId": task.node.id,
            "state": task.state,
            "ports": host_ports(task),
            "servicePorts": release.app.service_ports if release else (),
            "ipAddresses": addresses(task),
            "stagedAt": instant(task.staged_at),
            "startedAt": instant(task.started_at),
            "version": timestamp(task.version),
            "role": task.role,
            "region": task.node.region,
            "zone": task.node.zone,
            "localVolumes": _volumes(task, release.app) if release else (),
            "healthCheckResults": [_health(task, h) for h in task.health if h.alive is not None],
            "checkResult": _check(task),
        }
    )


def details(state: View, task: Task) -> Json:
    """What Marathon's task has no key for."""
    job_id, _, run_id = task.owner.partition("/")
    run: Json = {"jobId": job_id, "runId": run_id} if job_id else {}
    if task.rank is not None:
        run["rank"] = task.rank
    devices = devices_json(state, task)
    return {"resources": asdict(task.resources), "healthy": task.healthy, "devices": devices, **run}


def _volumes(task: Task, app: App) -> list[Json]:
    return [
        {"runSpecId": task.owner, "containerPath": volume.container_path, "uuid": task.reservation}
        for volume in (app.persistent_volumes if task.reservation else ())
    ]


def _health(task: Task, health: Health) -> Json:
    return {
        "alive": health.alive,
        "consecutiveFailures": health.failures,
        "firstSuccess": instant(health.first_success),
        "lastSuccess": instant(health.last_success),
        "lastFailure": instant(health.last_failure),
        "lastFailureCause": health.cause,
        "instanceId": instance_id(task),
    }


def _check(task: Task) -> Json | None:
    match task.check:
        case {"http": {"status_code": status}}:
            return {"http": {"statusCode": status}}
        case {"tcp": {"succeeded": succeeded}}:
            return {"tcp": {"succeeded": succeeded}}
        case {"command": {"exit_code": code}}:
            return {"command": {"exitCode": code}}
    return None


def failure_json(failure: Failure) -> Json:
    task = failure.task
    return {
        "appId": app_id(task),
        "host": task.node.hostname,
        "message": failure.message,
        "state": task.state,
        "taskId": task.id,
        "timestamp": instant(failure.at),
        "version": timestamp(task.version),
        "slaveId": task.node.id,
    }
