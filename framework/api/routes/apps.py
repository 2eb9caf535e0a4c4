"""/v2/apps"""

import asyncio
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

from attrs import evolve

from executor.protocol.redact import masked
from executor.protocol.schema.faults import MOST_FINDINGS
from framework import definitions
from framework.api.call import Call
from framework.api.replies import Json, Reply
from framework.api.routing import Routes, Who
from framework.api.selectors import selector
from framework.api.views.apps import ALWAYS, app_json, definition_json, embeds
from framework.api.views.common import version_named
from framework.definitions import Fault, Invalid, Read
from framework.definitions.marathon.groups import check_count
from framework.model import ids
from framework.model.app import App
from framework.model.deployment import Release, timestamp
from framework.model.error_codes import ErrorCode
from framework.scheduling.events import ConflictError, Deploy, NotFoundError
from framework.scheduling.state.view import View, release_key
from framework.service.submission import deployment_of, new_deployment_id

route = Routes()


def stored(state: View, app_id: str, version: str | None = None) -> Release:
    release = state.current(app_id)
    if release is None:
        raise NotFoundError(f"App '{app_id}' does not exist")
    if version is None:
        return release
    past = state.releases.get(release_key(app_id, version_named(version) or 0))
    if past and not past.erased:
        return past
    raise NotFoundError(f"App '{app_id}' does not exist in version {version}")


def listed(state: View, app_ids: Iterable[str], embed: Set[str]) -> Iterator[Json]:
    for id in sorted(app_ids):
        if release := state.current(id):
            yield app_json(state, release, embed)


@route("GET", "/v2/apps", reply="apps")
async def list_apps(
    call: Call, *, id: str = "", cmd: str = "", label: str = "", embed: Sequence[str] = ()
) -> Json:
    """List apps. `id` and `cmd` are case-blind substrings, and `label` is a selector."""
    selects = selector(label)
    apps = (call.state.release(*each).app for each in call.state.apps.items())
    chosen = [
        app.id
        for app in apps
        if id.lower() in app.id and selects(app.labels)
        # As it is shown, or a reader could guess a password in it letter by letter.
        if cmd.lower() in (str if call.user.administers(app.id) else masked)(app.cmd or "").lower()
    ]
    return {"apps": listed(call.state, chosen, embeds(embed) | ALWAYS)}


@route("POST", "/v2/apps", status=201, body="app", reply="storedApp", who=Who.TEAMS)
async def create_app(call: Call, *, force: bool = False, embed: Sequence[str] = ()) -> Reply:
    """Create an app."""
    app = call.accept(definitions.read_app(call.document(), call.context))
    call.require(app.id)
    if app.id in call.state.apps:
        raise ConflictError(f"An app with id [{app.id}] already exists.", code=ErrorCode.APP_EXISTS)
    request = deployment_of(call.state, [app], force=force)
    headers = {**call.deploy(request).headers, "Location": f"/v2/apps{app.id}"}
    body = app_json(call.state, stored(call.state, app.id), embeds(embed) | {"counts", "tasks"})
    as_created = {"tasksStaged": 0, "tasks": []}  # they may have been placed in the same step
    return Reply(body | as_created | {"deployments": [{"id": request.id}]}, headers=headers)


@route("PUT", "/v2/apps", body="appUpdates", reply="deployed", who=Who.TEAMS)
async def put_apps(call: Call, *, force: bool = False, partial_update: bool = True) -> Reply:
    """Create or update several apps, in one deployment."""
    apps = await _each_updated(call, partial=partial_update, may_create=True)
    return call.deploy(deployment_of(call.state, apps, force=force))


@route("PATCH", "/v2/apps", body="appUpdates", reply="deployed", who=Who.TEAMS)
async def patch_apps(call: Call, *, force: bool = False) -> Reply:
    """Update several apps, in one deployment."""
    apps = await _each_updated(call, partial=True, may_create=False)
    return call.deploy(deployment_of(call.state, apps, force=force))


@route("GET", "/v2/apps/*")
@route("GET", "/v2/apps/{group_id}/*")
async def list_apps_below(
    call: Call, group_id: str = ids.ROOT, *, embed: Sequence[str] = ()
) -> Json:
    """List the apps anywhere below a group."""
    if group_id != ids.ROOT and group_id not in call.state.folders:
        raise NotFoundError(f"Group '{group_id}' does not exist")
    chosen = [id for id in call.state.apps if ids.is_within(id, group_id)]
    return {"*": listed(call.state, chosen, embeds(embed) | ALWAYS)}


@route("POST", "/v2/apps/{app_id}/restart", reply="deployed", who=Who.TEAMS)
async def restart_app(call: Call, app_id: str, *, force: bool = False) -> Reply:
    """Replace an app's tasks, within its upgradeStrategy. Video work that has ended runs again."""
    return call.deploy(Deploy(new_deployment_id(), force=force, restart=frozenset({app_id})))


@route("GET", "/v2/apps/{app_id}/versions", reply="versions")
async def list_app_versions(call: Call, app_id: str) -> Json:
    """List an app's versions, newest first."""
    stored(call.state, app_id)
    return {"versions": [timestamp(each.version) for each in call.state.versions_of(app_id)]}


@route("GET", "/v2/apps/{app_id}/versions/{version}", reply="storedApp")
async def get_app_version(
    call: Call, app_id: str, version: str, *, embed: Sequence[str] = ()
) -> Json:
    """Show one version of an app."""
    release = stored(call.state, app_id, version)
    return definition_json(call.state, release, video="video" in embeds(embed))


@route("GET", "/v2/apps/{app_id}", reply="oneApp")
async def get_app(call: Call, app_id: str, *, embed: Sequence[str] = ()) -> Json:
    """Show an app, with its tasks and its last failure."""
    wanted = embeds(embed) | ALWAYS | {"tasks", "lastTaskFailure"}
    return {"app": app_json(call.state, stored(call.state, app_id), wanted)}


@route("PUT", "/v2/apps/{app_id}", body="appUpdate", reply="deployed", who=Who.TEAMS)
async def put_app(
    call: Call, app_id: str, *, force: bool = False, partial_update: bool = True
) -> Reply:
    """Update an app, or create it (201). A body of only `version` rolls it back."""
    status = 200 if app_id in call.state.apps else 201
    read = _updated(call, app_id, call.document(), partial=partial_update, may_create=True)
    return call.deploy(deployment_of(call.state, [call.accept(read)], force=force), status)


@route("PATCH", "/v2/apps/{app_id}", body="appUpdate", reply="deployed", who=Who.TEAMS)
async def patch_app(call: Call, app_id: str, *, force: bool = False) -> Reply:
    """Replace some of an app's top-level fields."""
    read = _updated(call, app_id, call.document(), partial=True, may_create=False)
    return call.deploy(deployment_of(call.state, [call.accept(read)], force=force))


@route("DELETE", "/v2/apps/{app_id}", reply="deployed", who=Who.TEAMS)
async def delete_app(call: Call, app_id: str, *, force: bool = True) -> Reply:
    """Remove an app and kill its tasks."""
    stored(call.state, app_id)
    return call.deploy(Deploy(new_deployment_id(), {app_id: None}, force=force))


def _updated(call: Call, id: str, changes: Any, *, partial: bool, may_create: bool) -> Read[App]:
    if may_create and id not in call.state.apps:
        document = changes | {"id": id} if isinstance(changes, dict) else changes
        if isinstance(changes, dict) and changes.keys() - {"id"} == {"version"}:
            stored(call.state, id)
        return definitions.read_app(document, call.context)
    old = stored(call.state, id).app
    if version := definitions.rollback_version(changes):
        return Read(stored(call.state, id, version).app)
    return definitions.update_app(old, changes, call.context, partial=partial)


async def _each_updated(call: Call, *, partial: bool, may_create: bool) -> list[App]:
    """All or nothing, with the faults of them all."""
    documents = call.document()
    if not isinstance(documents, list):
        raise Invalid([Fault((), "must be a list of apps", "error.expected.jsarray", True)])
    check_count(len(documents))
    apps: dict[str, App] = {}
    faults: list[Fault] = []
    for index, changes in enumerate(documents):
        try:
            id = _id_of(changes)
            call.require(id)
            if id in apps:
                raise Invalid([Fault(("id",), "is used twice in this list")])
            read = _updated(call, id, changes, partial=partial, may_create=may_create)
            apps[id], warnings = read.value, read.warnings
        except Invalid as refusal:
            faults += _at(index, refusal.faults)
            warnings = refusal.warnings
        call.warnings += _at(index, warnings)
        if len(faults) >= MOST_FINDINGS:
            break
        await asyncio.sleep(0)  # there may be thousands, and the scheduler goes on meanwhile
    if faults:
        raise Invalid(faults)
    return list(apps.values())


def _id_of(changes: Any) -> str:
    match changes:
        case {"id": str(id)}:
            return ids.resolve(id)
    raise Invalid([Fault(("id",), "is required, as a string", "error.path.missing", True)])


def _at(index: int, faults: Iterable[Fault]) -> list[Fault]:
    return [evolve(fault, steps=(index, *fault.steps)) for fault in faults]
