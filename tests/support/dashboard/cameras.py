"""An output with cameras, which the pipeline really makes."""

import shutil

from executor.protocol.output_layout import recording_key
from tests.support.clips import clip
from tests.support.video.harness import work

DAY = "2026-03-29"  # which in Berlin has 23 hours
GATE = {"camera": "<i>gate", "day": DAY}
NOON = 11 * 3600  # seconds into that day
THING = "drawbox=x=24:y=16:w=48:h=16:color=white:t=fill:enable='between(n,10,14)'"


def make_cameras(folder):
    """Segments of 4 s. The gate's second after noon has a white thing from its 2 s to its 3 s."""
    inputs, settings = folder / "in", {"frames": 20, "rate": 5, "gop": 5}
    calm = clip(folder / "calm.mp4", source="color=gray", **settings)
    clip(inputs / f"<i>gate/{DAY}/12-00-04.mp4", source=f"color=gray,{THING}", **settings)
    (inputs / "<i>gate/2026-03-28").mkdir()
    for name in ("2026-03-28/23-59-58", *(f"{DAY}/12-00-{s:02}" for s in (0, 8, 40))):
        shutil.copy(calm, inputs / f"<i>gate/{name}.mp4")
    (inputs / f"<i>gate/{DAY}/12-00-20.mp4").write_bytes(b"not a video")
    clip(inputs / "upright.avi", size=(36, 64), codec="mpeg4", b_frames=0, source="color=blue")
    times = {"pathPattern": "{camera}/%F/%H-%M-%S", "timezone": "Europe/Berlin"}
    work(inputs, folder / "out", plugin="tests.support.video.plugins:white_things", **times)
    return folder / "out"


def key_of(output, name=f"<i>gate/{DAY}/12-00-04.mp4"):
    return recording_key(str(output.parent / "in" / name))
