"""An app's `container`."""

from collections.abc import Sequence

from executor.protocol.schema.faults import Place
from executor.protocol.schema.shapes import (
    Choice,
    Converted,
    Flag,
    Json,
    Key,
    Many,
    Record,
    Table,
    Text,
    integer,
    wrapped,
)
from framework.definitions.common import WORD, repeats
from framework.definitions.marathon.networks import DOCKER_NETWORKS, PORT_MAPPINGS
from framework.definitions.marathon.volumes import AnyVolume
from framework.model.app_parts.container import (
    DRIVER_OPTION,
    Container,
    Containerizer,
    CsiVolume,
    ExternalVolume,
    Image,
    Ipc,
    IpcMode,
    Linux,
    PersistentVolume,
    Seccomp,
    SecretVolume,
    Volume,
)


def _parameter(found: Json, place: Place) -> tuple[str, str]:
    if found["key"] == "name":
        place.warn("is not passed on: Mesos names the container, and refuses a task that does")
    return found["key"], found["value"]


IMAGE_KEYS = {
    "image": Key(WORD, "name", required=True),
    "forcePullImage": Key(Flag(), "force_pull"),
    "privileged": Key(Flag(), "privileged"),
    "parameters": Key(
        Many(
            Converted(
                Record({"key": Key(WORD, required=True), "value": Key(Text(), required=True)}),
                _parameter,
                lambda pair: {"key": pair[0], "value": pair[1]},
            )
        ),
        "parameters",
        "Options of `docker run`.",
    ),
}
_DOCKER = Record(
    {
        **IMAGE_KEYS,
        "pullConfig": Key(wrapped("secret", WORD), "pull_secret"),
        "network": Key(Choice(DOCKER_NETWORKS), about="Old spelling of networks."),
        "portMappings": Key(PORT_MAPPINGS, about="Old spelling of container.portMappings."),
        "credential": Key(Table(Text()), about="Refused: use pullConfig."),
    }
)
_SECCOMP = Record(
    {"profileName": Key(WORD, "profile"), "unconfined": Key(Flag(), "unconfined")}, Seccomp
)
_IPC = Record(
    {
        "mode": Key(Choice(IpcMode), "mode", required=True),
        "shmSize": Key(integer(), "shm_size_mib", "MiB."),
    },
    Ipc,
)
CONTAINER = Record(
    {
        "type": Key(Choice(Containerizer), "type", "DOCKER by default. GPUs need MESOS."),
        "docker": Key(_DOCKER, "image"),
        "volumes": Key(Many(AnyVolume()), "volumes"),
        "portMappings": Key(PORT_MAPPINGS),
        "linuxInfo": Key(
            Record({"seccomp": Key(_SECCOMP, "seccomp"), "ipcInfo": Key(_IPC, "ipc")}, Linux),
            "linux",
        ),
    },
    hints={"image": "docker.image"},
)


def read_container(found: Json, place: Place) -> Container:
    docker = found.get("docker")
    container = Container(
        found.get("type", Containerizer.DOCKER),
        Image(**_DOCKER.attributes(docker)) if docker else None,
        found.get("volumes", ()),
        found.get("linuxInfo"),
    )
    if docker and "credential" in docker:
        (place / "docker" / "credential").refuse("is not supported: use pullConfig, with a secret")
    if container.type is Containerizer.DOCKER:
        _check_for_docker(container, place)
    else:
        _check_for_mesos(docker or {}, place / "docker")
    if container.linux:
        _check_linux(container.linux, place / "linuxInfo")
    _check_volumes(container.volumes, place / "volumes")
    return container


def _check_for_docker(container: Container, place: Place) -> None:
    if container.image is None:
        (place / "docker").refuse('is required for type DOCKER, the default: or set type "MESOS"')
    elif container.image.pull_secret:
        (place / "docker" / "pullConfig").refuse(
            "pullConfig is not supported with Docker containerizer"
        )
    if container.linux:
        (place / "linuxInfo").refuse('needs container type "MESOS"')
    for index, volume in enumerate(container.volumes):
        there = place / "volumes" / index
        if isinstance(volume, SecretVolume | CsiVolume):
            there.warn('the Docker containerizer cannot mount this: it needs type "MESOS"')
        if isinstance(volume, ExternalVolume) and (
            volume.size_gib is not None or set(volume.options) - {DRIVER_OPTION}
        ):
            (there / "external").refuse(f"type DOCKER takes no size or option but {DRIVER_OPTION}")


def _check_for_mesos(docker: Json, place: Place) -> None:
    advice = {
        "network": "use the app's networks",
        "portMappings": "use container.portMappings",
        "parameters": "they are options of `docker run`",
    }
    for name, instead in advice.items():
        if docker.get(name):
            (place / name).refuse(f"is not for container type MESOS: {instead}", "must be empty")
    if docker.get("privileged"):
        (place / "privileged").warn("has no effect with container type MESOS")


def _check_linux(linux: Linux, place: Place) -> None:
    if linux.seccomp and linux.seccomp.unconfined == bool(linux.seccomp.profile):
        (place / "seccomp").refuse("must have either a profileName or unconfined: true")
    if linux.ipc and linux.ipc.mode is IpcMode.SHARE_PARENT and linux.ipc.shm_size_mib is not None:
        (place / "ipcInfo" / "shmSize").refuse('needs mode "PRIVATE"')


def _check_volumes(volumes: Sequence[Volume], place: Place) -> None:
    def identity(volume: Volume) -> tuple[type, str] | None:
        match volume:
            case (
                ExternalVolume(name=name)
                | CsiVolume(volume_id=name)
                | PersistentVolume(container_path=name)
            ):
                return type(volume), name
        return None

    for index in repeats(map(identity, volumes)):
        (place / index).refuse("Volume names must be unique")
