"""`framework app`"""

import posixpath
import re
from typing import Any

import click

from framework.cli.client import files
from framework.cli.client.http import Client, Json
from framework.cli.client.options import (
    app_ids,
    connected,
    deployment_ids,
    force_option,
    id_argument,
    json_option,
    url_option,
    wait_options,
)
from framework.cli.client.output import (
    Failure,
    age,
    command_of,
    explained,
    say,
    show_json,
    show_listing,
)
from framework.cli.client.waiting import Waiter
from framework.cli.options import Command, option
from framework.model import ids

RESERVED = ("restart", "tasks", "versions")
COUNTS = ("tasksStaged", "tasksRunning", "tasksHealthy", "tasksUnhealthy")
STATUS_KEYS = (*COUNTS, "deployments", "tasks", "lastTaskFailure", "version", "versionInfo")


@click.group()
@url_option
def app() -> None:
    """Manage apps, groups of apps and their deployments."""


def deploying(command: Command) -> Command:
    return url_option(force_option(wait_options(command)))


def _absolute(id: str) -> str:
    return posixpath.normpath("/" + id.lstrip("/"))


def _path(id: str, kind: str = "app") -> str:
    """Without this check, removing /a/tasks would kill the tasks of /a."""
    name = posixpath.basename(_absolute(id))
    if not re.fullmatch("[-a-z0-9./]+", id) or name in RESERVED or (kind == "app" and not name):
        rule = (
            f"names of a-z, 0-9, hyphens and dots, joined by /, the last not {'|'.join(RESERVED)}"
        )
        raise Failure(f"'{id}' is no id: use {rule}")
    return f"/v2/{kind}s{_absolute(id)}"


def _kind_of(client: Client, id: str) -> str:
    is_group = client.find(_path(id, "group"), embed="group.pods")
    return "group" if isinstance(is_group, dict) and is_group["id"] == _absolute(id) else "app"


def _one_app(id: str) -> str:
    """Its path. Of a group, the API would say only that there is no such app."""
    path = _path(id)
    if _kind_of(connected(), id) == "group":
        raise Failure(f"{_absolute(id)} is a group: name one of its apps")
    return path


def _follow(what: str, reply: Json, wait: bool, timeout: float | None, of: str = "") -> None:
    """A change to `of` that is stored already deploys nothing, yet may not be in effect."""
    id = reply.get("deploymentId") or reply["deployments"][0]["id"]
    say(f"{what}: deployment {id}")
    if wait or timeout:
        waiter = Waiter(connected(), timeout)
        for earlier in _deployments_of(_absolute(of), before=reply["version"]) if of else ():
            say(f"the deployment {earlier} is still under way")
            waiter.deployment(earlier)
        waiter.deployment(id)


def _deployments_of(id: str, *, before: str) -> list[str]:
    return [
        each["id"]
        for each in connected().get("/v2/deployments")
        if each["version"] < before and any(ids.is_within(app, id) for app in each["affectedApps"])
    ]


@app.command()
@click.argument("file", type=click.Path(allow_dash=True))
@option("--dry-run", is_flag=True, help="Only show where its tasks would go.")
@deploying
def add(file: str, dry_run: bool, force: bool, **waiting: Any) -> None:
    """Create the app or the group in FILE (- is standard input)."""
    given = files.read(file, "app", "group")
    id = _absolute(files.id_in(given))
    if dry_run:
        return _show_placements(connected().call("POST", "/v2/dry-run", given.data, given.source))
    reply = connected().call("POST", f"/v2/{given.kind}s", given.data, given.source, force=force)
    return _follow(f"adding {id}", reply, **waiting)


def _show_placements(reply: Json) -> None:
    for each in reply["apps"]:
        for node in each["nodes"]:
            say(f"{each['id']}: {node['tasks']} would start on {node['host']} ({node['id']})")
        if each["waiting"]:
            why = f": {explained(each['explanation'])}" if each["explanation"] else ""
            say(f"{each['id']}: {each['waiting']} would wait{why}")


@app.command("list")
@option("--label", metavar="SELECTOR", help="Only those with such labels, as in 'team==video'.")
@json_option
@url_option
def list_apps(label: str | None, as_json: bool) -> None:
    """List the apps."""
    client = connected()
    apps = client.get("/v2/apps", label=label, embed="app.video")["apps"]
    statuses = {each["id"]: each["status"] for each in client.get("/v2/dashboard/apps")["apps"]}
    columns = {
        "ID": lambda each: each["id"],
        "STATUS": lambda each: statuses.get(each["id"]),
        "TASKS": lambda each: f"{each['tasksRunning']}/{each['instances']}",
        "HEALTHY": lambda each: each["tasksHealthy"] if "healthChecks" in each else None,
        "CPUS": lambda each: each["cpus"],
        "MEM": lambda each: each["mem"],
        "GPUS": lambda each: each["gpus"],
        "RUNS": command_of,
    }
    show_listing(apps, columns, as_json=as_json)


@app.command()
@id_argument(app_ids)
@click.argument("version", required=False)
@option("--definition", is_flag=True, help="Leave out tasks, counts and versions.")
@json_option
@url_option
def show(id: str, version: str | None, definition: bool, as_json: bool) -> None:
    """Print an app or a group as JSON: as it is, or at VERSION."""
    client = connected()
    path = _path(id, _kind_of(client, id)) + (f"/versions/{version}" if version else "")
    reply = client.get(path, embed="app.video")
    found = reply.get("app", reply)
    show_json(_definition(found) if definition else found)


def _definition(shown: Json) -> Json:
    members = {
        key: list(map(_definition, shown[key])) for key in ("apps", "groups") if key in shown
    }
    return {key: value for key, value in shown.items() if key not in STATUS_KEYS} | members


@app.command()
@id_argument(app_ids, name="target", metavar="FILE | ID")
@click.argument("assignments", metavar="[KEY=VALUE]...", nargs=-1)
@deploying
def update(target: str, assignments: tuple[str, ...], force: bool, **waiting: Any) -> None:
    """Make an app or group what FILE says, or set keys of app ID.

    FILE creates it if need be. A KEY may be nested, as in env.MODE=fast. A VALUE is JSON or plain
    text, and null removes the key.
    """
    client = connected()
    if assignments:
        id, stored = target, client.get(_one_app(target), embed="app.video")["app"]
        # The API has advice of its own for `version`.
        fixed = [key for key in ("id", *STATUS_KEYS) if key != "version"]
        files.refuse_unknown_keys(stored, assignments, fixed)
        keys = files.assigned(stored, assignments)
        partial = keys <= stored.keys()  # only a whole definition can remove a key
        changes = {key: stored[key] for key in keys} if partial else _definition(stored)
        reply = client.call("PUT", _path(id), changes, force=force, partialUpdate=partial)
    else:
        given = files.read(target, "app", "group")
        id = files.id_in(given)
        whole = False if given.kind == "app" else None
        reply = client.call(
            "PUT", _path(id, given.kind), given.data, given.source, force=force, partialUpdate=whole
        )
    _follow(f"updating {_absolute(id)}", reply, of=id, **waiting)


@app.command()
@id_argument(app_ids)
@click.argument("instances", type=click.IntRange(0))
@deploying
def scale(id: str, instances: int, force: bool, **waiting: Any) -> None:
    """Set the number of an app's instances. 0 suspends it."""
    reply = connected().call("PATCH", _one_app(id), {"instances": instances}, force=force)
    _follow(f"scaling {_absolute(id)} to {instances}", reply, of=id, **waiting)


@app.command()
@id_argument(app_ids)
@deploying
def restart(id: str, force: bool, **waiting: Any) -> None:
    """Replace an app's tasks in turn, or run its video work again."""
    reply = connected().call("POST", f"{_one_app(id)}/restart", force=force)
    _follow(f"restarting {_absolute(id)}", reply, **waiting)


@app.command()
@id_argument(app_ids)
@option("--group", is_flag=True, help="ID is a group: remove all that is in it.")
@deploying
def remove(id: str, group: bool, force: bool, **waiting: Any) -> None:
    """Remove an app and kill its tasks, even during a deployment."""
    client = connected()
    if not group and _kind_of(client, id) == "group":
        raise Failure(f"{_absolute(id)} is a group: add --group to remove all that is in it")
    reply = client.call("DELETE", _path(id, "group" if group else "app"), force=force or not group)
    _follow(f"removing {_absolute(id)}", reply, **waiting)


@app.command()
@id_argument(app_ids)
@option("--host", help="Only those on this host.")
@option("--scale", "lower", is_flag=True, help="Lower `instances`, so that they are not replaced.")
@force_option
@url_option
def kill(id: str, host: str | None, lower: bool, force: bool) -> None:
    """Kill an app's tasks at once. New ones replace them."""
    reply = connected().call("DELETE", f"{_one_app(id)}/tasks", host=host, scale=lower, force=force)
    if lower:
        say(f"scaling {_absolute(id)}: deployment {reply['deploymentId']}")
    for task in reply.get("tasks", ()):
        say(f"killing {task['id']}")


def _versions(client: Client, path: str) -> list[str]:
    reply = client.get(f"{path}/versions")
    return reply if isinstance(reply, list) else list(reply["versions"])


@app.command()
@id_argument(app_ids)
@json_option
@url_option
def versions(id: str, as_json: bool) -> None:
    """List the versions of an app or a group, newest first."""
    client = connected()
    found = _versions(client, _path(id, _kind_of(client, id)))
    show_listing(found, {"VERSION": str, "AGE": age}, as_json=as_json)


@app.command()
@id_argument(app_ids)
@click.argument("version", required=False)
@deploying
def rollback(id: str, version: str | None, force: bool, **waiting: Any) -> None:
    """Go back to VERSION, or to the last one that served."""
    client = connected()
    path = _path(id, _kind_of(client, id))
    advice = client.get(f"/v2/rollback/{_absolute(id)[1:] or '%2F'}")
    if (version := version or advice["version"]) is None:
        raise Failure(f"{_absolute(id)} has no earlier version that served: see `app versions`")
    reply = client.call("PUT", path, {"version": version}, force=force or advice["force"])
    _follow(f"taking {_absolute(id)} back to {version}", reply, of=id, **waiting)


@app.command()
@json_option
@url_option
def deployments(as_json: bool) -> None:
    """List the deployments that are under way."""
    columns = {
        "ID": lambda each: each["id"],
        "AGE": lambda each: age(each["version"]),
        "STEP": lambda each: f"{each['currentStep']}/{each['totalSteps']}",
        "NOW": lambda each: ", ".join(map(_action, each["currentActions"])),
    }
    show_listing(connected().get("/v2/deployments"), columns, as_json=as_json)


def _action(action: Json) -> str:
    return f"{action['action'].removesuffix('Application').lower()} {action['app']}"


@app.command()
@id_argument(deployment_ids, name="deployment")
@option("--rollback/--no-rollback", default=True, help="Go back to the definitions before it.")
@wait_options
@url_option
def cancel(deployment: str, rollback: bool, **waiting: Any) -> None:
    """Cancel and roll back a deployment. The start of its id will do."""
    client = connected()
    found = [id for id in deployment_ids(client) if deployment and id.startswith(deployment)]
    if len(found) != 1:
        count = f"{len(found)} deployments" if found else "no deployment"
        raise Failure(f"'{deployment}' names {count}: see `framework app deployments`")
    if reply := client.call("DELETE", f"/v2/deployments/{found[0]}", force=not rollback):
        _follow(f"rolling back {found[0]}", reply, **waiting)
    else:
        say(f"cancelled {found[0]}")
