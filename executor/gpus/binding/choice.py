"""Which cards a task gets, and what to call that."""

import os
import threading
import time

from attrs import evolve, frozen

from executor.gpus.binding.locks import CardLock, lock_some
from executor.gpus.discovery import take_inventory
from executor.protocol.gpus import Binding, Devices, Finding, GpuRequest, Inventory

PATIENCE = 10.0  # seconds for the card's last holder to exit, after Mesos has counted it free
POLL = 0.1


@frozen
class Grant:
    finding: Finding
    card_lock: CardLock | None = None
    obstacle: str = ""  # why the task must not start


def bind(request: GpuRequest, stop: threading.Event) -> Grant:
    inventory = take_inventory(os.environ)
    if request.settled:
        grant = _as_settled(request.settled, inventory)
    else:
        grant = _locked(request, inventory, stop)
    devices = grant.finding.devices
    if request.must_bind and devices and devices.binding is Binding.GENERIC:
        return evolve(grant, obstacle=f"GPU binding is required, and here it is {devices.note}")
    return grant


def _as_settled(settled: Devices, inventory: Inventory) -> Grant:
    if settled.binding is Binding.GENERIC:
        return Grant(Finding(settled, inventory))
    # Under the isolator, the cards that can be seen are the task's own.
    if inventory.unwell:
        return Grant(Finding(None, inventory), obstacle="; ".join(inventory.faults))
    return Grant(Finding(evolve(settled, cards=inventory.cards), inventory))


def _locked(request: GpuRequest, inventory: Inventory, stop: threading.Event) -> Grant:
    shortfall = "" if request.profile else inventory.shortfall(request.counted)
    suited = [card for card in inventory.well if card.profile == request.profile]
    worth_waiting = not shortfall and len(suited) >= request.count
    deadline = time.monotonic() + PATIENCE * worth_waiting
    while True:
        held = lock_some(suited, request.count)
        is_whole = len(held) == request.count
        if is_whole or shortfall:
            binding, cause = (Binding.BOUND, "") if is_whole else (Binding.GENERIC, shortfall)
            finding = Finding(Devices(binding, tuple(held), cause), inventory)
            return Grant(finding, CardLock(held) if held else None)
        for descriptor in held.values():
            os.close(descriptor)
        if time.monotonic() >= deadline or stop.wait(POLL):
            taken = [f"{c.uuid} is held by another task" for c in suited if c not in held]
            kind = f"slices of {request.profile}" if request.profile else "whole cards"
            causes = "; ".join([*inventory.faults, *taken]) or f"it has {len(suited)} {kind}"
            return Grant(Finding(None, inventory), obstacle=f"Too few cards are free: {causes}")
