"""/v2/groups"""

import math
from collections.abc import Iterator, Sequence

from attrs import evolve

from framework import definitions
from framework.api.call import Call
from framework.api.replies import Json, Reply
from framework.api.routes.apps import listed
from framework.api.routing import Routes, Who
from framework.api.views.apps import embeds
from framework.api.views.common import version_named
from framework.api.views.deployments import step_json
from framework.api.views.groups import group_json, history, versions
from framework.definitions import Fault, Invalid, RollBack, ScaleBy
from framework.model import ids
from framework.model.deployment import timestamp
from framework.model.error_codes import ErrorCode
from framework.model.group import Group
from framework.scheduling.events import ConflictError, Deploy, NotFoundError
from framework.scheduling.state.view import View
from framework.scheduling.workloads import deployments, groups
from framework.service.submission import deployment_of, removal_of

route = Routes()

MEMBERS = frozenset({"apps", "groups", "pods"})


def _embeds(asked: Sequence[str]) -> frozenset[str]:
    names = embeds(asked)
    if names.isdisjoint(MEMBERS):
        return names | MEMBERS
    return names | {"apps"} if names - MEMBERS else names


def _exists(state: View, group_id: str) -> bool:
    return group_id == ids.ROOT or group_id in state.folders


def _known_version(state: View, group_id: str, version: str) -> int:
    number = version_named(version)
    if number is None or all(each.version != number for each in history(state)):
        raise NotFoundError(f"Group '{group_id}' does not exist in version {version}")
    return number


def _as_it_was(state: View, group_id: str, version: str) -> Group:
    return groups.tree(state, group_id, _known_version(state, group_id, version))


@route("GET", "/v2/groups/apps")
@route("GET", "/v2/groups/{group_id}/apps")
async def list_group_apps(
    call: Call, group_id: str = ids.ROOT, *, embed: Sequence[str] = ()
) -> Iterator[Json]:
    """List the apps anywhere below a group."""
    apps = groups.tree(call.state, group_id).all_apps
    return listed(call.state, (app.id for app in apps), embeds(embed))


@route("GET", "/v2/groups/versions")
@route("GET", "/v2/groups/{group_id}/versions")
async def list_group_versions(call: Call, group_id: str = ids.ROOT) -> list[str]:
    """List a group's versions, newest first."""
    groups.tree(call.state, group_id)
    return list(map(timestamp, versions(call.state, group_id)))


@route("GET", "/v2/groups/{group_id}/versions/{version}", reply="storedGroup")
@route("GET", "/v2/groups/versions/{version}", reply="storedGroup")
async def get_group_version(
    call: Call, version: str, group_id: str = ids.ROOT, *, embed: Sequence[str] = ()
) -> Json:
    """Show a group as it was."""
    at = _known_version(call.state, group_id, version)
    return group_json(call.state, groups.tree(call.state, group_id, at), _embeds(embed), at)


@route("PUT", "/v2/groups/{group_id}/versions/{version}", reply="deployed", who=Who.TEAMS)
async def roll_group_back(call: Call, group_id: str, version: str, *, force: bool = False) -> Reply:
    """Roll a group back, as a PUT of only `version` does."""
    group = _as_it_was(call.state, group_id, version)
    return call.deploy(deployment_of(call.state, [group], force=force))


@route("GET", "/v2/groups", reply="storedGroup")
@route("GET", "/v2/groups/{group_id}", reply="storedGroup")
async def get_group(call: Call, group_id: str = ids.ROOT, *, embed: Sequence[str] = ()) -> Json:
    """Show a group, with all that is below it."""
    return group_json(call.state, groups.tree(call.state, group_id), _embeds(embed))


@route("POST", "/v2/groups", status=201, body="group", reply="deployed", who=Who.TEAMS)
@route("POST", "/v2/groups/{group_id}", status=201, body="group", reply="deployed", who=Who.TEAMS)
async def create_group(call: Call, group_id: str = ids.ROOT, *, force: bool = False) -> Reply:
    """Create a group. Its id is relative to the path, and the path's if it has none."""
    document, state = call.document(), call.state
    definitions.read_group({"id": group_id}, call.context)  # the path obeys the rules for ids too
    if isinstance(document, dict) and document.get("id") is None:
        document["id"] = group_id
    group = call.accept(await call.aside(definitions.read_group, document, call.context, group_id))
    call.require_group(group.id)
    is_taken = (state.apps or state.folders) if group.id == ids.ROOT else _exists(state, group.id)
    if is_taken:
        raise ConflictError(
            f"Group {group.id} is already created. Use PUT to change this group.",
            code=ErrorCode.GROUP_EXISTS,
        )
    reply = call.deploy(deployment_of(state, [group], force=force))
    return evolve(reply, headers={**reply.headers, "Location": f"/v2/groups{group.id}"})


@route("PUT", "/v2/groups", body="groupUpdate", reply="deployedOrSteps", who=Who.TEAMS)
@route("PUT", "/v2/groups/{group_id}", body="groupUpdate", reply="deployedOrSteps", who=Who.TEAMS)
@route("PATCH", "/v2/groups", body="groupUpdate", reply="deployedOrSteps", who=Who.TEAMS)
@route("PATCH", "/v2/groups/{group_id}", body="groupUpdate", reply="deployedOrSteps", who=Who.TEAMS)
async def update_group(
    call: Call, group_id: str = ids.ROOT, *, force: bool = False, dry_run: bool = False
) -> Reply:
    """Create or update a group, scale it (`scaleBy`) or roll it back (`version`).

    Of `apps`, `groups` and `dependencies`, each that is given replaces what is stored.
    """
    document, state = call.document(), call.state
    match document:
        case {"id": str(id)} if group_id == ids.ROOT:  # lest one group's file replace all apps
            group_id = ids.resolve(id)
    call.require_group(group_id)
    old = groups.tree(state, group_id) if _exists(state, group_id) else None
    read = await call.aside(definitions.update_group, group_id, old, document, call.context)
    match call.accept(read):
        case ScaleBy(factor):
            request = _scaling(call, group_id, factor, force=force)
        case RollBack(version):
            request = deployment_of(state, [_as_it_was(state, group_id, version)], force=force)
        case Group() as group:
            request = deployment_of(state, [group], force=force)
    if dry_run:
        steps = deployments.preview(state, call.permitted(request))
        return Reply({"steps": list(map(step_json, steps))})
    return call.deploy(request)


def _scaling(call: Call, group_id: str, factor: float, *, force: bool) -> Deploy:
    state, context, apps = call.state, call.context, []
    for app in groups.tree(state, group_id).all_apps:
        instances = math.ceil(round(app.instances * factor, 6))  # 10 x 1.1 is a hair over 11
        try:  # as an update, so that every rule about instances holds
            apps.append(definitions.update_app(app, {"instances": instances}, context).value)
        except Invalid as refusal:
            raise Invalid([Fault(("scaleBy",), f"{app.id}: {refusal}")]) from None
    return deployment_of(state, apps, force=force)


@route("DELETE", "/v2/groups", reply="deployed")
@route("DELETE", "/v2/groups/{group_id}", reply="deployed", who=Who.TEAMS)
async def delete_group(call: Call, group_id: str = ids.ROOT, *, force: bool = False) -> Reply:
    """Remove a group and all that is below it."""
    groups.tree(call.state, group_id)
    return call.deploy(removal_of(call.state, group_id, force=force))
