"""Why a waiting task did not take an offer."""

from enum import StrEnum

from attrs import frozen

from framework.model.offer import Offer


class Reason(StrEnum):
    """Marathon's reasons, in its order. An offer is counted under the first that applies."""

    ROLE = "UnfulfilledRole"
    CONSTRAINT = "UnfulfilledConstraint"
    RESERVATION = "NoCorrespondingReservationFound"
    MAINTENANCE = "AgentMaintenance"
    CPUS = "InsufficientCpus"
    MEM = "InsufficientMemory"
    DISK = "InsufficientDisk"
    GPUS = "InsufficientGpus"
    PORTS = "InsufficientPorts"
    SCARCE = "DeclinedScarceResources"


@frozen
class Refusal:
    reason: Reason
    message: str
    wanted: float | None = None
    offered: float | None = None


@frozen
class RefusedOffer:
    offer: Offer  # all that was held of one node, less what other tasks took
    refusals: tuple[Refusal, ...]
    at: float
