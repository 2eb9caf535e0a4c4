"""What Marathon has no route for: why something waits, and how video work is getting on."""

from collections.abc import Iterator

from framework import definitions
from framework.api.call import Call
from framework.api.replies import Json
from framework.api.routing import Routes, Who
from framework.api.views.groups import versions
from framework.api.views.insight import preview_json, why_idle, why_json, work_json
from framework.model import ids
from framework.model.deployment import timestamp
from framework.model.group import Group
from framework.model.job import Job
from framework.scheduling.events import NotFoundError
from framework.scheduling.reports import rollback
from framework.scheduling.reports.dry_run import preview, preview_run
from framework.scheduling.state.view import View
from framework.scheduling.workloads.kinds import in_force

route = Routes()


def _owners(state: View, id: str) -> list[str]:
    """One name may fit both an app and a job. A run is named JOB/RUN."""
    owners = [each for each in (ids.resolve(id),) if each in state.apps or each in state.locks]
    owners += [id] if id in state.runs else [run.key for run in state.runs.of(id)]
    if id in state.arrays:
        owners += state.array_progress[id].active.values()
    if not owners and id not in state.jobs:
        raise NotFoundError(f"No app, job or active run is called '{id}'")
    return owners


def _one_for_each_array(state: View, owners: list[str]) -> list[str]:
    """Its first run that waits, or else its first."""
    chosen: dict[str, str] = {}
    for owner in owners:
        whole = ((run := state.runs.get(owner)) and run.array_id) or owner
        if whole not in chosen or (owner in state.queue and chosen[whole] not in state.queue):
            chosen[whole] = owner
    return list(chosen.values())


@route("GET", "/v2/why/{id}", reply="why")
async def explain_waiting(call: Call, id: str) -> Json:
    """Say why an app, a group, a job or one run (JOB/RUN) waits, and what would help."""
    state, group = call.state, ids.resolve(id)
    if group in state.folders and id not in state.jobs:
        owners = sorted(app_id for app_id in state.apps if ids.is_within(app_id, group))
    else:
        owners = _owners(state, id)
    answers = [why_json(state, owner) for owner in _one_for_each_array(state, owners)]
    if id in state.jobs and not state.runs.of(id):
        answers.append(why_idle(state, state.jobs[id]))
    return {"why": answers}


@route("GET", "/v2/rollback/{id}")
async def find_rollback(call: Call, id: str) -> Json:
    """Name the last `version` of an app or a group that served, or null.

    `force` says whether its deployments may be overridden with no other app losing its turn.
    """
    state, id = call.state, ids.resolve(id)
    if current := state.current(id):
        version = rollback.of_app(state, current)
    elif id in state.folders or id == ids.ROOT:
        version = rollback.of_group(state, id, versions(state, id))
    else:
        raise NotFoundError(f"App '{id}' does not exist")
    return {"version": version and timestamp(version), "force": rollback.may_override(state, id)}


@route("POST", "/v2/dry-run", body="app", only_reads=True, who=Who.TEAMS)
async def try_placement(call: Call) -> Json:
    """Show where the tasks of an app, a group's apps or a job's run would go. Nothing changes."""
    read = await call.aside(definitions.read_definition, call.document(), call.context)
    definition = call.accept(read)
    if isinstance(definition, Job):
        call.require(definition.id)
        return {"apps": [preview_json(preview_run(call.state, definition))]}
    apps = definition.all_apps if isinstance(definition, Group) else (definition,)
    if isinstance(definition, Group):
        call.require_group(definition.id)
    for app in apps:
        call.require(app.id)
    return {"apps": [preview_json(each) for each in preview(call.state, apps)]}


@route("GET", "/v2/work")
@route("GET", "/v2/work/{id}")
async def list_work(call: Call, id: str = "") -> Json:
    """Show the progress and result of video work: all, or that of an app, a job or a run."""
    state = call.state
    owners = _owners(state, id) if id else sorted([*state.apps, *state.runs])
    return {"work": _video_work(state, owners)}


def _video_work(state: View, owners: list[str]) -> Iterator[Json]:
    for owner in owners:
        if (release := in_force(state, owner)) and release.app.video:
            yield work_json(state, release)
