"""Reading and writing the JSON of an app's `video` object."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any, get_args
from zoneinfo import ZoneInfo

from attrs import evolve, fields

from executor.protocol.path_pattern import path_pattern
from executor.protocol.schema import shapes
from executor.protocol.schema.faults import Fault, Invalid, Place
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
from executor.protocol.video_spec import (
    LONGEST_SIDE,
    Bound,
    Dtype,
    Fit,
    Plugin,
    Rectangle,
    Tensors,
    Thumbnails,
    VideoSpec,
    When,
    as_seconds,
)

_MOST_SECONDS = 10**7  # into a recording; more is a date that lacks its hyphens
_LONGEST_ARGS = 64 << 10
_MOST_PLUGINS = 32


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
        guess = f"; did you mean {near}?" if near else ""
        if self.closed:
            place.refuse(f"is an unknown key{guess}")
        else:
            place.warn(f"unknown key, ignored{guess}")


class _Video(_Settings):
    def read(self, value: Any, place: Place) -> Any:
        before = len(place.faults)
        spec = super().read(value, place)
        if isinstance(value, dict) and isinstance(tensors := value.get("tensors"), dict):
            _check_tensors(tensors, place / "tensors")
            if tensors.get("store") is False and value.get("plugin") is None:
                (place / "tensors" / "store").refuse(
                    "false needs a plugin, or nothing would use the tensors"
                )
        if len(place.faults) == before:
            _check_bounds(spec, place)
            if spec.local_clock and not spec.timezone:
                (place / "localClock").refuse("needs a timezone")
        if len(place.faults) > before:
            return BAD
        if len(plugins := spec.listed_plugins) == 1 and _is_bare(plugins[0]):
            return evolve(spec, lone_plugin=plugins[0].function, listed_plugins=())
        return spec

    def values(self, model: Any) -> Json:
        return super().values(model) | {"plugin": tuple(model.plugins.values()) or None}


class _Plugins(Shape):
    """A name, an object, or a list of either. Each is written in the shortest of these forms."""

    def read(self, value: Any, place: Place) -> Any:
        if not isinstance(value, list):
            return BAD if (one := self._one(value, place)) is BAD else (one,)
        if not 1 <= len(value) <= _MOST_PLUGINS:
            place.refuse(f"must list from 1 to {_MOST_PLUGINS} plugins, not {len(value)}")
            return BAD
        found = [self._one(each, place / at) for at, each in enumerate(value)]
        return BAD if BAD in found else tuple(dict.fromkeys(found))

    def _one(self, value: Any, place: Place) -> Any:
        if not isinstance(value, dict):
            return BAD if (name := _FUNCTION.read(value, place)) is BAD else Plugin(name)
        plugin = _PLUGIN.read(value, place)
        if isinstance(tensors := value.get("tensors"), dict):
            _check_tensors(tensors, place / "tensors")
            if tensors.get("store") is True:
                (place / "tensors" / "store").refuse("a plugin's own tensors are never stored")
        return plugin

    def write(self, value: Any) -> Any:
        written = [each.function if _is_bare(each) else _PLUGIN.write(each) for each in value]
        return written if len(written) > 1 else written[0]

    def schema(self) -> Json:
        one = [_FUNCTION.schema(), _PLUGIN.schema()]
        many = {"type": "array", "items": {"anyOf": one}, "minItems": 1, "maxItems": _MOST_PLUGINS}
        return {"anyOf": [*one, many]}


class _Args(Shape):
    def read(self, value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            with suppress(TypeError, ValueError, RecursionError):
                if len(text := json.dumps(value, allow_nan=False)) <= _LONGEST_ARGS:
                    return text
        place.refuse(f"must be a JSON object of keyword arguments, up to {_LONGEST_ARGS >> 10} KiB")
        return BAD

    def write(self, value: Any) -> Any:
        return json.loads(value)

    def schema(self) -> Json:
        return {"type": "object"}


class _Rectangles(Many):
    def read(self, value: Any, place: Place) -> Any:
        """One rectangle that lacks its outer brackets is one fault, and not four."""
        if isinstance(value, list) and value and not any(isinstance(each, list) for each in value):
            place.refuse("has no rectangle")
            return BAD
        return super().read(value, place)


def _is_bare(plugin: Plugin) -> bool:
    return plugin == Plugin(plugin.function)


def _check_tensors(tensors: Json, place: Place) -> None:
    if tensors.get("dtype") in (None, "uint8"):
        for key in ("mean", "std"):
            if tensors.get(key) is not None:
                (place / key).refuse("needs dtype float16 or float32")


def _check_bounds(spec: VideoSpec, place: Place) -> None:
    bounds = []
    for key, text in (("from", spec.since), ("to", spec.until)):
        try:
            bounds += [Bound.of(text, spec.timezone)] if text else []
        except ValueError as error:
            (place / key).refuse(f"needs its offset from UTC: {error}")
    if len(bounds) == 2 and bounds[0].is_moment != bounds[1].is_moment:
        (place / "to").refuse("must be of the same kind as from: both times, or both seconds")
    elif (len(bounds) == 2 and bounds[0].microseconds >= bounds[1].microseconds) or (
        spec.until and bounds[-1:] == [Bound(0, is_moment=False)]
    ):
        (place / "to").refuse("must be later than from")


def _bound(given: str | float, place: Place) -> Any:
    with suppress(ValueError):
        if (seconds := as_seconds(str(given))) is None:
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
_FUNCTION = Described("module:function", Text(pattern=r"\w+(\.\w+)*:\w+(\.\w+)*"))
_VERSION = Described(
    "a string or a whole number",
    shapes.Converted(shapes.Either(Text(1, 200), shapes.integer()), lambda given, _: str(given)),
)
_OUTPUT = shapes.Converted(_LOCATION, lambda text, _: text.strip() or text)
_RECTANGLE = Described(
    "x, y, width and height of a rectangle inside the picture, as shares of it from 0 to 1",
    shapes.Converted(Many(_NUMBER, 4, 4), _inside_picture),
)
_MASK = Described("a list of up to 100 rectangles, each a list", _Rectangles(_RECTANGLE, 0, 100))
_BOUND = Described(
    "seconds into a recording, or a time such as 2026-03-01T14:00:00",
    shapes.Converted(
        shapes.Either(Text(1, 100), Number()),
        _bound,
        lambda text: text if as_seconds(text) is None else float(text),
    ),
)
_ZONE = Described("a time zone such as Europe/Berlin", shapes.Converted(Text(1, 100), _zone))
_GLOBS = Described("a list of up to 100 globs", Many(Text(1, 1000, is_path=True), 0, 100))
_SETTLE = Described("a number of seconds from 0 to 86400", Number(0, 86400))
_STREAM = Described("a whole number from 0 to 999", shapes.integer(0, 999))
_PATTERN = shapes.accepted_by(path_pattern, Text(1, 500))
# The descriptions go into the JSON Schema, and from there into the manual.
_TENSORS = _Settings(
    {
        "size": Key(_SIZE, "size", "`[width, height]` in pixels.", required=True),
        "fit": Key(_one_of(Fit), "fit", "`stretch`, `crop` about the centre, or `letterbox`."),
        "dtype": Key(_one_of(Dtype), "dtype", "`uint8` is NHWC. `float16` and `float32` are NCHW."),
        "mean": Key(
            _colours(_NUMBER), "mean", "For R, G and B. A float is `(level / 255 - mean) / std`."
        ),
        "std": Key(_colours(_POSITIVE), "std", "For R, G and B."),
        "store": Key(_FLAG, "store", "`false` makes them only for the plugins."),
    },
    Tensors,
)
_THUMBNAILS = _Settings(
    {
        "width": Key(_whole(LONGEST_SIDE), "width", "In pixels."),
        "quality": Key(_whole(100), "quality", "The JPEG quality, from 1 to 100."),
    },
    Thumbnails,
)
_PLUGIN = _Settings(
    {
        "function": Key(
            _FUNCTION, "function", "`module:name` of a function or a class.", required=True
        ),
        "args": Key(_Args(), "args", "Keyword arguments for the class, or for each call."),
        "version": Key(
            _VERSION, "version", "Identifies the results, in place of the source and `args`."
        ),
        "tensors": Key(
            Described("an object", evolve(_TENSORS, closed=True)),
            "tensors",
            "The format of its frames, if it differs from the video's `tensors`. Never stored.",
        ),
        "batchSize": Key(
            _whole(4096),
            "batch_size",
            "The most frames in a call. Without it, 64 frames or 4 MiB, and 32 frames on a GPU.",
        ),
        "when": Key(_one_of(When), "when", "`moving` skips the frames of a still scene."),
    },
    Plugin,
    closed=True,  # or a misspelt key would cost a run of the model
)
_VIDEO = _Video(
    {
        "inputs": Key(_INPUTS, "inputs", "Files, folders, globs or URLs.", required=True),
        "output": Key(_OUTPUT, "output", "A folder or URL.", required=True),
        "cpuFallback": Key(
            _FLAG, "cpu_fallback", "Use the CPU if there is no usable GPU, or NVDEC refuses a file."
        ),
        "fps": Key(_POSITIVE, "fps", "Keep only the first frame of each 1/fps seconds."),
        "watch": Key(_FLAG, "watch", "Keep running, and process new recordings as they appear."),
        "keyframesOnly": Key(
            _FLAG, "keyframes_only", "Keep only keyframes. With `fps`, the first of each interval."
        ),
        "tensors": Key(Described("an object", _TENSORS), "tensors", "An RGB tensor for each row."),
        "thumbnails": Key(
            Described("an object", _THUMBNAILS), "thumbnails", "A JPEG for each row."
        ),
        "contactSheet": Key(
            _FLAG, "contact_sheet", "A JPEG for each recording, with 24 pictures and a motion plot."
        ),
        "plugin": Key(_Plugins(), "listed_plugins", "Your own functions or models."),
        "replace": Key(_FLAG, "replace", "Redo what the output holds with other settings."),
        "mask": Key(_MASK, "mask", "Rectangles in which motion is ignored."),
        "pathPattern": Key(
            _PATTERN, "path_pattern", "How to read the camera and the start time from a path."
        ),
        "timezone": Key(_ZONE, "timezone", "The zone of times that name none. Without it, UTC."),
        "localClock": Key(
            _FLAG, "local_clock", "Read each file's `creation_time` in `timezone`, and not as UTC."
        ),
        "from": Key(_BOUND, "since", "Start at this time, or this many seconds into each file."),
        "to": Key(_BOUND, "until", "Stop before this time, or this many seconds into each file."),
        "stream": Key(_STREAM, "stream", "Which video stream, from 0. Without it, the first."),
        "exclude": Key(_GLOBS, "exclude", "Globs of files and folders to skip."),
        "settleSeconds": Key(
            _SETTLE,
            "settle_seconds",
            "How long a file must stay unchanged before `watch` takes it.",
        ),
    },
    VideoSpec,
)
VIDEO = Described("an object", _VIDEO)
