"""Plugins for the tests that take arguments or rows, or are classes."""

import threading
import time

import numpy as np


class Describing:
    def __init__(self, column):
        self.column, self.thread = column, threading.current_thread()

    def __call__(self, frames, rows):
        names = ["recording", "frame", "time", "position", "motion", "motion_area"]
        is_here = threading.current_thread() is self.thread
        described = [
            {
                "shape": frames.shape,
                "sum": each.sum(),
                "row": row,
                "is_in_its_makers_thread": is_here,
            }
            for each, row in zip(frames, rows.select(names).to_pylist(), strict=True)
        ]
        frames[:] = 0
        return {self.column: described}


_has_waited = False


def awaiting_decoding(frames):
    """Its first call ends only once another has been queued."""
    global _has_waited
    import gc

    from executor.video.stages.plugins.calls import CallQueue

    gc.unfreeze()
    (queue,) = (each for each in gc.get_objects() if isinstance(each, CallQueue))
    deadline = time.monotonic() + 30
    while not _has_waited and queue._calls.empty():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    _has_waited = True
    return {}


def boxes(frames, rows):
    """Nulls, then empty lists, then boxes. Each batch's rows are written at once."""
    from executor.video.output import piece_writer

    piece_writer.BATCH_ROWS = 1
    numbers, box = rows["frame"].to_pylist(), {"label": "car", "box": np.array([0.5, 1])}
    return {
        "boxes": [[box] * (each - 3) if each > 1 else None for each in numbers],
        "number": [each + 0.5 if each > 3 else each for each in numbers],
    }


def looking(frames, rows, column):
    is_red = (frames[..., 0].astype(int) - frames[..., 1] > 100).any(axis=(1, 2))
    light = frames[:, -8:].mean(axis=(1, 2, 3))
    found = zip(rows["frame"].to_pylist(), is_red, light, strict=True)
    return {column: [dict(zip(("frame", "is_red", "light"), each, strict=True)) for each in found]}
