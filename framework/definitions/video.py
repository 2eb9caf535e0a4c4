"""The `video` key of apps and jobs. Its shape is in executor/protocol, as workers read it too."""

from functools import reduce

from executor.protocol.schema.faults import Place
from executor.protocol.video_spec import VideoSpec, anchored, relative_locations
from framework.definitions.context import Context
from framework.model.app import App

# In MiB. A first run on a machine takes most, as it compiles the kernels.
USUAL_MEM = 1024.0
_LEAST_MEM, _LEAST_MEM_WITH_GPU = 512, 1024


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


def warn_about_memory(app: App, place: Place) -> None:
    """`place` holds the app's resources."""
    if app.video is None:
        return
    least = _LEAST_MEM_WITH_GPU if app.resources.gpus else _LEAST_MEM
    if app.video.tensors:  # two batches, of one at least
        least += 2 * app.video.tensors.bytes_each >> 20
    if app.resources.mem < least:
        (place / "mem").warn(f"is too little for a video worker, which may need {least} MiB")
