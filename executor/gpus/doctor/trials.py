"""The doctor's last checks: a clip, made on the spot, goes through the CPU and each card."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import av
import numpy as np

from executor.gpus.doctor.diagnosis import NO_GPU, install_extra
from executor.gpus.doctor.host import PACKAGES, Host
from executor.protocol.gpus import VISIBLE_DEVICES
from executor.protocol.tasks import describe_exit
from executor.protocol.verdicts import Check, failed, ok, skipped

FRAMES, WIDTH, HEIGHT = 8, 256, 144
TIMEOUT = 300  # the first run compiles the kernels
ON_CPU, CAPS, ON_GPU = "CPU decoding", "H.264 decoder", "NVDEC and kernels"
_REINSTALL = "pip install --force-reinstall av numba"

Result = Mapping[str, Any]


def try_decoding(host: Host) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as folder:
        clip = Path(folder, "clip.mp4")
        try:
            _make_clip(clip)
            luma = _luma_sums(clip)
        except (av.FFmpegError, ValueError) as error:
            yield failed(ON_CPU, f"PyAV cannot make an H.264 clip: {error}", _REINSTALL)
            return
        cpu = _trial("cpu", clip, host.environment)
        yield _judge_cpu(cpu, luma)
        if not host.inventory.cards:
            yield from (skipped(name, NO_GPU) for name in (CAPS, ON_GPU))
        is_equipped = not host.missing_libraries and all(map(host.packages.get, PACKAGES))
        for number, card in enumerate(host.inventory.cards):
            names = [f"card {number}: {name}" for name in (CAPS, ON_GPU)]
            if is_equipped and "sums" in cpu and card in host.inventory.well:
                gpu = _trial("gpu", clip, {**host.environment, VISIBLE_DEVICES: card.uuid})
                yield from _judge_gpu(host, names, gpu, cpu)
            else:
                yield from (skipped(name, "mend what has failed above") for name in names)


def _make_clip(path: Path) -> None:
    encoder = "libx264" if "libx264" in av.codecs_available else "h264"
    texture = np.random.default_rng(0).integers(16, 236, (HEIGHT * 3 // 2, WIDTH), np.uint8)
    with av.open(str(path), "w") as container:
        stream = cast(av.VideoStream, container.add_stream(encoder, rate=25))
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for number in range(FRAMES):
            frame = av.VideoFrame.from_ndarray(np.roll(texture, 2 * number, axis=1), "yuv420p")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _luma_sums(path: Path) -> list[int]:
    """By PyAV and NumPy alone, so that the CPU's kernels are checked too."""
    with av.open(str(path)) as container:
        return [int(frame.to_ndarray()[:HEIGHT].sum()) for frame in container.decode(video=0)]


def _trial(kind: str, clip: Path, environment: Mapping[str, str]) -> Result:
    result = clip.with_name("result.json")
    command = [
        sys.executable,
        "-P",
        "-m",
        "executor.gpus.doctor.trial",
        kind,
        str(clip),
        str(result),
    ]
    try:
        done = subprocess.run(command, env=environment, capture_output=True, timeout=TIMEOUT)
    except subprocess.TimeoutExpired:
        return {"error": f"no result after {TIMEOUT} s"}
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
        return {"error": ": ".join([f"the trial {describe_exit(done.returncode)}", *last_words])}
    return dict(json.loads(result.read_text()))


def _judge_cpu(cpu: Result, luma: list[int]) -> Check:
    if "error" in cpu:
        return failed(ON_CPU, cpu["error"], _REINSTALL)
    if [row["luma"][0] for row in cpu["sums"]] != luma:
        return failed(ON_CPU, "the kernels' sums differ from NumPy's", _REINSTALL)
    return ok(ON_CPU, f"{len(luma)} frames of H.264 decoded, with the same sums as NumPy")


def _judge_gpu(host: Host, names: list[str], gpu: Result, cpu: Result) -> Iterator[Check]:
    caps_name, name = names
    if caps := gpu.get("caps"):
        engines = f"{caps['engines']} engine{'s' * (caps['engines'] != 1)}"
        sizes = "{}x{} to {}x{}".format(*caps["smallest"], *caps["largest"])
        yield ok(caps_name, f"{engines}; {sizes}; {'8 and 10' if gpu['deep'] else '8'} bits")
    else:
        yield skipped(caps_name, "the card could not be opened")
    if "error" in gpu:
        yield failed(name, gpu["error"], _fix_for(host, gpu["error"]))
    elif gpu["sums"] != cpu["sums"]:
        fix = "use `gpus: 0` here for now, and try another driver branch or card"
        yield failed(name, "the figures differ from the CPU's", fix)
    else:
        yield ok(name, f"{len(gpu['sums'])} frames decoded, with the same figures as the CPU")


def _fix_for(host: Host, error: str) -> str:
    fixes = {
        "no H.264 decoder": "use a card or a MIG profile that has one, or keep video work off it",
        "OUT_OF_MEMORY": "free the card's memory: `nvidia-smi` shows who holds it",
        "too old": "upgrade the driver",
        "compute capability": "use a Turing card or a newer one for video work",
        "does not start": "run `nvidia-modprobe -u -c 0`, or reboot after a driver upgrade",
        "wrong sum": "read `dmesg` for Xid errors, and try another driver branch or card",
        "NO_DEVICE": "change the driver, or let tasks see every card, as `bound` ones do",
        "CUDA_ERROR": "read `dmesg` for Xid errors",
    }
    packages = f"the fault is in a package, not the card: {install_extra(host)} --upgrade"
    if host.clashes:
        packages = f"mend the clash of versions: {host.clashes[0]}"
    return next((fix for sign, fix in fixes.items() if sign in error), packages)
