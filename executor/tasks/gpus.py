"""A task's GPUs: taken before it starts, and watched until it ends."""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from itertools import count

import pynvml
from attrs import evolve

from executor.gpus.binding.choice import bind
from executor.gpus.binding.locks import MARK, CardLock
from executor.gpus.discovery import cause_of, nvml, take_inventory
from executor.gpus.meter import Meter
from executor.protocol import messages
from executor.protocol.gpus import VISIBLE_DEVICES, Card, Finding, GpuRequest
from executor.protocol.recordio import Json
from executor.tasks.children import Children
from executor.tasks.task import Stop

log = logging.getLogger(__name__)

SAMPLE_EVERY = 1.0
SAMPLES_PER_REPORT = 5
LAST_LOOK = 5.0  # seconds at most: NVML can hang on a sick card


class TaskGpus:
    def __init__(
        self, task_id: str, send: Callable[[bytes], None], give_up: Callable[[], None]
    ) -> None:
        self._task_id = task_id
        self._send = send
        self._give_up = give_up
        self._node = dict(os.environ)  # before the task's own cards hide the others
        self._card_lock: CardLock | None = None
        self._watcher: threading.Thread | None = None
        self._over = threading.Event()
        self._fault: str | None = None
        self._finding: Finding | None = None
        self._told: Finding | None = None

    def take(self, request: GpuRequest, children: Children, stop: Stop) -> str | None:
        """Sets this process's environment for the task. Or says why it must not start."""
        grant = bind(request, stop.requested)
        self._finding, self._card_lock = grant.finding, grant.card_lock
        if grant.card_lock:
            children.share(grant.card_lock)
            os.environ[MARK] = grant.card_lock.mark
        devices = grant.finding.devices
        if grant.obstacle or devices is None:
            return grant.obstacle
        # Where NVML shows no card, CUDA may still find one, so nothing is hidden from it.
        if grant.finding.inventory.cards and not request.settled:
            os.environ[VISIBLE_DEVICES] = ",".join(card.uuid for card in devices.cards)
        if devices.cards:
            self._watcher = threading.Thread(target=self._watch, args=[devices.cards], daemon=True)
            self._watcher.start()
        return None

    def news(self) -> Json:
        """For the next status update."""
        finding, told = self._finding, self._told
        self._told = finding
        if finding is None or finding is told:
            return {}
        label = {"key": messages.FINDING_LABEL, "value": messages.encode(finding).decode()}
        return {"labels": {"labels": [label]}}

    def finish(self) -> str | None:
        """Once the task's processes are gone. Says what went wrong with a card, if anything."""
        self._over.set()
        if self._watcher:
            self._watcher.join(LAST_LOOK)
        if self._card_lock:
            self._card_lock.release()
        return self._fault

    def _watch(self, cards: Sequence[Card]) -> None:
        try:
            with nvml():
                self._sample([Meter(card.uuid, time.monotonic()) for card in cards])
        except pynvml.NVMLError as error:
            log.warning("the task's cards are not watched: %s", cause_of(error))

    def _sample(self, meters: Sequence[Meter]) -> None:
        for number in count():
            is_last = self._over.wait(SAMPLE_EVERY)  # a task may die of a fault before we see it
            now = time.monotonic()
            for meter in meters:
                meter.sample(now)
            if faults := [f"{meter.uuid} {meter.fault}" for meter in meters if meter.fault]:
                return self._fail("; ".join(faults))
            if is_last:
                break
            if number % SAMPLES_PER_REPORT == 0:
                readings = tuple(meter.reading(now) for meter in meters)
                self._send(messages.encode(messages.Usage(self._task_id, readings)))
        return None

    def _fail(self, cause: str) -> None:
        log.error("%s", cause)
        self._fault = cause
        self._give_up()
        if self._finding:
            self._finding = evolve(self._finding, inventory=take_inventory(self._node))
