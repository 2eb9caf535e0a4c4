"""Health and readiness: which tasks to probe, and what the results mean."""

from attrs import evolve

from framework.model.app import App
from framework.model.app_parts.checks import HealthCheck
from framework.model.task import Health, Task, TaskState
from framework.scheduling.actions import CheckFailed, HealthChanged, Probe
from framework.scheduling.events import Probed, ProbeDue, Status
from framework.scheduling.state import State
from framework.scheduling.state.view import View
from framework.scheduling.tasks import lifecycle

EAGER_INTERVAL = 5.0  # seconds between probes, at most, until a new task first answers


def start_probing(state: State, task: Task) -> None:
    checks = enumerate(state.app_of(task).health_checks)
    indexes: list[int | None] = [index for index, check in checks if check.protocol.by_scheduler]
    for index in indexes if task.ready else [*indexes, None]:
        if ProbeDue(task.id, index) not in state.timers:
            state.timers.set(ProbeDue(task.id, index), state.now)


def on_status(state: State, task: Task, status: Status) -> None:
    if task.state is TaskState.RUNNING:
        start_probing(state, task)
    if status.healthy is None:
        return
    for index, check in enumerate(state.app_of(task).health_checks):
        # Reconciliation repeats the last result, which is no new failure.
        is_new = status.receipt or task.health[index].alive != status.healthy
        if is_new and not check.protocol.by_scheduler:
            cause = None if status.healthy else status.message or "the executor's check failed"
            task = _record(state, task, index, cause)


def on_due(state: State, due: ProbeDue) -> None:
    task = state.tasks.get(due.task_id)
    if task is None or task.state is not TaskState.RUNNING or not task.counts:
        return
    app = state.app_of(task)
    if due.check is None:
        ready = app.readiness_checks[0]
        index = [port.name for port in app.ports].index(ready.port_name)
        address = _address(app, task, index)
        probe = Probe(task.id, None, ready.protocol, *address, ready.path, ready.timeout)
    else:
        check = app.health_checks[due.check]
        host, port = _address(app, task, check.port_index, check.port)
        path, version = check.path or "/", check.ip_protocol
        timeout = check.timeout or HealthCheck().timeout  # to Mesos 0 is no limit, not no time
        probe = Probe(task.id, due.check, check.protocol, host, port, path, timeout, version)
    state.actions.append(probe)
    state.timers.set(due, state.now + probe.timeout + EAGER_INTERVAL)  # unless it is answered


def _address(app: App, task: Task, index: int, port: int | None = None) -> tuple[str, int]:
    """A port that is mapped to the host is probed there, and any other in the container."""
    host_port = task.ports[index] if index < len(task.ports) else None
    if port is None and host_port is not None:
        return task.node.hostname, host_port
    has_own_address = task.addresses and app.network_mode != "host"
    host = task.addresses[0] if has_own_address else task.node.hostname
    return host, port if port is not None else app.ports[index].container_port


def on_probed(state: State, probed: Probed) -> None:
    task = state.tasks.get(probed.task_id)
    if task is None or task.state is not TaskState.RUNNING or not task.counts:
        return
    if probed.check is None:
        _judge_readiness(state, task, probed)
    else:
        _judge_health(state, task, probed.check, probed)


def _judge_readiness(state: State, task: Task, probed: Probed) -> None:
    check, due = state.app_of(task).readiness_checks[0], ProbeDue(task.id, None)
    if probed.status in check.ready_statuses:
        state.tasks[task.id] = evolve(task, ready=True)
        state.task_notes.note_ready(task.id)
        state.timers.cancel(due)
        state.reconcile_soon(task.owner)
    else:
        state.task_notes.note_unready(probed)
        state.timers.set(due, state.now + min(check.interval, EAGER_INTERVAL))


def _judge_health(state: State, task: Task, index: int, probed: Probed) -> None:
    check = state.app_of(task).health_checks[index]
    cause = _cause_of_failure(check, probed)
    never_well = task.health[index].first_success is None
    in_grace = never_well and state.now < (task.started_at or 0) + check.grace_period
    ignored = check.ignore_http_1xx and 100 <= (probed.status or 0) < 200
    eager = cause is not None and in_grace
    interval = min(check.interval, EAGER_INTERVAL) if eager else check.interval
    state.timers.set(ProbeDue(task.id, index), state.now + max(interval, 1))
    if ignored:
        return
    if not eager:
        _record(state, task, index, cause)
    elif cause != task.health[index].cause:  # no failure yet, but it is why a deployment waits
        state.tasks[task.id] = _with_health(task, index, evolve(task.health[index], cause=cause))


def _with_health(task: Task, index: int, health: Health) -> Task:
    return evolve(task, health=(*task.health[:index], health, *task.health[index + 1 :]))


def complaint(state: View, task: Task) -> str | None:
    """What a check last found wrong with a task that is not serving."""
    causes = [health.cause for health in task.health if not health.alive]
    if probed := state.task_notes.readiness.get(task.id):
        answer = f"answered {probed.status}" if probed.status else f"failed: {probed.error}"
        causes.append(f"its readiness check {answer}")
    return next(filter(None, causes), None)


def _cause_of_failure(check: HealthCheck, probed: Probed) -> str | None:
    if probed.status is not None and not 200 <= probed.status < 400:
        return f"{check.path or '/'} answered {probed.status}"
    return probed.error


def _record(state: State, task: Task, index: int, cause: str | None) -> Task:
    before, check, now = task, state.app_of(task).health_checks[index], state.now
    past = task.health[index]
    result: Health
    if cause is None:
        first = past.first_success or now
        kept = past.cause if past.last_failure else None  # one from the grace period was no failure
        result = evolve(
            past, alive=True, failures=0, first_success=first, last_success=now, cause=kept
        )
    else:
        failures = past.failures + 1
        result = evolve(past, alive=False, failures=failures, last_failure=now, cause=cause)
    task = _with_health(task, index, result)
    if cause is None and past.alive:  # only the time is new, and this is most probes
        state.tasks.amend(task.id, task)
    else:
        state.tasks[task.id] = task
    if task.healthy != before.healthy:
        state.notices.append(HealthChanged(task))
        state.reconcile_soon(task.owner)
    if cause is not None:
        state.reconcile_soon(task.owner)  # an upgrade gives up on an old task that keeps failing
        kills = 0 < check.max_failures <= result.failures
        state.notices.append(CheckFailed(task, check, cause, kills))
        if kills and check.protocol.by_scheduler:  # an executor kills its own task
            lifecycle.kill(state, task, verdict(state, task) or cause)
    return state.tasks[task.id]


def verdict(state: View, task: Task) -> str | None:
    """Which health check the task fails, and what that found."""
    for check, health in zip(state.app_of(task).health_checks, task.health, strict=False):
        if health.alive is False:
            times = "once" if health.failures == 1 else f"{health.failures} times in a row"
            return f"Its {check.protocol} health check failed {times}: {health.cause}"
    return None
