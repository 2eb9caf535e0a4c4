"""Arrays of a job's runs."""

from collections.abc import Sequence

from framework.api.call import Call
from framework.api.replies import Json
from framework.api.routing import Routes, Who
from framework.api.views.apps import embeds
from framework.api.views.arrays import array_json, arrays_json, runs_json
from framework.definitions import runs
from framework.scheduling.events import RetryArray, StartArray, StopWork
from framework.scheduling.workloads import arrays, jobs

route = Routes()

ALL, ONE = "/v1/jobs/{job_id}/arrays", "/v1/jobs/{job_id}/arrays/{array_id}"


@route("GET", ALL, reply="arrays")
async def list_arrays(call: Call, job_id: str) -> list[Json]:
    """List a job's arrays, newest first: the active ones, and the last ten that have ended."""
    return arrays_json(call.state, jobs.get(call.state, job_id).id)


@route("POST", ALL, status=201, body="arrayOptions", reply="array", who=Who.TEAMS)
async def start_array(call: Call, job_id: str) -> Json:
    """Run a job once for each index, which the run finds in ARRAY_INDEX."""
    job = jobs.get(call.state, job_id)
    given = call.accept(runs.read_options(runs.ARRAY, call.document()))
    env = given.get("env", {})
    call.change(StartArray(job.with_env(env), env, given["indexes"], given.get("maxParallel")))
    return array_json(call.state, max(call.state.arrays.of(job_id), key=lambda a: a.version))


@route("GET", ONE, reply="array")
async def get_array(call: Call, job_id: str, array_id: str, *, embed: Sequence[str] = ()) -> Json:
    """Show an array's summary. The embed `runs` adds the result of each index."""
    array = arrays.get(call.state, job_id, array_id)
    members = {"runs": runs_json(call.state, array)} if "runs" in embeds(embed) else {}
    return array_json(call.state, array) | members


@route("POST", f"{ONE}/actions/stop", reply="array", who=Who.TEAMS)
async def stop_array(call: Call, job_id: str, array_id: str) -> Json:
    """Stop an array's active runs, which count as failed, and cancel the rest."""
    call.change(StopWork(arrays.get(call.state, job_id, array_id).key, "It was stopped"))
    return array_json(call.state, arrays.get(call.state, job_id, array_id))


@route(
    "POST", f"{ONE}/actions/retry", body="retryOptions", optional=True, reply="array", who=Who.TEAMS
)
async def retry_array(call: Call, job_id: str, array_id: str) -> Json:
    """Run again the indexes of an ended array that have not succeeded, as the job now is."""
    array = arrays.get(call.state, job_id, array_id)
    given = call.accept(runs.read_options(runs.RETRY, call.options()))
    env, most = {**array.env, **given.get("env", {})}, given.get("maxParallel", array.max_parallel)
    call.change(RetryArray(call.state.jobs[job_id].with_env(env), env, array_id, most))
    return array_json(call.state, call.state.arrays[array.key])
