"""Changes to apps and groups, carried out step by step.

A change is stored at once. Its deployment only decides when each app's tasks may follow, and
until then they keep to the version before.
"""

import itertools
from collections.abc import Mapping

from attrs import evolve

from framework.model.app import App
from framework.model.deployment import Deployment, Folder, Release, Verb
from framework.scheduling.actions import AppChanged, DeploymentChanged, Phase
from framework.scheduling.events import CancelDeployment, ConflictError, Deploy, NotFoundError
from framework.scheduling.state import State
from framework.scheduling.state.view import View
from framework.scheduling.tasks import lifecycle
from framework.scheduling.workloads import groups, releases, trial

PAST_KEPT = 50


def deploy(state: State, request: Deploy) -> None:
    changed, folders, depths = _changes(state, request)
    _take_locks(state, set(changed), force=request.force)
    targets = _targets(state, changed, request, state.new_version())
    for task_id in request.victims:
        if task := state.tasks.get(task_id):
            lifecycle.kill_now(state, task, lifecycle.BY_A_USER)
    _begin(state, request.id, targets, folders, depths)


def preview(state: View, request: Deploy) -> tuple[Mapping[str, Verb], ...]:
    """The steps that `deploy` would take. Nothing changes."""
    changed, _, depths = _changes(state, request)
    return _steps(state, _targets(state, changed, request, state.version + 1), depths)


def _changes(state: View, request: Deploy) -> tuple[groups.Apps, groups.Folders, Mapping[str, int]]:
    apps = releases.with_service_ports(state, request.apps)
    changed = {id: app for id, app in apps.items() if app != _app(state.current(id))}
    changed |= {id: apps.get(id) or groups.app(state, id) for id in request.restart}
    folders = groups.check(state, changed, request.folders)
    return changed, folders, groups.depths(state, changed, folders)


def _targets(
    state: View, apps: groups.Apps, request: Deploy, version: int
) -> dict[str, Release | None]:
    user, restart = request.user, request.restart
    return {
        id: releases.successor(state, app, version, user, restart=id in restart) if app else None
        for id, app in apps.items()
    }


def cancel(state: State, request: CancelDeployment) -> None:
    deployment = state.deployments.get(request.id)
    if deployment is None:
        raise NotFoundError(f"DeploymentPlan {request.id} does not exist")
    if request.rollback_id is None:
        return _retire(state, deployment, Phase.CANCELLED)
    targets = {
        id: None if version is None else state.release(id, version)
        for id, version in deployment.apps_before.items()
    }
    apps = {id: _app(release) for id, release in targets.items()}
    folders = groups.check(state, apps, deployment.folders_before)
    depths = groups.depths(state, apps, folders)
    _retire(state, deployment, Phase.CANCELLED)
    state.new_version()
    return _begin(state, request.rollback_id, targets, folders, depths)


def _app(release: Release | None) -> App | None:
    return release.app if release else None


def _take_locks(state: State, app_ids: set[str], *, force: bool) -> None:
    holders = sorted({state.locks[id] for id in app_ids if id in state.locks})
    if holders and not force:
        message = (
            "App is locked by one or more deployments. Override with the option '?force=true'. "
            "View details at '/v2/deployments/<DEPLOYMENT_ID>'."
        )
        raise ConflictError(message, tuple(holders))
    for id in holders:
        _retire(state, state.deployments[id], Phase.CANCELLED)


def _begin(
    state: State,
    id: str,
    targets: Mapping[str, Release | None],
    folders: Mapping[str, Folder | None],
    depths: Mapping[str, int],
) -> None:
    steps = _steps(state, targets, depths)
    apps_before = {app_id: state.apps.get(app_id) for app_id in targets}
    folders_before = {folder_id: state.folders.get(folder_id) for folder_id in folders}
    deployment = Deployment(id, state.version, steps, apps_before, folders_before)
    for folder_id, folder in folders.items():
        state.folders.set(folder_id, folder)
    for app_id, release in targets.items():
        before = _app(state.current(app_id))
        state.notices.append(AppChanged(app_id, before, _app(release), state.version))
        if _verb(state.current(app_id), release) is not Verb.SCALE:
            state.streaks.pop(app_id, None)
        if release and not before and release.version == state.version:
            releases.erase(state, app_id)
        state.set_app(app_id, release)
    _enter_step(state, deployment)


def _steps(
    state: View, targets: Mapping[str, Release | None], depths: Mapping[str, int]
) -> tuple[Mapping[str, Verb], ...]:
    """Stopping comes first, and then each app after those that it depends on."""
    order = sorted(targets, key=lambda app_id: (depths.get(app_id, -1), app_id))
    return tuple(
        {app_id: _verb(state.current(app_id), targets[app_id]) for app_id in step}
        for _, step in itertools.groupby(order, key=depths.get)
    )


def _verb(before: Release | None, after: Release | None) -> Verb:
    if before is None or after is None:
        return Verb.START if after else Verb.STOP
    return Verb.SCALE if before.configured == after.configured else Verb.RESTART


def _enter_step(state: State, deployment: Deployment) -> None:
    state.deployments[deployment.id] = deployment
    if deployment.step == len(deployment.steps):
        return _retire(state, deployment, Phase.SUCCEEDED)
    state.notices.append(DeploymentChanged(deployment, Phase.STEP_BEGAN))
    for app_id in deployment.steps[deployment.step]:
        state.deployments.mark(app_id, settled=False)
        state.reconcile_soon(app_id)
    return None


def note_progress(state: State, app_id: str, *, settled: bool) -> None:
    """Go on to the next step once each app in this one has been as it should be."""
    deployment = state.deployment_of(app_id)
    if deployment is None or app_id not in (step := deployment.steps[deployment.step]):
        return
    state.deployments.mark(app_id, settled=settled)
    if settled and all(map(state.settled.__contains__, step)):
        state.notices.append(DeploymentChanged(deployment, Phase.STEP_ENDED))
        _enter_step(state, evolve(deployment, step=deployment.step + 1))


def _retire(state: State, deployment: Deployment, phase: Phase) -> None:
    del state.deployments[deployment.id]
    state.notices.append(DeploymentChanged(deployment, phase))
    for app_id in deployment.apps_before:
        state.reconcile_soon(app_id)
        release = state.current(app_id)
        if release and phase is Phase.CANCELLED and release.version == deployment.version:
            trial.give_up(state, release)
    state.past_deployments[deployment.id] = deployment
    if len(state.past_deployments) > PAST_KEPT:
        others = (past for past in state.past_deployments.values() if past is not deployment)
        oldest = min(others, key=lambda past: past.version)
        del state.past_deployments[oldest.id]
        for app_id in oldest.apps_before:
            releases.prune(state, app_id)


def in_force(state: View, app_id: str) -> Release | None:
    """The release that the app's tasks should be running now."""
    deployment = state.deployment_of(app_id)
    if deployment is None or deployment.has_reached(app_id):
        return state.current(app_id)
    version = deployment.apps_before[app_id]
    return None if version is None else state.release(app_id, version)
