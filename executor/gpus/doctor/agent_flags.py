"""The mesos-agent flags that describe this node's GPUs."""

from attrs import frozen

from executor.gpus.declaration import disagreements, in_force, read_declaration
from executor.gpus.doctor import mesos_needs
from executor.gpus.doctor.host import Host
from executor.protocol.gpus import VISIBLE_DEVICES
from executor.protocol.mesos.needs import PULL_TIMEOUT

ISOLATION = "cgroups/cpu,cgroups/mem,cgroups/devices,filesystem/linux,docker/runtime,gpu/nvidia"


@frozen
class AgentFlags:
    flags: dict[str, str]
    notes: list[str]


def agent_flags(host: Host, pool: str | None) -> AgentFlags:
    declared, inventory = read_declaration(host.environment), host.inventory
    gpus = in_force(declared, inventory)
    notes = list(disagreements(declared, inventory)) if declared else []
    attributes = {"pool": pool} if pool else {}
    flags: dict[str, str] = {}
    if not gpus.count:
        notes.append(f"this node needs no GPU flags: {inventory.trouble or 'none is declared'}")
    else:
        cards = inventory.cards[: gpus.count]
        if obstacle := _against_isolator(host, gpus.count):
            notes.append(f"no gpu/nvidia isolator, as {obstacle}. framework-executor binds cards")
            if VISIBLE_DEVICES in host.environment:
                notes.append(f"repeat {VISIBLE_DEVICES} in --executor_environment_variables")
        else:
            positions = ",".join(str(host.positions[card.uuid]) for card in cards)
            flags = {
                "isolation": ISOLATION,
                "image_providers": "docker",
                "executor_registration_timeout": PULL_TIMEOUT,
                "nvidia_gpu_devices": positions,
            }
            if mesos_needs.why_clusterd(host):
                notes.append(mesos_needs.version(host).detail)
            if (images := mesos_needs.images(host)).fix:
                notes.append(f"{images.detail}: {images.fix}")
        flags["resources"] = f"gpus:{gpus.count}"
        attributes |= gpus.attributes | {"gpu_count": str(len(cards))}
    if attributes:
        flags["attributes"] = ";".join(f"{name}:{value}" for name, value in attributes.items())
    return AgentFlags(flags, notes)


def _against_isolator(host: Host, count: int) -> str | None:
    cards = host.inventory.cards[:count]
    if len(cards) < count:
        return "it would refuse GPUs that NVML does not show"
    if any(card.uuid.startswith("MIG-") for card in cards):
        return "it knows only whole cards, not MIG instances"
    if any(card.uuid not in host.positions for card in cards):
        return "it would not start with a card lost"
    return None
