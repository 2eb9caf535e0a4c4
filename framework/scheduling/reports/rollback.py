"""The last version that served."""

from collections.abc import Iterable

from framework.model import ids
from framework.model.deployment import Deployment, Release
from framework.scheduling.state.view import View, release_key
from framework.scheduling.workloads import groups, trial

SERVED, UNTRIED, CRASHED, FAILED = 3, 2, 1, 0


def of_app(state: View, current: Release) -> int | None:
    """Failing one that served, the last that is not known to have failed."""
    others = (each for each in state.versions_of(current.owner) if each.app != current.app)
    judged = ((each.version, _standing(state, each)) for each in others)
    is_sound = _standing(state, current) == SERVED
    return _best(each for each in judged if not (is_sound and each[1] == CRASHED))


def of_deployment(state: View, deployment: Deployment, app_id: str) -> int | None:
    """For an app that it changed: the version before it, unless that is known to be no better."""
    version, current = deployment.apps_before[app_id], state.current(app_id)
    if version is None or current is None:
        return version
    before = state.release(app_id, version)
    if before.configured == current.configured or before.app == current.app:
        return version
    return version if _standing(state, before) == SERVED else of_app(state, current)


def of_group(state: View, group_id: str, versions: Iterable[int]) -> int | None:
    """Of `versions`, newest first. Each is as good as the worst app that it would change."""

    def members(version: int | None) -> dict[str, Release | None]:
        found = groups.as_of(state, version)[0].items()
        inside = ((id, at) for id, at in found if at is not None and ids.is_within(id, group_id))
        return {id: state.releases.get(release_key(id, at)) for id, at in inside}

    now, judged = {id: each and each.app for id, each in members(None).items()}, []
    for version in versions:
        then = members(version)
        changed = [each for id, each in then.items() if not each or each.app != now.get(id)]
        if changed or then.keys() != now.keys():
            standings = (_standing(state, each) if each else FAILED for each in changed)
            judged.append((version, min(standings, default=SERVED)))
    return _best(judged)


def may_override(state: View, id: str) -> bool:
    """Whether no other app waits for its turn in the deployments that lock this app or group."""
    locking = {state.locks[each] for each in state.locks if ids.is_within(each, id)}
    under_way = [state.deployments[each] for each in locking]
    later = (
        app_id for each in under_way for step in each.steps[each.step + 1 :] for app_id in step
    )
    return all(ids.is_within(app_id, id) for app_id in later)


def _best(judged: Iterable[tuple[int, int]]) -> int | None:
    standing, version = max(((standing, at) for at, standing in judged), default=(FAILED, 0))
    return None if standing == FAILED else version


def _standing(state: View, release: Release) -> int:
    verdict = _verdict(state, release)
    if release.steady is False:  # a last resort, and only if it had passed its trial
        return CRASHED if verdict == SERVED else FAILED
    return verdict


def _verdict(state: View, release: Release) -> int:
    if release.erased:
        return FAILED
    if release.served:
        return SERVED
    if release.app.video:  # its workers are meant to end, so only a failure tells
        return FAILED if release.served is False else SERVED
    current = state.current(release.owner)
    if current and current.configured != release.configured:
        tasks = (task for task in state.tasks.of(release.owner) if task.is_of(release))
        if sum(trial.has_lasted(state, task) for task in tasks) >= release.app.instances > 0:
            return SERVED  # it was replaced before its verdict, and its tasks are still there
    return FAILED if release.served is False else UNTRIED
