"""The `video` object of an app: its values, and reading and writing its JSON. Light to import."""

import glob
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, Literal, get_args

from attrs import evolve, frozen

from executor.protocol import shapes
from executor.protocol.shapes import Fault

Fit = Literal["stretch", "crop", "letterbox"]
Dtype = Literal["uint8", "float16", "float32"]
LONGEST_SIDE = 8192


@frozen
class Tensors:
    size: tuple[int, int]  # width, height
    fit: Fit = "stretch"
    dtype: Dtype = "uint8"
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[float, float, float] = (1.0, 1.0, 1.0)
    store: bool = True  # false makes them for the plugin alone


@frozen
class Thumbnails:
    width: int = 320
    quality: int = 85


@frozen
class VideoSpec:
    inputs: tuple[str, ...]
    output: str
    cpu_fallback: bool = False
    fps: float | None = None
    watch: bool = False
    keyframes_only: bool = False
    tensors: Tensors | None = None
    thumbnails: Thumbnails | None = None
    contact_sheet: bool = False
    plugin: str | None = None


def read_spec(value: object) -> tuple[VideoSpec | None, list[Fault]]:
    """Read parsed JSON. There is a spec unless one of the faults is more than a warning."""
    faults: list[Fault] = []
    spec = _VIDEO.read(value, "", faults)
    if isinstance(value, dict):
        faults.extend(_conflicts(value))
    return (spec if all(fault.warning for fault in faults) else None), faults


def write_spec(spec: VideoSpec) -> dict[str, Any]:
    """The JSON object, without the settings that have their default."""
    written: dict[str, Any] = shapes.write(spec)
    return written


def json_schema() -> dict[str, Any]:
    return _VIDEO.schema


def is_url(location: str) -> bool:
    return re.match(r"([A-Za-z][\w+.-]*::)*[A-Za-z][\w+.-]*://", location) is not None


def relative_paths(spec: VideoSpec) -> list[str]:
    """The JSON paths of the locations that depend on a current directory."""
    locations = {f"/inputs/{index}": text for index, text in enumerate(spec.inputs)}
    locations["/output"] = spec.output
    return [path for path, text in locations.items() if _is_relative(text)]


def anchored(spec: VideoSpec, directory: str | Path) -> VideoSpec:
    """Make relative locations absolute. Inputs are patterns, but `directory` is only a name."""

    def under(parent: str, location: str) -> str:
        return str(PurePosixPath(parent, location)) if _is_relative(location) else location

    return evolve(
        spec,
        inputs=tuple(under(glob.escape(str(directory)), text) for text in spec.inputs),
        output=under(str(directory), spec.output),
    )


def _is_relative(location: str) -> bool:
    return not (location.startswith("/") or is_url(location))


def _conflicts(video: Mapping[str, Any]) -> Iterator[Fault]:
    tensors = video.get("tensors")
    if not isinstance(tensors, dict):
        return
    if tensors.get("dtype") in (None, "uint8"):
        for key in ("mean", "std"):
            if tensors.get(key) is not None:
                yield Fault(f"/tensors/{key}", "needs dtype float16 or float32")
    if tensors.get("store") is False and video.get("plugin") is None:
        yield Fault("/tensors/store", "false needs a plugin, or nothing would use the tensors")


_LOCATION = shapes.text("a path or URL", r"[^\x00]+")
_VIDEO = shapes.object_of(
    VideoSpec,
    inputs=shapes.list_of("a list of one or more files, folders, globs or URLs", _LOCATION),
    output=_LOCATION,
    cpu_fallback=shapes.FLAG,
    fps=shapes.POSITIVE,
    watch=shapes.FLAG,
    keyframes_only=shapes.FLAG,
    tensors=shapes.object_of(
        Tensors,
        size=shapes.list_of("[width, height]", shapes.whole(LONGEST_SIDE), 2),
        fit=shapes.choice(get_args(Fit)),
        dtype=shapes.choice(get_args(Dtype)),
        mean=shapes.list_of("three numbers: red, green and blue", shapes.NUMBER, 3),
        std=shapes.list_of("three numbers: red, green and blue", shapes.POSITIVE, 3),
        store=shapes.FLAG,
    ),
    thumbnails=shapes.object_of(
        Thumbnails, width=shapes.whole(LONGEST_SIDE), quality=shapes.whole(100)
    ),
    contact_sheet=shapes.FLAG,
    plugin=shapes.text("module:function", r"\w+(\.\w+)*:\w+(\.\w+)*"),
)
