"""Finds clashes between the versions of the packages that video work runs on.

pip makes them: it installs what it is asked for even where that breaks what was there before.
"""

from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

_OURS = "mesos-gpu-framework"
_VIDEO = ("av", "cuda-", "llvmlite", "numba", "numpy", "nvidia-", "pynvvideocodec")


def clashes(distributions: Iterable[Distribution], extra: str) -> list[str]:
    """Each names a package, and another that it needs at another version. `extra` is ours."""
    installed: dict[str, Distribution] = {}
    for each in distributions:
        installed.setdefault(canonicalize_name(each.name or ""), each)  # the first is imported
    waiting = [(name, extra if name == _OURS else "") for name in installed]
    found: dict[str, None] = {}
    for name, its_extra in waiting:  # which grows
        for needed in _requirements(installed[name], its_extra):
            other = canonicalize_name(needed.name)
            if other not in installed or not other.startswith(_VIDEO):
                continue
            version = installed[other].version
            if not needed.specifier.contains(version, prereleases=True):
                found[f"{name} needs {other}{needed.specifier}, and {version} is installed"] = None
            waiting += [(other, each) for each in needed.extras if (other, each) not in waiting]
    return list(found)


def _requirements(distribution: Distribution, extra: str) -> Iterator[Requirement]:
    for line in distribution.requires or ():
        try:
            requirement = Requirement(line)
        except InvalidRequirement:  # of an old package, which pip would pass over too
            continue
        if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
            yield requirement
