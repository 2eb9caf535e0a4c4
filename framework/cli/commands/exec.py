"""`framework exec`"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from executor.protocol.text import printable
from framework.cli.client.following import Follower, repeating
from framework.cli.client.http import Client, Json
from framework.cli.client.options import connected, pairs_option, url_option
from framework.cli.client.output import Failure, Reasons, explained
from framework.cli.options import option

CANCELLING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
RENEW_EVERY = 5.0  # seconds
EXPLAIN_EVERY = 1.0


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("--gpus", type=click.IntRange(0), default=0, help="Whole GPUs. Default: none.")
@click.option("--cpus", type=float, help="How many cpus. Default: 1.")
@click.option("--mem", type=float, metavar="MIB", help="How much memory. Default: 1024.")
@option("--team", help="Whose share it uses. Default: your own team, if you have one.")
@pairs_option("--env", "A variable for the command. None of this shell's are passed on.")
@pairs_option("--label", "A label, such as PRIORITY=5.")
@url_option
def exec(command: tuple[str, ...], env: Json, label: Json, **given: object) -> None:
    """Run one command on the cluster, and wait for it.

    This prints COMMAND's output, and exits with its status. It runs in this directory, if its node
    has that, and no shell reads its arguments. Ctrl-C cancels it.
    """
    client, body = connected(), {k: v for k, v in given.items() if v is not None}
    body |= {"args": command, "env": env, "labels": label}
    if "team" in body:  # as `quota` does, take the credentials file's spelling too
        body["team"] = str(body["team"]).strip("/")
    with suppress(FileNotFoundError):
        body["directory"] = str(Path.cwd())
    with _noting_signals() as signals:
        started = client.call("POST", "/v2/exec", body)
        job_id, run_id = started["jobId"], started["id"]
        follower = Follower(client, job_id, run_id)
        try:
            attendant = _Attendant(client, job_id, signals)
            with repeating(lambda: client.call("POST", f"/v2/exec/{job_id}/renew"), RENEW_EVERY):
                ended = follower.to_its_end(attendant.attend)
        except BrokenPipeError:  # as with `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            signals.append(signal.SIGPIPE)
        finally:
            with suppress(Failure):  # the scheduler removes it anyway, once it is not renewed
                client.call("DELETE", f"/v1/jobs/{job_id}", stopCurrentJobRuns=True)
    status = 128 + signals[0] if signals else _exit_status(ended)
    if not status and follower.output.may_lack_some:
        raise Failure("the command succeeded, but not all of its output could be read")
    sys.exit(status)


class _Impatient(BaseException):
    """A second signal: the command's end is not waited for."""


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """So that the first one cannot come between the start of the run and its removal."""
    noted: list[int] = []

    def note(number: int, _: object) -> None:
        noted.append(number)
        if len(noted) == 2:
            raise _Impatient

    heeded = (each for each in CANCELLING if signal.getsignal(each) != signal.SIG_IGN)
    before = {each: signal.signal(each, note) for each in heeded}
    try:
        yield noted
    except _Impatient:
        pass
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Attendant:
    """Stops the run after a signal, and says why it waits."""

    def __init__(self, client: Client, job_id: str, signals: list[int]) -> None:
        self._client, self._job_id, self._signals = client, job_id, signals
        self._explained_at = time.monotonic()
        self._is_stopped, self._reasons = False, Reasons()

    def attend(self, run: Json) -> None:
        client, now = self._client, time.monotonic()
        if self._signals and not self._is_stopped:
            client.find(f"/v1/jobs/{self._job_id}/runs/{run['id']}/actions/stop", "POST")
            self._is_stopped = True
        if run["status"] != "ACTIVE" and now > self._explained_at + EXPLAIN_EVERY:
            self._explained_at = now
            self._explain()

    def _explain(self) -> None:
        answers = (self._client.find(f"/v2/why/{self._job_id}") or {"why": []})["why"]
        for each in (each for each in answers if each["waiting"] and not self._is_stopped):
            said = explained(each)
            if each["never"]:
                raise Failure(f"it can never start: {said}")
            if self._reasons.is_new(self._job_id, said):
                click.echo(printable(f"waiting: {said}"), err=True)


def _exit_status(run: Json) -> int:
    """As a shell's."""
    if "error" not in run:
        return 0
    if status := run.get("exitStatus"):
        return int(status)
    click.echo(printable(f"error: {run['error']}"), err=True)
    return 128 + int(run["signal"]) if "signal" in run else 1
