"""Mesos's `TaskStatus` JSON, which our executor also speaks to the embedded back end."""

import re
import signal
from base64 import b64decode

from executor.protocol import messages
from executor.protocol.gpus import Finding
from executor.protocol.recordio import Json
from executor.protocol.redact import masked
from framework.clusters.labels import read_labels
from framework.model.task import TaskState
from framework.scheduling.events import Status

NEVER_SUBSCRIBED = "REASON_EXECUTOR_REGISTRATION_TIMEOUT"


def read_status(status: Json) -> Status:
    networks = status.get("container_status", {}).get("network_infos", [])
    addresses = [each for network in networks for each in network.get("ip_addresses", [])]
    state = TaskState(status["state"])
    data = status.get("data") if state.ended else None
    finding = read_labels(status).get(messages.FINDING_LABEL)
    return Status(
        task_id=status["task_id"]["value"],
        state=state,
        node_id=status.get("agent_id", {}).get("value"),
        message=_message(status),
        healthy=status.get("healthy"),
        check=status.get("check_status"),
        addresses=tuple(each["ip_address"] for each in addresses if "ip_address" in each),
        ending=messages.decode(b64decode(data), messages.Ending) if data else None,
        receipt=status.get("uuid") or None,
        finding=messages.decode(finding.encode(), Finding) if finding else None,
        executor_died=status.get("reason") == "REASON_EXECUTOR_TERMINATED",
        drained=status.get("reason") == "REASON_AGENT_DRAINING",
        exit_code=_exit_code(status.get("message", "")),
        at=status.get("timestamp"),
    )


def _exit_code(message: str) -> int | None:
    """A TaskStatus has no field for it. Mesos's executor and ours both use these words."""
    if found := re.search(r"Command exited with status (\d{1,3})", message):
        return int(found[1])
    _, said, name = message.rpartition("Command terminated with signal ")
    return next((-n for n in signal.Signals if signal.strsignal(n) == name), None) if said else None


def _message(status: Json) -> str:
    """One line. A fetcher's failure repeats the URI, and a memory limit brings all memory.stat."""
    message = masked(" ".join(status.get("message", "").partition("MEMORY STATISTICS")[0].split()))
    if status.get("reason") == NEVER_SUBSCRIBED:
        message += " (the agent's --executor_registration_timeout, which counts pulls and fetches)"
    return message
