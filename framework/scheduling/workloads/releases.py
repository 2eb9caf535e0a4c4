"""Making an app's next version, and dropping old ones."""

from collections.abc import Mapping
from itertools import filterfalse

from attrs import evolve

from framework.model.app import App
from framework.model.deployment import Release
from framework.scheduling.events import InvalidError
from framework.scheduling.state import State
from framework.scheduling.state.view import View, release_key

KEPT = 50  # versions of each app
SERVICE_PORTS = range(10000, 20001)


def successor(state: View, app: App, version: int, user: str | None, *, restart: bool) -> Release:
    """Tasks that already run this configuration are kept, even those of an outgoing version."""
    running = {task.version for task in state.tasks.of(app.id) if task.counts}
    candidates = [state.current(app.id), *(state.release(app.id, each) for each in sorted(running))]
    for known in filter(None, candidates):
        if evolve(known.app, instances=app.instances) == app:
            # Whoever only scales or restarts an app does not take over its account.
            new = Release(app.id, app, version, version, submitter=known.submitter or user)
            return new if restart else evolve(new, configured=known.configured, steady=known.steady)
    return Release(app.id, app, version, version, submitter=user)


def with_service_ports(state: View, apps: Mapping[str, App | None]) -> dict[str, App | None]:
    """Replace each service port of 0 with a free one."""
    if not any(app and 0 in app.service_ports for app in apps.values()):
        return dict(apps)
    stored = state.directory.service_ports
    asked = {port for app in apps.values() if app for port in app.service_ports}
    free = (port for port in filterfalse(stored.get, SERVICE_PORTS) if port not in asked)

    def assigned(app: App) -> App:
        ports = [port or next(free, 0) for port in app.service_ports]
        if 0 in ports:
            raise InvalidError(f"No service port is left for {app.id}")
        return app.with_service_ports(ports)

    return {id: app and assigned(app) for id, app in apps.items()}


def erase(state: State, app_id: str) -> None:
    """A new app inherits nothing from a removed one that had its id."""
    for release in state.releases.of(app_id):
        state.releases[release_key(app_id, release.version)] = evolve(release, erased=True)
    state.failures.pop(app_id, None)
    state.reconcile_soon(app_id)


def prune(state: State, owner: str) -> None:
    own = state.versions_of(owner)
    exists = owner in state.apps or owner in state.runs
    spare = {each.version for each in (own[KEPT:] if exists else own)}
    if spare:
        spare -= {
            state.apps.get(owner),
            *(d.apps_before.get(owner) for d in state.known_deployments()),
        }
    if exists and spare:  # however many have failed since, a rollback must find it
        served = [each for each in own if each.served]
        sound = [each for each in served if each.steady is not False]
        spare -= {each.version for each in served[:1] + sound[:1]}
    if spare := spare | {each.version for each in state.releases.of(owner) if each.erased}:
        for version in spare - {task.version for task in state.tasks.of(owner)}:
            del state.releases[release_key(owner, version)]
