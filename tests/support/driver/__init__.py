"""Stand-ins for NVIDIA's driver libraries, under which the real Python packages run with no card.

A library's search path is fixed when a process starts, so they serve child processes only.
"""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.needs import program, unavailable

HERE = Path(__file__).parent
NVML = "libnvidia-ml.so.1"
CUDA = "libcuda.so.1"
ENCODE = "libnvidia-encode.so.1"
CUVID = "libnvcuvid.so.1"
RECIPES = {
    NVML: ["nvml.c"],
    ENCODE: ["encode.c"],
    CUDA: ["cuda_device.c", "cuda_streams.c", "cuda_memory.c", "cuda_kernels.c"],
    CUVID: ["cuvid.c", "cuvid_parser.c", "cuvid_syntax.c", f"-l:{CUDA}", "-lavcodec", "-lavutil"],
}
HEADER_PACKAGES = {"ffnvcodec/": "libffmpeg-nvenc-dev", "libavcodec/": "libavcodec-dev"}


def build(folder, libraries=tuple(RECIPES)):
    """Compile the libraries into `folder`, and return it."""
    for name in libraries:
        command = [program("gcc"), "-shared", "-fPIC", "-O2", "-Wall", "-Werror", f"-L{folder}"]
        command += [f"-Wl,-soname,{name},-Bsymbolic", "-o", folder / name, *RECIPES[name]]
        done = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
        for header, package in HEADER_PACKAGES.items():
            if f"fatal error: {header}" in done.stderr:
                unavailable(f"{package} is not installed")
        assert done.returncode == 0, done.stderr
    if CUDA in libraries:
        (folder / "libcuda.so").symlink_to(CUDA)  # Numba tries this name first
        shutil.copy(HERE / "stand_in_kernels.py", folder)
    return folder


def environment(folder, **settings):
    """The environment of a process that uses the libraries. `cards="gg"` sets STAND_IN_CARDS."""
    inherited = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
    paths = {
        name: os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))
        for name in ("LD_LIBRARY_PATH", "PYTHONPATH")
    }
    own = {f"STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}
    return inherited | paths | own | {"FRAMEWORK_GPU_LOCK_DIR": str(folder)}


class Counters(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            *("device_bytes", "pinned_bytes", "allocations", "streams", "launches"),
            *("copies_to_host", "bytes_to_host"),
            *("decoders_made", "decoders_alive", "pictures_decoded", "spinning_waits"),
        )
    )


def counters():
    """What this process has asked of the stand-in driver so far."""
    now = Counters.in_dll(ctypes.CDLL(CUDA), "stand_in_counters")
    return {name: getattr(now, name) for name, _ in Counters._fields_}
