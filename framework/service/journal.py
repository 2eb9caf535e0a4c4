"""What happens, as log lines for a person."""

import asyncio
import logging
import re

from framework.model.task import TaskState
from framework.model.work import UNKNOWN_END
from framework.scheduling import actions
from framework.scheduling.actions import Notice, Phase
from framework.scheduling.events import Connected, Disconnected
from framework.scheduling.reports.explain import explain
from framework.scheduling.state.view import View

log = logging.getLogger("framework")

PATIENCE = 3.0  # seconds that work may wait before the log says why
MOST_EXPLAINED = 20  # in one round
ORDINARY = (TaskState.RUNNING, TaskState.FINISHED, TaskState.KILLED, TaskState.UNKNOWN)


class Journal:
    def __init__(self, state: View) -> None:
        self._state = state
        self._outage: str | None = None

    def __call__(self, notice: Notice) -> None:
        match notice:
            case Connected():
                self._outage = None
                log.info("connected to %s as %s", notice.master, notice.framework_id)
            case Disconnected() if notice.cause != self._outage:
                self._outage = notice.cause
                log.warning("%s; trying again", notice.cause)
            case actions.TaskChanged(task, message):
                is_trouble = task.state.ended or task.state is TaskState.UNREACHABLE
                level = logging.WARNING if is_trouble else logging.DEBUG
                level = logging.INFO if task.state in ORDINARY else level
                said = f": {message}" if message else ""
                host = task.node.hostname
                keys = {"task": task.id, "owner": task.owner, "state": task.state, "host": host}
                log.log(level, "%s is %s on %s%s", task.id, task.state, host, said, extra=keys)
                if task.state is TaskState.RUNNING and task.devices and task.devices.note:
                    log.warning("the GPUs of %s are %s", task.id, task.devices.note)
            case actions.KillDecided(task_id, cause):
                log.info("killing %s: %s", task_id, cause, extra={"task": task_id})
            case actions.CheckFailed(task, _, cause, kills):
                log.warning("%s is unhealthy%s: %s", task.id, ", and is killed" * kills, cause)
            case actions.DeploymentChanged(deployment, Phase.STEP_BEGAN):
                step = deployment.steps[deployment.step]
                what = ", ".join(f"{verb.name.lower()} {id}" for id, verb in step.items())
                log.info("deployment %s: %s", deployment.id, what)
            case actions.DeploymentChanged(deployment, Phase.SUCCEEDED | Phase.CANCELLED):
                log.info("deployment %s %s", deployment.id, notice.phase)
            case actions.RunStarted(run):
                log.info("run %s has begun", run.key)
            case actions.WorkerWarned(task, text):
                log.warning("%s: %s", task.id, text, extra={"task": task.id, "owner": task.owner})
            case actions.WorkEnded(work) if work.error == UNKNOWN_END:
                log.warning("%s: %s", work.owner, work.error)
            case actions.WorkEnded(work) if work.error:
                log.warning("%s failed: %s", work.owner, work.error)
            case actions.WorkEnded(work):
                log.info("%s is done", work.owner)

    async def explain_waiting(self) -> None:
        """Say once why each owner waits, and again when more than the figures have changed."""
        said: dict[str, str] = {}
        while True:
            await asyncio.sleep(PATIENCE)
            state = self._state
            said = {owner: gist for owner, gist in said.items() if owner in state.queue}
            waiting = [o for o in state.queue if state.connection and not state.delayed_until(o)]
            for owner in sorted(waiting, key=said.__contains__)[:MOST_EXPLAINED]:
                if owner not in said:
                    said[owner] = ""  # new ones get a round's grace
                    continue
                await asyncio.sleep(0)  # each explanation looks at every node
                if owner not in state.queue:
                    continue
                explanation = str(explain(state, owner))
                gist = re.sub(r"\d+", "", explanation)
                if said[owner] != gist:
                    log.warning("%s waits: %s", owner, explanation)
                said[owner] = gist
