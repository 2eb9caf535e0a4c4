"""Health checks, readiness checks and plain checks. Times are in seconds."""

from enum import StrEnum

from attrs import frozen


class Protocol(StrEnum):
    HTTP = "HTTP"
    HTTPS = "HTTPS"
    TCP = "TCP"
    MESOS_HTTP = "MESOS_HTTP"
    MESOS_HTTPS = "MESOS_HTTPS"
    MESOS_TCP = "MESOS_TCP"
    COMMAND = "COMMAND"

    @property
    def by_scheduler(self) -> bool:
        """Whether the scheduler probes. Otherwise the executor does, and reports `healthy`."""
        return self in (Protocol.HTTP, Protocol.HTTPS, Protocol.TCP)


class IpProtocol(StrEnum):
    V4 = "IPv4"
    V6 = "IPv6"


@frozen
class HealthCheck:
    protocol: Protocol = Protocol.HTTP
    path: str | None = None
    port: int | None = None  # wins over port_index
    port_index: int = 0
    command: str | None = None
    grace_period: int = 300
    interval: int = 60
    timeout: int = 20
    delay: int = 15
    max_failures: int = 3  # in a row; 0 never kills
    ignore_http_1xx: bool = False
    ip_protocol: IpProtocol = IpProtocol.V4


@frozen
class ReadinessCheck:
    """Holds up a deployment until a new task answers as ready. It never kills."""

    name: str = "readinessCheck"
    protocol: Protocol = Protocol.HTTP  # or HTTPS
    path: str = "/"
    port_name: str = "http-api"
    interval: int = 30
    timeout: int = 10
    ready_statuses: tuple[int, ...] = (200,)
    preserve_last_response: bool = False


class CheckType(StrEnum):
    HTTP = "HTTP"
    TCP = "TCP"
    COMMAND = "COMMAND"


@frozen
class Check:
    """Run by the executor. Its result is reported and nothing acts on it."""

    type: CheckType
    path: str | None = None
    port: int | None = None  # wins over port_index
    port_index: int = 0
    command: str | None = None  # for a shell
    argv: tuple[str, ...] = ()  # in place of command
    interval: int = 60
    timeout: int = 20
    delay: int = 15
