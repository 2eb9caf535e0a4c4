"""For the dashboard: what waits, and how the deployments stand."""

from collections import Counter
from collections.abc import Sequence

from framework.api.replies import Json
from framework.api.views.common import amounts, instant
from framework.api.views.deployments import app_progress, current_step
from framework.api.views.queue import explanation
from framework.model.deployment import Deployment, timestamp
from framework.model.work import run_key
from framework.scheduling.reports import rollback
from framework.scheduling.state.view import View

MOST_NAMED = 3  # apps of one deployment


def waits_as(state: View, owner: str) -> str:
    """The runs of an array wait as one."""
    run = state.runs.get(owner)
    return run_key(run.job_id, run.array_id) if run and run.array_id else owner


def waiting_together(state: View) -> dict[str, list[str]]:
    """The owners under each name, longest wait first."""
    groups: dict[str, list[str]] = {}
    for owner in sorted(state.queue, key=lambda owner: (state.waiting_since[owner], owner)):
        groups.setdefault(waits_as(state, owner), []).append(owner)
    return groups


def waiting_json(state: View, owners: Sequence[str]) -> Json:
    """The first of `owners` speaks for them all."""
    owner = owners[0]
    id, pending = waits_as(state, owner), state.queue[owner]
    array = state.array_progress.get(id)
    return {
        "id": id,
        "count": pending.count,
        "arrayRuns": array and len(owners) + len(array.due),
        "isGang": pending.requirements.gang_size > 1,
        "since": instant(state.waiting_since[owner]),
        "resources": amounts(pending.requirements.resources),
        "delayed": state.delayed_until(owner) is not None,
        "refused": Counter(each.refusals[0].reason for each in pending.latest.values()),
        **(explanation(state, owner) or {}),
    }


def deployment_standing(state: View, deployment: Deployment) -> Json:
    """With the apps that hold it up most."""
    step = current_step(deployment)
    left = [id for id in step if id not in state.settled]
    left.sort(key=lambda id: (id not in state.streaks, id not in state.queue))
    named = [app_progress(state, id, step[id]) for id in left[:MOST_NAMED]]
    if any(_is_stuck(state, each) for each in named):
        status = "stuck"
    else:
        status = "waiting" if any(id in state.queue for id in left) else "deploying"
    return {
        "id": deployment.id,
        "version": timestamp(deployment.version),
        "status": status,
        "affectedApps": list(deployment.apps_before),
        "currentStep": deployment.step + 1,
        "totalSteps": len(deployment.steps),
        "progress": named,
        "unnamed": len(left) - len(named),
    }


def _is_stuck(state: View, progress: Json) -> bool:
    release, why = state.current(progress["app"]), progress["explanation"]
    new = (task for task in state.tasks.of(progress["app"]) if release and task.is_of(release))
    return bool(progress["failing"] or (why and why["never"])) or any(
        task.healthy is False for task in new
    )


def rollback_json(state: View, deployment: Deployment) -> list[Json]:
    """`version` is null for an app that was added, and for one of which none has served."""
    return [
        {
            "id": id,
            "exists": id in state.apps,
            "before": before and timestamp(before),
            "version": (at := rollback.of_deployment(state, deployment, id)) and timestamp(at),
        }
        for id, before in deployment.apps_before.items()
    ]
