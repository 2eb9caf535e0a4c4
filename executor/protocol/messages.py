"""What the scheduler and its executors say to each other.

`Orders` travel in the TaskInfo, and a `Finding` and an `Ending` in status updates, so they arrive.
The rest are framework messages, which Mesos may drop: a question is numbered and asked until it is
answered, and asking twice does no harm.
"""

from typing import Any, Literal, TypeVar

from attrs import field, frozen
from cattrs import BaseValidationError
from cattrs.preconf.json import make_converter
from cattrs.strategies import configure_tagged_union

from executor.protocol.gpus import Finding, GpuRequest, Reading
from executor.protocol.video_work import Outcome, Progress

FINDING_LABEL = "gpus"  # of a status update


@frozen
class Assignment:
    video: dict[str, Any]  # as in the app's JSON
    device: Literal["gpu", "cpu"]
    cpus: float
    run_id: str
    mem: float | None = None  # MiB


@frozen
class Orders:
    """Mesos lets a TaskInfo have an executor or a command, not both: so the command comes here."""

    command: dict[str, Any] | None = None  # a CommandInfo
    video: Assignment | None = None
    gpus: GpuRequest | None = None
    # The app's variables are for the task alone, since they could keep an executor from starting.
    environment: dict[str, str] = field(factory=dict)
    secrets: dict[str, str] = field(factory=dict)  # name: the executor's variable that holds it


@frozen
class Ending:
    outcome: Outcome | None = None
    hopeless: bool = False  # another worker would fail in the same way


@frozen
class Marker:
    """Answered with the marker that the first worker left in the output."""

    task_id: str
    number: int
    marker: str


@frozen
class LeaseRequest:
    """Answered with the first of the units that no other worker has, if any."""

    task_id: str
    number: int
    units: tuple[str, ...]


@frozen
class Report:
    task_id: str
    progress: Progress
    latest_units: tuple[str, ...]  # from which a restarted scheduler learns the leases again
    latest_warnings: tuple[str, ...] = ()  # and the first few, which tell of the card
    warned: int = 0  # how often in all
    failure_lines: tuple[str, ...] = ()  # those warnings that tell of a failed recording


@frozen
class Usage:
    task_id: str
    readings: tuple[Reading, ...]


@frozen
class Answer:
    number: int
    value: str | None


FromWorker = Marker | LeaseRequest | Report | Usage
Message = TypeVar("Message", Orders, Finding, Ending, Answer)

_converter = make_converter()
# Workers outlive an upgrade of the scheduler, so these tags do not follow the classes' names.
_TAGS = {Marker: "Marker", LeaseRequest: "Claim", Report: "Report", Usage: "Usage"}
configure_tagged_union(FromWorker, _converter, tag_generator=_TAGS.__getitem__, tag_name="type")


def encode(message: Orders | Finding | Ending | Answer | FromWorker) -> bytes:
    kind = FromWorker if isinstance(message, FromWorker) else type(message)
    return _converter.dumps(message, unstructure_as=kind).encode()


def decode(data: bytes, kind: type[Message]) -> Message | None:
    """None for data that is not ours, as a custom executor may send."""
    message: Message | None = _decode(data, kind)
    return message


def decode_from_worker(data: bytes) -> FromWorker | None:
    message: FromWorker | None = _decode(data, FromWorker)
    return message


def _decode(data: bytes, kind: Any) -> Any:
    try:
        return _converter.loads(data, kind)
    except (ValueError, KeyError, TypeError, AttributeError, BaseValidationError):
        return None
