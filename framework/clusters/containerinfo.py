"""An app's container, volumes and networks as a Mesos ContainerInfo."""

from collections.abc import Mapping, Sequence
from typing import Any

from executor.protocol.recordio import Json
from framework.clusters.labels import key_values, write_labels
from framework.model.app import App
from framework.model.app_parts.container import (
    DRIVER_OPTION,
    Container,
    Containerizer,
    CsiVolume,
    ExternalVolume,
    HostVolume,
    Image,
    Linux,
    Mode,
    SecretVolume,
    Volume,
)
from framework.model.app_parts.network import BRIDGE_NAME, Network, NetworkMode

_DOCKER_NETWORKS = {
    NetworkMode.HOST: "HOST",
    NetworkMode.BRIDGE: "BRIDGE",
    NetworkMode.CONTAINER: "USER",
}


def secret_reference(source: str) -> Json:
    """The agent's secret resolver looks it up. The framework never sees the value."""
    return {"type": "REFERENCE", "reference": {"name": source}}


def container_info(
    app: App, task_id: str, host_ports: Sequence[int | None], inner_ports: Sequence[int]
) -> Json | None:
    if not (app.container or app.tty or app.network_mode is not NetworkMode.HOST):
        return None
    container = app.container or Container()

    def mappings(network: Network) -> list[Json]:
        return [
            {"host_port": host_port, "container_port": inner_port, "protocol": protocol}
            for port, host_port, inner_port in zip(app.ports, host_ports, inner_ports, strict=True)
            if host_port and network.mode is not NetworkMode.HOST
            if not port.network_names or network.name in port.network_names
            for protocol in port.protocol.split(",")
        ]

    info = {
        "type": str(container.type),
        "volumes": [each for volume in container.volumes if (each := _volume(volume, app))],
        "linux_info": container.linux and _linux_info(container.linux),
        "tty_info": {} if app.tty else None,
    }
    if container.type is Containerizer.DOCKER and container.image:
        [network] = app.networks
        info["docker"] = _docker_info(container.image, task_id, network, mappings(network))
        info["network_infos"] = [_network_info(network)] if network.name else []
    else:
        info["mesos"] = {"image": _mesos_image(container.image, app)} if container.image else {}
        info["network_infos"] = [
            _network_info(each) | _set({"ip_addresses": [{}], "port_mappings": mappings(each)})
            for each in app.networks
            if each.mode is not NetworkMode.HOST
        ]
    return _set(info)


def _set(message: Json) -> Json:
    return {name: value for name, value in message.items() if value is not None and value != []}


def _network_info(network: Network) -> Json:
    return _set({"name": network.name or BRIDGE_NAME, "labels": write_labels(network.labels)})


def _docker_info(image: Image, task_id: str, network: Network, mappings: list[Json]) -> Json:
    # The master refuses a task that names its container. The reader has warned of this.
    parameters = [(key, value) for key, value in image.parameters if key != "name"]
    return _set(
        {
            "image": image.name,
            "force_pull_image": image.force_pull,
            "privileged": image.privileged,
            "parameters": key_values(*parameters, ("label", f"MESOS_TASK_ID={task_id}")),
            "network": _DOCKER_NETWORKS[network.mode],
            "port_mappings": mappings,
        }
    )


def _mesos_image(image: Image, app: App) -> Json:
    config = secret_reference(app.secrets[image.pull_secret]) if image.pull_secret else None
    docker = _set({"name": image.name, "config": config})
    return {"type": "DOCKER", "docker": docker, "cached": not image.force_pull}


def _linux_info(linux: Linux) -> Json:
    info: Json = {}
    if seccomp := linux.seccomp:
        info["seccomp"] = _set({"profile_name": seccomp.profile, "unconfined": seccomp.unconfined})
    if linux.ipc:
        info |= _set({"ipc_mode": str(linux.ipc.mode), "shm_size": linux.ipc.shm_size_mib})
    return info


def _volume(volume: Volume, app: App) -> Json | None:
    def mounted(mode: Mode, **origin: Any) -> Json:
        return {"container_path": volume.container_path, "mode": str(mode), **origin}

    match volume:
        case HostVolume():
            return mounted(volume.mode, host_path=volume.host_path)
        case SecretVolume():
            secret = secret_reference(app.secrets[volume.secret])
            return mounted(Mode.RO, source={"type": "SECRET", "secret": secret})
        case ExternalVolume():
            source = {"type": "DOCKER_VOLUME", "docker_volume": _docker_volume(volume)}
            return mounted(volume.mode, source=source)
        case CsiVolume():
            return mounted(volume.mode, source={"type": "CSI_VOLUME", "csi_volume": _csi(volume)})
    return None  # a persistent volume travels among the task's resources


def _docker_volume(volume: ExternalVolume) -> Json:
    options = {
        name.removeprefix("dvdi/"): value.strip()
        for name, value in volume.options.items()
        if name.startswith("dvdi/") and name != DRIVER_OPTION
    }
    if volume.size_gib is not None:
        options["size"] = str(volume.size_gib)
    passed = {"parameter": key_values(*options.items())} if options else None
    driver = volume.options[DRIVER_OPTION]
    return _set({"driver": driver, "name": volume.name, "driver_options": passed})


def _csi(volume: CsiVolume) -> Json:
    def references(sources: Mapping[str, str]) -> Json:
        return {key: secret_reference(source) for key, source in sources.items()}

    access = _set({"fs_type": volume.fs_type, "mount_flags": list(volume.mount_flags)})
    capability = {volume.access_type: access, "access_mode": {"mode": volume.access_mode}}
    return {
        "plugin_name": volume.plugin,
        "static_provisioning": {
            "volume_id": volume.volume_id,
            "volume_capability": capability,
            "node_stage_secrets": references(volume.stage_secrets),
            "node_publish_secrets": references(volume.publish_secrets),
            "volume_context": dict(volume.context),
        },
    }
