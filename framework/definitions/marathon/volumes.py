"""The five kinds of volume, told apart by their keys."""

from typing import Any

from executor.protocol.schema.faults import Place
from executor.protocol.schema.shapes import (
    Choice,
    Converted,
    Flag,
    Json,
    Key,
    Many,
    Record,
    Shape,
    Text,
    integer,
)
from framework.definitions.common import LABELS, WORD
from framework.definitions.constraints import CONSTRAINTS
from framework.model.app_parts.constraint import Operator
from framework.model.app_parts.container import (
    DRIVER_OPTION,
    CsiVolume,
    DiskType,
    ExternalVolume,
    HostVolume,
    Mode,
    PersistentVolume,
    SecretVolume,
)

CSI_ACCESS_MODES = (
    "SINGLE_NODE_WRITER",
    "SINGLE_NODE_READER_ONLY",
    "MULTI_NODE_READER_ONLY",
    "MULTI_NODE_SINGLE_WRITER",
    "MULTI_NODE_MULTI_WRITER",
)

_PATH = {"containerPath": Key(WORD, "container_path", required=True)}
_MOUNT = _PATH | {"mode": Key(Choice(Mode), "mode", required=True)}

_DISK = Record(
    {
        "type": Key(Choice(DiskType), "type"),
        "size": Key(integer(1), "size_mib", "MiB.", required=True),
        "maxSize": Key(integer(1), "max_size_mib", "The largest mount disk to take, in MiB."),
        "constraints": Key(CONSTRAINTS, "constraints"),
        "profileName": Key(Text()),
    }
)
_DVDI = Record(
    {
        "name": Key(WORD, "name", required=True),
        "provider": Key(Choice(("dvdi", "csi")), required=True),
        "options": Key(LABELS, "options"),
        "size": Key(integer(), "size_gib", "GiB."),
        "shared": Key(Flag(), "shared", sparse=True),
    }
)
_CSI_CAPABILITY = Record(
    {
        "accessMode": Key(Choice(CSI_ACCESS_MODES), "access_mode", required=True),
        "accessType": Key(Choice(("block", "mount")), "access_type", required=True),
        "fsType": Key(WORD, "fs_type"),
        "mountFlags": Key(Many(Text()), "mount_flags", sparse=True),
    }
)
_CSI_OPTIONS = Record(
    {
        "pluginName": Key(WORD, "plugin", required=True),
        "capability": Key(_CSI_CAPABILITY, required=True),
        "nodeStageSecret": Key(LABELS, "stage_secrets", sparse=True),
        "nodePublishSecret": Key(LABELS, "publish_secrets", sparse=True),
        "volumeContext": Key(LABELS, "context", sparse=True),
    }
)
_CSI = Record(
    {
        "name": Key(WORD, required=True),
        "provider": Key(Choice(("csi",)), required=True),
        "options": Key(_CSI_OPTIONS, required=True),
    }
)


def _persistent(found: Json, place: Place) -> PersistentVolume:
    volume = PersistentVolume(found["containerPath"], **_DISK.attributes(found["persistent"]))
    disk = place / "persistent"
    if "/" in volume.container_path or volume.container_path in (".", ".."):
        (place / "containerPath").refuse(
            'must be a plain name with no "/": to mount it elsewhere, add a host volume '
            "whose hostPath is that name"
        )
    if found["mode"] is not Mode.RW:
        (place / "mode").refuse('must be "RW" for a persistent volume')
    if found["persistent"].get("profileName"):
        (disk / "profileName").refuse("disk profiles are not supported")
    if volume.max_size_mib is not None:
        if volume.type is not DiskType.MOUNT:
            (disk / "maxSize").refuse("Only mount volumes can have maxSize")
        elif volume.max_size_mib < volume.size_mib:
            (disk / "maxSize").refuse("Max size must be larger than size")
    if volume.constraints and volume.type is DiskType.ROOT:
        (disk / "constraints").refuse("Constraints on root volumes are not supported")
    for index, rule in enumerate(volume.constraints):
        if rule.field != "path" or rule.operator not in (Operator.LIKE, Operator.UNLIKE):
            (disk / "constraints" / index).refuse('must be ["path", "LIKE" or "UNLIKE", regex]')
    return volume


def _persistent_json(volume: PersistentVolume) -> Json:
    return {"containerPath": volume.container_path, "mode": Mode.RW, "persistent": volume}


def _dvdi(found: Json, place: Place) -> ExternalVolume:
    settings = _DVDI.attributes(found["external"])
    volume = ExternalVolume(found["containerPath"], mode=found["mode"], **settings)
    options = place / "external" / "options"
    if not volume.options.get(DRIVER_OPTION):
        options.refuse(f'must name the volume driver under "{DRIVER_OPTION}"')
    for name in volume.options:
        if not name.startswith("dvdi/"):
            (options / name).warn('is ignored: only options that start with "dvdi/" are passed on')
    return volume


def _dvdi_json(volume: ExternalVolume) -> Json:
    external = _DVDI.values(volume) | {"provider": "dvdi"}
    return {"containerPath": volume.container_path, "mode": volume.mode, "external": external}


def _csi(found: Json, place: Place) -> CsiVolume:
    options = found["external"]["options"]
    settings = _CSI_OPTIONS.attributes(options) | _CSI_CAPABILITY.attributes(options["capability"])
    name = found["external"]["name"]
    volume = CsiVolume(found["containerPath"], name, mode=found["mode"], **settings)
    if volume.access_mode.endswith("READER_ONLY") and volume.mode is Mode.RW:
        (place / "mode").refuse(f'must be "RO" with accessMode {volume.access_mode}')
    if volume.access_type == "block" and (volume.fs_type or volume.mount_flags):
        capability = place / "external" / "options" / "capability"
        capability.refuse('fsType and mountFlags need accessType "mount"')
    return volume


def _csi_json(volume: CsiVolume) -> Json:
    options = _CSI_OPTIONS.values(volume) | {"capability": volume}
    external = {"name": volume.volume_id, "provider": "csi", "options": options}
    return {"containerPath": volume.container_path, "mode": volume.mode, "external": external}


def _mounted(name: str, details: Record) -> Record:
    return Record(_MOUNT | {name: Key(details, required=True)})


_KINDS: dict[type, Shape] = {
    HostVolume: Record(_MOUNT | {"hostPath": Key(WORD, "host_path", required=True)}, HostVolume),
    SecretVolume: Record(_PATH | {"secret": Key(WORD, "secret", required=True)}, SecretVolume),
    PersistentVolume: Converted(_mounted("persistent", _DISK), _persistent, _persistent_json),
    ExternalVolume: Converted(_mounted("external", _DVDI), _dvdi, _dvdi_json),
    CsiVolume: Converted(_mounted("external", _CSI), _csi, _csi_json),
}


def _kind(value: Any) -> type:
    match value:
        case {"persistent": disk} if disk is not None:
            return PersistentVolume
        case {"external": {"provider": "csi"}}:
            return CsiVolume
        case {"external": external} if external is not None:
            return ExternalVolume
        case {"secret": secret} if secret is not None:
            return SecretVolume
    return HostVolume


class AnyVolume(Shape):
    def read(self, value: Any, place: Place) -> Any:
        return _KINDS[_kind(value)].read(value, place)

    def write(self, value: Any) -> Any:
        return _KINDS[type(value)].write(value)

    def schema(self) -> Json:
        return {"anyOf": [shape.schema() for shape in _KINDS.values()]}


class JobVolume(AnyVolume):
    """Jobs have host and secret volumes only."""

    def read(self, value: Any, place: Place) -> Any:
        kind = SecretVolume if _kind(value) is SecretVolume else HostVolume
        return _KINDS[kind].read(value, place)

    def schema(self) -> Json:
        return {"anyOf": [_KINDS[HostVolume].schema(), _KINDS[SecretVolume].schema()]}
