"""What an ACCEPT asks Mesos to do with its offers."""

from collections.abc import Callable, Sequence

from attrs import evolve

from executor.protocol.recordio import Json
from framework.clusters.resource_slices import reserved, with_volume, without_volume, write_lots
from framework.model.offer import Lot
from framework.scheduling.actions import Accept, Placement


def operations(
    accept: Accept, describe: Callable[[Placement], Json], principal: str | None
) -> list[Json]:
    steps = [
        *_operation("DESTROY", "volumes", _volumes(accept.released)),
        *_operation("UNRESERVE", "resources", [without_volume(lot) for lot in accept.released]),
    ]
    tasks = []
    for placement in accept.placements:
        task = placement.task
        if placement.reserves and task.reservation:
            bare = [reserved(lot, task.role, task.reservation, principal) for lot in placement.lots]
            placement = evolve(placement, lots=tuple(with_volume(lot, principal) for lot in bare))
            steps += _operation("RESERVE", "resources", bare)
            steps += _operation("CREATE", "volumes", _volumes(placement.lots))
        tasks.append(describe(placement))
    return [*steps, {"type": "LAUNCH", "launch": {"task_infos": tasks}}] if tasks else steps


def _volumes(lots: Sequence[Lot]) -> list[Lot]:
    return [lot for lot in lots if lot.volume]


def _operation(kind: str, key: str, lots: Sequence[Lot]) -> list[Json]:
    return [{"type": kind, kind.lower(): {key: write_lots(lots)}}] if lots else []
