"""`framework task`"""

import click

from executor.protocol.text import printable
from framework.cli.client import logs
from framework.cli.client.gpus import devices_of
from framework.cli.client.http import Client, Json
from framework.cli.client.options import (
    app_ids,
    connected,
    force_option,
    id_argument,
    job_ids,
    json_option,
    task_ids,
    url_option,
)
from framework.cli.client.output import Failure, age, say, show_json, show_listing
from framework.cli.options import option


@click.group()
@url_option
def task() -> None:
    """List and kill tasks, and read what they print.

    An ID is a task's id, the start of one, or the id of an app, a job or a run (JOB/RUN).
    """


def _find(client: Client, id: str | None, *, ended: bool) -> list[Json]:
    embed = ["runs", "details", *(["ended"] if ended else [])]
    return list(client.get("/v2/tasks", of=id, embed=embed)["tasks"])


def _owner(task: Json) -> str:
    return str(task.get("jobId", task["appId"]))


def _newest(client: Client, id: str) -> Json:
    """Of one app's or job's tasks, a live one if there is any."""
    found = _find(client, id, ended=True) if id else []
    if not found:
        raise Failure(f"'{id}' names no task, now or lately: see `framework task list --all`")
    if len(owners := sorted(set(map(_owner, found)))) > 1:
        raise Failure(f"'{id}' names tasks of {', '.join(owners[:5])}: give more of the id")
    chosen = max(found, key=lambda each: (each["state"] in logs.LIVE, each["stagedAt"]))
    if len(found) > 1:
        click.echo(printable(f"{chosen['id']}, the newest of {len(found)} tasks:"), err=True)
    return chosen


def _previous(client: Client, id: str) -> Json:
    """The newest that has ended, of the app or the job that `id` names or belongs to."""
    named = _find(client, id, ended=True) if id else []
    owner = _owner(_newest(client, id) if len(set(map(_owner, named))) != 1 else named[0])
    ended = [each for each in _find(client, owner, ended=True) if each["state"] not in logs.LIVE]
    if len(named) == 1 and named[0]["id"].startswith(id) and id != owner:
        ended = [each for each in ended if each["stagedAt"] < named[0]["stagedAt"]]
    if not ended:
        raise Failure(f"no earlier task of {owner} has ended lately")
    chosen = max(ended, key=lambda each: each["stagedAt"])
    click.echo(printable(f"{chosen['id']}, which ended as {chosen['state']}:"), err=True)
    return chosen


@task.command("list")
@id_argument(app_ids, job_ids, required=False)
@option("--all", "ended", is_flag=True, help="Also those that have ended lately.")
@json_option
@url_option
def list_tasks(id: str | None, ended: bool, as_json: bool) -> None:
    """List the tasks: all, or those that ID names."""
    tasks = _find(connected(), id, ended=ended)
    tasks.sort(key=lambda each: (_owner(each), each["stagedAt"]))
    columns = {
        "ID": lambda each: each["id"],
        "OF": _owner,
        "STATE": lambda each: each["state"].removeprefix("TASK_").lower(),
        "HEALTHY": lambda each: {True: "yes", False: "no"}.get(each["healthy"]),
        "HOST": lambda each: each["host"],
        "PORTS": lambda each: ",".join(map(str, each["ports"])),
        "GPUS": lambda each: each["resources"]["gpus"],
        "DEVICES": devices_of,
        "AGE": lambda each: age(each["stagedAt"]),
    }
    show_listing(tasks, columns, as_json=as_json)


@task.command()
@id_argument(task_ids, app_ids, job_ids)
@json_option
@url_option
def show(id: str, as_json: bool) -> None:
    """Print a task as JSON."""
    show_json(_newest(connected(), id))


@task.command()
@id_argument(task_ids, name="ids", metavar="ID...", nargs=-1, required=True)
@option("--scale", is_flag=True, help="Lower `instances`, so that they are not replaced.")
@option("--wipe", is_flag=True, help="Destroy their persistent volumes too.")
@force_option
@url_option
def kill(ids: tuple[str, ...], scale: bool, wipe: bool, force: bool) -> None:
    """Kill tasks. Each ID must name exactly one."""
    client, victims = connected(), []
    if scale and wipe:
        raise click.UsageError("--scale and --wipe do not go together")
    for id in ids:
        found = _find(client, id, ended=False) if id else []
        if len(found) != 1:
            count = f"{len(found)} tasks" if found else "no live task"
            raise Failure(f"'{id}' names {count}: see `framework task list`")
        victims.append(found[0]["id"])
    client.call("POST", "/v2/tasks/delete", {"ids": victims}, scale=scale, wipe=wipe, force=force)
    for id in dict.fromkeys(victims):
        say(f"killing {id}")


@task.command()
@id_argument(task_ids, app_ids, job_ids)
@option("--follow", "-f", is_flag=True, help="Go on printing until the task ends.")
@option("--stderr", is_flag=True, help="Read stderr in place of stdout.")
@option("--lines", "-n", type=click.IntRange(0), help="Start this many lines before the end.")
@option("--previous", "-p", is_flag=True, help="Read the task that ended last, as in a crash loop.")
@url_option
def log(id: str, follow: bool, stderr: bool, lines: int | None, previous: bool) -> None:
    """Print what a task has written to stdout."""
    client = connected()
    chosen = _previous(client, id) if previous else _newest(client, id)
    path = f"/v2/tasks/{chosen['id']}/logs/{'stderr' if stderr else 'stdout'}"
    for data in logs.read(client, path, lines=lines, follow=follow):
        click.echo(data, nl=False)
