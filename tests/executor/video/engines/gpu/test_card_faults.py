"""A fault of the card ends the worker, and leaves every recording for another to decode."""

import os
from contextlib import closing

import pytest

from executor.protocol.video_work import UnusableGpuError
from tests.support import clips, driver
from tests.support.gpu.child import Child
from tests.support.gpu.runs import gpu, run, with_nvdec
from tests.support.video.harness import by_name, work

CARDS_CODES = (2, 3, 46, 100, 101, 201, 999)
FUNCTIONS = ("cuvidCreateVideoParser", "cuvidCreateDecoder", "cuvidDecodePicture")
FUNCTIONS += ("cuvidMapVideoFrame64", "cuvidParseVideoData")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    clips.clip(folder / "a.mp4", size=(1280, 720), frames=4)
    clips.clip(folder / "b.mp4", size=(1280, 704), frames=4)
    return folder


def assert_left_for_another_worker(on_gpu, folder, output):
    assert not list(output.glob("recordings/part-*"))
    assert on_gpu(work, folder, output, device="gpu").summary.failures == ()
    assert [len(rows) for rows in by_name(output).values()] == [4, 4]


FAULTS = {
    "full": ({"memory_bytes": 3_000_000}, "CUDA_ERROR_OUT_OF_MEMORY"),
    # Its first error is one that a bad stream could cause too.
    "lost": ({"fail_at_picture": 3, "fails_for_good": 1}, "CUDA_ERROR_LAUNCH_FAILED"),
}


@pytest.mark.parametrize(("settings", "cause"), FAULTS.values(), ids=FAULTS)
def test_no_recording_is_settled(stand_in_environment, stand_in, folder, tmp_path, settings, cause):
    with Child(stand_in_environment(**settings)) as child:
        child(open_and_forget)
        with pytest.raises(UnusableGpuError, match=cause):
            child(work, folder, tmp_path, device="gpu")

    assert_left_for_another_worker(stand_in, folder, tmp_path)


def open_and_forget():
    gpu()


def test_with_cpu_fallback_a_full_card_is_named_and_left(stand_in_environment, folder, tmp_path):
    with Child(stand_in_environment(memory_bytes=3_000_000)) as child:
        outcome = child(work, folder, tmp_path, device="gpu", cpuFallback=True)

    assert (outcome.summary.failures, outcome.summary.decoders) == ((), ("cpu",))
    assert "the GPU is unusable" in outcome.warnings[0]


def failure(path, function, code):
    """What an engine raises, if the card was sound when it was opened."""
    gpu()
    os.environ.update(STAND_IN_FAILING=function, STAND_IN_FAILING_WITH=str(code))
    try:
        with_nvdec(path)
    except Exception as error:
        return type(error).__name__
    finally:
        del os.environ["STAND_IN_FAILING"]
    return None


@pytest.mark.parametrize("function", FUNCTIONS)
def test_an_errors_code_says_whose_fault_it_is(stand_in, folder, function):
    path = folder / "a.mp4"
    found = {code: stand_in(failure, path, function, code) for code in (1, *CARDS_CODES)}
    assert found == {1: "RefusedStreamError"} | dict.fromkeys(CARDS_CODES, "UnusableGpuError")


@pytest.mark.parametrize("function", [*FUNCTIONS[1:3], "cuvidGetDecodeStatus"])
def test_a_card_that_decodes_nothing_rightly_is_found_at_the_start(stand_in_environment, function):
    with (
        Child(stand_in_environment(failing=function)) as child,
        pytest.raises(UnusableGpuError, match="test clip"),
    ):
        child(open_and_forget)


def test_ffmpeg_decodes_the_test_clip_without_complaint(on_gpu, tmp_path):
    (tmp_path / "a.h264").write_bytes(on_gpu(the_test_clip))
    options = ["-xerror", "-err_detect", "+explode+bitstream", "-i", tmp_path / "a.h264"]
    assert clips.ffmpeg(*options, "-f", "rawvideo", "-") == b"\x80" * (128 * 128 * 3 // 2)


def the_test_clip():
    from executor.video.engines.gpu.self_test import CLIP

    return CLIP


def decoders_freed_by(message, paths):
    with closing(gpu().engine()) as engine:
        for path in paths:
            run(engine, path)
        before = driver.counters()["decoders_alive"]
        is_worth_another_try = gpu().make_room(UnusableGpuError(message))
        return is_worth_another_try, before - driver.counters()["decoders_alive"]


def test_a_full_card_gets_back_the_spare_decoders_of_other_threads(stand_in, folder):
    paths = sorted(folder.iterdir())
    assert stand_in(decoders_freed_by, "CUDA_ERROR_OUT_OF_MEMORY", paths) == (True, 1)
    assert stand_in(decoders_freed_by, "CUDA_ERROR_UNKNOWN", paths) == (False, 0)


def short_of_memory(frames):
    raise RuntimeError("CUDA out of memory. Tried to allocate 20.00 MiB")  # as PyTorch says it


_calls = []


def short_of_memory_once(frames):
    _calls.append(frames.shape)
    return short_of_memory(frames) if len(_calls) == 1 else {"one": [1] * frames.shape[0]}


def test_a_plugin_that_finds_the_card_full_fails_no_recording(stand_in, folder, tmp_path):
    settings = {"device": "gpu", "plugin": f"{__name__}:short_of_memory"}
    with pytest.raises(UnusableGpuError, match="the GPU is full: the plugin raised RuntimeError"):
        stand_in(work, folder, tmp_path, **settings)
    assert not list(tmp_path.glob("recordings/part-*"))


def test_a_piece_is_tried_again_once_room_is_made(stand_in, folder, tmp_path):
    plugin = f"{__name__}:short_of_memory_once"
    summary = stand_in(work, folder, tmp_path, device="gpu", plugin=plugin).summary
    assert (summary.frames, summary.failures, summary.decoders) == (8, (), ("nvdec",))
