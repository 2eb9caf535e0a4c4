"""What the doctor reads off this machine. Judging it is left to `doctor`."""

import ctypes
import os
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import pynvml
from attrs import field, frozen

from executor.gpus import records
from executor.gpus.discovery import cause_of, nvml, take_inventory
from executor.gpus.doctor.versions import clashes
from executor.protocol.gpus import Inventory

CUDA, DECODE, ENCODE = LIBRARIES = ("libcuda.so.1", "libnvcuvid.so.1", "libnvidia-encode.so.1")
PACKAGES = ("PyNvVideoCodec", "numba-cuda")
_NVIDIA, _DISPLAY = "0x10de", "0x03"  # a PCI vendor and class


@frozen
class Host:
    environment: Mapping[str, str] = field(factory=dict)
    inventory: Inventory = Inventory()
    driver: str | None = None  # its version, if NVML starts
    nvml_error: int | None = None
    nvml_cause: str = ""
    positions: Mapping[str, int] = field(factory=dict)  # NVML's index of each whole card, by UUID
    generations: Mapping[str, tuple[int, int]] = field(factory=dict)  # compute capability
    missing_libraries: frozenset[str] = frozenset()
    packages: Mapping[str, str] = field(factory=dict)  # the versions of those installed
    clashes: tuple[str, ...] = ()  # between the installed packages' versions
    has_pci_card: bool = False
    in_container: bool = False
    has_devices_cgroup: bool = False  # of version 1
    has_old_ld_cache: bool = True  # as glibc wrote it before 2.32
    device_folders: tuple[str, ...] = ()  # the driver's, among its devices
    can_lock: bool = True


def examine(environment: Mapping[str, str]) -> Host:
    inventory = take_inventory(environment)
    driver, code, cause, positions, generations = None, None, "", {}, {}
    try:
        with nvml():
            driver = pynvml.nvmlSystemGetDriverVersion()
            for card in inventory.cards:
                with suppress(pynvml.NVMLError):  # lost, or a MIG instance
                    handle = pynvml.nvmlDeviceGetHandleByUUID(card.uuid)
                    positions[card.uuid] = pynvml.nvmlDeviceGetIndex(handle)
                    generations[card.uuid] = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
    except pynvml.NVMLError as error:
        code, cause = error.value, cause_of(error)
    packages = dict(_versions())
    return Host(
        environment=environment,
        inventory=inventory,
        driver=driver,
        nvml_error=code,
        nvml_cause=cause,
        positions=positions,
        generations=generations,
        missing_libraries=frozenset(name for name in LIBRARIES if not _loads(name)),
        packages=packages,
        clashes=tuple(clashes(metadata.distributions(), gpu_extra(packages))),
        has_pci_card=any(map(_is_nvidia_card, Path("/sys/bus/pci/devices").glob("*"))),
        in_container=_in_container(environment),
        has_devices_cgroup=bool(re.search(r"[:,]devices[:,]", _text(Path("/proc/self/cgroup")))),
        has_old_ld_cache=is_old_ld_cache(Path("/etc/ld.so.cache")),
        device_folders=tuple(sorted(str(p) for p in Path("/dev").glob("nvidia*") if p.is_dir())),
        can_lock=os.access(records.folder(), os.W_OK | os.X_OK),
    )


def gpu_extra(packages: Mapping[str, str]) -> str:
    """The one that suits the CUDA packages that are here, such as PyTorch's."""
    return "gpu-cu13" if packages.get("cuda-bindings", "").startswith("13.") else "gpu"


def is_old_ld_cache(path: Path) -> bool:
    """The one form that Mesos 1.11.0 parses: the old table, the new one, and nothing after it."""
    try:
        data = path.read_bytes()
        new = data.index(b"glibc-ld.so.cache1.1")
        entries, strings = struct.unpack_from("<II", data, new + 20)
    except (OSError, ValueError, struct.error):
        return False
    return data.startswith(b"ld.so-1.7.0") and len(data) == new + 48 + 24 * entries + strings


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _versions() -> Iterator[tuple[str, str]]:
    for name in (*PACKAGES, "cuda-bindings"):
        with suppress(metadata.PackageNotFoundError):
            yield name, metadata.version(name)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _is_nvidia_card(device: Path) -> bool:
    vendor, kind = _text(device / "vendor"), _text(device / "class")
    return vendor.startswith(_NVIDIA) and kind.startswith(_DISPLAY)


def _in_container(environment: Mapping[str, str]) -> bool:
    signs = ("container", "KUBERNETES_SERVICE_HOST", "NVIDIA_VISIBLE_DEVICES")
    marks = (Path("/.dockerenv"), Path("/run/.containerenv"))
    return any(name in environment for name in signs) or any(map(Path.exists, marks))
