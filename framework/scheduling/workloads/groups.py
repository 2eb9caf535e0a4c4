"""The tree of groups and apps: reading it, changing it, and the order that it implies."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any

from framework.model import dependencies, ids
from framework.model.app import App
from framework.model.deployment import Folder
from framework.model.group import Group
from framework.scheduling.events import ConflictError, InvalidError, NotFoundError
from framework.scheduling.state.directory import Directory
from framework.scheduling.state.view import View, release_key

Apps = Mapping[str, App | None]
Folders = Mapping[str, Folder | None]


def app(state: View, app_id: str) -> App:
    release = state.current(app_id)
    if release is None:
        raise NotFoundError(f"App '{app_id}' does not exist")
    return release.app


def as_of(
    state: View, version: int | None
) -> tuple[dict[str, int | None], dict[str, Folder | None]]:
    """The version of each app, and each folder, found by undoing the deployments since."""
    versions: dict[str, int | None] = dict(state.apps)
    folders: dict[str, Folder | None] = {ids.ROOT: Folder(ids.ROOT), **state.folders}
    for deployment in sorted(state.known_deployments(), key=lambda each: -each.version):
        if version is not None and deployment.version > version:
            versions |= deployment.apps_before
            folders |= deployment.folders_before
    return versions, folders


def tree(state: View, group_id: str, version: int | None = None) -> Group:
    """The group as it is, or as it was at `version`."""
    versions, folders = as_of(state, version)
    apps: dict[str, list[App]] = {}
    for id, at in sorted(versions.items()):
        if at is not None and ids.is_within(id, group_id):
            release = state.releases.get(release_key(id, at))
            if release is None or release.erased:
                raise NotFoundError(f"That version of '{group_id}' went with the removed app {id}")
            apps.setdefault(ids.parent(id), []).append(release.app)
    children: dict[str, list[Folder]] = {}
    for id, folder in sorted(folders.items()):
        if folder and id != ids.ROOT:
            children.setdefault(ids.parent(id), []).append(folder)

    def build(folder: Folder) -> Group:
        below = tuple(map(build, children.get(folder.id, ())))
        members = tuple(apps.get(folder.id, ()))
        return Group(folder.id, members, below, folder.dependencies, folder.enforce_role)

    if top := folders.get(group_id):
        return build(top)
    raise NotFoundError(f"Group '{group_id}' does not exist")


def _finder(state: View, apps: Apps) -> Callable[[str], set[str]]:
    """Gives the apps that an id will stand for after the change."""
    stored, new = state.directory, Directory(filter(None, apps.values()))
    return lambda id: {each for each in stored.within(id) if each not in apps} | set(new.within(id))


def check(state: View, apps: Apps, folders: Folders) -> dict[str, Folder | None]:
    """Reject a change that breaks the tree. Returns the folders that really change with it."""
    within, changes = _finder(state, apps), dict(folders)
    stored: Any = state.folders  # a ChainMap writes only to its first mapping
    after: Folders = ChainMap(changes, stored)
    for id in [id for id, new in apps.items() if new and id in after]:
        if within(id) - {id}:
            raise ConflictError(f"A group with id [{id}] already exists, and holds apps.")
        # An empty group gives way.
        changes.update({other: None for other in after if ids.is_within(other, id)})
    members = [id for id, new in (*changes.items(), *apps.items()) if new]
    if removed := [id for id, new in changes.items() if not new]:
        members += [*filter(after.get, after), *(app for id in removed for app in within(id))]
    needed = {above for id in members for above in ids.ancestors(id)} - {ids.ROOT}
    for id in sorted(needed.union(filter(changes.get, changes))):
        if apps.get(id, id in state.apps):
            raise ConflictError(f"An app with id [{id}] already exists.")
        if not after.get(id):
            changes[id] = state.folders.get(id, Folder(id))
    return {id: new for id, new in changes.items() if new != state.folders.get(id)}


def depths(state: View, apps: Apps, folders: Folders) -> dict[str, int]:
    """For each app that is set, the length of the longest chain of apps that it depends on."""
    within = _finder(state, apps)

    def of_app(id: str) -> tuple[str, ...]:
        return (apps.get(id) or app(state, id)).dependencies

    def of_group(id: str) -> tuple[str, ...]:
        folder = folders.get(id, state.folders.get(id))
        return folder.dependencies if folder and id != ids.ROOT else ()

    moved = [id for id, folder in folders.items() if folder and folder.dependencies]
    changed = [*filter(apps.get, apps), *(each for id in moved for each in within(id))]
    try:
        return dependencies.depths(changed, of_app=of_app, of_group=of_group, within=within)
    except dependencies.CircleError as circle:
        cycle = " -> ".join(circle.apps)
        raise InvalidError(f"Dependency graph has cyclic dependencies: {cycle}") from None
