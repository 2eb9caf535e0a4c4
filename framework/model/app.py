"""What to run, how many of it and where."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from attrs import evolve, field, frozen

from executor.protocol.video_spec import VideoSpec
from framework.model import labels
from framework.model.app_parts.checks import Check, HealthCheck, ReadinessCheck
from framework.model.app_parts.constraint import Constraint
from framework.model.app_parts.container import Container, PersistentVolume, Volume
from framework.model.app_parts.network import Network, NetworkMode, Port
from framework.model.behavior import Behavior
from framework.model.resources import Resources

DEFAULT_RESOURCES = Resources(cpus=1.0, mem=128.0)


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
        return labels.BEHAVIOR.of(self.labels)

    @property
    def priority(self) -> int:
        return labels.PRIORITY.of(self.labels) or 0

    @property
    def preemptible(self) -> bool:
        return labels.PREEMPTIBLE.of(self.labels) or False

    @property
    def may_borrow(self) -> bool:
        """Whether its tasks can be evicted, and so may take a team above its guarantee."""
        return (self.preemptible or self.video is not None) and not self.persistent_volumes

    @property
    def pool(self) -> str | None:
        return labels.POOL.of(self.labels) or None

    @property
    def gpu_models(self) -> tuple[str, ...]:
        return labels.GPU_MODEL.of(self.labels) or ()

    @property
    def gpu_memory_mib(self) -> int | None:
        return labels.GPU_MEMORY.of(self.labels)

    @property
    def gpu_profile(self) -> str:
        """Of the MIG slice that it wants. Empty for whole cards."""
        return (labels.GPU_PROFILE.of(self.labels) or "") if self.resources.gpus else ""

    @property
    def max_runtime(self) -> float | None:
        """Only a job's run heeds it."""
        return labels.MAX_RUNTIME.of(self.labels)

    @property
    def idle_reclaim(self) -> float | None:
        """Seconds of idle GPUs after which a task may be evicted."""
        given = labels.IDLE_RECLAIM.of(self.labels)
        return given if given and self.resources.gpus and not self.persistent_volumes else None

    @property
    def min_healthy(self) -> float:
        """Seconds for which a task of a new version must serve before it replaces an old one."""
        if (given := labels.MIN_HEALTHY.of(self.labels)) is not None:
            return given
        return 0.0 if self.health_checks else labels.USUAL_MIN_HEALTHY

    @property
    def shutdown_delay(self) -> float | None:
        """Seconds from leaving the listings to being killed, if the app names them."""
        return labels.SHUTDOWN_DELAY.of(self.labels)
