"""What an ACCEPT asks Mesos to do with its offers."""

from collections.abc import Callable, Sequence

from attrs import evolve

from executor.protocol.recordio import Json
from framework.clusters.resource_slices import reserved, with_volume, without_volume, write_slices
from framework.model.offer import ResourceSlice
from framework.scheduling.actions import Accept, Placement


def operations(
    accept: Accept, describe: Callable[[Placement], Json], principal: str | None
) -> list[Json]:
    steps = [
        *_operation("DESTROY", "volumes", _volumes(accept.released)),
        *_operation("UNRESERVE", "resources", [without_volume(part) for part in accept.released]),
    ]
    tasks = []
    for placement in accept.placements:
        task = placement.task
        if placement.reserves and task.reservation:
            bare = [
                reserved(part, task.role, task.reservation, principal) for part in placement.slices
            ]
            placement = evolve(
                placement, slices=tuple(with_volume(part, principal) for part in bare)
            )
            steps += _operation("RESERVE", "resources", bare)
            steps += _operation("CREATE", "volumes", _volumes(placement.slices))
        tasks.append(describe(placement))
    return [*steps, {"type": "LAUNCH", "launch": {"task_infos": tasks}}] if tasks else steps


def _volumes(slices: Sequence[ResourceSlice]) -> list[ResourceSlice]:
    return [part for part in slices if part.volume]


def _operation(kind: str, key: str, slices: Sequence[ResourceSlice]) -> list[Json]:
    return [{"type": kind, kind.lower(): {key: write_slices(slices)}}] if slices else []
