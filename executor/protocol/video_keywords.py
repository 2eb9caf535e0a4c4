"""The `video` object as Python's keyword arguments: in snake case, with tuples, paths and dates."""

import os
import re
from collections.abc import Iterable, Mapping
from datetime import date, tzinfo
from typing import Any

from executor.protocol.video_json import read_spec
from executor.protocol.video_spec import Tensors, VideoSpec
from executor.protocol.video_work import WorkError


def read_keywords(keywords: Mapping[str, Any]) -> VideoSpec:
    """Raises with every fault. An unknown key is one."""
    spec, faults = read_spec(_as_json(keywords, renames=True))
    if spec is None or faults:
        raise WorkError("; ".join(_shown(each.path, each.message) for each in faults))
    return spec


def read_target(size: object, fit: object, stored: Mapping[str, Any]) -> Tensors | None:
    """The size and fit of pictures. `stored` are the settings of the output's tensors."""
    if size is None and fit is None:
        return None
    if fit is None and _as_json(size, renames=False) == stored.get("size"):
        fit = stored["fit"]
    tensors = _as_json({"size": size, "fit": fit}, renames=False)
    spec, faults = read_spec({"inputs": ["/"], "output": "/", "tensors": tensors})
    if spec is None:
        lines = (_shown(each.path.removeprefix("/tensors"), each.message) for each in faults)
        raise WorkError("; ".join(lines))
    return spec.tensors


def in_keywords(message: str) -> str:
    """With the keywords in place of the options that it advises."""
    message = re.sub(r'(?<= )--replace(?: \("replace": true\))?(?= |$)', "replace=True", message)
    return message.replace('--stream ("stream")', "stream=")


def _as_json(value: Any, *, renames: bool) -> Any:
    if isinstance(value, Mapping):  # a plugin's `args` are its own
        return {
            _camel(str(key)) if renames else key: _as_json(each, renames=renames and key != "args")
            for key, each in value.items()
        }
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, tzinfo):
        return str(value)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        value = value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_as_json(each, renames=renames) for each in value]
    return value


def _camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name.removesuffix("_"))


def _snake(name: str) -> str:
    snake = re.sub(r"[A-Z]", lambda found: f"_{found[0].lower()}", name)
    return "from_" if snake == "from" else snake


def _shown(path: str, message: str) -> str:
    name = ".".join(map(_snake, path.strip("/").split("/")))
    if message.startswith("unknown key"):
        return f"{name} is no setting{_snake(message.partition('ignored')[2])}"
    return f"{name} {message}"
