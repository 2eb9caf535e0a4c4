"""Decoding on NVDEC, and post-processing in CUDA kernels. Light to import."""

import ctypes
import importlib.util

from executor.protocol.video_work import UnusableGpuError
from executor.video.engines.contract import Device
from executor.video.engines.gpu.faults import blamed_on_card

_VIDEO_CAPABILITY = "in a container, add `video` to NVIDIA_DRIVER_CAPABILITIES"
_LIBRARIES = {
    "libcuda.so.1": "no NVIDIA driver is installed, or this container was not given it",
    "libnvcuvid.so.1": f"install the driver's libnvidia-decode package; {_VIDEO_CAPABILITY}",
    # PyNvVideoCodec asks this one for the driver's version, even when it only decodes.
    "libnvidia-encode.so.1": f"install the driver's libnvidia-encode package; {_VIDEO_CAPABILITY}",
}
_PACKAGES = {"PyNvVideoCodec": "PyNvVideoCodec", "numba_cuda": "numba-cuda"}
_NO_DEVICE = 100


def open_device() -> Device:
    """The first card that CUDA shows. The cheap checks come first, as most nodes have none."""
    _start_driver(_load_libraries()["libcuda.so.1"])
    for module, package in _PACKAGES.items():
        if importlib.util.find_spec(module) is None:
            raise UnusableGpuError(
                f"{package} is not installed: pip install 'mesos-gpu-framework[gpu]',"
                " or [gpu-cu13] beside PyTorch or other packages for CUDA 13"
            )
    with blamed_on_card("cannot use the GPU"):
        from executor.video.engines.gpu.device import GpuDevice

        return GpuDevice()


def _load_libraries() -> dict[str, ctypes.CDLL]:
    loaded = {}
    for name, advice in _LIBRARIES.items():
        try:
            loaded[name] = ctypes.CDLL(name)
        except OSError as error:
            raise UnusableGpuError(f"cannot load {name}: {advice}") from error
    return loaded


def _start_driver(driver: ctypes.CDLL) -> None:
    code = driver.cuInit(0)
    if code == _NO_DEVICE:
        raise UnusableGpuError(
            "the NVIDIA driver shows no GPU: check CUDA_VISIBLE_DEVICES and /dev/nvidia*"
        )
    if code:
        text = ctypes.c_char_p()
        driver.cuGetErrorString(code, ctypes.byref(text))
        cause = (text.value or b"unknown error").decode()
        raise UnusableGpuError(f"the NVIDIA driver does not start: {cause} (CUDA error {code})")
