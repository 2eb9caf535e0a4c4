"""`framework job`"""

import re

import click

from framework.cli.client import files
from framework.cli.client.http import Client, Json
from framework.cli.client.options import (
    connected,
    id_argument,
    job_ids,
    json_option,
    pairs_option,
    url_option,
    wait_options,
)
from framework.cli.client.output import (
    Failure,
    age,
    command_of,
    counted,
    say,
    show_json,
    show_listing,
)
from framework.cli.client.waiting import Waiter, summary_of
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
@id_argument(job_ids, metavar="ID[/ARRAY]")
@click.option("--array", metavar="INDEXES", help="One run for each, such as 0-49 or 1,5,10-100:10.")
@click.option("--max-parallel", type=click.IntRange(1), help="The most runs of an array at once.")
@pairs_option("--env", "A variable for this run or array.")
@click.option("--retry-failed", is_flag=True, help="Repeat what did not succeed in the last array.")
@wait_options
@url_option
def run(
    id: str,
    array: str | None,
    max_parallel: int | None,
    env: Json,
    retry_failed: bool,
    wait: bool,
    timeout: float | None,
) -> None:
    """Run a job now, or an array of its runs.

    With --wait it prints the run's output or the array's summary, and the exit status says whether
    all succeeded.
    """
    client, waits = connected(), wait or timeout
    if array is not None and retry_failed:
        raise click.UsageError("--retry-failed repeats an array that has run: leave out --array")
    if array is None and not retry_failed:
        if max_parallel:
            raise click.UsageError("--max-parallel needs --array or --retry-failed")
        body = {"env": env} if env else None
        started = client.call("POST", f"{_path(id)}/runs", body, followed=True if waits else None)
        say(f"started {id}/{started['id']}")
        return Waiter(client, timeout).run(id, started["id"]) if waits else None
    options = {"env": env, "maxParallel": max_parallel}
    if retry_failed:
        path = _array_path(client, id)
        if (last := client.get(path))["status"] == "SUCCESS":
            return say(f"{last['jobId']}/{last['id']}: {summary_of(last)}, so none is retried")
        started = client.call("POST", f"{path}/actions/retry", options)
    else:
        started = client.call("POST", f"{_path(id)}/arrays", options | {"indexes": array})
    count = counted(started["size"] - started["counts"]["succeeded"], "run")
    say(f"started {count} of the array {started['jobId']}/{started['id']}")
    return Waiter(client, timeout).array(started["jobId"], started["id"]) if waits else None


def _array_path(client: Client, id: str) -> str:
    """Of JOB/ARRAY, or of the job's latest."""
    job_id, _, array_id = id.partition("/")
    known = [each["id"] for each in client.get(f"{_path(job_id)}/arrays")]
    if not known or array_id not in ("", *known):
        raise Failure(f"{job_id} has no array {array_id}".rstrip())
    return f"{_path(job_id)}/arrays/{array_id or known[0]}"


@job.command()
@id_argument(job_ids, metavar="ID[/ARRAY]")
@json_option
@url_option
def runs(id: str, as_json: bool) -> None:
    """List a job's latest runs, or all the runs of one array."""
    if "/" in id:
        return _list_array(id, as_json=as_json)
    found = connected().get(_path(id), embed=["activeRuns", "history", "arrays"])
    past, arrays = found["history"], {each["id"] for each in found["arrays"]}
    every = [
        *(each for each in found.get("activeRuns", ()) if "array" not in each),
        *(each | {"status": "SUCCESS"} for each in past["successfulFinishedRuns"]),
        *(each | {"status": "FAILED"} for each in past["failedFinishedRuns"]),
        *(each | {"status": "UNKNOWN"} for each in past.get("unknownFinishedRuns", ())),
    ]
    every = [*(each for each in every if each["id"] not in arrays), *found["arrays"]]
    columns = {
        "RUN": lambda each: f"{id}/{each['id']}",
        "STATUS": lambda each: each["status"].lower(),
        "AGE": lambda each: age(each["createdAt"]),
        "TASKS": lambda each: None if "counts" in each else len(each["tasks"]),
        "RUNS": lambda each: summary_of(each) if "counts" in each else None,
        "ERROR": lambda each: each.get("error"),
    }
    if not arrays:
        del columns["RUNS"]
    every.sort(key=lambda each: each["createdAt"], reverse=True)
    return show_listing(every, columns, as_json=as_json)


def _list_array(id: str, *, as_json: bool) -> None:
    array = connected().get(_array_path(connected(), id), embed="runs")
    columns = {
        "INDEX": lambda each: each["index"],
        "RUN": lambda each: each["id"] and f"{array['jobId']}/{each['id']}",
        "STATUS": lambda each: each["status"].lower(),
        "HOST": lambda each: each["host"],
        "ERROR": lambda each: each["error"],
    }
    show_listing(array["runs"], columns, as_json=as_json)


@job.command()
@id_argument(job_ids, metavar="ID[/RUN]")
@url_option
def kill(id: str) -> None:
    """Stop all of a job's active runs and arrays, or one."""
    client = connected()
    job_id, _, named = id.partition("/")
    found = client.get(_path(job_id), embed=["activeRuns", "arrays"])
    arrays = [each["id"] for each in found["arrays"] if each["status"] == "ACTIVE"]
    alone = [each["id"] for each in found.get("activeRuns", ()) if "array" not in each]
    for each in [named] if named else [*arrays, *alone]:
        kind = "arrays" if each in arrays else "runs"
        client.call("POST", f"{_path(job_id)}/{kind}/{each}/actions/stop")
        say(f"stopping {job_id}/{each}")
    if not (named or arrays or alone):
        say(f"{job_id} has no active run")
