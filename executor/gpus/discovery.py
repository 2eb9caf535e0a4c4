"""Which cards this process may use, as NVML reports them. CUDA is never started here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pynvml
from attrs import frozen

from executor.gpus import records
from executor.protocol.gpus import VISIBLE_DEVICES, Card, Inventory

_CAUSES = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "no NVIDIA driver is installed",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "the NVIDIA kernel module is not loaded",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: (
        "the NVIDIA kernel module and its libraries are of different versions"
    ),
    pynvml.NVML_ERROR_NO_PERMISSION: "this user may not open /dev/nvidiactl",
}
LOST = "is lost: the driver cannot reach it"


@frozen
class _Entry:
    """A card, with every name by which CUDA_VISIBLE_DEVICES can choose it."""

    card: Card
    index: int
    board_uuid: str
    old_mig_name: str = ""  # MIG-GPU-<uuid>/<gpu instance>/<compute instance>
    fault: str = ""


@contextmanager
def nvml() -> Iterator[None]:
    pynvml.nvmlInit()
    try:
        yield
    finally:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()


def cause_of(error: Any) -> str:
    """Why NVML does not start."""
    return _CAUSES.get(error.value) or f"NVML fails: {error}"


def take_inventory(environment: Mapping[str, str]) -> Inventory:
    try:
        with nvml():
            entries, boards = _list_devices()
            forbidden = pynvml.nvmlDeviceGetCount() - boards
    except pynvml.NVMLError as error:
        return Inventory(trouble=cause_of(error))
    if not entries:
        denied = "this process is forbidden every card"
        return Inventory(trouble=denied if forbidden else "NVML shows no card")
    visible = environment.get(VISIBLE_DEVICES)
    if visible is not None and not (entries := _choose(entries, boards, visible)):
        return Inventory(trouble=f"{VISIBLE_DEVICES}={visible!r} hides every card")
    faults = {e.card.uuid: e.fault or records.read_note(e.card.uuid) for e in entries}
    unwell = {uuid: fault for uuid, fault in faults.items() if fault}
    return Inventory(tuple(entry.card for entry in entries), unwell)


def _list_devices() -> tuple[list[_Entry], int]:
    """Every card, and how many boards an index can name.

    CUDA does not number the boards that a devices cgroup forbids. A lost board keeps its number,
    so that an index never slides on to a card that was given to somebody else.
    """
    entries: list[_Entry] = []
    boards = 0
    for position in range(pynvml.nvmlDeviceGetCount()):
        try:
            entries += _entries_on(pynvml.nvmlDeviceGetHandleByIndex(position), boards)
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_NO_PERMISSION:
                continue
            is_lost = error.value == pynvml.NVML_ERROR_GPU_IS_LOST
            fault = LOST if is_lost else f"does not answer: {error}"
            entries.append(_Entry(Card(f"GPU {position}", "", 0), boards, "", fault=fault))
        boards += 1
    return entries, boards


def _entries_on(board: Any, index: int) -> list[_Entry]:
    uuid = pynvml.nvmlDeviceGetUUID(board)
    if not _is_partitioned(board):
        return [_Entry(_describe(board), index, uuid)]
    return list(_mig_instances(board, index, uuid))


def _is_partitioned(board: Any) -> bool:
    try:
        current, _pending = pynvml.nvmlDeviceGetMigMode(board)
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND):
            return False
        raise
    return bool(current == pynvml.NVML_DEVICE_MIG_ENABLE)


def _mig_instances(board: Any, index: int, uuid: str) -> Iterator[_Entry]:
    for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(board)):
        with suppress(pynvml.NVMLError):  # an empty slot, or another container's
            instance = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(board, slot)
            gpu_instance = pynvml.nvmlDeviceGetGpuInstanceId(instance)
            compute_instance = pynvml.nvmlDeviceGetComputeInstanceId(instance)
            old_name = f"MIG-{uuid}/{gpu_instance}/{compute_instance}"
            yield _Entry(_describe(instance), index, uuid, old_name)


def _describe(handle: Any) -> Card:
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle).total
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
            raise
        memory = 0  # a card that shares the host's memory has none of its own
    return Card(pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle), memory)


def _choose(entries: Sequence[_Entry], boards: int, visible: str) -> list[_Entry]:
    """Like CUDA, read names up to the first that is not valid. Indices are in PCI order."""
    chosen: list[_Entry] = []
    for name in (part.strip() for part in visible.split(",")):
        if name.isascii() and name.isdigit():
            if int(name) >= boards:
                break
            named = [entry for entry in entries if entry.index == int(name)]
        elif not (named := _named_by_uuid(entries, name) or _nameless(entries, chosen, name)):
            break
        chosen += [entry for entry in named if entry not in chosen]
    return chosen


def _named_by_uuid(entries: Sequence[_Entry], name: str) -> list[_Entry]:
    """The start of a UUID will do, if only one board or MIG instance starts that way."""
    if name.startswith("GPU-"):
        named = [entry for entry in entries if entry.board_uuid.startswith(name)]
        return named if len({entry.board_uuid for entry in named}) == 1 else []
    if name.startswith("MIG-"):
        named = [e for e in entries if e.card.uuid.startswith(name) or e.old_mig_name == name]
        return named if len(named) == 1 else []
    return []


def _nameless(entries: Sequence[_Entry], chosen: Sequence[_Entry], name: str) -> list[_Entry]:
    """A lost board cannot tell its UUID, so one that fits no other is taken to be its."""
    lost = [entry for entry in entries if entry.fault and entry not in chosen]
    return lost[:1] if name.startswith(("GPU-", "MIG-")) else []
