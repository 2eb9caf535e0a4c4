"""The stand-in driver and the compiled kernels, which all of a run's processes share."""

from importlib.util import find_spec

from executor.protocol.video_work import UnusableGpuError
from executor.video.engines.gpu import open_device
from tests.support import driver
from tests.support.needs import unavailable
from tests.support.once import filled_once


def require_gpu_extra():
    if not (find_spec("PyNvVideoCodec") and find_spec("numba_cuda")):
        unavailable("the gpu extra is not installed")


def why_no_decoder():
    """What is not there to test. A decoder that is there and fails is left to fail the tests."""
    try:
        open_device()
    except UnusableGpuError as error:
        if any(sign in str(error) for sign in ("cannot load libnv", "has no H.264 decoder")):
            return str(error)
    return None


def kernel_cache(tmp_path_factory):
    """Fresh for each run, as Numba does not notice a change to a function that a kernel calls."""
    folder = filled_once(tmp_path_factory, "kernels", lambda _: None)
    return {"NUMBA_CACHE_DIR": str(folder)}


def nvml_alone(tmp_path_factory):
    return filled_once(tmp_path_factory, "nvml", lambda folder: driver.build(folder, [driver.NVML]))


def whole_driver(tmp_path_factory):
    """Gives the function that makes an environment for it, of `driver.environment`'s settings."""
    require_gpu_extra()
    libraries = filled_once(tmp_path_factory, "driver", driver.build)
    cache = kernel_cache(tmp_path_factory)
    return lambda **settings: driver.environment(libraries, **settings) | cache
