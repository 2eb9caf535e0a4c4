"""What a worker and its decoder processes say to each other."""

from collections.abc import Mapping
from typing import Literal

from attrs import frozen

from executor.protocol.video_spec import VideoSpec
from executor.protocol.video_work import WorkError
from executor.video.output.model.units import Unit
from executor.video.worker.live_plugins import LiveCode
from executor.video.worker.sizing import Process, Sizing

DeviceChoice = Literal["auto", "gpu", "cpu"]


@frozen
class Setup:
    spec: VideoSpec
    device: DeviceChoice
    cpus: float
    mem: float | None  # MiB
    run_id: str
    code: LiveCode | None = None  # of the program that the worker runs in
    is_additional: bool = False  # it joins others on a card, or else does not start


@frozen
class DecodeJob:
    unit: Unit
    sizing: Sizing
    among_last: bool  # threads are about to fall idle, so it may as well use their cores


@frozen
class Ready:
    process: Process
    columns: Mapping[str, str] = {}  # those that are known so far, with their types
    plugin_code: Mapping[str, str] = {}  # a digest of each plugin's source


@frozen
class Advanced:
    """Totals so far, which start again if the unit does."""

    unit_id: str
    rows: int
    size: int
    decoder: str


@frozen
class Downloading:
    """Bytes are coming, however slowly."""


@frozen
class HasMoreStreams:
    """Of video, than the one that is used."""

    recording: str


@frozen
class Decoded:
    """Its thread is free, though its files are still being committed."""

    unit_id: str


@frozen
class Done:
    unit_id: str


@frozen
class Warned:
    text: str
    is_failure: bool = False  # of a recording


@frozen
class Doomed:
    error: WorkError


Reply = Ready | Advanced | Downloading | HasMoreStreams | Decoded | Done | Warned | Doomed
