"""The `video` key of apps and jobs. Its shape is in executor/protocol, as workers read it too."""

from functools import reduce

from executor.protocol.schema.faults import Place
from executor.protocol.video_spec import VideoSpec, anchored, relative_locations
from framework.definitions.context import Context


def located(spec: VideoSpec | None, place: Place, context: Context) -> VideoSpec | None:
    """Video work whose paths no longer depend on anyone's current directory."""
    if spec is None:
        return None
    if context.directory is not None:
        return anchored(spec, context.directory)
    for steps in relative_locations(spec):
        there = reduce(Place.__truediv__, steps, place)
        there.refuse("must be an absolute path or a URL, as workers run elsewhere")
    return spec
