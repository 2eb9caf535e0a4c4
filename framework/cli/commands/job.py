"""`framework job`"""

import re

import click

from framework.cli.client import files
from framework.cli.client.http import Json
from framework.cli.client.options import (
    connected,
    id_argument,
    job_ids,
    json_option,
    url_option,
    wait_options,
)
from framework.cli.client.output import Failure, age, command_of, say, show_json, show_listing
from framework.cli.client.waiting import Waiter
from framework.cli.options import option


@click.group()
@url_option
def job() -> None:
    """Manage jobs and their runs."""


def _path(id: str, base: str = "/v1/jobs") -> str:
    if not re.fullmatch(r"\w[^/]*", id):  # it would name some other route
        raise Failure(f"Job not found: {id}")
    return f"{base}/{id}"


@job.command()
@click.argument("file", type=click.Path(allow_dash=True))
@url_option
def add(file: str) -> None:
    """Create the job in FILE (- is standard input), with its schedule."""
    given = files.read(file, "job")
    say(f"added {connected().call('POST', '/v1/jobs', given.data, given.source)['id']}")


@job.command("list")
@json_option
@url_option
def list_jobs(as_json: bool) -> None:
    """List the jobs."""
    jobs = connected().get("/v1/jobs", embed=["activeRuns", "schedules", "historySummary"])
    columns = {
        "ID": lambda each: each["id"],
        "ACTIVE": lambda each: len(each.get("activeRuns", ())),
        "LAST RUN": lambda each: _last_run(each["historySummary"]),
        "SCHEDULE": lambda each: next((one["cron"] for one in each["schedules"]), None),
        "NEXT RUN": lambda each: next((one["nextRunAt"] for one in each["schedules"]), None),
        "GPUS": lambda each: each["run"]["gpus"],
        "RUNS": lambda each: command_of(each["run"]),
    }
    show_listing(jobs, columns, as_json=as_json)


def _last_run(summary: Json) -> str | None:
    ends = ((summary["lastSuccessAt"], "succeeded"), (summary["lastFailureAt"], "failed"))
    at, outcome = max((at or "", outcome) for at, outcome in ends)
    return f"{outcome} {age(at)} ago" if at else None


@job.command()
@id_argument(job_ids)
@json_option
@url_option
def show(id: str, as_json: bool) -> None:
    """Print a job as JSON."""
    show_json(connected().get(_path(id), embed="schedules"))


@job.command()
@id_argument(job_ids, name="target", metavar="FILE | ID")
@click.argument("assignments", metavar="[KEY=VALUE]...", nargs=-1)
@url_option
def update(target: str, assignments: tuple[str, ...]) -> None:
    """Make a job and its schedule what FILE says, or set keys of job ID.

    A KEY may be nested, as in run.cpus=2. A VALUE is JSON or plain text, and null removes
    the key.
    """
    client, base = connected(), "/v0/scheduled-jobs"
    if assignments:
        stored = client.get(_path(target), embed="schedules")
        files.refuse_unknown_keys(stored, assignments, fixed=["id"])
        files.assigned(stored, assignments)
        reply = client.call("PUT", _path(target, base), stored)
    else:
        given = files.read(target, "job")
        reply = client.call("PUT", _path(files.id_in(given), base), given.data, given.source)
    say(f"updated {reply['id']}")


@job.command()
@id_argument(job_ids)
@option("--force", is_flag=True, help="Stop its active runs.")
@url_option
def remove(id: str, force: bool) -> None:
    """Remove a job, with its schedule and its history."""
    connected().call("DELETE", _path(id), stopCurrentJobRuns=force)
    say(f"removed {id}")


@job.command()
@id_argument(job_ids)
@wait_options
@url_option
def run(id: str, wait: bool, timeout: float | None) -> None:
    """Run a job now. With --wait, the exit status says whether it succeeded."""
    client = connected()
    started = client.call("POST", f"{_path(id)}/runs")
    say(f"started {id}/{started['id']}")
    if wait or timeout:
        Waiter(client, timeout).run(id, started["id"])


@job.command()
@id_argument(job_ids)
@json_option
@url_option
def runs(id: str, as_json: bool) -> None:
    """List a job's active and latest runs, newest first."""
    found = connected().get(_path(id), embed=["activeRuns", "history"])
    past = found["history"]
    every = [
        *found.get("activeRuns", ()),
        *(each | {"status": "SUCCESS"} for each in past["successfulFinishedRuns"]),
        *(each | {"status": "FAILED"} for each in past["failedFinishedRuns"]),
        *(each | {"status": "UNKNOWN"} for each in past.get("unknownFinishedRuns", ())),
    ]
    columns = {
        "RUN": lambda each: f"{id}/{each['id']}",
        "STATUS": lambda each: each["status"].lower(),
        "AGE": lambda each: age(each["createdAt"]),
        "TASKS": lambda each: len(each["tasks"]),
        "ERROR": lambda each: each.get("error"),
    }
    every.sort(key=lambda each: each["createdAt"], reverse=True)
    show_listing(every, columns, as_json=as_json)


@job.command()
@id_argument(job_ids, metavar="ID[/RUN]")
@url_option
def kill(id: str) -> None:
    """Stop all of a job's active runs, or one."""
    client = connected()
    job_id, _, run_id = id.partition("/")
    run_ids = [run_id] if run_id else [each["id"] for each in client.get(f"{_path(job_id)}/runs")]
    for each in run_ids:
        client.call("POST", f"{_path(job_id)}/runs/{each}/actions/stop")
        say(f"stopping {job_id}/{each}")
    if not run_ids:
        say(f"{job_id} has no active run")
