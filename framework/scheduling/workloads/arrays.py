"""Arrays. An index becomes a run only when its turn is near, and leaves one row when it ends.

So the cost of a run does not grow with the size of its array. The job's history gets the whole
array as one run, which is what the jobs that depend on it follow.
"""

from attrs import evolve

from framework.model.array import INDEX_VARIABLE, Array, ArrayResult, result_key
from framework.model.work import Run, run_key
from framework.scheduling.actions import JobChanged
from framework.scheduling.events import ConflictError, NotFoundError, RetryArray, StartArray
from framework.scheduling.state import State
from framework.scheduling.state.array_progress import ArrayProgress
from framework.scheduling.state.view import View
from framework.scheduling.workloads import jobs, work

MOST_UNLAUNCHED = 100  # of one array's runs
ENDED_KEPT = 10  # arrays of each job
MOST_RETRIES = 99  # a task's id holds their number
LONGEST_ERROR = 500


def get(state: View, job_id: str, array_id: str) -> Array:
    jobs.get(state, job_id)
    if array := state.arrays.get(run_key(job_id, array_id)):
        return array
    raise NotFoundError(f"The job {job_id} has no array '{array_id}'")


def start(state: State, request: StartArray) -> None:
    whole = jobs.open_run(state, jobs.get(state, request.job.id))
    array = Array(
        whole.id,
        request.job,
        request.indexes,
        request.max_parallel,
        request.env,
        whole.version,
        state.now,
        whole.origins,
        request.user,
    )
    _store(state, array)
    _advance(state, array)


def retry(state: State, request: RetryArray) -> None:
    """Run again each index that has not succeeded."""
    array = get(state, request.job.id, request.array_id)
    progress = state.array_progress[array.key]
    if array.ended_at is None:
        raise ConflictError(f"The array {array.key} is still active: wait for it, or stop it")
    if progress.successes == progress.size:
        raise ConflictError(f"Every run of the array {array.key} has succeeded")
    if array.retries == MOST_RETRIES:
        raise ConflictError(f"An array may be retried {MOST_RETRIES} times: start another")
    whole = jobs.open_run(state, request.job)
    array = evolve(
        array,
        job=request.job,
        max_parallel=request.max_parallel,
        env=request.env,
        version=whole.version,
        submitter=request.user,
        retries=array.retries + 1,
        is_stopped=False,
        ended_at=None,
    )
    _store(state, array)
    _advance(state, array)


def stop(state: State, key: str, cause: str) -> None:
    array = state.arrays[key]
    if array.ended_at is None:
        _store(state, evolve(array, is_stopped=True))
        for each in state.array_progress[key].active.values():
            work.stop(state, each, cause)


def note_run(state: State, run: Run) -> None:
    """One that is active, or that has just ended."""
    array = state.arrays.get(run_key(run.job_id, run.array_id)) if run.array_id else None
    if array is None or run.index is None:
        return
    progress = state.array_progress[array.key]
    if run.tasks or run.ended_at is not None:
        progress.unlaunched.discard(run.index)
    if run.ended_at is not None and array.is_stopped and not run.tasks:
        del progress.active[run.index]
        if result_key(run.key) in state.array_results:  # from before a retry; else it is cancelled
            progress.failed.add(run.index)
    elif run.ended_at is not None:
        del progress.active[run.index]
        last_tasks = tuple({task.rank: task for task in run.tasks}.values())
        kept = evolve(run, tasks=last_tasks, error=run.error and run.error[:LONGEST_ERROR])
        result = ArrayResult(array.key, run.index, array.retries, kept)
        state.array_results[result_key(run.key)] = result
        if run.error is None:
            progress.successes += 1
        else:
            progress.failed.add(run.index)
    _advance(state, array)


def resume(state: State) -> None:
    for array in state.arrays.values():
        state.array_progress[array.key] = progress_of(state, array)


def progress_of(state: View, array: Array) -> ArrayProgress:
    return ArrayProgress.of(array, state.array_results.of(array.key), state.runs.of(array.job.id))


def forget_all(state: State, job_id: str) -> None:
    for array in state.arrays.of(job_id):
        _forget(state, array)


def _forget(state: State, array: Array) -> None:
    for result in state.array_results.of(array.key):
        del state.array_results[result_key(result.run.key)]
    del state.arrays[array.key], state.array_progress[array.key]


def _store(state: State, array: Array) -> None:
    state.arrays[array.key] = array
    state.array_progress[array.key] = progress_of(state, array)
    state.holds.evictors.forget(array.job.id)
    state.notices.append(JobChanged(array.job.id))


def _advance(state: State, array: Array) -> None:
    progress, job = state.array_progress[array.key], array.job
    most = array.max_parallel or progress.size
    while (
        progress.due and len(progress.active) < most and len(progress.unlaunched) < MOST_UNLAUNCHED
    ):
        index, version = progress.due.popleft(), state.new_version()
        run = Run(array.run_id(index), job.id, version, state.now, job.restart)
        run = evolve(run, origins=array.origins, array_id=array.id, index=index)
        jobs.begin(state, run, job.run.with_env({INDEX_VARIABLE: str(index)}), array.submitter)
        progress.active[index] = run.key
        progress.unlaunched.add(index)
    if not progress.active:
        _end(state, array, progress)


def _end(state: State, array: Array, progress: ArrayProgress) -> None:
    job = array.job
    state.arrays[array.key] = evolve(array, ended_at=state.now)
    error = None
    if missing := progress.size - progress.successes:
        how = "had not succeeded when it was stopped" if array.is_stopped else "failed"
        error = f"{missing:,} of its {progress.size:,} runs {how}"
    whole = Run(array.id, job.id, array.version, array.created_at, job.restart)
    jobs.file(state, evolve(whole, ended_at=state.now, error=error, origins=array.origins))
    ended = (each for each in state.arrays.of(job.id) if each.ended_at is not None)
    for old in sorted(ended, key=lambda each: -(each.ended_at or 0))[ENDED_KEPT:]:
        _forget(state, old)
    state.notices.append(JobChanged(job.id))
