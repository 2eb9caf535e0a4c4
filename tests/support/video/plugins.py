"""Plugins for the tests. Some make the decoder process crash or wait at a chosen frame."""

import ctypes
import os
import resource
import threading
import time
from pathlib import Path

import numpy as np

MARKED_WIDTH = 48  # the recordings that the troublesome plugins pick on
not_a_function = 3


def describe(frames):
    print("what a plugin prints must not reach the summary", flush=True)
    colour = frames.mean(axis=(1, 2))
    shape = [f"{frames.dtype} {frames.shape[1:]}"] * len(frames)
    return {"colour": colour, "bright": colour[:, 1] > 100, "shape": shape}


def _note(text):
    with Path(os.environ["PLUGIN_LOG"]).open("a") as log:
        print(text, file=log)


def crash(frames):
    if frames.shape[2] == MARKED_WIDTH:
        _note("crashing")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)
    time.sleep(0.02)  # so that others are caught in the crash
    return {}


def crash_once(frames):
    return {} if Path(os.environ["PLUGIN_LOG"]).exists() else crash(frames)


def hang(frames):
    if frames.shape[2] == MARKED_WIDTH:
        time.sleep(600)
    return {}


def complain(frames):
    if frames.shape[2] == MARKED_WIDTH:
        raise ValueError("too\nnarrow")
    return {"one": np.ones(len(frames))}


_batches = 0


def stall(frames):
    """Waits for ever at the batch that STALL_AT numbers, if it is set."""
    global _batches
    _batches += 1
    if str(_batches) == os.environ.get("STALL_AT"):
        _note(os.getpid())
        time.sleep(600)
    return {}


def too_few(frames):
    return {"x": [1]}


def a_list(frames):
    return [1] * len(frames)


def clashing(frames):
    return {"motion": np.ones(len(frames))}


def unstorable(frames):
    return {"x": [object()] * len(frames)}


def fickle(frames):
    global _batches
    _batches += 1
    return {"x": np.ones(len(frames), int if _batches == 1 else str)}


_calls = threading.Semaphore(0)


def slow_disk(frames):
    """The first commit ends only once another recording's frames have come."""
    from executor.video.output.piece_writer import PieceWriter

    def commit_late(part):
        PieceWriter.commit = commit
        assert _calls.acquire(timeout=30)
        return commit(part)

    if frames.shape[2] == MARKED_WIDTH:
        commit, PieceWriter.commit = PieceWriter.commit, commit_late
    else:
        _calls.release()
    return {}


def small_files(frames):
    """Makes a tensor file full at 100 pictures."""
    from executor.video.stages import images

    images.TENSOR_FILE_BYTES = 100 * frames[0].nbytes
    return {}


def redness(frames):
    """Notes how many frames it is given, if there is a log."""
    if "PLUGIN_LOG" in os.environ:
        _note(len(frames))
    return {"red": frames[..., 0].mean(axis=(1, 2))}


def seen(frames, rows):
    return {"seen": rows["frame"], "grey": frames.mean(axis=(1, 2, 3))}


def blackening(frames):
    frames[:] = 0
    return {"width_given": np.full(len(frames), frames.shape[2])}


def failing(frames):
    raise RuntimeError("no model")


def also_red(frames):
    return {"RED": np.ones(len(frames))}


def cutting(frames):
    """Cuts the recording CUT short while it is being read, and restores it with its date, once."""
    path, log = Path(os.environ["CUT"]), Path(os.environ["PLUGIN_LOG"])
    if not log.exists():
        content, status = path.read_bytes(), path.stat()
        log.touch()
        os.truncate(path, len(content) // 2 // 188 * 188)

        def finish_late(pipeline):
            Pipeline.finish = finish
            path.write_bytes(content)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            finish(pipeline)

        from executor.video.stages.pipeline import Pipeline

        finish, Pipeline.finish = Pipeline.finish, finish_late
    return {}


def white_things(frames):
    """As a detector does it."""
    import pyarrow as pa

    def boxes(frame):
        (ys, xs), (height, width) = np.nonzero(frame.min(axis=2) > 200), frame.shape[:2]
        if not len(xs):
            return []
        corner = {"x": xs.min() / width, "y": ys.min() / height}
        size = {"width": (np.ptp(xs) + 1) / width, "height": (np.ptp(ys) + 1) / height}
        return [{"label": "it's <b>", "score": 0.5, **corner, **size}]

    found = list(map(boxes, frames))
    box = pa.struct(
        {
            "label": pa.string(),
            **dict.fromkeys(("score", "x", "y", "width", "height"), pa.float32()),
        }
    )
    labels = [[each["label"] for each in frame] for frame in found]
    return {
        "boxes": pa.array(found, pa.list_(box)),
        "labels": pa.array(labels, pa.list_(pa.string())),
        "things": np.array(list(map(len, found))),
    }
