"""Which Mesos can isolate this node's cards, and what would keep images from running on it."""

import shlex

from executor.gpus.doctor.host import Host
from executor.protocol.mesos.needs import LEAST_MESOS, MANIFESTS
from executor.protocol.verdicts import Check, ok, skipped, warning

CLUSTERD = "Clusterd 1.11.0-0.5.1 or later"
NO_AGENT = "matters only on an agent with a GPU"


def why_clusterd(host: Host) -> str:
    causes = {
        "knows only version 1 of cgroups": not host.has_devices_cgroup,
        "exits on the ld.so.cache of glibc 2.32 and later": not host.has_old_ld_cache,
    }
    return ", and ".join(cause for cause, holds in causes.items() if holds)


def version(host: Host) -> Check:
    name, least = "Mesos", ".".join(map(str, LEAST_MESOS))
    if not host.inventory.cards:
        return ok(name, f"an agent here needs Mesos {least} or later, or Clusterd")
    if cause := why_clusterd(host):
        return ok(name, f"the gpu/nvidia isolator needs {CLUSTERD} here: Apache's 1.11.0 {cause}")
    # Before 1.11, the isolator takes /dev/nvidia-caps for a device.
    least = "1.11" if host.device_folders else least
    return ok(name, f"the gpu/nvidia isolator needs Mesos {least} or later here, or Clusterd")


def images(host: Host) -> Check:
    name = "images on Mesos"
    if not host.inventory.cards:
        return skipped(name, NO_AGENT)
    if folders := [each for each in host.device_folders if each != "/dev/nvidia-caps"]:
        detail = f"the gpu/nvidia isolator fails every task in an image on {', '.join(folders)}"
        fix = f"unless IMEX is in use, `rm -r {shlex.join(folders)}` before the agent starts"
        return warning(name, detail, fix)
    return ok(name, MANIFESTS)
