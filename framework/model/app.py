"""What to run, how many of it and where."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum

from attrs import evolve, field, frozen

from executor.protocol.gpus import as_profile
from executor.protocol.video_spec import VideoSpec
from framework.model import durations
from framework.model.app_parts.checks import Check, HealthCheck, ReadinessCheck
from framework.model.app_parts.constraint import Constraint
from framework.model.app_parts.container import Container, PersistentVolume, Volume
from framework.model.app_parts.network import Network, NetworkMode, Port
from framework.model.resources import Resources

BEHAVIOR_LABEL = "GPU_SCHEDULING_BEHAVIOR"
MIN_HEALTHY_LABEL = "MIN_HEALTHY_SECONDS"
SHUTDOWN_DELAY_LABEL = "SHUTDOWN_DELAY_SECONDS"
MAX_RUNTIME_LABEL = "MAX_RUNTIME_SECONDS"
IDLE_RECLAIM_LABEL = "IDLE_RECLAIM_SECONDS"
PROFILE_LABEL = "GPU_PROFILE"
USUAL_MIN_HEALTHY = 10.0
DEFAULT_RESOURCES = Resources(cpus=1.0, mem=128.0)


class Behavior(StrEnum):
    """Whether a task that needs no GPU may use a node that has one free."""

    RESTRICTED = "restricted"
    UNRESTRICTED = "unrestricted"
    HEADROOM = "headroom"


class KillSelection(StrEnum):
    YOUNGEST_FIRST = "YOUNGEST_FIRST"
    OLDEST_FIRST = "OLDEST_FIRST"


@frozen
class Backoff:
    seconds: int = 1
    factor: float = 1.15
    max_seconds: int = 300


@frozen
class Upgrade:
    """Shares of `instances` that must stay healthy, and that may be added, during an upgrade."""

    minimum_health: float = 1.0
    maximum_over: float = 1.0


@frozen
class Unreachable:
    """Seconds after which an unreachable task is replaced, and after which it is forgotten."""

    inactive_after: int = 0
    expunge_after: int = 0


@frozen
class Fetch:
    uri: str
    extract: bool = True
    executable: bool = False
    cache: bool = False
    dest_path: str | None = None


@frozen
class App:
    """A definition alone, with no version: two that are equal need no deployment between them."""

    id: str
    cmd: str | None = None
    args: tuple[str, ...] = ()
    video: VideoSpec | None = None
    instances: int = 1
    resources: Resources = DEFAULT_RESOURCES
    limits: Mapping[str, float | None] = field(factory=dict)  # cpus, mem; None is unlimited
    executor: str = ""  # a path; empty or //cmd for Mesos's command executor
    executor_resources: Resources | None = None
    user: str | None = None
    tty: bool = False
    env: Mapping[str, str] = field(factory=dict)
    secret_env: Mapping[str, str] = field(factory=dict)  # variable: a key of secrets
    secrets: Mapping[str, str] = field(factory=dict)  # name: source
    labels: Mapping[str, str] = field(factory=dict)
    fetch: tuple[Fetch, ...] = ()
    container: Container | None = None
    networks: tuple[Network, ...] = (Network(),)
    ports: tuple[Port, ...] = ()
    require_ports: bool = False
    role: str | None = None  # None: the framework's
    accepted_roles: tuple[str, ...] | None = None  # None: its role and *
    constraints: tuple[Constraint, ...] = ()
    health_checks: tuple[HealthCheck, ...] = ()
    readiness_checks: tuple[ReadinessCheck, ...] = ()
    check: Check | None = None
    backoff: Backoff = Backoff()
    upgrade: Upgrade = Upgrade()
    unreachable: Unreachable | None = Unreachable()  # None: disabled
    kill_selection: KillSelection = KillSelection.YOUNGEST_FIRST
    kill_grace: float | None = None
    dependencies: tuple[str, ...] = ()  # absolute ids of apps or groups

    @property
    def network_mode(self) -> NetworkMode:
        return self.networks[0].mode

    @property
    def host_ports(self) -> tuple[int | None, ...]:
        """For each declared port: 0 for any offered port, a number for that one, None for none.

        A number comes twice where it is mapped for tcp and for udp.
        """
        if self.network_mode is not NetworkMode.HOST:
            return tuple(port.host_port for port in self.ports)
        return self.service_ports if self.require_ports else (0,) * len(self.ports)

    @property
    def service_ports(self) -> tuple[int, ...]:
        return tuple(port.service_port for port in self.ports)

    def with_service_ports(self, numbers: Sequence[int]) -> "App":
        """With `require_ports` a 0 stays 0: it would turn "any port" into one that none offers."""
        if self.require_ports:
            return self
        pairs = zip(self.ports, numbers, strict=True)
        return evolve(self, ports=tuple(evolve(port, service_port=n) for port, n in pairs))

    def with_env(self, variables: Mapping[str, str]) -> "App":
        """These take the place of any of its own that have their names."""
        secret_env = {name: key for name, key in self.secret_env.items() if name not in variables}
        return evolve(self, env={**self.env, **variables}, secret_env=secret_env)

    @property
    def volumes(self) -> tuple[Volume, ...]:
        return self.container.volumes if self.container else ()

    @property
    def persistent_volumes(self) -> tuple[PersistentVolume, ...]:
        return tuple(volume for volume in self.volumes if isinstance(volume, PersistentVolume))

    @property
    def has_custom_executor(self) -> bool:
        return self.executor not in ("", "//cmd")

    @property
    def gpu_behavior(self) -> Behavior | None:
        """The app's own choice, which beats the framework's."""
        label = self.labels.get(BEHAVIOR_LABEL)
        return next((behavior for behavior in Behavior if behavior == label), None)

    @property
    def priority(self) -> int:
        return whole_number(self.labels.get("PRIORITY", "")) or 0

    @property
    def preemptible(self) -> bool:
        return self.labels.get("PREEMPTIBLE", "").lower() == "true"

    @property
    def may_borrow(self) -> bool:
        """Whether its tasks can be evicted, and so may take a team above its guarantee."""
        return (self.preemptible or self.video is not None) and not self.persistent_volumes

    @property
    def pool(self) -> str | None:
        return self.labels.get("POOL") or None

    @property
    def gpu_models(self) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, self.labels.get("GPU_MODEL", "").split("|"))))

    @property
    def gpu_memory_mib(self) -> int | None:
        return whole_number(self.labels.get("GPU_MEMORY_MIB", ""))

    @property
    def gpu_profile(self) -> str:
        """Of the MIG slice that it wants. Empty for whole cards."""
        label = self.labels.get(PROFILE_LABEL)
        return as_profile(label) if label and self.resources.gpus else ""

    @property
    def max_runtime(self) -> float | None:
        """Only a job's run heeds it."""
        return time_limit(self.labels.get(MAX_RUNTIME_LABEL, ""))

    @property
    def idle_reclaim(self) -> float | None:
        """Seconds of idle GPUs after which a task may be evicted."""
        label = self.labels.get(IDLE_RECLAIM_LABEL)
        applies = label and self.resources.gpus and not self.persistent_volumes
        return time_limit(label or "") if applies else None

    @property
    def min_healthy(self) -> float:
        """Seconds for which a task of a new version must serve before it replaces an old one."""
        given = seconds(self.labels.get(MIN_HEALTHY_LABEL, ""))
        return given if given is not None else 0.0 if self.health_checks else USUAL_MIN_HEALTHY

    @property
    def shutdown_delay(self) -> float | None:
        """Seconds from leaving the listings to being killed, if the app names them."""
        return seconds(self.labels.get(SHUTDOWN_DELAY_LABEL, ""))


def seconds(label: str) -> float | None:
    return float(label) if label and re.fullmatch(r"[0-9]{1,6}(\.[0-9]{1,6})?", label) else None


def time_limit(label: str) -> float | None:
    is_number = label and re.fullmatch(r"\s*[0-9]{1,9}(\.[0-9]{1,6})?\s*", label)
    return (float(label) if is_number else label and durations.seconds(label)) or None


def whole_number(label: str) -> int | None:
    return int(label) if label and re.fullmatch(r"[-+]?[0-9]{1,18}", label) else None
