"""For the dashboard's editor: all that would refuse a definition, before it is sent."""

from collections.abc import Iterator, Sequence

from framework import definitions
from framework.api.call import Call
from framework.api.replies import HttpError, Json
from framework.api.routes.apps import stored
from framework.api.routing import Routes, Who
from framework.definitions import Definition, Fault, Invalid
from framework.model import ids
from framework.model.app import App
from framework.model.group import Group
from framework.model.job import Job
from framework.scheduling.events import RejectedError
from framework.scheduling.state.view import View
from framework.scheduling.workloads import deployments, jobs
from framework.service.submission import deployment_of, setting_of

route = Routes()

MOST_FINDINGS = 100


@route("POST", "/v2/dashboard/check", body="app", only_reads=True, who=Who.TEAMS)
async def check_definition(call: Call, *, app: str = "", job: str = "") -> Json:
    """For the dashboard: the faults of a new definition, or of the next of an `app` or a `job`."""
    call.is_checked = True  # a new one's reply tells only what any reader can see
    if edited := (ids.resolve(app) if app else job):
        call.require(edited)
    try:
        read = await call.aside(definitions.read_definition, call.document(), call.context)
    except Invalid as refusal:
        return {"findings": _findings(refusal.faults, refusal.warnings)}
    new, state = read.value, call.state
    faults = [*_misnamed(state, new, edited)] or _refusals(call, new)
    if faults:
        return {"findings": _findings(faults, read.warnings)}
    warnings = [*read.warnings, *_unknown_dependencies(state, new)]
    return {"kind": _kind(new), "id": new.id, "findings": _findings((), warnings)}


def _kind(definition: Definition) -> str:
    return type(definition).__name__.lower()


def _misnamed(state: View, new: Definition, edited: str) -> Iterator[Fault]:
    """A PUT would take the path's id, whatever the text says."""
    if not edited:
        if _exists(state, new):
            yield Fault(("id",), f"{new.id} already exists: choose another id, or edit that one")
        return
    old = stored(state, edited).app if edited.startswith(ids.ROOT) else jobs.get(state, edited)
    if type(old) is not type(new):
        yield Fault((), f"this defines the {_kind(new)} {new.id}, not the {_kind(old)} {edited}")
    elif new.id != edited:
        yield Fault(("id",), f"must stay {edited}: use Duplicate to make {new.id} from this text")


def _exists(state: View, new: Definition) -> bool:
    if isinstance(new, Job):
        return new.id in state.jobs
    if new.id == ids.ROOT:
        return bool(state.apps or state.folders)
    return new.id in state.apps or (isinstance(new, Group) and new.id in state.folders)


def _refusals(call: Call, new: Definition) -> Sequence[Fault]:
    state = call.state
    try:
        if isinstance(new, Job):
            call.permitted(setting_of(state, new))
        else:
            deployments.preview(state, call.permitted(deployment_of(state, [new], force=False)))
    except Invalid as refusal:
        return refusal.faults
    except (RejectedError, HttpError) as refusal:
        return [Fault((), str(refusal))]
    return ()


def _unknown_dependencies(state: View, new: Definition) -> Iterator[Fault]:
    """Marathon accepts these."""
    for index, id in enumerate(new.dependencies if isinstance(new, App) else ()):
        if not (state.directory.within(id) or id in state.folders):
            yield Fault(("dependencies", index), f"{id} does not exist, so nothing waits for it")


def _findings(faults: Sequence[Fault], warnings: Sequence[Fault]) -> list[Json]:
    return [
        {"level": level, "steps": each.steps, "path": each.path, "message": each.message}
        for level, found in (("error", faults), ("warning", warnings))
        for each in found[:MOST_FINDINGS]
    ]
