"""One card's use and health, through NVML, which must have been started."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any, TypeVar

import pynvml

from executor.gpus import records
from executor.gpus.discovery import LOST
from executor.protocol.gpus import Reading

T = TypeVar("T")

# After these a card needs a reset. The others blame the program, or the driver recovers by itself.
FATAL_XIDS = {
    48: "a double-bit memory error",
    62: "its micro-controller has halted",
    64: "bad memory could not be retired",
    74: "an NVLink error",
    79: "it has fallen off the bus",
    95: "an uncontained memory error",
    119: "its system processor does not answer",
    120: "its system processor has failed",
    140: "an unrecovered memory error",
}
_WHOLE_BOARD = 0xFFFFFFFF  # in place of a GPU instance's id


class Meter:
    def __init__(self, uuid: str, now: float) -> None:
        self.uuid = uuid
        self.fault: str | None = None
        self._handle = self._ask(pynvml.nvmlDeviceGetHandleByUUID, uuid)
        self._instance: int | None = None
        self._events = self._ask(self._listen, self._handle)
        self._busy_at = now
        self._gpu: list[int] = []
        self._decoder: list[int] = []

    def _ask(self, question: Callable[[Any], T], about: Any) -> T | None:
        """None where this card or driver has no answer."""
        try:
            return None if about is None else question(about)
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
                self.fault = self.fault or LOST
            return None

    def _listen(self, board: Any) -> Any:
        if self.uuid.startswith("MIG-"):
            self._instance = pynvml.nvmlDeviceGetGpuInstanceId(board)
            board = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(board)
        events = pynvml.nvmlEventSetCreate()
        pynvml.nvmlDeviceRegisterEvents(board, pynvml.nvmlEventTypeXidCriticalError, events)
        return events

    def _new_xids(self) -> Iterator[int]:
        while event := self._ask(lambda set: pynvml.nvmlEventSetWait_v2(set, 1), self._events):
            if self._instance is None or event.gpuInstanceId in (self._instance, _WHOLE_BOARD):
                yield event.eventData

    def sample(self, now: float) -> None:
        for xid in self._new_xids():
            if xid in FATAL_XIDS:
                self.fault = f"raised Xid {xid}: {FATAL_XIDS[xid]}"
                with suppress(OSError):  # the task must fail with the cause all the same
                    records.write_note(self.uuid, self.fault)
        rates = self._ask(pynvml.nvmlDeviceGetUtilizationRates, self._handle)
        decoder = self._ask(pynvml.nvmlDeviceGetDecoderUtilization, self._handle)
        self._gpu += [rates.gpu] if rates else []
        self._decoder += decoder[:1] if decoder else []
        if (rates and rates.gpu) or (decoder and decoder[0]) or self._is_encoding():
            self._busy_at = now

    def _is_encoding(self) -> bool:
        encoder = self._ask(pynvml.nvmlDeviceGetEncoderUtilization, self._handle)
        return bool(encoder and encoder[0])

    def reading(self, now: float) -> Reading:
        gpu, decoder, self._gpu, self._decoder = self._gpu, self._decoder, [], []
        memory = self._ask(pynvml.nvmlDeviceGetMemoryInfo, self._handle)
        idle = round(now - self._busy_at, 1) if gpu else None
        return Reading(self.uuid, _mean(gpu), _mean(decoder), memory and memory.used, idle)


def _mean(samples: Sequence[int]) -> float | None:
    return round(fmean(samples), 1) if samples else None
