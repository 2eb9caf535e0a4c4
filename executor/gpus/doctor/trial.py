"""Decodes a clip and runs the kernels, as a program: CUDA chooses its card once, and may crash.

python -m executor.gpus.doctor.trial cpu|gpu CLIP RESULT
"""

import json
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from attrs import asdict

from executor.protocol.video_work import UnusableGpuError
from executor.video.demux.recording import Recording
from executor.video.engines.contract import Device, RefusedStreamError, Request
from executor.video.engines.cpu.engine import CpuDevice
from executor.video.engines.gpu import open_device
from executor.video.stages.measures import TERMS


def _sums(device: Device, clip: str) -> list[dict[str, list[int]]]:
    """For each picture, the sums of each term that the table needs."""
    sums, request = [], Request(terms=TERMS)
    with closing(device.engine()) as engine, closing(Recording(clip)) as recording:
        engine.open(recording.source, 1)
        for packet in [*(coded.packet for coded in recording.packets()), None]:
            for picture in engine.decode(packet):
                engine.add(picture, request)
                found = engine.submit()().sums
                sums.append({term.name: np.concatenate(found[term]).tolist() for term in TERMS})
    return sums


def _on_gpu(clip: str) -> dict[str, Any]:
    result: dict[str, Any] = {}
    try:
        device = open_device()
        from executor.video.engines.gpu.nvdec import (
            capabilities,  # it cannot be imported with no driver
        )

        caps = capabilities("h264", "4:2:0", 8)
        result["caps"] = caps and asdict(caps)
        result["deep"] = capabilities("h264", "4:2:0", 10) is not None
        result["sums"] = _sums(device, clip)
    except (UnusableGpuError, RefusedStreamError) as error:
        result["error"] = str(error)
    return result


if __name__ == "__main__":
    kind, clip, path = sys.argv[1:]
    outcome = _on_gpu(clip) if kind == "gpu" else {"sums": _sums(CpuDevice(), clip)}
    Path(path).write_text(json.dumps(outcome))
