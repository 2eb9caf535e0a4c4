"""Our own settings of an app or a job. They are labels, as Marathon's clients refuse new keys.

The model, the warnings and the manual's table all come from the definitions here.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from attrs import frozen

from executor.protocol.gpus import as_profile
from framework.model import durations
from framework.model.behavior import Behavior

T = TypeVar("T")

LARGEST_GANG = 256
USUAL_MIN_HEALTHY = 10.0
USUAL_SHUTDOWN_DELAY = 5.0  # seconds; Traefik takes up to 2 to drop a task


@frozen
class Value(Generic[T]):
    """A kind of value: how it is read, and how to tell a user what to write."""

    read: Callable[[str], T | None]  # None for a text that cannot be used
    described: str


@frozen
class Label(Generic[T]):
    name: str
    value: Value[T]
    meaning: str  # in Markdown, with links from within docs/
    default: str = ""
    needs_gpus: bool = False
    only_for_jobs: bool = False

    def of(self, labels: Mapping[str, str]) -> T | None:
        """None where the label is missing, or cannot be used."""
        text = labels.get(self.name)
        return None if text is None else self.value.read(text)

    def __str__(self) -> str:
        return self.name


def _whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else None


def _gang_size(text: str) -> int | None:
    size = _whole_number(text)
    return size if size and 1 <= size <= LARGEST_GANG else None


def _seconds(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]{1,6}(\.[0-9]{1,6})?", text) else None


def _time_limit(text: str) -> float | None:
    is_number = re.fullmatch(r"\s*[0-9]{1,9}(\.[0-9]{1,6})?\s*", text)
    return (float(text) if is_number else durations.seconds(text)) or None


def _flag(text: str) -> bool | None:
    return {"true": True, "false": False}.get(text.lower())


def _behavior(text: str) -> Behavior | None:
    return next((each for each in Behavior if each == text), None)


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split("|"))))


_WHOLE_NUMBER = Value(_whole_number, "a whole number")
_SECONDS = Value(_seconds, "a number of seconds, below a million")
_TIME_LIMIT = Value(_time_limit, "a number of seconds above 0, or a length of time such as 2h")

PRIORITY = Label(
    "PRIORITY",
    _WHOLE_NUMBER,
    "Tasks with a higher priority [start first](gpu-scheduling.md#which-node-and-in-what-order).",
    default="0",
)
PREEMPTIBLE = Label(
    "PREEMPTIBLE",
    Value(_flag, "true or false"),
    "The task may use any idle part of a GPU node, and may be "
    "[evicted](gpu-scheduling.md#lending-and-taking-back).",
    default="false",
)
BEHAVIOR = Label(
    "GPU_SCHEDULING_BEHAVIOR",
    Value(_behavior, " or ".join(Behavior)),
    "[Where the task may run](gpu-scheduling.md#behaviours) if it needs no GPU.",
    default="the scheduler's",
)
POOL = Label(
    "POOL",
    Value(str, "a name"),
    "The task runs only on nodes of this [pool](gpu-nodes.md#pools-and-kinds-of-gpu).",
)
GPU_MODEL = Label(
    "GPU_MODEL",
    Value(_names, "one or more names, such as A10|L4"),
    "The task runs only on [these models](gpu-nodes.md#pools-and-kinds-of-gpu) of GPU.",
    needs_gpus=True,
)
GPU_MEMORY = Label(
    "GPU_MEMORY_MIB",
    _WHOLE_NUMBER,
    "The task runs only on nodes whose cards all have at least this much memory.",
    needs_gpus=True,
)
GPU_PROFILE = Label(
    "GPU_PROFILE",
    Value(as_profile, "a MIG profile, such as 1g.10gb"),
    "The task gets one [MIG slice](gpu-nodes.md#mig-slices) of this profile.",
    needs_gpus=True,
)
IDLE_RECLAIM = Label(
    "IDLE_RECLAIM_SECONDS",
    _TIME_LIMIT,
    "The task may be evicted once its [GPUs have been idle](gpu-scheduling.md#idle-gpus) "
    "this long.",
    needs_gpus=True,
)
MAX_RUNTIME = Label(
    "MAX_RUNTIME_SECONDS",
    _TIME_LIMIT,
    "A run is [killed after this long](gpu-scheduling.md#time-limits).",
    only_for_jobs=True,
)
GANG_SIZE = Label(
    "GANG_SIZE",
    Value(_gang_size, f"a whole number from 1 to {LARGEST_GANG}"),
    "A run is [this many tasks](training.md), which start and end together.",
    only_for_jobs=True,
)
MIN_HEALTHY = Label(
    "MIN_HEALTHY_SECONDS",
    _SECONDS,
    "How long an app's new task must stay up before it [replaces an old one](apps.md#updates).",
    default=f"{USUAL_MIN_HEALTHY:g}, or 0 with a health check",
)
SHUTDOWN_DELAY = Label(
    "SHUTDOWN_DELAY_SECONDS",
    _SECONDS,
    "How long an app's task keeps running after it leaves the load balancer. A kill by a user or "
    "by a health check does not wait.",
    default=f"{USUAL_SHUTDOWN_DELAY:g} if the task has a port and another task is serving, else 0",
)

ALL: tuple[Label[Any], ...] = (
    *(PRIORITY, PREEMPTIBLE, BEHAVIOR, POOL, GPU_MODEL, GPU_MEMORY, GPU_PROFILE, IDLE_RECLAIM),
    *(MAX_RUNTIME, GANG_SIZE, MIN_HEALTHY, SHUTDOWN_DELAY),
)
