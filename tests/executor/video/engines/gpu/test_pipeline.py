"""Whole runs with the GPU path, against the CPU path and against ffmpeg."""

import json
import subprocess

import pytest

from tests.support import clips
from tests.support.gpu.child import Child
from tests.support.needs import ROOT
from tests.support.oracle import assert_matches_ffmpeg, read_frames
from tests.support.video.harness import FRAMES_COMMAND, by_name, recordings, work
from tests.support.video.kinds import KINDS, folder_of_kinds
from tests.support.video.outputs import counting_pieces, rows_with_images

# No card decodes these, or only the newest do.
MAY_BE_REFUSED = {
    *("cropped.mp4", "ten_bit.mp4", "chroma_422.mov", "chroma_444_odd.mp4", "monochrome.mp4"),
    *("mpeg4.avi", "mjpeg.avi", "packed.avi", "interlaced.ts", "mpeg2.mpg"),
    *("hevc.mp4", "vp9.webm"),  # at this size
}
PICTURES = {
    "tensors": {"size": [32, 24], "fit": "letterbox", "dtype": "float16"},
    "thumbnails": {"width": 40},
}


def without_decoder(rows):
    return [{name: value for name, value in row.items() if name != "decoder"} for row in rows]


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    return folder_of_kinds(tmp_path_factory)


def test_every_kind_of_recording_gives_the_cpus_table(on_gpu, kinds, tmp_path):
    outcome = on_gpu(work, kinds, tmp_path / "gpu", device="gpu", cpuFallback=True, piece=20_000)
    work(kinds, tmp_path / "cpu")

    ours, cpus = by_name(tmp_path / "gpu"), by_name(tmp_path / "cpu")
    assert outcome.summary.failures == ()
    assert set(ours) == set(KINDS)
    for name, rows in ours.items():
        (decoder,) = {row["decoder"] for row in rows}
        assert decoder == "nvdec" or name in MAY_BE_REFUSED, name
        assert (decoder == "cpu") == any(
            f"{name} is decoded" in warning for warning in outcome.warnings
        ), name
        assert without_decoder(rows) == without_decoder(cpus[name]), name


@pytest.mark.parametrize("sampling", [{}, {"fps": 4}, {"from": 0.7, "to": 2.1}], ids=str)
def test_a_split_recording_gives_the_cpus_tensors_and_thumbnails(on_gpu, kinds, tmp_path, sampling):
    path, settings = kinds / "rotated.mp4", {"piece": 20_000, **PICTURES, **sampling}

    outcome = on_gpu(work, path, tmp_path / "gpu", device="gpu", **settings)
    with counting_pieces() as pieces:
        work(path, tmp_path / "cpu", **settings)

    assert outcome.summary.decoders == ("nvdec",)
    assert pieces[path.name] > 1
    ours, cpus = rows_with_images(tmp_path / "gpu"), rows_with_images(tmp_path / "cpu")
    assert without_decoder(ours) == without_decoder(cpus)
    assert all(row["tensor"] and row["thumbnail"] for row in ours)


def test_the_command_agrees_with_ffmpeg_and_runs_the_example_plugin(gpu_environment, tmp_path):
    path = clips.clip(tmp_path / "clip.mp4", size=(854, 480), frames=40)
    options = ["--tensors", "320x180", "--plugin", "plugin_redness:redness", "--json"]

    def run(device):
        command = [*FRAMES_COMMAND, path, *options, "--device", device, "--output"]
        done = subprocess.run(
            [*command, tmp_path / device],
            cwd=ROOT / "examples",
            env=gpu_environment,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)["decoders"], read_frames(tmp_path / device)

    (decoders, ours), (_, cpus) = run("auto"), run("cpu")

    assert decoders == ["nvdec"]
    assert_matches_ffmpeg(ours, path)
    assert without_decoder(ours) == without_decoder(cpus)
    assert all(row["red_share"] > 0.05 for row in ours)


def test_without_cpu_fallback_a_refused_stream_fails_alone(on_gpu, kinds, tmp_path):
    inputs = [kinds / "cropped.mp4", kinds / "b_frames.mp4"]

    on_gpu(work, inputs, tmp_path, device="gpu")

    causes = {name: row["cause"] for name, row in recordings(tmp_path).items()}
    assert causes["b_frames.mp4"] is None
    assert "cropped at the left or top" in causes["cropped.mp4"]
    assert list(by_name(tmp_path)) == ["b_frames.mp4"]


def test_a_card_that_is_lost_halfway_is_replaced_by_the_cpu(stand_in_environment, kinds, tmp_path):
    path = kinds / "b_frames.mp4"
    with Child(stand_in_environment(fail_at_picture=50, fails_for_good=1)) as child:
        outcome = child(work, path, tmp_path, device="gpu", cpuFallback=True)

    (warning,) = outcome.warnings
    assert "the GPU is unusable" in warning
    assert "CUDA_ERROR_LAUNCH_FAILED" in warning
    assert_matches_ffmpeg(read_frames(tmp_path), path)
