"""Deployments."""

from collections.abc import Mapping
from itertools import islice

from attrs import asdict

from framework.api.replies import Json
from framework.api.views.apps import readiness
from framework.api.views.queue import explanation
from framework.model.deployment import Deployment, Verb, timestamp
from framework.scheduling.reports import failures
from framework.scheduling.state.view import View

MOST_EXPLAINED = 10  # of the apps that wait for offers: each explanation looks at every node


def step_json(step: Mapping[str, Verb]) -> Json:
    return {"actions": [{"action": verb, "app": app_id} for app_id, verb in step.items()]}


def plan_json(deployment: Deployment) -> Json:
    steps = [step_json(step) for step in deployment.steps]
    return {"id": deployment.id, "version": timestamp(deployment.version), "steps": steps}


def current_step(deployment: Deployment) -> Mapping[str, Verb]:
    return deployment.steps[deployment.step] if deployment.step < len(deployment.steps) else {}


def deployment_json(state: View, deployment: Deployment) -> Json:
    return plan_json(deployment) | {
        "affectedApps": sorted(deployment.apps_before),
        "affectedPods": [],
        "currentActions": [
            {"action": verb, "app": id, "readinessCheckResults": readiness(state, id)}
            for id, verb in current_step(deployment).items()
        ],
        "currentStep": min(deployment.step + 1, len(deployment.steps)),
        "totalSteps": len(deployment.steps),
    }


def progress_json(state: View, deployment: Deployment) -> Json:
    step = current_step(deployment)
    if deployment.id not in state.deployments:
        return {"status": "cancelled" if step else "succeeded", "progress": []}
    unexplained = set(islice((id for id in step if id in state.queue), MOST_EXPLAINED, None))
    progress = (app_progress(state, id, step[id], explained=id not in unexplained) for id in step)
    return {"status": "running", "progress": progress}


def app_progress(state: View, app_id: str, verb: Verb, *, explained: bool = True) -> Json:
    release, tasks = state.current(app_id), state.tasks.of(app_id)
    new = [task for task in tasks if release and task.configured == release.configured]
    loop = failures.loop(state, release) if release else None
    return {
        "app": app_id,
        "action": verb,
        "instances": release.app.instances if release else 0,
        "serving": sum(task.serving for task in new),
        "outdated": len(tasks) - len(new),
        "explanation": explanation(state, app_id) if explained else None,
        "failing": loop and asdict(loop),
    }
