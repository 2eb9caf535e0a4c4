"""The variables that tell a task about its app and its ports, as Marathon's do, and its gang."""

import re
from collections.abc import Sequence

from framework.model.app import App
from framework.model.app_parts.container import Containerizer
from framework.model.app_parts.network import NetworkMode
from framework.model.task import Task

LABEL_PREFIX = "MARATHON_APP_LABEL_"
TOO_LONG = 512  # for the name or the value of a label's variable


def _variable_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "_", text).upper()


def app_variables(app: App) -> dict[str, str]:
    labels = {
        _variable_name(key): value
        for key, value in app.labels.items()
        if len(LABEL_PREFIX + key) < TOO_LONG and len(value) < TOO_LONG
    }
    variables = {
        "MARATHON_APP_RESOURCE_CPUS": str(float(app.resources.cpus)),
        "MARATHON_APP_RESOURCE_MEM": str(float(app.resources.mem)),
        "MARATHON_APP_RESOURCE_DISK": str(float(app.resources.disk)),
        "MARATHON_APP_RESOURCE_GPUS": str(app.resources.gpus),
        "MARATHON_APP_LABELS": " ".join(labels),
        **{LABEL_PREFIX + key: value for key, value in labels.items()},
    }
    if app.container and app.container.image and app.container.type is Containerizer.DOCKER:
        variables["MARATHON_APP_DOCKER_IMAGE"] = app.container.image.name
    return variables


def port_variables(
    app: App, host_ports: Sequence[int | None], inner_ports: Sequence[int]
) -> dict[str, str]:
    """Each holds the host port, or the container's where there is none."""
    numbers = [str(host or inner) for host, inner in zip(host_ports, inner_ports, strict=True)]
    variables = {"PORT": numbers[0], "PORTS": ",".join(numbers)} if numbers else {}
    for index, (port, number) in enumerate(zip(app.ports, numbers, strict=True)):
        on_host = app.network_mode is NetworkMode.HOST
        declared = port.service_port if on_host else port.container_port
        variables[f"PORT{index}"] = variables[f"PORT_{declared or number}"] = number
        if port.name:
            # Marathon keeps a name's hyphens, which no shell can spell, so both forms are set.
            variables[f"PORT_{port.name.upper()}"] = number
            variables[f"PORT_{_variable_name(port.name)}"] = number
    return variables


def gang_variables(member: Task, gang: Sequence[Task]) -> dict[str, str]:
    """Under the names that PyTorch and its launchers use. `gang` is by rank."""
    hosts = [task.node.hostname for task in gang]
    in_addresses = (f"[{host}]" if ":" in host else host for host in hosts)
    peers = (f"{host}:{task.ports[0]}" for host, task in zip(in_addresses, gang, strict=True))
    return {
        "NODE_RANK": str(member.rank),
        "NNODES": str(len(gang)),
        "MASTER_ADDR": hosts[0],
        "MASTER_PORT": str(gang[0].ports[0]),
        "PEERS": ",".join(peers),
    }
