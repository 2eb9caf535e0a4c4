"""Definitions, from a file or the API, as requests to the scheduler."""

import hashlib
import json
import logging
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress

from attrs import evolve

from framework import definitions
from framework.definitions import Context, Definition
from framework.model import ids
from framework.model.app import App
from framework.model.deployment import Folder
from framework.model.group import Group
from framework.model.job import Job
from framework.scheduling.events import Deploy, SetJob, StartRun
from framework.scheduling.state.view import View
from framework.service.service import Service

log = logging.getLogger("framework")


def new_deployment_id() -> str:
    return str(uuid.uuid4())


def context_of(state: View, base: Context) -> Context:
    """`base` holds what the command line decides; this adds what is stored."""
    enforced = frozenset(id for id, folder in state.folders.items() if folder.enforce_role)
    return evolve(base, role=state.settings.role, enforced_groups=enforced)


def deployment_of(state: View, changes: Iterable[App | Group], *, force: bool) -> Deploy:
    """Apps are created or updated. A group replaces all that was in it. May raise `Invalid`."""
    apps: dict[str, App | None] = {}
    folders: dict[str, Folder | None] = {}
    for change in changes:
        if isinstance(change, Group):
            emptied = removal_of(state, change.id, force=force)
            apps = {**emptied.apps, **apps}
            folders = {**emptied.folders, **folders}
            folders |= {group.id: _folder(state, group) for group in change.walk()}
        members = change.all_apps if isinstance(change, Group) else [change]
        apps |= {app.id: _successor(state, app) for app in members}
    return Deploy(new_deployment_id(), apps, folders, force)


def removal_of(state: View, group_id: str, *, force: bool) -> Deploy:
    apps = dict.fromkeys(sorted(state.directory.within(group_id)))
    folders = dict.fromkeys(id for id in state.folders if ids.is_within(id, group_id))
    return Deploy(new_deployment_id(), apps, folders, force)


def _folder(state: View, group: Group) -> Folder:
    stored = state.folders.get(group.id, Folder(group.id))
    enforces = stored.enforce_role if group.enforce_role is None else group.enforce_role
    return Folder(group.id, group.dependencies, enforces)


def _successor(state: View, app: App) -> App:
    current = state.current(app.id)
    return definitions.replacing(current.app, app) if current else app


def setting_of(state: View, job: Job) -> SetJob:
    """May raise `Invalid`."""
    definitions.check_job(job, state.jobs)
    return SetJob(job)


def submit(service: Service, loaded: Sequence[Definition], *, again: bool) -> None:
    """What was applied before, and has not changed since, is left as the state has it.

    With `again`, all is applied, and finite work is run even if the state says that it has been.
    """
    state, digests = service.state, {_fact_of(each): _digest(each) for each in loaded}
    changed = {
        each.id: each
        for each in loaded
        if again or not _was_applied(state, each, digests[_fact_of(each)])
    }
    # A group replaces all that was in it, and so what other files have put there.
    groups = [id for id, each in changed.items() if isinstance(each, Group)]
    fresh = []
    for each in loaded:
        is_replaced = not isinstance(each, Job) and any(ids.is_within(each.id, g) for g in groups)
        if is_replaced or each.id in changed:
            fresh.append(each)
        else:
            log.info("the FILE of %s has not changed, so what is stored stands", each.id)
    _apply(service, fresh, again=again)
    service.record(digests)


def _fact_of(definition: Definition) -> str:
    return f"file of {definition.id}"  # no job's id starts with a slash, as the others do


def _digest(definition: Definition) -> str:
    text = json.dumps(definitions.write_definition(definition), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _was_applied(state: View, definition: Definition, digest: str) -> bool:
    """Where no digest is stored, the versions of its apps tell."""
    if known := state.facts.get(_fact_of(definition)):
        return known == digest
    if isinstance(definition, Job):
        return False
    apps = definition.all_apps if isinstance(definition, Group) else (definition,)
    return bool(apps) and all(_is_a_version(state, app) for app in apps)


def _is_a_version(state: View, app: App) -> bool:
    for release in state.releases.of(app.id) if app.id in state.apps else ():
        with suppress(definitions.Invalid):
            if definitions.replacing(release.app, app) == release.app:
                return True
    return False


def _apply(service: Service, loaded: Sequence[Definition], *, again: bool) -> None:
    state = service.state
    if changes := [each for each in loaded if not isinstance(each, Job)]:
        request = deployment_of(state, changes, force=True)
        ended = {id for id, work in state.work.items() if again and work.ended_at is not None}
        restart = frozenset(id for id, app in request.apps.items() if app and id in ended)
        service.request(evolve(request, restart=restart))
    for job in (each for each in loaded if isinstance(each, Job)):
        is_new = state.jobs.get(job.id) != job
        service.request(setting_of(state, job))
        starts_itself = job.schedules or job.dependencies
        if (is_new or again) and not starts_itself and not state.runs.of(job.id):
            service.request(StartRun(job.id, is_followed=again and job.run.video is None))
