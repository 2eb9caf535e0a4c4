"""The `video` key of apps and jobs. The executor owns its format, and this adapts its reader."""

from typing import Any

from executor.protocol import video_spec as video
from executor.protocol.schema.faults import Place
from executor.protocol.schema.shapes import BAD, Json, Shape, or_null
from executor.protocol.text import printable
from framework.definitions.context import Context


def _below(place: Place, path: str) -> Place:
    for step in path.split("/")[1:]:
        place /= int(step) if step.isascii() and step.isdigit() and len(step) < 9 else step
    return place


class Video(Shape):
    def read(self, value: Any, place: Place) -> Any:
        spec, faults = video.read_spec(value)
        for fault in faults:
            there = _below(place, fault.path)
            (there.warn if fault.warning else there.refuse)(printable(fault.message))
        return spec or BAD

    def write(self, value: Any) -> Any:
        return video.write_spec(value)

    def schema(self) -> Json:
        return _with_nulls(video.json_schema())


def _with_nulls(schema: Json) -> Json:
    """Null stands for an absent key, as it does everywhere else."""
    properties = {
        name: _with_nulls(part) if name in schema["required"] else or_null(_with_nulls(part))
        for name, part in schema.get("properties", {}).items()
    }
    return schema | ({"properties": properties} if properties else {})


def located(spec: video.VideoSpec | None, place: Place, context: Context) -> video.VideoSpec | None:
    """Video work whose paths no longer depend on anyone's current directory."""
    if spec is None:
        return None
    if context.directory is not None:
        return video.anchored(spec, context.directory)
    for path in video.relative_paths(spec):
        _below(place, path).refuse("must be an absolute path or a URL, as workers run elsewhere")
    return spec
