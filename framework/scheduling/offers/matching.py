"""Whether one task fits one offer, and which of its resources it would take."""

from collections.abc import Iterator, Sequence
from random import Random

from attrs import evolve, frozen

from framework.model.app_parts.container import PersistentVolume
from framework.model.offer import UNRESERVED, Offer, ResourceSlice, take, total
from framework.model.resources import Ports, Resources
from framework.scheduling.nodes import constraints
from framework.scheduling.refusals import Reason, Refusal
from framework.scheduling.state.queue import Requirements

SCALARS = (
    ("cpus", Reason.CPUS, "cpus"),
    ("mem", Reason.MEM, "MiB of memory"),
    ("disk", Reason.DISK, "MiB of disk"),
    ("gpus", Reason.GPUS, "GPUs"),
)


@frozen
class Fit:
    taken: tuple[ResourceSlice, ...]
    left: tuple[ResourceSlice, ...]
    ports: tuple[int | None, ...]


Refusals = tuple[Refusal, ...]


def amount(number: float, unit: str) -> str:
    return f"{number:.10g} {unit.removesuffix('s') if number == 1 else unit}"


def shortages(wanted: Resources, offered: Resources) -> Iterator[Refusal]:
    for name, reason, unit in SCALARS:
        need, have = round(getattr(wanted, name), 3), getattr(offered, name)
        if need > have:
            yield Refusal(reason, f"needs {amount(need, unit)}, offered {have:.10g}", need, have)


def is_enough(offered: Resources, wanted: Resources) -> bool:
    return not any(shortages(wanted, offered))


def fit(
    requirements: Requirements, offer: Offer, random: Random, reservation: str | None = None
) -> Fit | Refusals:
    """Fit a task into the offer's open slices or, to relaunch an instance, into its reservation."""
    usable = [part for part in offer.slices if _may_use(requirements, part, reservation)]
    if not usable:
        return (_nothing_usable(requirements, offer),)
    others = [part for part in offer.slices if not _may_use(requirements, part, reservation)]
    # Reserved resources first: nobody else can use them.
    usable.sort(key=lambda part: part.role == UNRESERVED)

    volumes: list[ResourceSlice] = []
    for volume in requirements.volumes:
        carved = _carve(volume, usable, exists=reservation is not None)
        if carved is None:
            message = f"needs {volume.size_mib} MiB of {volume.type} disk for a persistent volume"
            return (Refusal(Reason.DISK, message, volume.size_mib, total(usable).disk),)
        volumes.append(carved[0])
        usable = carved[1]

    plain = [part for part in usable if part.disk is None and part.volume is None]
    others += [part for part in usable if part.disk or part.volume]
    if missing := tuple(shortages(requirements.resources, total(plain))):
        return missing
    ports = _choose_ports(requirements.host_ports, plain, random)
    if isinstance(ports, Refusal):
        return (ports,)
    taken, left = take(plain, requirements.resources, [port for port in ports if port])
    return Fit((*taken, *volumes), (*left, *others), ports)


def _may_use(requirements: Requirements, part: ResourceSlice, reservation: str | None) -> bool:
    if reservation or part.reservation:
        return part.reservation == reservation
    if requirements.volumes:
        return part.role == UNRESERVED  # what is reserved already cannot be reserved again
    return part.role in requirements.accepted_roles


def _nothing_usable(requirements: Requirements, offer: Offer) -> Refusal:
    offered = ", ".join(sorted({part.role for part in offer.slices})) or "none"
    accepted = ", ".join(sorted(requirements.accepted_roles)) or "none that this framework holds"
    return Refusal(Reason.ROLE, f"accepts resources of the roles {accepted}; offered {offered}")


def _carve(
    volume: PersistentVolume, slices: Sequence[ResourceSlice], *, exists: bool
) -> tuple[ResourceSlice, list[ResourceSlice]] | None:
    """The volume's own slice, and the slices that are left."""
    for index, part in enumerate(slices):
        if part.volume == volume.container_path if exists else _could_hold(part, volume):
            whole = exists or volume.type == "mount"  # a mount disk cannot be shared
            size = part.resources.disk if whole else volume.size_mib
            (own,), rest = take([part], Resources(disk=size))
            left = [*slices[:index], *rest, *slices[index + 1 :]]
            return evolve(own, volume=volume.container_path), left
    return None


def _could_hold(part: ResourceSlice, volume: PersistentVolume) -> bool:
    if part.resources.disk < volume.size_mib:
        return False
    if part.disk is None:
        return volume.type == "root"
    small_enough = part.resources.disk <= (volume.max_size_mib or part.resources.disk)
    well_placed = all(constraints.matches(rule, part.disk.root) for rule in volume.constraints)
    return part.disk.type == volume.type and small_enough and well_placed


def _choose_ports(
    wanted: Sequence[int | None], slices: Sequence[ResourceSlice], random: Random
) -> tuple[int | None, ...] | Refusal:
    if not wanted:
        return ()
    exact = {port for port in wanted if port}
    if missing := sorted(p for p in exact if not any(p in part.ports for part in slices)):
        message = f"needs port {', '.join(map(str, missing))}, which is not offered"
        return Refusal(Reason.PORTS, message, len(exact), len(exact) - len(missing))
    need, have = len(exact) + wanted.count(0), sum(len(part.ports) for part in slices)
    if need > have:
        return Refusal(Reason.PORTS, f"needs {need} ports, offered {have}", need, have)
    # Not the lowest: the port that a task has just left may still have its clients.
    offered = Ports(tuple(span for part in slices for span in part.ports.ranges))
    free = (port for port in offered.after(random.randrange(have - need + 1)) if port not in exact)
    return tuple(next(free) if port == 0 else port for port in wanted)
