"""Judges a node's driver, cards and packages, and names the fix for each fault. No I/O."""

import shlex
from collections.abc import Iterator

import pynvml

from executor.gpus import declaration, records
from executor.gpus.doctor import mesos_needs
from executor.gpus.doctor.host import CUDA, DECODE, ENCODE, LIBRARIES, PACKAGES, Host, gpu_extra
from executor.protocol.gpus import MIB, VISIBLE_DEVICES, Card
from executor.protocol.verdicts import Check, failed, ok, skipped, warning

NO_GPU = "there is no GPU to use"
CAPABILITIES = "NVIDIA_DRIVER_CAPABILITIES"
TURING, BLACKWELL = (7, 5), (10, 0)

_GIVE_TO_CONTAINER = (
    "give the container a GPU: `docker run --gpus all`; on Mesos, the gpu/nvidia isolator and "
    "ENV NVIDIA_VISIBLE_DEVICES=all in the image"
)
_NVML_FIXES = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "install NVIDIA's driver, of branch 535 or later",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "run `modprobe nvidia`; if that fails, read `dmesg`",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "reboot: the driver was upgraded while in use",
    pynvml.NVML_ERROR_NO_PERMISSION: "give this user the right to read and write /dev/nvidia*",
}
_PARTS = {CUDA: "compute", DECODE: "decode", ENCODE: "encode"}


def judge(host: Host) -> Iterator[Check]:
    """The same checks on every node. Those that need a driver are skipped where none is wanted."""
    yield _nvml(host)
    for user, least in _least_drivers(host).items():
        yield _driver(host, user, least)
    yield from _cards(host)
    yield _declaration(host)
    yield _locks(host)
    yield mesos_needs.version(host)
    yield mesos_needs.images(host)
    for library in LIBRARIES:
        yield _library(host, library)
    yield _video_capability(host)
    for package in PACKAGES:
        yield _package(host, package)
    yield _versions(host)
    yield ok("NPP", "not needed: this package's own kernels convert and resize pictures")


def _nvml(host: Host) -> Check:
    if host.driver:
        return ok("NVML", f"driver {host.driver}")
    absent = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
    if host.nvml_error in absent and not host.has_pci_card:
        return skipped("NVML", f"{host.nvml_cause}, and no NVIDIA card is on the PCI bus")
    fix = _NVML_FIXES.get(host.nvml_error, "run `nvidia-smi` and read `dmesg` for the cause")
    if host.in_container and host.nvml_error in absent:
        fix = _GIVE_TO_CONTAINER
    return failed("NVML", host.nvml_cause, fix)


def _least_drivers(host: Host) -> dict[str, str]:
    has_blackwell = any(each >= BLACKWELL for each in host.generations.values())
    has_cuda_13 = gpu_extra(host.packages) == "gpu-cu13"
    return {
        "Mesos": "340.29",
        "PyNvVideoCodec": "570.153.02" if has_blackwell else "530.41.03",
        "numba-cuda": "580" if has_cuda_13 else "525",
    }


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part.isdecimal())


def _driver(host: Host, user: str, least: str) -> Check:
    name, need = f"driver for {user}", f"needs {least} or later"
    if host.driver is None:
        return skipped(name, need)
    if _numbers(host.driver) >= _numbers(least):
        return ok(name, need)
    return failed(name, f"{need}, and this is {host.driver}", f"upgrade the driver to {least}")


def _cards(host: Host) -> Iterator[Check]:
    inventory = host.inventory
    if host.driver is None:
        yield skipped("cards", NO_GPU)
    elif not inventory.cards:
        fix = f"check {VISIBLE_DEVICES} and `nvidia-smi -L`; on Mesos, ask for `gpus`"
        yield warning("cards", inventory.trouble, fix)
    for number, card in enumerate(inventory.cards):
        yield _card(host, f"card {number}", card)


def _card(host: Host, name: str, card: Card) -> Check:
    if cause := host.inventory.unwell.get(card.uuid):
        fix = "reboot; if it stays so, check its seating and power, and read `dmesg`"
        if card.model:
            note = shlex.quote(str(records.note_path(card.uuid)))
            fix = f"reboot, or reset it with `nvidia-smi --gpu-reset` and then `rm {note}`"
        return failed(name, f"{card.uuid} {cause}", fix)
    detail = f"{card.model}, {card.memory_bytes // MIB} MiB, {card.uuid}"
    if host.generations.get(card.uuid, TURING) < TURING:
        older = f"{detail}: older than Turing, the first that PyNvVideoCodec supports"
        return warning(name, older, "keep video work off it with the label GPU_MODEL")
    return ok(name, detail)


def _declaration(host: Host) -> Check:
    name, variables = "declared GPUs", f"{declaration.COUNT} and {declaration.MEMORY}"
    fix = f"correct the FRAMEWORK_GPU_* variables, or unset them: {variables} go together"
    try:
        declared = declaration.read_declaration(host.environment)
    except declaration.DeclarationError as error:
        return failed(name, str(error), fix)
    if declared is None:
        return skipped(name, "none are declared, so they are detected")
    if lines := list(declaration.disagreements(declared, host.inventory)):
        return warning(name, "; ".join(lines), "correct the declaration, or unset it")
    return ok(name, "NVML agrees")


def _locks(host: Host) -> Check:
    name, folder = "card locks", records.folder()
    if not host.inventory.cards:
        return skipped(name, NO_GPU)
    if host.can_lock:
        return ok(name, f"kept in {folder}")
    fix = f"set {records.FOLDER_VARIABLE} to a folder that every task's user may write to"
    return failed(name, f"cannot write to {folder}", fix)


def _library(host: Host, library: str) -> Check:
    if library not in host.missing_libraries:
        return ok(library, "loads")
    if host.driver is None:
        return skipped(library, "comes with the driver")
    branch = host.driver.partition(".")[0]
    fix = f"install libnvidia-{_PARTS[library]}-{branch}, or your system's package of that library"
    if host.in_container:
        capability = "compute" if library == CUDA else "video"
        fix = f"add `{capability}` to {CAPABILITIES}; on the host, {fix}"
    why = " (PyNvVideoCodec needs it even to decode)" if library == ENCODE else ""
    return failed(library, f"cannot be loaded{why}", fix)


def _video_capability(host: Host) -> Check:
    name, given = "video capability", host.environment.get(CAPABILITIES, "")
    if not host.in_container or host.driver is None:
        return skipped(name, "matters only in a container with a GPU")
    if {"video", "all"} & set(given.split(",")):
        return ok(name, f"{CAPABILITIES}={given}")
    if not host.missing_libraries & {DECODE, ENCODE}:
        return ok(name, "the video libraries are here without it")
    fix = f"start the container with {CAPABILITIES}=compute,utility,video"
    return failed(name, f"{CAPABILITIES} is {given or 'not set'}", fix)


def _package(host: Host, package: str) -> Check:
    if version := host.packages.get(package):
        return ok(package, version)
    if not host.inventory.cards:
        return skipped(package, "not installed, and needed only with a GPU")
    return failed(package, "not installed", install_extra(host))


def install_extra(host: Host) -> str:
    return f"pip install 'mesos-gpu-framework[{gpu_extra(host.packages)}]'"


def _versions(host: Host) -> Check:
    if not host.clashes:
        return ok("package versions", "no clash")
    fix = (
        "install everything with one `pip install` into a new environment: with the extra"
        " `gpu-cu13` beside packages for CUDA 13, and `gpu` beside those for CUDA 12"
    )
    return warning("package versions", "; ".join(host.clashes), fix)
