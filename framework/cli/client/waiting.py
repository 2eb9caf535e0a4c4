"""--wait: following a deployment, video work or a job's run, with a line for each change."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from framework.cli.client.following import Follower, patiently
from framework.cli.client.http import Client, Json
from framework.cli.client.output import Failure, Reasons, counted, explained, say, shortened

PATIENCE = 2.0  # seconds without progress, before the reason for it is shown
LONGEST_PAUSE = 1.0
STUCK_AFTER = 10.0  # seconds for which a replacement has found no node


@contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Failure("no longer waiting; the work goes on") from None


class Waiter:
    def __init__(self, client: Client, timeout: float | None) -> None:
        self._client = client
        self._timeout = timeout
        self._began = time.monotonic()
        self._progress: dict[str, tuple[str, float]] = {}  # by subject: the last line, and when
        self._reasons = Reasons()

    @_interruptible()
    def deployment(self, id: str) -> None:
        """To its end, and then to the end of the video work that it began."""
        for _ in self._polls(f"the deployment {id}"):
            found = self._client.get(f"/v2/deployments/{id}")
            if found["status"] != "running":
                break
            steps = found["totalSteps"]
            step = f" (step {found['currentStep']} of {steps})" if steps > 1 else ""
            for each in found["progress"]:
                self._tell(each["app"], _rollout(each) + step, each["explanation"])
                if each["failing"]:
                    raise Failure(f"{each['app']}: {explained(each['failing'])}")
        if found["status"] == "cancelled":
            raise Failure(f"the deployment {id} was cancelled, or another one overrode it")
        say(f"deployment {id} succeeded")
        self._video_work(set(found["affectedApps"]))

    @_interruptible()
    def run(self, job_id: str, run_id: str) -> None:
        name, follower = f"{job_id}/{run_id}", Follower(self._client, job_id, run_id)
        told_at = 0.0

        def attend(run: Json) -> None:
            nonlocal told_at
            self._check_time(f"the run {name}")
            if follower.output.ends_a_line and time.monotonic() > told_at + LONGEST_PAUSE / 2:
                work = self._client.find(f"/v2/work/{name}") or {"work": []}
                line = next(map(_amount_done, work["work"]), run["status"].lower())
                self._tell(name, line, self._why(name))
                told_at = time.monotonic()

        outcome = follower.to_its_end(attend)
        if not follower.output.ends_a_line:
            say("")
        if error := outcome.get("error"):
            raise Failure(f"{name}: {error}" if outcome["unknown"] else f"{name} failed: {error}")
        # A mere doubt is no failure here: on some clusters the logs can never be read whole.
        if follower.output.has_lost_some:
            raise Failure(f"{name} succeeded, but some of its output was lost")
        say(f"{name} succeeded")

    @_interruptible()
    def array(self, job_id: str, array_id: str) -> None:
        name = f"{job_id}/{array_id}"
        for _ in self._polls(f"the array {name}"):
            array = patiently(self._client.get, f"/v1/jobs/{job_id}/arrays/{array_id}")
            if array["status"] != "ACTIVE":
                break
            why = None if array["counts"]["running"] else patiently(self._why, name)
            self._tell(name, summary_of(array), why)
        if array["status"] == "FAILED":
            raise Failure(
                f"{name}: {summary_of(array)}. `framework job runs {name}` has the causes"
            )
        say(f"{name}: {summary_of(array)}")

    @_interruptible()
    def drain(self, host: str) -> None:
        """Until no task is left, or the deadline has passed and one cannot leave."""
        moved_at = time.monotonic()
        for _ in self._polls(f"the drain of {host}"):
            drain = self._client.get(f"/v2/nodes/{host}/drain")
            if not drain["draining"]:
                raise Failure(f"{host} was undrained")
            if not (tasks := drain["tasks"]):
                break
            self._tell(host, f"{counted(len(tasks), 'task')} left", None)
            for each in {task["owner"]: task for task in tasks}.values():
                if not each["stuck"] or time.monotonic() > self._began + PATIENCE:
                    self._tell_once(each["owner"], f"{each['owner']}: {explained(each)}")
            if not all(task["stuck"] for task in tasks):
                moved_at = time.monotonic()
            elif drain["overdue"] and time.monotonic() > moved_at + STUCK_AFTER:
                owners = ", ".join(sorted({task["owner"] for task in tasks}))
                raise Failure(f"the deadline has passed, and {owners} cannot leave {host}")
        say(f"{host} is drained")

    def _video_work(self, app_ids: set[str]) -> None:
        for _ in self._polls("the video work"):
            ours = [each for each in self._client.get("/v2/work")["work"] if each["id"] in app_ids]
            finite = [each for each in ours if not each["watch"]]
            busy = [each for each in finite if each["status"] in ("waiting", "running")]
            if not busy:
                break
            for each in busy:
                self._tell(each["id"], _amount_done(each), self._why(each["id"]))
        for each in finite:
            for warning in each["warnings"]:
                say(f"warning: {each['id']}: {warning}")
            if summary := each["summary"]:
                made = ", ".join(
                    counted(summary[f"{noun}s"], noun) for noun in ("recording", "frame")
                )
                say(f"{each['id']}: {made}, in {each['output']}")
                for failure in summary["failures"]:
                    say(f"  failed: {failure['recording']}: {failure['cause']}")
        if failed := [f"{each['id']} failed: {each['error']}" for each in finite if each["error"]]:
            raise Failure("; ".join(failed))

    def _why(self, id: str) -> Json | None:
        answers = (self._client.find(f"/v2/why/{id}") or {"why": []})["why"]
        return next((each for each in answers if each["waiting"]), None)

    def _polls(self, subject: str) -> Iterator[None]:
        pause = 0.05
        while True:
            yield
            self._check_time(subject)
            time.sleep(pause)
            pause = min(pause * 1.3, LONGEST_PAUSE)

    def _check_time(self, subject: str) -> None:
        if self._timeout and time.monotonic() > self._began + self._timeout:
            raise Failure(f"{subject} is not over after {self._timeout:g} s; it goes on")

    def _tell(self, subject: str, line: str, explanation: Json | None) -> None:
        now = time.monotonic()
        last, since = self._progress.get(subject, ("", now))
        if line != last:
            say(f"{subject}: {line}")
            self._progress[subject] = line, now
        elif explanation and (explanation["never"] or now > since + PATIENCE):
            self._tell_once(subject, f"{subject} waits: {explained(explanation)}")

    def _tell_once(self, subject: str, line: str) -> None:
        if self._reasons.is_new(subject, line):
            say(line)


def summary_of(array: Json) -> str:
    which = {"failed": f" ({shortened(array['failedIndexes'])})"}
    return ", ".join(
        f"{n:,} {kind}{which.get(kind, '')}" for kind, n in array["counts"].items() if n
    )


def _rollout(progress: Json) -> str:
    if progress["action"] == "StopApplication":
        return f"{progress['outdated']} left to stop"
    old = f", {progress['outdated']} old" if progress["outdated"] else ""
    return f"{progress['serving']} of {progress['instances']} serving{old}"


def _amount_done(work: Json) -> str:
    progress = work["progress"]
    if not progress["totalBytes"]:
        return str(work["status"])
    percent = 100 * progress["doneBytes"] // progress["totalBytes"]
    return f"{percent}% of {counted(progress['recordings'], 'recording')}"
