"""Copying a running Marathon's apps and groups into a state. Marathon is only read."""

import time
from typing import Any
from urllib.parse import unquote, urlsplit

import click
import requests
from attrs import evolve

from executor.protocol.mesos.transport import RefusedError, UnreachableError, root_cause
from framework import definitions
from framework.cli.client.output import Failure
from framework.clusters.mesos.master import Master, MasterAccess
from framework.definitions import Context, Fault
from framework.model.group import Group
from framework.scheduling import core
from framework.scheduling.settings import Settings
from framework.scheduling.state import State
from framework.service import submission
from framework.store import rows
from framework.store.rows import Store

PATIENCE = 60.0  # seconds; Marathon is slow to list thousands of apps
EVERYTHING = {"embed": ["group.groups", "group.apps", "group.pods"]}
NO_PODS = Fault((), "pods are not supported: define each container as an app")


def fetch(access: MasterAccess, context: Context, *, partial: bool) -> Group:
    """Each app that is refused is named, with its causes."""
    refused: list[str] = []
    try:
        usable = _sifted(_download(access), context, refused)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Failure(f"{access} does not answer as Marathon does") from None
    if refused and not partial:
        raise Failure(
            f"nothing was imported, because of {len(refused)} refused: --partial leaves them out"
        )
    return definitions.read_group(usable, context).value


def _download(access: MasterAccess) -> Any:
    given = urlsplit(access.address)
    if given.password is not None:
        user, password = unquote(given.username or ""), unquote(given.password)
        access = evolve(access, principal=user, secret=password)
    url = f"{str(access).rstrip('/')}/v2/groups"
    try:
        with Master(access).session() as session:
            reply = session.get(url, params=EVERYTHING, timeout=PATIENCE)
        if not reply.ok:
            raise RefusedError(reply)
    except requests.RequestException as error:
        raise Failure(f"cannot read {url}: {root_cause(error)}") from None
    except (RefusedError, UnreachableError) as error:
        raise Failure(f"cannot read {url}: {error}") from None
    return reply.json()


def _sifted(group: Any, context: Context, refused: list[str]) -> dict[str, Any]:
    """The group, less its pods and the apps that would be refused."""

    def tell(id: object, faults: Any, warnings: Any) -> None:
        refused.extend([str(id)] if faults else [])
        for line in definitions.report(str(id), faults, warnings):
            click.echo(line, err=True)

    if group.get("enforceRole"):
        context = evolve(context, enforced_groups=context.enforced_groups | {group["id"]})
    for pod in group.get("pods", ()):
        tell(pod["id"], [NO_PODS], ())
    apps = []
    for app in group["apps"]:
        try:
            tell(app["id"], (), definitions.read_app(app, context).warnings)
            apps.append(app)
        except definitions.Invalid as refusal:
            tell(app["id"], refusal.faults, refusal.warnings)
    below = [_sifted(each, context, refused) for each in group["groups"]]
    own = {key: group[key] for key in ("id", "dependencies", "enforceRole") if group.get(key)}
    return {**own, "apps": apps, "groups": below}


def deploy(store: Store, root: Group, role: str, *, replace: bool) -> None:
    """As one deployment, which begins with the next `framework run`. Jobs stay as they are."""
    now = time.time()
    state = rows.revive(store.read(), State(settings=Settings(role)), now)
    if state.apps and not replace:
        raise Failure("the state has apps already: add --replace")
    core.handle(state, submission.deployment_of(state, [root], force=True), now)
    store.write(rows.dump({name: table.take_changes() for name, table in state.tables().items()}))
