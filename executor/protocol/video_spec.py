"""The `video` object of an app: its values, and reading and writing its JSON. Light to import."""

import glob
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo

from attrs import evolve, fields, frozen

from executor.protocol.locations import is_url
from executor.protocol.path_pattern import path_pattern
from executor.protocol.schema import shapes
from executor.protocol.schema.faults import Fault, Invalid, Place, Steps
from executor.protocol.schema.shapes import (
    ANY_AMOUNT,
    BAD,
    Described,
    Json,
    Key,
    Many,
    Number,
    Shape,
    Text,
)
from executor.protocol.wall_time import MICROSECONDS, moment_of

Fit = Literal["stretch", "crop", "letterbox"]
Dtype = Literal["uint8", "float16", "float32"]
Rectangle = tuple[float, float, float, float]  # x, y, width, height: shares of the upright picture
LONGEST_SIDE = 8192
_MOST_SECONDS = 10**7  # into a recording; more is a date that lacks its hyphens


@frozen
class Tensors:
    size: tuple[int, int]  # width, height
    fit: Fit = "stretch"
    dtype: Dtype = "uint8"
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[float, float, float] = (1.0, 1.0, 1.0)
    store: bool = True  # false makes them for the plugin alone

    @property
    def bytes_each(self) -> int:
        return (
            3 * self.size[0] * self.size[1] * {"uint8": 1, "float16": 2, "float32": 4}[self.dtype]
        )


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
    more_plugins: tuple[str, ...] = ()
    replace: bool = False
    mask: tuple[Rectangle, ...] = ()
    path_pattern: str | None = None
    timezone: str | None = None
    since: str | None = None  # `from`: seconds, or a time in ISO 8601
    until: str | None = None  # `to`, likewise
    stream: int = 0
    exclude: tuple[str, ...] = ()
    settle_seconds: float = 5.0

    @property
    def plugins(self) -> tuple[str, ...]:
        return (self.plugin, *self.more_plugins) if self.plugin else ()


@frozen
class Bound:
    """`from` or `to`."""

    microseconds: int
    is_moment: bool  # since 1970, and not since a recording's start

    @classmethod
    def of(cls, text: str, timezone: str | None) -> "Bound":
        """Raises ValueError."""
        if (seconds := _seconds(text)) is not None:
            return cls(round(seconds * MICROSECONDS), is_moment=False)
        return cls(moment_of(datetime.fromisoformat(text), timezone), is_moment=True)


def _seconds(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None


def read_spec(value: object) -> tuple[VideoSpec | None, list[Fault]]:
    """Read parsed JSON. Gives the spec with its warnings, or None with its faults."""
    place = Place()
    with suppress(Invalid):
        return place.outcome(VIDEO.read(value, place)).value, place.warnings
    return None, place.faults


def write_spec(spec: VideoSpec) -> Json:
    """The JSON object, without the settings that have their default."""
    written: Json = VIDEO.write(spec)
    return written


def relative_locations(spec: VideoSpec) -> list[Steps]:
    """Where its JSON has locations that depend on a current directory."""
    locations: dict[Steps, str] = {("inputs", at): text for at, text in enumerate(spec.inputs)}
    locations["output",] = spec.output
    return [steps for steps, text in locations.items() if _is_relative(text)]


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


class _Settings(shapes.Record):
    def values(self, model: Any) -> Json:
        """Less the defaults, as the digest of an output of format 1 was made."""
        defaults = {field.name: field.default for field in fields(type(model))}
        return {
            name: value
            for name, value in super().values(model).items()
            if value != defaults[self.keys[name].attribute]
        }

    def report_unknown(self, name: str, place: Place) -> None:
        near = shapes.nearest(name[:100], self.keys, place, 0.6)
        place.warn(
            f"unknown key, ignored; did you mean {near}?" if near else "unknown key, ignored"
        )


class _Video(_Settings):
    def read(self, value: Any, place: Place) -> Any:
        before = len(place.faults)
        spec = super().read(value, place)
        if isinstance(value, dict) and isinstance(value.get("tensors"), dict):
            _check_tensors(value["tensors"], value.get("plugin"), place / "tensors")
        if len(place.faults) == before:
            _check_bounds(spec, place)
        if len(place.faults) > before:
            return BAD
        if isinstance(spec.plugin, tuple):
            first, *more = dict.fromkeys(spec.plugin)
            return evolve(spec, plugin=first, more_plugins=tuple(more))
        return spec

    def values(self, model: Any) -> Json:
        return super().values(model) | (
            {"plugin": list(model.plugins)} if model.more_plugins else {}
        )


def _check_tensors(tensors: Json, plugin: object, place: Place) -> None:
    if tensors.get("dtype") in (None, "uint8"):
        for key in ("mean", "std"):
            if tensors.get(key) is not None:
                (place / key).refuse("needs dtype float16 or float32")
    if tensors.get("store") is False and plugin is None:
        (place / "store").refuse("false needs a plugin, or nothing would use the tensors")


def _check_bounds(spec: VideoSpec, place: Place) -> None:
    bounds = []
    for key, text in (("from", spec.since), ("to", spec.until)):
        try:
            bounds += [Bound.of(text, spec.timezone)] if text else []
        except ValueError as error:
            (place / key).refuse(f"needs its offset from UTC: {error}")
    if len(bounds) == 2 and bounds[0].is_moment != bounds[1].is_moment:
        (place / "to").refuse("must be of the same kind as from: both times, or both seconds")
    elif len(bounds) == 2 and bounds[0].microseconds >= bounds[1].microseconds:
        (place / "to").refuse("must be later than from")


def _bound(given: str | float, place: Place) -> Any:
    with suppress(ValueError):
        if (seconds := _seconds(str(given))) is None:
            datetime.fromisoformat(str(given))
            return given
        if 0 <= seconds < _MOST_SECONDS:
            return repr(seconds)
    place.refuse("is neither seconds nor a time")
    return BAD


def _zone(name: str, place: Place) -> Any:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name).key
    place.refuse("is not known")
    return BAD


def _pattern(text: str, place: Place) -> Any:
    try:
        path_pattern(text)
    except ValueError as error:
        place.refuse(str(error))
        return BAD
    return text


def _inside_picture(rectangle: Rectangle, place: Place) -> Any:
    x, y, width, height = rectangle
    if min(x, y) >= 0 and min(width, height) > 0 and round(max(x + width, y + height), 9) <= 1:
        return rectangle
    place.refuse("is not inside the picture")
    return BAD


def _whole(most: int) -> Shape:
    return Described(f"a whole number from 1 to {most}", shapes.integer(1, most))


def _one_of(literal: Any) -> Shape:
    return Described(f"one of {', '.join(get_args(literal))}", shapes.Choice(get_args(literal)))


def _colours(number: Shape) -> Shape:
    return Described("three numbers: red, green and blue", Many(number, 3, 3))


_FLAG = Described("true or false", shapes.Flag())
_NUMBER = Described("a number", Number(-ANY_AMOUNT, ANY_AMOUNT))
_POSITIVE = Described("a number above 0", Number(0, ANY_AMOUNT, above=True))
_LOCATION = Described("a path or URL", Text(pattern=r"[^\x00]+", is_path=True))
_INPUTS = Described("a list of one or more files, folders, globs or URLs", Many(_LOCATION, 1, None))
_SIZE = Described("[width, height]", Many(_whole(LONGEST_SIDE), 2, 2))
_PLUGIN = Described("module:function", Text(pattern=r"\w+(\.\w+)*:\w+(\.\w+)*"))
_PLUGINS = Described("module:function, or a list of up to 32", Many(_PLUGIN, 1, 32))
_OUTPUT = shapes.Converted(_LOCATION, lambda text, _: text.strip() or text)
_RECTANGLE = Described(
    "x, y, width and height of a rectangle inside the picture, as shares of it from 0 to 1",
    shapes.Converted(Many(_NUMBER, 4, 4), _inside_picture),
)
_MASK = Described("a list of up to 100 rectangles", Many(_RECTANGLE, 0, 100))
_BOUND = Described(
    "seconds into a recording, or a time such as 2026-03-01T14:00:00",
    shapes.Converted(
        shapes.Either(Text(1, 100), Number()),
        _bound,
        lambda text: text if _seconds(text) is None else float(text),
    ),
)
_ZONE = Described("a time zone such as Europe/Berlin", shapes.Converted(Text(1, 100), _zone))
_GLOBS = Described("a list of up to 100 globs", Many(Text(1, 1000, is_path=True), 0, 100))
_SETTLE = Described("a number of seconds from 0 to 86400", Number(0, 86400))
_TENSORS = _Settings(
    {
        "size": Key(_SIZE, "size", required=True),
        "fit": Key(_one_of(Fit), "fit"),
        "dtype": Key(_one_of(Dtype), "dtype"),
        "mean": Key(_colours(_NUMBER), "mean"),
        "std": Key(_colours(_POSITIVE), "std"),
        "store": Key(_FLAG, "store"),
    },
    Tensors,
)
_THUMBNAILS = _Settings(
    {"width": Key(_whole(LONGEST_SIDE), "width"), "quality": Key(_whole(100), "quality")},
    Thumbnails,
)
_VIDEO = _Video(
    {
        "inputs": Key(_INPUTS, "inputs", required=True),
        "output": Key(_OUTPUT, "output", required=True),
        "cpuFallback": Key(_FLAG, "cpu_fallback"),
        "fps": Key(_POSITIVE, "fps"),
        "watch": Key(_FLAG, "watch"),
        "keyframesOnly": Key(_FLAG, "keyframes_only"),
        "tensors": Key(Described("an object", _TENSORS), "tensors"),
        "thumbnails": Key(Described("an object", _THUMBNAILS), "thumbnails"),
        "contactSheet": Key(_FLAG, "contact_sheet"),
        "plugin": Key(shapes.Either(_PLUGIN, _PLUGINS), "plugin"),
        "replace": Key(_FLAG, "replace"),
        "mask": Key(_MASK, "mask"),
        "pathPattern": Key(shapes.Converted(Text(1, 500), _pattern), "path_pattern"),
        "timezone": Key(_ZONE, "timezone"),
        "from": Key(_BOUND, "since"),
        "to": Key(_BOUND, "until"),
        "stream": Key(Described("a whole number from 0 to 999", shapes.integer(0, 999)), "stream"),
        "exclude": Key(_GLOBS, "exclude"),
        "settleSeconds": Key(_SETTLE, "settle_seconds"),
    },
    VideoSpec,
)
VIDEO = Described("an object", _VIDEO)
