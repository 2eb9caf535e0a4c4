"""The options and FILEs of `framework run`, read and checked."""

import logging
import re
import socket
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve, frozen

from framework import definitions
from framework.api.access.admission import Access
from framework.daemon.backend import Backend
from framework.definitions import Context, Definition, Fault
from framework.scheduling.settings import Settings

log = logging.getLogger("framework")


@frozen
class RunOptions:
    files: Sequence[str]
    backend: Backend
    settings: Settings
    address: tuple[str, int]
    insists_on_address: bool
    default_network: str | None
    access: Access
    advertise: str | None = None

    def url_for_others(self, url: str) -> str:
        """`url` is where the API listens, which may be "every address"."""
        everywhere = r"(?<=//)(0\.0\.0\.0|\[::\])(?=:)"
        return (self.advertise or re.sub(everywhere, socket.gethostname(), url)).rstrip("/")

    @property
    def context(self) -> Context:
        embedded = self.backend.master is None
        return Context(self.settings.role, default_network=self.default_network, embedded=embedded)


def load(options: RunOptions) -> list[Definition] | None:
    """Every file's faults are told before anything starts. None if there were any."""
    context = evolve(options.context, directory=Path.cwd())
    loaded: dict[str, Definition] = {}
    sources: dict[str, str] = {}
    for file in options.files:
        try:
            read = definitions.load("/dev/stdin" if file == "-" else file, context)
        except definitions.Invalid as refusal:
            _tell(file, refusal.faults, refusal.warnings)
            continue
        id = read.value.id
        clash = [Fault(("id",), f"{id} is also in {sources[id]}")] if id in loaded else []
        _tell(file, clash, read.warnings)
        loaded[id], sources[id] = read.value, file
    return list(loaded.values()) if len(loaded) == len(options.files) else None


def _tell(file: str, faults: Sequence[Fault], warnings: Sequence[Fault]) -> None:
    for fault in faults:
        log.error("%s: %s", file, fault)
    for warning in warnings:
        log.warning("%s: %s", file, warning)
