"""An app's `healthChecks`, `readinessChecks` and `check`."""

from typing import Any

from attrs import evolve

from executor.protocol.schema.faults import Place
from executor.protocol.schema.shapes import (
    BAD,
    Choice,
    Converted,
    Flag,
    Json,
    Key,
    Many,
    Record,
    Text,
    integer,
    wrapped,
)
from framework.definitions.common import URI, WORD, distinct
from framework.definitions.marathon.networks import PORT, PORT_NAME
from framework.model.app_parts.checks import (
    Check,
    CheckType,
    HealthCheck,
    IpProtocol,
    Protocol,
    ReadinessCheck,
)

# Mesos refuses a path with no leading slash, which Marathon's own probes put up with.
_PATH = Converted(Text(longest=URI.longest), lambda path, _: "/" + path.removeprefix("/"))
_TARGET = {
    "port": Key(Converted(PORT, lambda port, _: port or None), "port", "A fixed port."),
    "portIndex": Key(PORT, "port_index", "Which of the app's ports, from 0."),
}
_TIMES = {
    "intervalSeconds": Key(integer(), "interval"),
    "timeoutSeconds": Key(integer(), "timeout"),
    "delaySeconds": Key(integer(), "delay"),
}

_HEALTH = Record(
    {
        "protocol": Key(Choice(Protocol), "protocol"),
        "path": Key(_PATH, "path"),
        **_TARGET,
        "command": Key(wrapped("value", WORD), "command"),
        "gracePeriodSeconds": Key(integer(), "grace_period"),
        **_TIMES,
        "maxConsecutiveFailures": Key(integer(), "max_failures", "0 never kills."),
        "ignoreHttp1xx": Key(Flag(), "ignore_http_1xx", sparse=True),
        "ipProtocol": Key(Choice(IpProtocol), "ip_protocol"),
    },
    HealthCheck,
    hints={"portname": "portIndex"},
)


def _health_check(check: HealthCheck, place: Place) -> HealthCheck:
    if check.protocol is Protocol.COMMAND and not check.command:
        (place / "command").refuse('is required for protocol COMMAND: {"value": "..."}')
    if check.protocol is not Protocol.COMMAND and check.command:
        (place / "command").refuse(f'needs protocol "COMMAND", not "{check.protocol}"')
    _warn_of_unused(check, place)
    return evolve(check, port_index=0) if check.port or check.command else check


def _warn_of_unused(check: HealthCheck, place: Place) -> None:
    """Defaults pass, since replies hold them for every protocol."""
    protocol, is_command = check.protocol, check.protocol is Protocol.COMMAND
    unused = {
        "path": "HTTP" not in protocol and check.path not in (None, "/"),
        "port": is_command and check.port,
        "portIndex": is_command and check.port_index,
        "ignoreHttp1xx": check.ignore_http_1xx and protocol not in (Protocol.HTTP, Protocol.HTTPS),
    }
    for name in filter(unused.get, unused):
        (place / name).warn(f"has no effect with protocol {protocol}")
    if protocol.by_scheduler and check.delay not in (0, HealthCheck().delay):
        (place / "delaySeconds").warn(
            f"has no effect with protocol {protocol}: use gracePeriodSeconds, or MESOS_{protocol}"
        )
    if not is_command:
        _warn_of_two_ports(check, place)


def _warn_of_two_ports(check: HealthCheck | Check, place: Place) -> None:
    if check.port and check.port_index:
        (place / "portIndex").warn("has no effect beside port")


def _health_check_json(check: HealthCheck) -> Any:
    indexed = not (check.port or check.command)
    return _HEALTH.values(check) | ({} if indexed else {"portIndex": None})


HEALTH_CHECKS = Many(Converted(_HEALTH, _health_check, _health_check_json))

_READINESS = Record(
    {
        "name": Key(WORD, "name"),
        "protocol": Key(Choice((Protocol.HTTP, Protocol.HTTPS)), "protocol"),
        "path": Key(_PATH, "path"),
        "portName": Key(PORT_NAME, "port_name"),
        "intervalSeconds": Key(integer(), "interval"),
        "timeoutSeconds": Key(integer(1), "timeout"),
        "httpStatusCodesForReady": Key(
            distinct(Many(integer(100, 999), least=1)), "ready_statuses"
        ),
        "preserveLastResponse": Key(Flag(), "preserve_last_response"),
    },
    ReadinessCheck,
)


def _readiness_check(check: ReadinessCheck, place: Place) -> ReadinessCheck:
    if check.timeout >= check.interval:
        (place / "timeoutSeconds").refuse(
            f"is {check.timeout}, and must be less than intervalSeconds, which is {check.interval}"
        )
    return check


READINESS_CHECKS = Many(Converted(_READINESS, _readiness_check))

_TCP = Record(_TARGET)
# Mesos's checks have no TLS.
_HTTP = Record({**_TARGET, "path": Key(_PATH, "path"), "scheme": Key(Choice(("HTTP",)))})
_COMMAND = Record({"shell": Key(WORD, "command"), "argv": Key(Many(Text()), "argv", sparse=True)})
_CHECK = Record(
    {"http": Key(_HTTP), "tcp": Key(_TCP), "exec": Key(wrapped("command", _COMMAND)), **_TIMES}
)
_KINDS = {
    CheckType.HTTP: ("http", _HTTP),
    CheckType.TCP: ("tcp", _TCP),
    CheckType.COMMAND: ("exec", _COMMAND),
}


def _check(found: Json, place: Place) -> Any:
    kinds = [kind for kind, (name, _) in _KINDS.items() if name in found]
    if len(kinds) != 1:
        place.refuse("must have exactly one of http, tcp and exec")
        return BAD
    name, details = _KINDS[kinds[0]]
    check = Check(kinds[0], **details.attributes(found[name]), **_CHECK.attributes(found))
    if check.type is CheckType.COMMAND and bool(check.command) == bool(check.argv):
        (place / "exec" / "command").refuse("must have either shell or argv")
    _warn_of_two_ports(check, place / name)
    return evolve(check, port_index=0) if check.port else check


def _check_json(check: Check) -> Json:
    name, details = _KINDS[check.type]
    unused = {"portIndex": None} if check.port else {}
    return _CHECK.values(check) | {name: details.values(check) | unused}


CHECK = Converted(_CHECK, _check, _check_json)
