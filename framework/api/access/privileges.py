"""What a definition asks for beyond its own sandbox, and whether a team has been allowed it."""

from collections.abc import Iterator
from enum import StrEnum
from typing import assert_never

from attrs import frozen

from executor.protocol.locations import is_below, is_url
from framework.model.app import App
from framework.model.app_parts.container import (
    DRIVER_OPTION,
    Container,
    CsiVolume,
    ExternalVolume,
    HostVolume,
    IpcMode,
    Mode,
    PersistentVolume,
    SecretVolume,
    Volume,
)

# Options of `docker run` that reach nothing outside the container.
HARMLESS_PARAMETERS = frozenset(
    {"entrypoint", "env", "hostname", "init", "label", "name", "read-only", "shm-size", "workdir"}
)


class Kind(StrEnum):
    USER = "user"
    VOLUME = "volume"
    READ_ONLY_VOLUME = "read-only-volume"
    EXTERNAL_VOLUME = "external-volume"
    OUTPUT = "output"
    SECRET = "secret"
    DOCKER_PARAMETER = "docker-parameter"
    PRIVILEGED = "privileged"


@frozen
class Privilege:
    kind: Kind
    value: str = ""

    def covers(self, asked: "Privilege") -> bool:
        """A volume covers no path below it: a task could put a link there that leads anywhere."""
        match self.kind, asked.kind:
            case (Kind.OUTPUT, Kind.OUTPUT):
                return is_below(_path(asked.value), _path(self.value))
            case (Kind.SECRET, Kind.SECRET):
                return is_below(f"/{asked.value.lstrip('/')}", f"/{self.value.lstrip('/')}")
            case (Kind.VOLUME, Kind.VOLUME) | (
                Kind.VOLUME | Kind.READ_ONLY_VOLUME,
                Kind.READ_ONLY_VOLUME,
            ):
                return asked.value.rstrip("/") == self.value.rstrip("/")
        return asked == self


def _path(location: str) -> str:
    return location.removeprefix("file://")


def asked_by(app: App) -> Iterator[tuple[str, Privilege]]:
    """Each with the key that asks for it."""
    if app.user:
        yield "user", Privilege(Kind.USER, app.user)
    if app.video:
        yield "video.output", Privilege(Kind.OUTPUT, app.video.output)
    if app.has_custom_executor:  # it speaks to the agent, and reports what it likes
        yield "executor", Privilege(Kind.PRIVILEGED)
    for source in app.secrets.values():
        yield "secrets", Privilege(Kind.SECRET, source)
    for each in app.fetch:
        if not is_url(each.uri) or each.uri.lower().startswith("file:"):  # a file of the host
            yield "fetch", Privilege(Kind.READ_ONLY_VOLUME, _path(each.uri))
    if app.container:
        yield from _of_container(app.container)
    own = {volume.container_path for volume in app.persistent_volumes}
    for volume in app.volumes:
        yield from (("volumes", each) for each in _of_volume(volume, own))


def _of_container(container: Container) -> Iterator[tuple[str, Privilege]]:
    if image := container.image:
        if image.privileged:
            yield "privileged", Privilege(Kind.PRIVILEGED)
        for key in (key for key, _ in image.parameters if key not in HARMLESS_PARAMETERS):
            yield "parameters", Privilege(Kind.DOCKER_PARAMETER, key)
    if linux := container.linux:
        if linux.seccomp and (linux.seccomp.unconfined or linux.seccomp.profile):
            yield "linuxInfo.seccomp", Privilege(Kind.PRIVILEGED)
        if linux.ipc and linux.ipc.mode is not IpcMode.PRIVATE:
            yield "linuxInfo.ipcInfo", Privilege(Kind.PRIVILEGED)


def _of_volume(volume: Volume, persistent: set[str]) -> Iterator[Privilege]:
    match volume:
        case HostVolume(_, path, mode):
            if path not in persistent:  # which is how one of those is mounted elsewhere
                yield Privilege(Kind.READ_ONLY_VOLUME if mode is Mode.RO else Kind.VOLUME, path)
        case ExternalVolume(_, name, options):
            yield Privilege(Kind.EXTERNAL_VOLUME, f"{options.get(DRIVER_OPTION)}:{name}")
        case CsiVolume(_, volume_id, plugin):
            yield Privilege(Kind.EXTERNAL_VOLUME, f"{plugin}:{volume_id}")
            for source in (*volume.stage_secrets.values(), *volume.publish_secrets.values()):
                yield Privilege(Kind.SECRET, source)
        case SecretVolume() | PersistentVolume():
            pass
        case _:
            assert_never(volume)
