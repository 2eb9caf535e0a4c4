"""Containers, their images and their volumes."""

from collections.abc import Mapping
from enum import StrEnum

from attrs import field, frozen

from framework.model.app_parts.constraint import Constraint

DRIVER_OPTION = "dvdi/driver"


class Containerizer(StrEnum):
    DOCKER = "DOCKER"
    MESOS = "MESOS"


class Mode(StrEnum):
    RO = "RO"
    RW = "RW"


class DiskType(StrEnum):
    ROOT = "root"
    PATH = "path"
    MOUNT = "mount"


class IpcMode(StrEnum):
    PRIVATE = "PRIVATE"
    SHARE_PARENT = "SHARE_PARENT"


@frozen
class HostVolume:
    container_path: str
    host_path: str
    mode: Mode = Mode.RW


@frozen
class SecretVolume:
    container_path: str
    secret: str  # a key of the app's secrets


@frozen
class ExternalVolume:
    """A volume of a Docker volume driver."""

    container_path: str
    name: str
    options: Mapping[str, str] = field(factory=dict)  # dvdi/driver, and the driver's own
    size_gib: int | None = None
    shared: bool = False
    mode: Mode = Mode.RW


@frozen
class CsiVolume:
    container_path: str
    volume_id: str
    plugin: str
    access_mode: str
    access_type: str  # block or mount
    fs_type: str | None = None
    mount_flags: tuple[str, ...] = ()
    stage_secrets: Mapping[str, str] = field(factory=dict)  # key: source
    publish_secrets: Mapping[str, str] = field(factory=dict)
    context: Mapping[str, str] = field(factory=dict)
    mode: Mode = Mode.RW


@frozen
class PersistentVolume:
    container_path: str
    size_mib: int
    type: DiskType = DiskType.ROOT
    max_size_mib: int | None = None  # for mount disks, which are taken whole
    constraints: tuple[Constraint, ...] = ()  # on the disk's path


Volume = HostVolume | SecretVolume | ExternalVolume | CsiVolume | PersistentVolume


@frozen
class Image:
    name: str
    force_pull: bool = False
    pull_secret: str | None = None  # a key of the app's secrets
    privileged: bool = False
    parameters: tuple[tuple[str, str], ...] = ()  # options of `docker run`


@frozen
class Seccomp:
    profile: str | None = None
    unconfined: bool = False


@frozen
class Ipc:
    mode: IpcMode
    shm_size_mib: int | None = None


@frozen
class Linux:
    seccomp: Seccomp | None = None
    ipc: Ipc | None = None


@frozen
class Container:
    type: Containerizer = Containerizer.MESOS
    image: Image | None = None
    volumes: tuple[Volume, ...] = ()
    linux: Linux | None = None
