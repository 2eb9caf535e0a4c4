"""Parts of Mesos's task JSON that the scheduler and the executor both handle."""

import errno
import signal

from executor.protocol.recordio import Json

DEFAULT_GRACE = 3.0  # as Mesos's command executor gives


def grace_seconds(holder: Json) -> float | None:
    """The grace period in a TaskInfo or a KILL event."""
    period = holder.get("kill_policy", {}).get("grace_period")
    return None if period is None else int(period["nanoseconds"]) / 1e9


def kill_policy(grace: float | None) -> Json:
    period = {"nanoseconds": round((grace or 0) * 1e9)}
    return {} if grace is None else {"kill_policy": {"grace_period": period}}


def variables_of(command: Json) -> dict[str, str]:
    """Secrets have no value here: the agent resolves them into our own environment."""
    variables = command.get("environment", {}).get("variables", [])
    return {each["name"]: each["value"] for each in variables if "value" in each}


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    return f"terminated with signal {signal.strsignal(-code)}"


def describe_failure_to_start(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno == errno.E2BIG:
        return "Failed to start: Linux takes at most 128 KiB in one variable, argument or `cmd`"
    return f"Failed to start: {error}"
