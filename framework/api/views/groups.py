"""Groups. They have no versions of their own: theirs are those of the deployments within them."""

from collections.abc import Iterator, Set

from framework.api.replies import Json
from framework.api.views.apps import app_json
from framework.model import ids
from framework.model.app import App
from framework.model.deployment import Deployment, Release, timestamp
from framework.model.group import Group
from framework.scheduling.state.view import View, release_key
from framework.scheduling.workloads.deployments import PAST_KEPT


def history(state: View) -> list[Deployment]:
    """Newest first, and only as far back as no deployment has been forgotten."""
    past = state.past_deployments.values()
    oldest = min(each.version for each in past) if len(past) >= PAST_KEPT else 0
    known = [each for each in (*state.deployments.values(), *past) if each.version >= oldest]
    return sorted(known, key=lambda each: -each.version)


def groups_changed_by(deployment: Deployment) -> set[str]:
    changed = {ids.ROOT}
    for id in {*deployment.folders_before, *map(ids.parent, deployment.apps_before)}:
        while id not in changed:
            changed.add(id)
            id = ids.parent(id)
    return changed


def versions(state: View, group_id: str) -> list[int]:
    """Newest first, back to when the group was created, or to the oldest that can be rebuilt."""
    known, found = history(state), []
    for deployment in known:
        if group_id in groups_changed_by(deployment) or deployment is known[-1]:
            found.append(deployment.version)
        was_created = deployment.folders_before.get(group_id, True) is None
        if (was_created and group_id != ids.ROOT) or _is_first_kept(state, deployment, group_id):
            break
    return found


def _is_first_kept(state: View, deployment: Deployment, group_id: str) -> bool:
    """Whether the group held an app before it whose versions have since been erased."""
    before = deployment.apps_before.items()
    keys = (release_key(id, at) for id, at in before if at and ids.is_within(id, group_id))
    return any(key not in state.releases or state.releases[key].erased for key in keys)


def group_json(state: View, top: Group, embed: Set[str], at: int | None = None) -> Json:
    """`top` is as it was at that version, or as it is."""
    known = [each for each in history(state) if at is None or each.version <= at]
    oldest = known[-1].version if known else 0
    changed = {id: each.version for each in reversed(known) for id in groups_changed_by(each)}
    releases = {app.id: _release_of(state, app, at) for app in top.all_apps}

    def apps(group: Group) -> Iterator[Json]:
        yield from (app_json(state, releases[app.id], embed) for app in group.apps)

    def written(group: Group) -> Json:
        members = {"apps": apps(group), "groups": (written(g) for g in group.groups), "pods": []}
        return {
            "id": group.id,
            **{kind: each for kind, each in members.items() if kind in embed},
            "dependencies": group.dependencies,
            "version": timestamp(changed.get(group.id, oldest)),
            **({"enforceRole": True} if group.enforce_role else {}),
        }

    return written(top)


def _release_of(state: View, app: App, at: int | None) -> Release:
    if at is None:
        return state.release(app.id, state.apps[app.id])
    same = (each for each in state.releases.of(app.id) if each.version <= at and each.app == app)
    return max(same, key=lambda release: release.version)
