"""The `video` object of an app: its values. Light to import."""

import glob
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Literal

from attrs import evolve, frozen

from executor.protocol.locations import is_url
from executor.protocol.schema.faults import Steps
from executor.protocol.wall_time import MICROSECONDS, moment_of

Fit = Literal["stretch", "crop", "letterbox"]
Dtype = Literal["uint8", "float16", "float32"]
When = Literal["always", "moving"]
Rectangle = tuple[float, float, float, float]  # x, y, width, height: shares of the upright picture
LONGEST_SIDE = 8192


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
class Plugin:
    function: str  # module:name
    args: str = "{}"  # a JSON object, as text so that it is hashable and can be stored
    version: str | None = None
    tensors: Tensors | None = None  # by default, the video's
    batch_size: int | None = None
    when: When = "always"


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
    lone_plugin: str | None = None  # where `plugin` is one name, and nothing more
    listed_plugins: tuple[Plugin, ...] = ()  # where it is anything else
    replace: bool = False
    mask: tuple[Rectangle, ...] = ()
    path_pattern: str | None = None
    timezone: str | None = None
    since: str | None = None  # `from`: seconds, or a time in ISO 8601
    until: str | None = None  # `to`, likewise
    stream: int | None = None  # the first, with a warning if there are more
    exclude: tuple[str, ...] = ()
    settle_seconds: float = 5.0
    local_clock: bool = False  # containers have the time in `timezone`, though they call it UTC

    @property
    def plugins(self) -> dict[str, Plugin]:
        """By name, which is the function's, with #2 after it for its second use."""
        uses: Counter[str] = Counter()
        named = {}
        for each in [Plugin(self.lone_plugin)] if self.lone_plugin else self.listed_plugins:
            uses[each.function] += 1
            use = uses[each.function]
            named[f"{each.function}#{use}" if use > 1 else each.function] = each
        return named


@frozen
class Bound:
    """`from` or `to`."""

    microseconds: int
    is_moment: bool  # since 1970, and not since a recording's start

    @classmethod
    def of(cls, text: str, timezone: str | None) -> "Bound":
        """Raises ValueError."""
        if (seconds := as_seconds(text)) is not None:
            return cls(round(seconds * MICROSECONDS), is_moment=False)
        return cls(moment_of(datetime.fromisoformat(text), timezone), is_moment=True)


def as_seconds(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None


def relative_locations(spec: VideoSpec) -> list[Steps]:
    """Where its JSON has locations that depend on a current directory."""
    locations: dict[Steps, str] = {("inputs", at): text for at, text in enumerate(spec.inputs)}
    locations["output",] = spec.output
    return [steps for steps, text in locations.items() if _is_relative(text)]


def anchored(spec: VideoSpec, directory: str | Path) -> VideoSpec:
    """Make relative locations absolute. Inputs are patterns, but `directory` is only a name."""

    def absolute(location: str, escape: Callable[[str], str] = str) -> str:
        parent = Path.home() if location.startswith("~/") else directory
        path = PurePosixPath(escape(str(parent)), location.removeprefix("~/"))
        return str(path) if _is_relative(location) else location

    return evolve(
        spec,
        inputs=tuple(absolute(text, glob.escape) for text in spec.inputs),
        output=absolute(spec.output),
    )


def _is_relative(location: str) -> bool:
    return not (location.startswith("/") or is_url(location))
