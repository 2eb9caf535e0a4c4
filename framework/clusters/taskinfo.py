"""An app, and where it was placed, to a TaskInfo in the JSON of Mesos's v1 API."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import PurePosixPath

from attrs import evolve, field, frozen

from executor.protocol.recordio import Json
from framework.clusters.containerinfo import container_info, secret_reference
from framework.clusters.environment import app_variables, port_variables
from framework.clusters.labels import write_labels
from framework.model.app import App, Fetch
from framework.model.app_parts.checks import Check, CheckType, HealthCheck, Protocol
from framework.model.app_parts.network import NetworkMode

SHUTDOWN_MARGIN = 15  # seconds for an executor to report and exit, after its task's own grace
NEVER = 2**31 - 1  # failures in a row; Mesos takes 0 to mean "at the first"
FIRST_SPARE_PORT = 10000  # inside a container with its own address, any port is free
ARCHIVES = (".tar", ".gz", ".tgz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz", ".zip")


@frozen
class Launch:
    task_id: str
    version: str
    hostname: str
    agent_id: str
    host_ports: tuple[int | None, ...] = ()  # one for each of the app's ports
    resources: Sequence[Json] = ()
    executor_resources: Sequence[Json] = ()
    environment: Mapping[str, str] = field(factory=dict)  # wins over the app's own
    executor_command: str | None = None  # for a shell; starts this package's executor
    run_id: str | None = None  # set for the run of a job
    enforce_role: bool = False  # of the app's top-level group


def task_info(app: App, launch: Launch) -> Json:
    id = _public_id(app, launch)
    name = ".".join(reversed(id[1:].split("/")))
    # DC/OS reads this to tell which secrets a task may have, and whose its logs and metrics are.
    space = {"DCOS_SPACE": id.removesuffix(f"/{launch.run_id}") if launch.run_id else id}
    inner = inner_ports(app, launch.host_ports)
    command = _surroundings(app, launch, id, inner)
    container = container_info(app, launch.task_id, launch.host_ports, inner)
    health = next((each for each in app.health_checks if not each.protocol.by_scheduler), None)
    task = {
        "name": name,
        "task_id": {"value": launch.task_id},
        "agent_id": {"value": launch.agent_id},
        "resources": list(launch.resources),
        "limits": {
            resource: {"value": "Infinity" if limit is None else limit}
            for resource, limit in app.limits.items()
        },
        "labels": write_labels({**app.labels, **space}),
        "discovery": {
            "name": name,
            "visibility": "FRAMEWORK",
            "ports": {"ports": list(_discoverable_ports(app, launch.host_ports, inner))},
        },
        "health_check": health and _health_check(health, inner),
        "check": app.check and _check(app.check, inner),
        "kill_policy": app.kill_grace is not None and {"grace_period": _duration(app.kill_grace)},
    }
    if executor_command := launch.executor_command or _custom_executor_command(app):
        executor = {
            "type": "CUSTOM",
            "executor_id": {"value": executor_id(launch.task_id)},
            "name": name,
            "labels": write_labels(space),
            "command": command | _shell(executor_command),
            "container": container,
            "resources": list(launch.executor_resources),
            "shutdown_grace_period": _duration((app.kill_grace or 0) + SHUTDOWN_MARGIN),
        }
        return _present(task | {"executor": _present(executor)})
    return _present(task | {"command": command | program(app), "container": container})


def executor_id(task_id: str) -> str:
    """Of a task that does not use Mesos's command executor, whose id is the task's own."""
    return f"marathon-{task_id}"


def inner_ports(app: App, host_ports: Sequence[int | None]) -> tuple[int, ...]:
    """For each of the app's ports, the number that the task listens on."""
    taken = {*host_ports, *(port.container_port for port in app.ports)}
    spare = (number for number in count(FIRST_SPARE_PORT) if number not in taken)
    pairs = zip(app.ports, host_ports, strict=True)
    return tuple(port.container_port or host_port or next(spare) for port, host_port in pairs)


def _public_id(app: App, launch: Launch) -> str:
    """Metronome launches the run `r` of the job `a.b` as the app `/a/b/r`."""
    return f"{app.id.replace('.', '/')}/{launch.run_id}" if launch.run_id else app.id


def _present(message: Json) -> Json:
    return {name: value for name, value in message.items() if value}


def _duration(seconds: float) -> Json:
    return {"nanoseconds": round(seconds * 10**9)}


def _shell(line: str) -> Json:
    return {"shell": True, "value": line}


def program(app: App) -> Json:
    if app.cmd and not app.args:
        return _shell(app.cmd)
    # With no value, an image's entry point is the program.
    has_image = app.container and app.container.image
    value = app.cmd if has_image else next(iter(app.args), None)
    return {"shell": False} | _present({"value": value, "arguments": list(app.args)})


def _custom_executor_command(app: App) -> str | None:
    if not app.has_custom_executor:
        return None
    path = shlex.quote(app.executor)
    arguments = app.cmd or shlex.join(app.args)
    return f"[ -x {path} ] || chmod ug+rx {path} && exec {path} {arguments}".rstrip()


def _surroundings(app: App, launch: Launch, id: str, inner: Sequence[int]) -> Json:
    """The part of a CommandInfo that is the same whatever it runs."""
    plain = {
        "MESOS_TASK_ID": launch.task_id,
        "MARATHON_APP_ID": id,
        "MARATHON_APP_VERSION": launch.version,
        "MARATHON_APP_ENFORCE_GROUP_ROLE": str(launch.enforce_role).upper(),
        "HOST": launch.hostname,
        **app_variables(app),
        **port_variables(app, launch.host_ports, inner),
        **app.env,
    }
    variables: dict[str, Json] = {name: {"value": value} for name, value in plain.items()}
    for name, secret in app.secret_env.items():
        variables[name] = {"type": "SECRET", "secret": secret_reference(app.secrets[secret])}
    variables |= {name: {"value": value} for name, value in launch.environment.items()}
    uris = [
        {"value": each.uri, "extract": each.extract, "executable": each.executable}
        | _present({"cache": each.cache, "output_file": each.dest_path})
        for each in map(_unpackable, app.fetch)
    ]
    environment = {"variables": [{"name": name, **rest} for name, rest in variables.items()]}
    return _present({"environment": environment, "uris": uris, "user": app.user})


def _unpackable(fetch: Fetch) -> Fetch:
    """Mesos's fetcher knows an archive by the end of its name, in which it keeps a URL's query.

    Its cache goes by the URL, whatever the file is to be called.
    """
    address = re.split(r"[?#]", fetch.uri)[0]
    name = fetch.dest_path or PurePosixPath(address).name
    is_hidden = "://" in address and address != fetch.uri and name.endswith(ARCHIVES)
    return evolve(fetch, dest_path=name, cache=False) if is_hidden and fetch.extract else fetch


def _discoverable_ports(
    app: App, host_ports: Sequence[int | None], inner: Sequence[int]
) -> Iterator[Json]:
    for port, host_port, inner_port in zip(app.ports, host_ports, inner, strict=True):
        scopes: list[dict[str, str]]
        if app.network_mode is NetworkMode.HOST:
            scopes = [{}]
        elif host_port:
            scopes = [{"network-scope": "host"}]
        else:
            names = port.network_names or [each.name for each in app.networks if each.name]
            scopes = [{"network-scope": "container", "network-name": name} for name in names]
        for protocol in port.protocol.split(","):
            for scope in scopes:
                labels = write_labels({**port.labels, **scope})
                described = _present({"name": port.name, "labels": labels})
                yield {"number": host_port or inner_port, "protocol": protocol, **described}


def _timing(check: HealthCheck | Check) -> Json:
    return {
        "delay_seconds": check.delay,
        "interval_seconds": check.interval,
        "timeout_seconds": check.timeout,
    }


def _target(check: HealthCheck | Check, inner: Sequence[int]) -> Json:
    """Mesos probes from inside the task's network."""
    return {"port": check.port or inner[check.port_index]}


def _health_check(check: HealthCheck, inner: Sequence[int]) -> Json:
    info = _timing(check) | {
        "grace_period_seconds": check.grace_period,
        "consecutive_failures": check.max_failures or NEVER,
    }
    if check.command:
        return info | {"type": "COMMAND", "command": _shell(check.command)}
    target = _target(check, inner) | {"protocol": str(check.ip_protocol)}
    if check.protocol is Protocol.MESOS_TCP:
        return info | {"type": "TCP", "tcp": target}
    scheme = "https" if check.protocol is Protocol.MESOS_HTTPS else "http"
    return info | {
        "type": "HTTP",
        "http": _present(target | {"scheme": scheme, "path": check.path}),
    }


def _check(check: Check, inner: Sequence[int]) -> Json:
    info = _timing(check) | {"type": str(check.type)}
    if check.type is CheckType.HTTP:
        return info | {"http": _present(_target(check, inner) | {"path": check.path})}
    if check.type is CheckType.TCP:
        return info | {"tcp": _target(check, inner)}
    if check.command:
        return info | {"command": {"command": _shell(check.command)}}
    direct = {"shell": False, "value": check.argv[0], "arguments": list(check.argv)}
    return info | {"command": {"command": direct}}
