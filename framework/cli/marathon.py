"""Copying a running Marathon's apps and groups, or a Metronome's jobs, into a state.

The source is only read.
"""

import time
from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from typing import Any
from urllib.parse import unquote, urlsplit

import click
import requests
from attrs import evolve

from executor.protocol.mesos.transport import RefusedError, UnreachableError, root_cause
from framework import definitions
from framework.cli.client.output import Failure, counted
from framework.clusters.mesos.master import Master, MasterAccess
from framework.definitions import Context, Fault
from framework.model.group import Group
from framework.model.job import Job
from framework.scheduling import core
from framework.scheduling.settings import Settings
from framework.scheduling.state import State
from framework.service import submission
from framework.store import rows
from framework.store.rows import Store

PATIENCE = 60.0  # seconds; Marathon is slow to list thousands of apps
# Marathon ignores the last, which this framework needs if it is the source.
ALL_OF_A_GROUP = ("group.groups", "group.apps", "group.pods", "group.apps.video")
NO_PODS = Fault((), "pods are not supported: define each container as an app")

Refused = list[Sequence[Fault]]  # the faults of each definition that cannot be imported


def fetch(access: MasterAccess, context: Context, *, partial: bool) -> Group | list[Job]:
    """Marathon's root group, or Metronome's jobs. Each refusal is printed, with its causes."""
    refused: Refused = []
    try:
        found = _read(_with_login(access), context, refused)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Failure(f"{access} does not answer as Marathon or Metronome does") from None
    if refused and not partial:
        advice = "add --partial to import the rest"
        if any(fault.steps == ("role",) for faults in refused for fault in faults):
            advice = f"give Marathon's --mesos_role as --role, or {advice}"
        what = counted(len(refused), "definition")
        raise Failure(f"nothing was imported, as {what} cannot be used here: {advice}")
    return found


def _with_login(access: MasterAccess) -> MasterAccess:
    given = urlsplit(access.address)
    if given.password is None:
        return access
    return evolve(access, principal=unquote(given.username or ""), secret=unquote(given.password))


def _read(access: MasterAccess, context: Context, refused: Refused) -> Group | list[Job]:
    groups = _get(access, "/v2/groups", ALL_OF_A_GROUP)
    if groups.status_code == 404:
        jobs = _get(access, "/v1/jobs", ["schedules"])
        if jobs.status_code != 404:
            return _usable_jobs(_body(jobs), context, refused)
    root = _body(groups)
    if role := _our_role(access):
        if role != "admin":  # any other would be given `***`
            raise Failure(f"{access} shows the values of `env` only to an admin: log in as one")
        advice = "`framework state export` copies everything"
        click.echo(f"warning: the jobs and quotas of {access} are left out: {advice}", err=True)
    return definitions.read_group(_usable_group(root, context, refused), context).value


def _get(access: MasterAccess, path: str, embed: Sequence[str] = ()) -> requests.Response:
    url = str(access).rstrip("/") + path
    try:
        with Master(access).session() as session:
            return session.get(url, params={"embed": embed}, timeout=PATIENCE)
    except requests.RequestException as error:
        raise Failure(f"cannot read {url}: {root_cause(error)}") from None
    except (RefusedError, UnreachableError) as error:
        raise Failure(f"cannot read {url}: {error}") from None


def _body(reply: requests.Response) -> Any:
    if not reply.ok:
        raise Failure(f"cannot read {reply.url.partition('?')[0]}: {RefusedError(reply)}")
    return reply.json()


def _our_role(access: MasterAccess) -> str | None:
    """None unless the source is this framework, which alone has the route."""
    reply = _get(access, "/v2/whoami")
    try:
        return str(reply.json()["role"]) if reply.ok else None
    except (ValueError, LookupError, TypeError):  # a proxy's own page
        return None


def _tell(id: object, faults: Sequence[Fault], warnings: Iterable[Fault], refused: Refused) -> None:
    if faults:
        refused.append(faults)
    for line in definitions.report(str(id), faults, warnings):
        click.echo(line, err=True)


def _usable_group(group: Any, context: Context, refused: Refused) -> dict[str, Any]:
    """The group, less its pods and the apps that would be refused."""
    if group.get("enforceRole"):
        context = evolve(context, enforced_groups=context.enforced_groups | {group["id"]})
    for pod in group.get("pods", ()):
        _tell(pod["id"], [NO_PODS], (), refused)
    apps = []
    for app in group["apps"]:
        app.pop("residency", None)  # Marathon adds it by itself, so a warning would only puzzle
        try:
            _tell(app["id"], (), definitions.read_app(app, context).warnings, refused)
            apps.append(app)
        except definitions.Invalid as refusal:
            _tell(app["id"], refusal.faults, refusal.warnings, refused)
    below = [_usable_group(each, context, refused) for each in group["groups"]]
    own = {key: group[key] for key in ("id", "dependencies", "enforceRole") if group.get(key)}
    return {**own, "apps": apps, "groups": below}


def _usable_jobs(listed: Any, context: Context, refused: Refused) -> list[Job]:
    """Each comes after the jobs that it depends on, and is refused if one of them is."""
    given = {job["id"]: job for job in listed}
    needs = {id: [each["id"] for each in job.get("dependencies", ())] for id, job in given.items()}
    usable: dict[str, Job] = {}
    for id in filter(given.__contains__, TopologicalSorter(needs).static_order()):
        try:
            read = definitions.read_job(given[id], context)
            definitions.check_job(read.value, usable)
            _tell(id, (), read.warnings, refused)
            usable[id] = read.value
        except definitions.Invalid as refusal:
            _tell(id, refusal.faults, refusal.warnings, refused)
    return list(usable.values())


def deploy(store: Store, root: Group, role: str, *, replace: bool) -> None:
    """As one deployment, which begins with the next `framework run`. Jobs stay as they are."""
    state = _stored(store, role)
    if state.apps and not replace:
        raise Failure("the state has apps already: add --replace")
    core.handle(state, submission.deployment_of(state, [root], force=True), state.now)
    _save(store, state)


def add_jobs(store: Store, jobs: Sequence[Job], role: str, *, replace: bool) -> None:
    """None of them is started. Apps and other jobs stay as they are."""
    state = _stored(store, role)
    if not replace and (taken := [job.id for job in jobs if job.id in state.jobs]):
        raise Failure(f"the state has the job {taken[0]} already: add --replace")
    for job in jobs:
        core.handle(state, submission.setting_of(state, job), state.now)
        # Planned when the scheduler starts. Else it would make up for a run that Metronome made.
        state.next_runs.pop(job.id, None)
    _save(store, state)


def _stored(store: Store, role: str) -> State:
    return rows.revive(store.read(), State(settings=Settings(role)), time.time())


def _save(store: Store, state: State) -> None:
    store.write(rows.dump({name: table.take_changes() for name, table in state.tables().items()}))
